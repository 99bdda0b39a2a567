"""Where planners enter staffed beds, thresholds, pools and ratios, and change their units."""

from datetime import date
from itertools import groupby
from operator import itemgetter
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, Form, Request, Response
from starlette.datastructures import FormData

from app.core import formatting
from app.core.errors import InputError
from app.core.series_key import ALL_PATIENTS, LEVEL_MEASURES, SeriesKey, get_parent_path
from app.planning.bed_schedule import Figure
from app.planning.capacity import MAX_BEDS, Plan, get_beds_on_day
from app.planning.messages import CAPACITY_NOUNS
from app.services.accounts.site_access import get_accessible_site
from app.services.ledger.history import list_entries
from app.services.planning import capacity as capacity_service
from app.services.planning import unit_changes
from app.store.ledger.entries import UNIT_CHANGE
from app.store.observations.series import list_series
from app.store.planning.capacity import read_site_figures
from app.store.planning.plan import read_plan
from app.store.sites.sites import read_sites
from app.store.sites.unit_changes import read_unit_changes
from app.web.dependencies import Db, Planner, Today, Viewer
from app.web.fields import Day, Id, Name, SitePath
from app.web.rendering import build_redirect, render_page
from app.web.responses import MAX_PAGE_SIZE, Offset, Pagination
from app.web.schemas.capacity import BedPool, LevelMeasure, NamedThreshold, NewBeds, NurseRatio
from app.web.schemas.unit_changes import NewUnitChange

router = APIRouter(prefix="/capacity")

PAGE_SIZE = 100
MAX_PAST_ENTRIES = 12


async def _read_form(request: Request) -> FormData:
    return await request.form()


@router.get("")
def render_capacity_page(
    request: Request,
    db: Db,
    principal: Viewer,
    today: Today,
    site: SitePath | None = None,
    offset: Offset = 0,
) -> Response:
    plan = read_plan(db)
    sites = {
        path: site_record
        for path, site_record in read_sites(db).items()
        if principal.can_access_site(path)
    }
    last_counts = {
        record.key: record for record in list_series(db) if record.key.measure in LEVEL_MEASURES
    }
    context: dict[str, Any] = {
        "today": today,
        "sites": sites,
        "parents": set(map(get_parent_path, sites)),
        "plan": plan,
        "measures": LEVEL_MEASURES,
    }
    if site:
        site_record = get_accessible_site(db, principal, site)
        entries = _select_recent_figures(read_site_figures(db, site_record), today)
        return render_page(
            request,
            "capacity_site.html",
            **context,
            site=site_record,
            entries=entries,
            resolved=_get_open_schedule(plan, SeriesKey(site_record.path, ALL_PATIENTS, "census")),
            reversible_ids=_read_reversible_ids(db, principal, site_record.path),
            cohorts=sorted(
                {key.cohort for key in last_counts if key.site == site_record.path} - {ALL_PATIENTS}
            ),
            nouns=CAPACITY_NOUNS,
            inherited={
                measure: plan.get_thresholds(site_record.path, measure)
                for measure in LEVEL_MEASURES
                if (site_record.path, measure) not in plan.thresholds
            },
            changes=[change for change in read_unit_changes(db) if change.site == site_record.path],
        )

    def get_current_and_next_beds(
        path: str, measure: str
    ) -> tuple[int | None, tuple[date, int | None] | None]:
        schedule = plan.schedules.get(SeriesKey(path, ALL_PATIENTS, measure), ())
        return get_beds_on_day(schedule, today), next(
            (entry for entry in schedule if entry[0] > today), None
        )

    return render_page(
        request,
        "capacity.html",
        **context,
        page=Pagination(offset, PAGE_SIZE).build_page(list(sites.values())),
        pools=[pool for pool in plan.pools if all(map(principal.can_access_site, pool.sites))],
        entered=get_current_and_next_beds,
        counted={(key.site, key.measure) for key in last_counts},
        has_beds=any(principal.can_access_site(key.site) for key in plan.schedules),
    )


@router.post("")
def save_todays_beds(
    request: Request,
    form: Annotated[FormData, Depends(_read_form)],
    db: Db,
    principal: Planner,
    today: Today,
    offset: Annotated[int, Form(ge=0, le=10**9)] = 0,
) -> Response:
    """Save only changed fields, so that a stale form does not overwrite concurrent edits."""
    saved_count = 0
    for site in read_sites(db).values():
        for measure in get_args(LevelMeasure):
            raw_value = str(form.get(f"{measure}-{site.id}", "")).strip()
            is_submitted = f"{measure}-{site.id}" in form
            if is_submitted and raw_value != form.get(f"was-{measure}-{site.id}", ""):
                principal.require_site(site.path)
                if raw_value and not (
                    raw_value.isdecimal() and len(raw_value) < 8 and int(raw_value) <= MAX_BEDS
                ):
                    raise InputError(f"The beds for {site.path} must be a whole number.")
                key = SeriesKey(site.path, ALL_PATIENTS, measure)
                beds = int(raw_value) if raw_value else None
                capacity_service.set_staffed_beds(db, principal, key, beds, today)
                saved_count += 1
    message = (
        f"{formatting.format_count(saved_count, 'figure')} saved, from today."
        if saved_count
        else "No change."
    )
    return build_redirect(request, "/capacity", message, offset=offset or None)


@router.post("/beds")
def save_beds(
    request: Request,
    body: Annotated[NewBeds, Form()],
    db: Db,
    principal: Planner,
    today: Today,
) -> Response:
    start = body.start or today
    key = capacity_service.set_staffed_beds(
        db, principal, body.key, body.staffed_beds, start, body.end
    )
    return build_redirect(request, "/capacity", "Saved.", site=key.site)


@router.post("/beds/remove")
def remove_beds(
    request: Request,
    db: Db,
    principal: Planner,
    site: Annotated[SitePath, Form()],
    start: Annotated[Day, Form()],
    measure: Annotated[LevelMeasure, Form()],
    cohort: Annotated[Name, Form()],
) -> Response:
    capacity_service.remove_staffed_beds(db, principal, SeriesKey(site, cohort, measure), start)
    return build_redirect(request, "/capacity", "Removed.", site=site)


@router.post("/thresholds")
def save_threshold(
    request: Request,
    body: Annotated[NamedThreshold, Form()],
    db: Db,
    principal: Planner,
) -> Response:
    path, threshold = capacity_service.set_threshold(
        db, principal, body.site, body.measure, body.to_threshold()
    )
    return build_redirect(request, "/capacity", f"{threshold.name} is saved.", site=path)


@router.post("/thresholds/remove")
def remove_threshold(
    request: Request,
    db: Db,
    principal: Planner,
    site: Annotated[SitePath, Form()],
    name: Annotated[Name, Form()],
    measure: Annotated[LevelMeasure, Form()],
) -> Response:
    capacity_service.remove_threshold(db, principal, site, measure, name)
    return build_redirect(request, "/capacity", f"{name} is removed.", site=site)


@router.post("/nurses")
def save_nurse_ratio(
    request: Request, body: Annotated[NurseRatio, Form()], db: Db, principal: Planner
) -> Response:
    path = capacity_service.set_nurse_ratio(db, principal, body.site, body.patients_per_nurse)
    return build_redirect(request, "/capacity", "Saved.", site=path)


@router.post("/pools")
def save_pool(
    request: Request, body: Annotated[BedPool, Form()], db: Db, principal: Planner
) -> Response:
    pool = capacity_service.set_pool(db, principal, body.name, body.sites)
    return build_redirect(request, "/capacity", f"{pool.name} is saved.")


@router.post("/pools/remove")
def remove_pool(
    request: Request, db: Db, principal: Planner, name: Annotated[Name, Form()]
) -> Response:
    capacity_service.remove_pool(db, principal, name)
    return build_redirect(request, "/capacity", f"{name} is removed. Its units stand alone again.")


@router.post("/units")
def save_unit_change(
    request: Request,
    body: Annotated[NewUnitChange, Form()],
    db: Db,
    principal: Planner,
    today: Today,
) -> Response:
    first, *_ = unit_changes.change_unit(db, principal, today, body.to_request())
    message = f"{first.site}: {first.description}, from {formatting.format_day(first.day)}."
    return build_redirect(request, "/capacity", message, site=first.site)


@router.post("/units/remove-break")
def remove_break(
    request: Request,
    db: Db,
    principal: Planner,
    id: Annotated[Id, Form()],
    site: Annotated[SitePath, Form()],
) -> Response:
    unit_changes.remove_unit_break(db, principal, id)
    return build_redirect(
        request, "/capacity", "The level runs on across that day again.", site=site
    )


def _read_reversible_ids(db: Db, principal: Viewer, site: str) -> set[int]:
    if not principal.has_role("planner"):
        return set()
    records, _ = list_entries(db, principal, site=site, kinds=[UNIT_CHANGE], limit=MAX_PAGE_SIZE)
    return {record.entry.id for record in records}


def _select_recent_figures(
    figures: list[tuple[SeriesKey, Figure]], today: date
) -> list[tuple[SeriesKey, Figure]]:
    """Return each series' planned and latest past figures, without repeated usual figures."""
    selected = []
    for key, group in groupby(figures, lambda pair: pair[0]):
        distinct, usual_beds = [], None
        for _, figure in group:
            if figure.is_override or figure.beds != usual_beds or figure.first_day > today:
                distinct.append((key, figure))
            usual_beds = usual_beds if figure.is_override else figure.beds
        past_count = sum(figure.first_day <= today for _, figure in distinct)
        selected += distinct[max(past_count - MAX_PAST_ENTRIES, 0) :]
    return selected


def _get_open_schedule(plan: Plan, key: SeriesKey) -> list[tuple[date, int | None]]:
    """Return the steps of the schedule of `key`, with zero beds while its site is closed."""
    schedule = plan.schedules.get(key, ())
    days = sorted({*(day for day, _ in schedule), *plan.timeline.list_boundaries(key.site)})
    steps = [
        (day, 0 if plan.timeline.is_closed(key.site, day) else get_beds_on_day(schedule, day))
        for day in days
        if schedule and day >= schedule[0][0]
    ]
    return [next(group) for _, group in groupby(steps, key=itemgetter(1))]
