"""The page where a planner reviews quarantined and flagged values and corrects a day."""

from datetime import timedelta
from itertools import groupby
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from app.core import formatting
from app.core.errors import InputError, NotFoundError
from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.services.ingestion import review
from app.store.observations.observations import read_observations
from app.web.dependencies import Config, Db, Planner, Today, Viewer
from app.web.fields import Day, Name
from app.web.filters import SeriesFilter, SeriesFilterQuery
from app.web.rendering import build_redirect, render_page
from app.web.responses import Offset, Pagination
from app.web.schemas.review import Dismissal, SeriesName, Value
from app.web.views.review import (
    FlagCache,
    paginate_corrections,
    paginate_flags,
    paginate_quarantined_values,
)

router = APIRouter(prefix="/review")

PAGE_SIZE = 30
CONTEXT_STEPS = 7


class CorrectionForm(SeriesName):
    day: Day
    value: Value | None = None
    exclude: bool = False
    confirmed: bool = False
    reason: Name


@router.get("")
def render_review_page(
    request: Request,
    db: Db,
    principal: Viewer,
    series_filter: SeriesFilterQuery,
    cache: FlagCache,
    day: Day | None = None,
    offset: Offset = 0,
) -> Response:
    if series_filter.site and series_filter.measure:
        single_series_filter = SeriesFilter(
            principal,
            series_filter.site,
            series_filter.cohort or ALL_PATIENTS,
            series_filter.measure,
        )
        return _render_series_page(
            request, db, principal, cache, single_series_filter, day, Pagination(offset, PAGE_SIZE)
        )
    quarantined = review.list_quarantined_values(db, principal, series_filter.key)
    quarantined.sort(key=lambda row: row.key)
    by_series = [list(group) for _, group in groupby(quarantined, lambda row: row.key)]
    return render_page(
        request,
        "review/all.html",
        site=series_filter.site,
        held=sorted(by_series, key=lambda group: group[0].day, reverse=True),
        flags=paginate_flags(db, cache, series_filter, Pagination(offset, PAGE_SIZE)),
        corrections=paginate_corrections(
            db, principal, series_filter, Pagination(0, PAGE_SIZE)
        ).items,
        listed=PAGE_SIZE,
    )


def _render_series_page(
    request: Request,
    db: Db,
    principal: Viewer,
    cache: FlagCache,
    series_filter: SeriesFilter,
    day: Day | None,
    pagination: Pagination,
) -> Response:
    quarantined = paginate_quarantined_values(db, principal, series_filter, pagination)
    records = series_filter.list_series(db)
    if not records and not quarantined.total:
        raise NotFoundError("There is no such series.")
    record = records[0] if records else None
    day = day or (quarantined.items[0].day if quarantined.items else record and record.last_day)
    radius = timedelta(days=CONTEXT_STEPS * ((record and record.step) or 1))
    nearby_rows = read_observations(db, records, day and day - radius, day and day + radius)
    return render_page(
        request,
        "review/series.html",
        key=SeriesKey(
            str(series_filter.site), str(series_filter.cohort), str(series_filter.measure)
        )._asdict(),
        info=record,
        day=day,
        around=list(zip(nearby_rows["date"].dt.date, nearby_rows["value"], strict=True)),
        held=quarantined,
        flags=paginate_flags(db, cache, series_filter, Pagination(0, PAGE_SIZE)).items,
        corrections=paginate_corrections(
            db, principal, series_filter, Pagination(0, 10 * PAGE_SIZE)
        ).items,
    )


@router.post("/correct")
def submit_correction(
    request: Request,
    form: Annotated[CorrectionForm, Form()],
    db: Db,
    principal: Planner,
    settings: Config,
    today: Today,
) -> Response:
    if form.exclude == (form.value is not None):
        raise InputError("Either enter the right value or tick “Exclude this day”.")
    review.correct_value(
        db,
        principal,
        settings,
        form.key,
        form.day,
        form.value,
        reason=form.reason,
        today=today,
        is_confirmed=form.confirmed,
    )
    action = "excluded" if form.exclude else "corrected"
    message = (
        f"{formatting.format_day(form.day)} is {action}. The forecast will be made again shortly."
    )
    return build_redirect(request, "/review", message, **form.key._asdict(), day=form.day)


@router.post("/dismiss")
def submit_dismissal(
    request: Request, form: Annotated[Dismissal, Form()], db: Db, principal: Planner
) -> Response:
    count = review.dismiss_quarantined_values(db, principal, form.key, form.day)
    return build_redirect(
        request, "/review", f"Dismissed {formatting.format_count(count, 'held value')}."
    )
