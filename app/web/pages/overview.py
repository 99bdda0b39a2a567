"""The overview page."""

from fastapi import APIRouter, Request, Response

from app.charts.capacity import build_sparkline
from app.core.series_key import is_within
from app.planning.risk import RiskStatus
from app.planning.risk_grid import build_grid_cells, find_first_cell, find_worst_cell
from app.services.accounts.site_access import get_accessible_site
from app.services.forecasting.signal_access import SignalRedactor
from app.services.planning.assessment import read_cohorts, read_overview, read_series_without_beds
from app.store.forecasts.runs import Kind, Status, find_last_finished_run
from app.store.forecasts.trend_alerts import list_trend_alerts
from app.store.sites.sites import read_sites
from app.web.criteria import ReaderCriteria, save_criteria
from app.web.dependencies import Config, Db, Now, Viewer
from app.web.fields import Name, SitePath
from app.web.rendering import render_page
from app.web.responses import Offset, Pagination

router = APIRouter()

PAGE_SIZE = 50


@router.get("/")
def render_overview_page(
    request: Request,
    db: Db,
    settings: Config,
    now: Now,
    principal: Viewer,
    criteria: ReaderCriteria,
    site: SitePath | None = None,
    cohort: Name | None = None,
    offset: Offset = 0,
) -> Response:
    selected_site = get_accessible_site(db, principal, site) if site else None
    site = selected_site.path if selected_site else None
    scope = [site] if site else principal.sites
    overview = read_overview(db, settings, now, scope, cohort, criteria)
    last_run = find_last_finished_run(db)
    folded_rows = dict.fromkeys(
        row
        for row in overview.rows
        if row.key.measure == "ventilated" and row.own_status == RiskStatus.UNLIKELY
    )
    rows = [row for row in overview.rows if row not in folded_rows]
    if not rows:
        rows, folded_rows = overview.rows, {}
    # The headline may describe a total, which needs a row for its figure to be found.
    if (subject := overview.headline.subject) and subject not in overview.rows:
        rows = [subject, *rows]
    response = render_page(
        request,
        "overview.html",
        today=overview.today,
        view=overview,
        site=site,
        closed_on=selected_site
        and not selected_site.is_open(overview.today)
        and selected_site.closed_on,
        sites=[path for path in read_sites(db) if principal.can_access_site(path)],
        cohorts=read_cohorts(db, settings, now, scope),
        page=Pagination(offset, PAGE_SIZE).build_page(rows),
        folded_rows=list(folded_rows),
        criteria=criteria,
        first_cell=find_first_cell,
        worst_cell=find_worst_cell,
        cells=build_grid_cells,
        sketch=overview.headline.subject and build_sparkline(overview.headline.subject),
        turns=[
            alert
            for alert in SignalRedactor(db, principal).filter_trend_alerts(
                list_trend_alerts(db, overview.today)
            )
            if is_within(alert.key.site, scope)
        ],
        others=[
            record
            for record in read_series_without_beds(db, settings, now)
            if is_within(record.key.site, scope)
        ],
        first_look=bool(last_run and last_run.kind == Kind.PREVIEW),
        failed_run=last_run if last_run and last_run.status == Status.FAILED else None,
    )
    return save_criteria(request, response, criteria)
