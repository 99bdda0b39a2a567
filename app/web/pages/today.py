"""The Today page, the ward report and the hourly track record."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Form, Request, Response

from app.charts.hourly import build_hourly_chart
from app.core.errors import InputError
from app.core.formatting import build_site_choices
from app.planning.intraday_assessment import get_checkpoint_hours
from app.planning.intraday_risk import HourlyRisk
from app.services.accounts.site_access import get_accessible_site
from app.services.intraday import ward_reports
from app.services.intraday.issuing import TRACK_RECORD_DAYS, read_hourly_scores
from app.services.intraday.today import read_today
from app.store.intraday.ward_reports import read_checkpoints
from app.store.sites.sites import read_sites
from app.web.dependencies import Config, Db, Now, Planner, Viewer
from app.web.fields import Name, SitePath
from app.web.rendering import build_redirect, render_page
from app.web.schemas.intraday import NewWardReport

router = APIRouter()

type OptionalSite = SitePath | Literal[""]


@router.get("/today")
def render_today_page(
    request: Request,
    db: Db,
    settings: Config,
    now: Now,
    principal: Viewer,
    site: OptionalSite = "",
    chart: SitePath | None = None,
    wall: bool = False,
) -> Response:
    selected_site = get_accessible_site(db, principal, site) if site else None
    path = selected_site.path if selected_site else None
    today = read_today(db, settings, now, [path] if path else principal.sites)
    subject = next((risk for risk in today.risks if risk.label == chart), today.headline.subject)
    zones = {risk.zone for risk in today.risks}
    zone = selected_site.get_timezone(settings) if selected_site else settings.zone
    sites = [path for path in read_sites(db) if principal.can_access_site(path)]
    return render_page(
        request,
        "today.html",
        view=today,
        site=path,
        site_choices=build_site_choices(sites),
        wall=wall,
        local_time=now.astimezone(ZoneInfo(zones.pop()) if len(zones) == 1 else zone),
        groups=_group_by_checkpoints(today.risks),
        subject=subject,
        chart=subject
        and build_hourly_chart(
            f"{subject.label}: patients who need a bed",
            subject.demand.history,
            subject.demand.total,
            subject.zone,
            subject.beds,
        ),
        checkpoints=ward_reports.format_checkpoints(
            get_checkpoint_hours(read_checkpoints(db), path or "")
        ),
    )


@router.get("/today/report")
def render_report_page(
    request: Request,
    db: Db,
    settings: Config,
    now: Now,
    principal: Planner,
    site: OptionalSite = "",
) -> Response:
    units = ward_reports.list_reportable_sites(db, principal, settings, now)
    path = get_accessible_site(db, principal, site).path if site else None
    path = path if path in units else units[0] if len(units) == 1 else None
    risks = read_today(db, settings, now, [path]).risks if path else []
    return render_page(
        request, "today_report.html", site=path, units=units, risk=next(iter(risks), None)
    )


@router.post("/today/report")
def submit_report(
    request: Request,
    db: Db,
    settings: Config,
    now: Now,
    principal: Planner,
    form: Annotated[NewWardReport, Form()],
) -> Response:
    ward_reports.add_ward_report(db, principal, settings, form.site, form.to_report(now))
    return build_redirect(
        request, "/today", "Report saved. The forecast now uses it.", site=form.site
    )


@router.post("/today/checkpoints")
def submit_checkpoints(
    request: Request,
    db: Db,
    principal: Planner,
    site: Annotated[SitePath, Form()],
    times: Annotated[Name, Form()],
) -> Response:
    matches = [
        re.fullmatch(r"(\d\d?)(?:[:.]?00)?", word) for word in re.findall(r"[^\s,;]+", times)
    ]
    if not all(matches):
        raise InputError("Write whole hours on the 24-hour clock, such as 08:00, 12:00, 18:00.")
    ward_reports.set_checkpoints(db, principal, site, [int(match[1]) for match in matches if match])
    return build_redirect(request, "/today", "Checkpoints saved.", site=site)


@router.get("/today/track-record")
def render_hourly_track_record(
    request: Request, db: Db, settings: Config, now: Now, principal: Viewer, site: OptionalSite = ""
) -> Response:
    path = get_accessible_site(db, principal, site).path if site else None
    scores = read_hourly_scores(db, settings, now, [path] if path else principal.sites)
    return render_page(
        request, "today_track_record.html", site=path, scores=scores, days=TRACK_RECORD_DAYS
    )


def _group_by_checkpoints(risks: Sequence[HourlyRisk]) -> list[list[HourlyRisk]]:
    """Return a table for each set of checkpoint times, in the order of its worst row."""
    groups: dict[tuple, list[HourlyRisk]] = {}
    for risk in sorted(risks, key=lambda risk: risk.is_total):
        groups.setdefault((risk.zone, *risk.checkpoint_hours), []).append(risk)
    return list(groups.values())
