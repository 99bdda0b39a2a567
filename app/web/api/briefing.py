"""The morning briefing, and the alerts that hold now."""

from datetime import date, datetime
from typing import Any, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from app.notifications import briefing_workbook
from app.notifications.preferences import Preferences
from app.planning.risk import RiskStatus
from app.services.notifications.context import NotificationContext
from app.web.dependencies import Audit, Config, Db, Now
from app.web.filters import SiteScope
from app.web.responses import Page, Paging, build_download_response
from app.web.schemas.recipients import Probability, WithinDays

router = APIRouter(tags=["Briefings and alerts"])

_WORKBOOK_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "content": {
            briefing_workbook.MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}
        }
    }
}


class BriefingRow(BaseModel):
    name: str
    measure: str
    last_count: float | None
    counted_on: date | None
    staffed_beds: int | None
    outlook: str
    chance_soon: float | None = Field(description="Of filling within three days.")
    chance: float | None = Field(description="Of filling on any day up to `through`.")
    through: date | None
    first_likely_day: date | None
    beds_short: int | None
    beds_needed: int | None = Field(description="To cut the chance of filling to 10%.")


class Briefing(BaseModel):
    made_at: datetime
    verdict: RiskStatus
    headline: str
    detail: str
    today: list[str] = Field(description="The first instruction, and the expected patient flow.")
    missing: list[str] = Field(description="Sites whose counts or forecasts for today are not in.")
    notices: list[str]
    since_yesterday: list[str] | None
    notes: list[str]
    counted: str
    rows: list[BriefingRow]


class CurrentAlert(BaseModel):
    change: Literal["raised", "stale"]
    site: str
    cohort: str
    measure: str
    name: str = Field(description="The site, or a pool within it.")
    sentence: str
    probability: float | None
    through: date | None
    first_likely_day: date | None
    beds_short: int | None


@router.get("/briefing", response_model=Briefing, responses=_WORKBOOK_RESPONSES)
def read_briefing(
    db: Db,
    settings: Config,
    now: Now,
    sites: SiteScope,
    audit: Audit,
    format: Literal["json", "xlsx"] = "json",
) -> Briefing | Response:
    """The briefing as it would be sent now. `xlsx` gives its workbook."""
    briefing = NotificationContext(db, settings, now).build_briefing(sites)
    if format == "xlsx":
        name = briefing_workbook.format_filename(briefing.made_at.date())
        return build_download_response(
            briefing_workbook.build_workbook(briefing), name, briefing_workbook.MEDIA_TYPE, audit
        )
    overview = briefing.overview
    return Briefing(
        made_at=briefing.made_at,
        verdict=overview.headline.status,
        headline=overview.headline.message,
        detail=overview.headline.detail,
        today=list(briefing.today_lines),
        missing=briefing.missing,
        notices=[warning.message for notice in overview.notices for warning in notice.warnings],
        since_yesterday=None
        if overview.probability_changes is None
        else [shift.message for shift in overview.probability_changes],
        notes=briefing.notes,
        counted=overview.counted,
        rows=[BriefingRow(**briefing.build_row(risk)._asdict()) for risk in overview.rows],
    )


@router.get("/alerts")
def list_alerts(
    db: Db,
    settings: Config,
    now: Now,
    sites: SiteScope,
    paging: Paging,
    chance: Probability = Preferences.chance,
    within_days: WithinDays = Preferences.within_days,
    hourly_alerts: bool = False,
) -> Page[CurrentAlert]:
    """Units with at least this chance of running out within these days, and stale feeds."""
    preferences = Preferences(chance=chance, within_days=within_days, hourly_alerts=hourly_alerts)
    alerts, _ = NotificationContext(db, settings, now).compute_new_alerts(sites, preferences, {})
    return paging.build_page([CurrentAlert(**alert.payload) for alert in alerts])
