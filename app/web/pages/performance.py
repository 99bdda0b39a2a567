"""The Performance page: monthly figures, warnings, forecast misses and adopted plans."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from app.charts.chart import Chart
from app.charts.performance import build_comparison_chart
from app.core import formatting
from app.core.series_key import SITE_SEPARATOR, get_lineage, get_parent_path, is_within
from app.forecasting.models.patient_forest.anonymity import MIN_GROUP_SIZE
from app.performance.misses import Miss
from app.performance.months import SiteMonth
from app.performance.plan_outcomes import PoolOutcome
from app.performance.stays import LONG_STAY_NIGHTS
from app.performance.warning_record import add_records
from app.services.performance import hindsight
from app.services.performance.months import read_months
from app.services.performance.scope import resolve_scope
from app.services.planning.options import list_accessible_sites
from app.web.criteria import ReaderCriteria
from app.web.dependencies import Config, Db, Now, Viewer
from app.web.fields import Day, Name, SitePath
from app.web.rendering import render_page

router = APIRouter()

MAX_LISTED_SITES, MAX_LISTED_PLANS = 100, 10
MAX_SUMMED_SITES = 1000
MISS_CHART_DAYS = 28


class PerformanceQuery(BaseModel):
    site: SitePath | None = None
    cohort: Name | None = None
    figure: Literal[
        "occupancy", "nights_full", "length_of_stay", "long_stay_patients", "discharged_before_noon"
    ] = "occupancy"
    day: Day | None = None
    lead_days: int = Field(default=hindsight.DEFAULT_LEAD_DAYS, ge=1, le=hindsight.MAX_LEAD_DAYS)


@router.get("/performance")
def render_performance_page(
    request: Request,
    query: Annotated[PerformanceQuery, Query()],
    db: Db,
    settings: Config,
    now: Now,
    principal: Viewer,
    criteria: ReaderCriteria,
) -> Response:
    scope = resolve_scope(db, principal, settings, now, query.site, query.cohort)
    if not scope.sites:
        return render_page(request, "performance/empty.html", site=query.site)
    site = min(scope.sites, key=lambda path: (len(get_lineage(path)), path))
    scope = resolve_scope(db, principal, settings, now, site, scope.cohort, scope.measure)
    whole_scope, is_truncated = scope, len(scope.sites) > MAX_LISTED_SITES
    if is_truncated:
        children = [path for path in scope.sites if get_parent_path(path) == site]
        scope = scope.select_sites({site, *children[:MAX_LISTED_SITES]})
    # A total's beds may be those of units that are not listed.
    month_scope = whole_scope if len(whole_scope.sites) <= MAX_SUMMED_SITES else scope
    report, listed_sites = read_months(db, settings, now, month_scope), set(scope.sites)
    grid: dict[str, dict[date, SiteMonth]] = defaultdict(dict)
    for row in report.rows:
        if row.site in listed_sites:
            grid[row.site][row.month] = row
    site_scope = scope.select_sites({site})
    day = query.day or site_scope.last_day
    chart_start = day - timedelta(MISS_CHART_DAYS - 1)
    misses = hindsight.list_misses(db, site_scope, chart_start, day, query.lead_days)
    day_misses = hindsight.list_misses(db, scope, day, day, query.lead_days)
    period = (scope.last_day - timedelta(hindsight.DEFAULT_WARNING_DAYS - 1), scope.last_day)
    records = hindsight.list_warning_records(db, scope, *period, query.lead_days, criteria.chance)
    sources = ([r for r in records if r.is_backtest == value] for value in (False, True))
    plans = hindsight.list_plan_outcomes(db, principal, settings, now, scope, MAX_LISTED_PLANS)
    summary = _select_summary_month(list(grid.get(site, {}).values()), scope.last_day)
    prefix = f"{site}{SITE_SEPARATOR}"
    return render_page(
        request,
        "performance/page.html",
        query=query.model_dump() | {"site": site},
        scope=scope,
        sites=list_accessible_sites(db, principal),
        get_label=lambda path: (
            site.rpartition(SITE_SEPARATOR)[2] if path == site else path.removeprefix(prefix)
        ),
        is_truncated=is_truncated,
        months=sorted({row.month for row in report.rows}, reverse=True),
        grid=grid,
        summary=summary,
        unit_nights_full=summary and _count_unit_nights_full(report.rows, summary),
        missing=_list_missing_inputs(report.rows, report.stay_hospitals),
        long_stay_nights=LONG_STAY_NIGHTS,
        min_group_size=MIN_GROUP_SIZE,
        period=period,
        chance=criteria.chance,
        records=records,
        has_outside_pool=any(
            0 < len(listed_sites.intersection(pool.sites)) < len(pool.sites)
            for pool in scope.plan.pools
        ),
        totals=[add_records(site, source) for source in sources if source],
        day=day,
        miss=next((miss for miss in day_misses if miss.site == site), None),
        unit_misses=sorted(
            (miss for miss in day_misses if miss.site != site), key=lambda miss: -abs(miss.error)
        ),
        miss_chart=_build_miss_chart(misses) if len(misses) > 1 else None,
        plans=plans,
        build_plan_chart=_build_plan_chart,
    )


def _select_summary_month(rows: Sequence[SiteMonth], last_day: date) -> SiteMonth | None:
    """Return the last month that has ended, or else the current one."""
    current_month = (last_day + timedelta(1)).replace(day=1)
    return max(rows, key=lambda row: (row.month < current_month, row.month), default=None)


def _count_unit_nights_full(rows: Sequence[SiteMonth], total: SiteMonth) -> int:
    """Sum over the lowest sites with beds under `total.site`, in its month."""
    rows = [row for row in rows if row.month == total.month and row.nights_with_beds]
    excluded = {total.site, *(path for row in rows for path in get_lineage(row.site)[1:])}
    return sum(row.nights_full or 0 for row in rows if row.site not in excluded)


def _list_missing_inputs(
    rows: Sequence[SiteMonth], stay_hospitals: Sequence[str]
) -> dict[str, Any]:
    parents = {get_parent_path(row.site) for row in rows}
    units = {row.site for row in rows} - parents
    without_stays = {site for site in units if not is_within(site, stay_hospitals)}
    with_beds = {row.site for row in rows if row.nights_with_beds}
    with_flows = {row.site for row in rows if row.admissions is not None}
    return {
        "beds": sorted(units - with_beds),
        "earlier_beds": any(
            row.nights_with_beds < row.nights_counted for row in rows if row.site in with_beds
        ),
        "daily_counts": sorted(
            {row.site for row in rows if row.nights_with_beds and row.nights_full is None}
        ),
        "stays": sorted(without_stays),
        "admissions": sorted(without_stays - with_flows),
    }


def _build_miss_chart(misses: Sequence[Miss]) -> Chart:
    days, low, expected, high, actual = zip(
        *((m.day, m.low, m.expected, m.high, m.actual) for m in misses), strict=True
    )
    return build_comparison_chart(
        "Census against its forecast", days, (low, expected, high), actual
    )


def _build_plan_chart(pool: PoolOutcome, adopted_on: date) -> Chart:
    days, low, expected, high, actual, beds = zip(
        *((d.day, d.low, d.expected, d.high, d.actual, d.actual_beds) for d in pool.days),
        strict=True,
    )
    title = f"{pool.name}, after the plan of {formatting.format_day(adopted_on)}"
    return build_comparison_chart(title, days, (low, expected, high), actual, beds)
