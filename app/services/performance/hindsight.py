"""Past forecasts against what happened: misses, warnings and adopted plans."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Engine

from app.core.errors import InputError
from app.core.series_key import DEMAND_MEASURES, SeriesKey, is_within
from app.performance.misses import (
    MAX_EXTRA_LEAD_DAYS,
    TRANSFER_BASELINE_DAYS,
    IssuedForecast,
    Miss,
    explain_miss,
    select_forecasts,
)
from app.performance.plan_outcomes import PlanOutcome, compare_pool
from app.performance.warning_record import WarningRecord, list_scored_pools, score_warnings
from app.planning.actions import describe_action
from app.runtime.cache import VersionedCache
from app.services.accounts.principal import Principal
from app.services.performance.scope import Scope, check_day_range, read_site_days, resolve_scope
from app.services.planning.action_plans import list_adopted_plans
from app.settings import Settings
from app.store.db.data_version import get_assessment_versions
from app.store.forecasts.forecasts import read_past_forecasts

DEFAULT_LEAD_DAYS, MAX_LEAD_DAYS = 3, 14
DEFAULT_WARNING_DAYS = 90
MAX_SCORED_SITE_DAYS = 50_000
MAX_CACHED_RECORDS = 64
# Allows for a forecast whose last count preceded its origin.
_LATE_COUNT_DAYS = 14

_caches: WeakKeyDictionary[Engine, VersionedCache[list[WarningRecord]]] = WeakKeyDictionary()


def list_misses(
    connection: Connection, scope: Scope, start: date, end: date, lead_days: int
) -> list[Miss]:
    """Return a miss for each site and day that has both a forecast and a count."""
    _check_scored_range(scope, start, end)
    history_days = lead_days + MAX_EXTRA_LEAD_DAYS + _LATE_COUNT_DAYS + TRANSFER_BASELINE_DAYS
    misses = []
    for site in read_site_days(connection, scope, start - timedelta(history_days), end).values():
        measures = {scope.measure} | (site.counts.keys() & {"admissions"})
        keys = [site.key._replace(measure=measure) for measure in measures]
        by_measure = defaultdict(list)
        for item in _read_issued_forecasts(connection, keys, start, end, lead_days):
            by_measure[item.forecast.key.measure].append(item)
        admissions = [item.forecast for item in by_measure["admissions"]]
        for day, issued in sorted(select_forecasts(by_measure[scope.measure], lead_days).items()):
            if start <= day <= end and (miss := explain_miss(site, day, issued, admissions)):
                misses.append(miss)
    return misses


def list_warning_records(
    connection: Connection,
    scope: Scope,
    start: date,
    end: date,
    lead_days: int,
    warning_probability: float,
) -> list[WarningRecord]:
    """The beds of adopted plans are excluded, so that acting on a warning cannot erase it."""
    _check_scored_range(scope, start, end)

    def compute_records() -> list[WarningRecord]:
        sites = read_site_days(connection, scope, start, end, with_adopted_beds=False)
        records = []
        for pool in list_scored_pools(sites, scope.plan.pools):
            members = [sites[path] for path in pool.sites]
            keys = [
                member.key._replace(measure=measure)
                for member in members
                for measure in (scope.measure, *DEMAND_MEASURES)
                if measure in member.counts
            ]
            issued = _read_issued_forecasts(connection, keys, start, end, lead_days)
            records += score_warnings(pool.name, members, issued, lead_days, warning_probability)
        return records

    cache = _caches.setdefault(connection.engine, VersionedCache(MAX_CACHED_RECORDS))
    key = (
        tuple(scope.sites),
        scope.cohort,
        scope.measure,
        start,
        end,
        lead_days,
        warning_probability,
    )
    return cache.get_or_compute(key, get_assessment_versions(connection), compute_records)


def list_plan_outcomes(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    now: datetime,
    scope: Scope,
    limit: int | None = None,
) -> list[PlanOutcome]:
    """Return the newest `limit` plans that act within `scope`."""
    plans = list_adopted_plans(connection, principal, scope.roots)
    if not (plans := [plan for plan in plans if plan.cohort == scope.cohort][:limit]):
        return []
    # A plan may also act outside `scope`.
    all_sites = resolve_scope(connection, principal, settings, now, None, scope.cohort, "census")
    outcomes = []
    for plan in plans:
        action_sites = [site for change in plan.changes for site in change.sites]
        forecasts = [
            forecast
            for forecast in plan.forecasts
            if any(is_within(site, forecast.sites) for site in action_sites)
        ]
        members = [site for forecast in forecasts for site in forecast.sites]
        days = [plan.adopted_on, *(day for forecast in forecasts for day in forecast.days)]
        sites = read_site_days(connection, all_sites.select_sites(members), min(days), max(days))
        descriptions = [describe_action(change, scope.plan) for change in plan.changes]
        pools = [compare_pool(forecast, sites) for forecast in forecasts]
        outcomes.append(PlanOutcome(plan, descriptions, pools))
    return outcomes


def _check_scored_range(scope: Scope, start: date, end: date) -> None:
    check_day_range(scope, start, end)
    if (row_count := len(scope.sites) * ((end - start).days + 1)) > MAX_SCORED_SITE_DAYS:
        raise InputError(
            f"That is {row_count:,} site-days of past forecasts, and the limit is "
            f"{MAX_SCORED_SITE_DAYS:,}. Name a `site` or ask for fewer days."
        )


def _read_issued_forecasts(
    connection: Connection, keys: Iterable[SeriesKey], start: date, end: date, lead_days: int
) -> list[IssuedForecast]:
    first_origin = start - timedelta(lead_days + MAX_EXTRA_LEAD_DAYS)
    return [
        IssuedForecast(stored.forecast, not stored.live)
        for key in keys
        for stored in read_past_forecasts(
            connection, *key, start=first_origin, end=end - timedelta(lead_days)
        )
        if stored.forecast.path_metadata
    ]
