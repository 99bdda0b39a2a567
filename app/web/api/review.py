"""Routes for quarantined values, anomaly flags, corrections and undoing imports."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.services.ingestion import review
from app.web.dependencies import Config, Db, Planner, Today, Viewer
from app.web.fields import Day, Id, Name, Schema
from app.web.filters import SeriesFilterQuery
from app.web.responses import Page, Paging
from app.web.schemas.review import Correction, Dismissal, FlaggedValue, HeldValue, SeriesName, Value
from app.web.views.review import (
    FlagCache,
    paginate_corrections,
    paginate_flags,
    paginate_quarantined_values,
    to_correction_response,
)

router = APIRouter(prefix="/review", tags=["Review"])


class NewCorrection(SeriesName):
    day: Day
    value: Value | None = Field(description="Null excludes the day, leaving a gap.")
    reason: Name
    confirmed: bool = Field(False, description="Accept a day or value that looks like a slip.")


class Undo(Schema):
    import_id: Id


class Affected(BaseModel):
    values: int


@router.get("/held")
def list_held_values(
    db: Db, principal: Viewer, series_filter: SeriesFilterQuery, pagination: Paging
) -> Page[HeldValue]:
    """Impossible values, such as negative counts, that were kept out of their series."""
    return paginate_quarantined_values(db, principal, series_filter, pagination)


@router.post("/dismissals")
def dismiss_held_values(body: Dismissal, db: Db, principal: Planner) -> Affected:
    """Take held values off the list. Their days stay as they are."""
    return Affected(values=review.dismiss_quarantined_values(db, principal, body.key, body.day))


@router.get("/flags")
def list_flags(
    db: Db, cache: FlagCache, series_filter: SeriesFilterQuery, pagination: Paging
) -> Page[FlaggedValue]:
    """Jumps, stuck feeds and running totals in each series' last 28 steps. All remain in use."""
    return paginate_flags(db, cache, series_filter, pagination)


@router.get("/corrections")
def list_corrections(
    db: Db, principal: Viewer, series_filter: SeriesFilterQuery, pagination: Paging
) -> Page[Correction]:
    """Every correction and exclusion, newest first."""
    return paginate_corrections(db, principal, series_filter, pagination)


@router.post("/corrections", status_code=201)
def correct_day(
    body: NewCorrection, db: Db, principal: Planner, settings: Config, today: Today
) -> Correction:
    """Set one day's value or exclude the day. The old value is kept, and the site is refitted."""
    correction = review.correct_value(
        db,
        principal,
        settings,
        body.key,
        body.day,
        body.value,
        reason=body.reason,
        today=today,
        is_confirmed=body.confirmed,
    )
    return to_correction_response(correction)


@router.post("/undo")
def undo_import(body: Undo, db: Db, principal: Planner, settings: Config) -> Affected:
    """Undo an import or a correction. Issued forecasts stay."""
    return Affected(values=review.undo_import(db, principal, settings, body.import_id))
