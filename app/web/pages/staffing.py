"""The Staffing page: a week of shifts for every unit, and totals for the weeks ahead."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from app.core import formatting
from app.core.errors import InputError
from app.planning.roster import RosterEntry, ShiftRequirement
from app.services.planning import options as option_service
from app.services.planning.staffing import MAX_STAFFING_DAYS, read_staffing
from app.web.dependencies import Config, Db, Now, Planner, Viewer
from app.web.fields import Day, Name, SitePath
from app.web.rendering import build_redirect, render_page
from app.web.schemas.action_plans import Cost
from app.web.schemas.staffing import Rostered

router = APIRouter(prefix="/staffing")

MAX_WEEKS = MAX_STAFFING_DAYS // 7
MAX_LISTED_UNITS = 60


class StaffingQuery(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    site: SitePath | None = None
    cover: int = Field(default=90, ge=50, le=99)
    weeks: int = Field(default=2, ge=1, le=MAX_WEEKS)
    week: int = Field(default=1, ge=1, le=MAX_WEEKS)

    def to_query(self) -> dict[str, Any]:
        return self.model_dump(include=set(StaffingQuery.model_fields))


class RosterForm(StaffingQuery):
    unit: SitePath
    shift: Name
    first_day: Day
    last_day: Day | None = None
    rostered: Rostered | None = None


class RateForm(StaffingQuery):
    unit: SitePath
    shift_cost: Cost | None = None


class StaffingTotals(NamedTuple):
    compared_count: int
    """Shifts that have both a roster and a forecast."""
    unknown_count: int
    agency_shifts: int
    agency_cost: float | None
    """None if a unit that needs agency shifts has no rate."""
    surplus: float

    @classmethod
    def from_rows(cls, rows: Sequence[ShiftRequirement]) -> StaffingTotals:
        gaps = [gap for row in rows if (gap := row.gap) is not None]
        costs = [row.agency_cost for row in rows if row.agency_shifts]
        return cls(
            len(gaps),
            len(rows) - len(gaps),
            sum(row.agency_shifts or 0 for row in rows),
            None if None in costs else sum(filter(None, costs)),
            -sum(gap for gap in gaps if gap < 0),
        )


@router.get("")
def render_staffing_page(
    request: Request,
    query: Annotated[StaffingQuery, Query()],
    db: Db,
    settings: Config,
    now: Now,
    principal: Viewer,
) -> Response:
    query.week = min(query.week, query.weeks)
    report = read_staffing(
        db, principal, settings, now, query.site, 7 * query.weeks, query.cover / 100
    )
    by_week: list[list[ShiftRequirement]] = [[] for _ in range(query.weeks)]
    for row in report.rows:
        by_week[(row.day - report.days[0]).days // 7].append(row)
    grid: dict[str, dict[str, list[ShiftRequirement]]] = defaultdict(lambda: defaultdict(list))
    agency_shifts: dict[str, int] = defaultdict(int)
    for row in by_week[query.week - 1]:
        grid[row.site][row.shift].append(row)
        agency_shifts[row.site] += row.agency_shifts or 0
    units = sorted(grid, key=lambda site: -agency_shifts[site])
    sites = option_service.list_accessible_sites(db, principal)
    return render_page(
        request,
        "staffing.html",
        today=report.days[0],
        query=query.to_query(),
        sites=sites,
        site_labels=dict(formatting.build_site_choices(sites)),
        report=report,
        totals=StaffingTotals.from_rows(report.rows),
        weeks=list(zip(report.days[::7], map(StaffingTotals.from_rows, by_week), strict=True)),
        days=report.days[7 * (query.week - 1) :][:7],
        grid={site: grid[site] for site in units[:MAX_LISTED_UNITS]},
        units=sorted(units),
        is_long_range=any(row.is_long_range for row in by_week[query.week - 1]),
    )


@router.post("/roster")
def set_roster(
    request: Request, form: Annotated[RosterForm, Form()], db: Db, principal: Planner
) -> Response:
    days = _list_days(form.first_day, form.last_day or form.first_day)
    roster = [RosterEntry(form.unit, day, form.shift, form.rostered) for day in days]
    option_service.set_roster(db, principal, roster)
    return build_redirect(request, "/staffing", "The roster is saved.", **form.to_query())


@router.post("/rate")
def set_agency_rate(
    request: Request, form: Annotated[RateForm, Form()], db: Db, principal: Planner
) -> Response:
    option_service.set_agency_rate(db, principal, form.unit, form.shift_cost)
    return build_redirect(request, "/staffing", "The cost is saved.", **form.to_query())


def _list_days(first_day: date, last_day: date) -> list[date]:
    day_count = (last_day - first_day).days + 1
    if not 1 <= day_count <= 366:
        raise InputError("The last day must be on or after the first, and within a year of it.")
    return [first_day + timedelta(offset) for offset in range(day_count)]
