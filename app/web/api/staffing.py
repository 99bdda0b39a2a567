"""Nurses needed against the roster."""

from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from app.notifications.briefing_workbook import MEDIA_TYPE
from app.notifications.staffing_workbook import build_staffing_workbook
from app.planning.roster import ShiftRequirement
from app.services.planning import options as option_service
from app.services.planning.staffing import DEFAULT_COVER, MAX_STAFFING_DAYS, read_staffing
from app.web.dependencies import Audit, Config, Db, Now, Planner, Viewer
from app.web.fields import Schema, SitePath
from app.web.responses import (
    CSV_RESPONSES,
    Page,
    Paging,
    build_csv_response,
    build_download_response,
    to_dataframe,
)
from app.web.schemas.staffing import AgencyRate, RosterShift

router = APIRouter(tags=["Staffing"])

MAX_ROSTER_SHIFTS = 5000


class Shift(BaseModel):
    site: str
    date: date
    shift: str
    needed: int | None = Field(description="At `cover`. Null without a ratio or a forecast.")
    expected: int | None = Field(description="Nurses for the median number of patients.")
    rostered: float | None
    gap: float | None = Field(description="`needed` minus `rostered`; negative for a surplus.")
    agency_shifts: int | None
    agency_cost: float | None
    is_long_range: bool = Field(description="The day is beyond the outlook.")
    has_warnings: bool = Field(description="The unit's counts are late or in doubt.")


class RosterUpdate(Schema):
    shifts: list[RosterShift] = Field(min_length=1, max_length=MAX_ROSTER_SHIFTS)


@router.get("/staffing", response_model=Page[Shift], responses=CSV_RESPONSES)
def list_staffing(
    db: Db,
    settings: Config,
    now: Now,
    principal: Viewer,
    paging: Paging,
    audit: Audit,
    site: Annotated[SitePath | None, Query(description="With the units under it.")] = None,
    days: Annotated[int, Query(ge=1, le=MAX_STAFFING_DAYS, description="From today.")] = 14,
    cover: Annotated[
        float, Query(ge=0.5, le=0.99, description="The chance that `needed` is enough.")
    ] = DEFAULT_COVER,
    format: Literal["json", "csv", "xlsx"] = "json",
) -> Page[Shift] | Response:
    """An item for each unit, day and shift. A unit with no roster has a day and a night shift."""
    report = read_staffing(db, principal, settings, now, site, days, cover)
    if format == "xlsx":
        content = build_staffing_workbook(report, settings.demo)
        return build_download_response(
            content, f"staffing-{report.days[0]}.xlsx", MEDIA_TYPE, audit
        )
    if format == "csv":
        table = to_dataframe(Shift, list(map(_build_shift, report.rows)))
        return build_csv_response(table, "staffing.csv", audit)
    items = list(map(_build_shift, paging.slice_items(report.rows)))
    return paging.build_page(items, len(report.rows))


@router.put("/roster", status_code=204)
def set_roster(body: RosterUpdate, db: Db, principal: Planner) -> None:
    """Sets these shifts and leaves the others."""
    option_service.set_roster(db, principal, [shift.to_entry() for shift in body.shifts])


@router.put("/agency-rates")
def set_agency_rate(body: AgencyRate, db: Db, principal: Planner) -> AgencyRate:
    """A rate also serves the units under its site."""
    site = option_service.set_agency_rate(db, principal, body.site, body.shift_cost)
    return AgencyRate(site=site, shift_cost=body.shift_cost)


def _build_shift(row: ShiftRequirement) -> Shift:
    fields = {name: getattr(row, name) for name in Shift.model_fields if name != "date"}
    return Shift(date=row.day, **fields)
