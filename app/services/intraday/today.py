"""The cached hourly assessment, shared by the Today page, the API, alerts and briefings.

A site's model is fitted in milliseconds, so it runs on the first read after the site's data or the
hour changes, in whichever process reads it.
"""

import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from threading import RLock
from weakref import WeakKeyDictionary

import numpy as np
from sqlalchemy import Connection, Engine

from app.core.series_key import ALL_PATIENTS, get_lineage, is_within
from app.forecasting.intraday.forecast import HourlyForecast
from app.forecasting.intraday.model import SiteModel, add_totals
from app.optimization.adoption import EFFECTIVE_DAYS
from app.planning.intraday_assessment import assess_hourly_demands, get_census_key, to_bed_count
from app.planning.intraday_demand import (
    HourlyDemand,
    build_demand,
    is_feed_late,
)
from app.planning.intraday_risk import DailyOnlySite, Today
from app.runtime.cache import VersionedCache
from app.services.intraday.inputs import MAX_CACHE_ENTRIES, InputLoader, SiteData
from app.services.planning.assessment import read_assessment
from app.settings import Settings
from app.store.db.connection import Database
from app.store.db.data_version import get_assessment_versions, get_data_version
from app.store.forecasts.forecasts import read_latest_forecasts
from app.store.intraday.ward_reports import read_checkpoints
from app.store.observations.series import list_series
from app.store.planning.adopted_plans import read_adopted_plans
from app.store.planning.plan import read_plan
from app.store.sites.sites import Site, read_sites
from app.store.sites.unit_changes import read_timeline
from app.timeseries.hourly import DAY, HOUR, to_datetime

WARM_INTERVAL_SECONDS = 1
# A site whose timed counts ended longer ago than this is no longer expected to send them.
STOPPED_FEED_SECONDS = 14 * DAY

log = logging.getLogger(__name__)


@dataclass
class _State:
    lock: RLock = field(default_factory=RLock)
    loader: InputLoader = field(default_factory=InputLoader)
    demands: VersionedCache[list[HourlyDemand]] = field(
        default_factory=lambda: VersionedCache(MAX_CACHE_ENTRIES)
    )
    today: VersionedCache[Today] = field(default_factory=lambda: VersionedCache(1))


_states: WeakKeyDictionary[Engine, _State] = WeakKeyDictionary()


def read_today(
    connection: Connection, settings: Settings, now: datetime, sites: Collection[str] | None = None
) -> Today:
    """Of `sites` and all under them (None: every site)."""
    state = _states.setdefault(connection.engine, _State())
    version = (
        now.timestamp() // 60,
        get_data_version(connection),
        get_assessment_versions(connection),
    )
    with state.lock:
        today = state.today.get_or_compute(
            "", version, lambda: _assess_sites(connection, settings, now, state)
        )
    return today.filter_sites(sites)


def load_site_data(
    connection: Connection, settings: Settings, now: datetime, sites: Collection[str] | None = None
) -> dict[str, SiteData]:
    state = _states.setdefault(connection.engine, _State())
    with state.lock:
        data = state.loader.load_sites(
            connection, settings, read_open_sites(connection, settings, now), now
        )
    return {path: site_data for path, site_data in data.items() if is_within(path, sites)}


def read_hourly_forecasts(
    connection: Connection,
    settings: Settings,
    now: datetime,
    sites: Collection[str] | None,
    measure: str,
) -> dict[str, HourlyForecast]:
    """Return the forecasts of `measure` by site. Those of the census include ward reports."""
    if measure == "census":
        risks = read_today(connection, settings, now, sites).risks
        return {risk.site: risk.demand.census for risk in risks if not risk.members}
    data = load_site_data(connection, settings, now)
    roots = sites and {get_lineage(site)[-1] for site in sites}
    data = {
        path: item
        for path, item in data.items()
        if measure in item.inputs.readings and is_within(path, roots)
    }
    forecasts = {
        path: forecast
        for path, item in data.items()
        if is_within(path, sites)
        and (forecast := SiteModel(item.inputs, item.cutoff).forecast_measure(measure))
    }
    return {
        path: total for path, total in add_totals(forecasts, data).items() if is_within(path, sites)
    }


def warm_today_cache(database: Database, settings: Settings) -> None:
    """Poll for changes and precompute the assessment. Never returns."""
    while True:
        started = time.monotonic()
        try:
            with database.read() as connection:
                read_today(connection, settings, datetime.now(UTC))
        except Exception:
            log.warning("the hourly forecast could not be prepared", exc_info=True)
            time.sleep(60)
        # Limits the duty cycle to 20%.
        time.sleep(max(WARM_INTERVAL_SECONDS, 4 * (time.monotonic() - started)))


def read_open_sites(connection: Connection, settings: Settings, now: datetime) -> dict[str, Site]:
    timeline = read_timeline(connection)
    return {
        path: site
        for path, site in read_sites(connection).items()
        if not timeline.is_closed(path, now.astimezone(site.get_timezone(settings)).date())
    }


def _assess_sites(
    connection: Connection, settings: Settings, now: datetime, state: _State
) -> Today:
    sites, timestamp = read_open_sites(connection, settings, now), int(now.timestamp())
    data = state.loader.load_sites(connection, settings, sites, now)
    days = {
        path: now.astimezone(site.get_timezone(settings)).date() for path, site in sites.items()
    }
    daily_flows = _read_daily_flows(connection, days)
    demands = {}
    for path, item in data.items():
        daily_flow = daily_flows.get((path, "admissions"))
        version = (item.version, daily_flow if item.reports else None)
        if (cached := state.demands.get(path, version)) is None:
            demand = build_demand(
                item.inputs, item.reports, item.cutoff, daily_flow, item.has_boarders_in_census
            )
            state.demands.put(path, version, cached := [demand] if demand else [])
        if cached:
            demands[path] = _add_late_warning(cached[0], item, timestamp)
    daily_series = list_series(connection, None, ALL_PATIENTS, "census")
    bed_sites = {record.key.site for record in daily_series if record.last_day} & sites.keys()
    bed_sites |= {
        path for path, item in data.items() if item.reports or "census" in item.inputs.readings
    }
    plan = read_plan(connection)
    if demands and read_adopted_plans(connection, now.date() - timedelta(EFFECTIVE_DAYS)):
        # Only this plan has the beds that adopted actions open or borrow.
        plan = read_assessment(connection, settings, now).plan
    plan = plan.apply_to_series(set(map(get_census_key, bed_sites)))
    zones = {path: site.get_timezone(settings).key for path, site in sites.items()}
    risks = assess_hourly_demands(demands, bed_sites, plan, zones, read_checkpoints(connection))

    daily_paths = sorted(bed_sites - {risk.site for risk in risks if not risk.members})
    issued = (
        read_latest_forecasts(connection, cohort=ALL_PATIENTS, measure="census")
        if daily_paths
        else []
    )
    census = {stored.forecast.key.site: stored.forecast for stored in issued}
    daily_sites = [
        DailyOnlySite(
            path,
            plan.format_site_label(path),
            census[path].last_value if path in census else None,
            census[path].last_data_day if path in census else None,
            to_bed_count(
                plan.get_beds(get_census_key(path), np.array([days[path].toordinal()]))[0]
            ),
            daily_flows.get((path, "admissions")),
            daily_flows.get((path, "discharges")),
            _find_feed_stop(data.get(path), timestamp),
        )
        for path in daily_paths
    ]
    return Today(risks, daily_sites)


def _add_late_warning(demand: HourlyDemand, data: SiteData, now: int) -> HourlyDemand:
    times = demand.history.times
    if data.event_times is not None:
        times = np.union1d(data.event_times, times[-1:])
    if not is_feed_late(times, now):
        return demand
    warning = f"Its last count is {(now - demand.census.last_time) // HOUR} hours old."
    return replace(demand, warnings=(warning, *demand.warnings), is_late=True)


def _find_feed_stop(data: SiteData | None, now: int) -> datetime | None:
    if data is None or "census" not in data.inputs.readings:
        return None
    last_time = int(data.inputs.readings["census"].times[-1])
    return (
        to_datetime(last_time, data.inputs.zone)
        if 0 < now - last_time < STOPPED_FEED_SECONDS
        else None
    )


def _read_daily_flows(
    connection: Connection, days: Mapping[str, date]
) -> dict[tuple[str, str], float]:
    """Return the median daily forecast for each site's day in `days`, by site and measure."""
    flows = {}
    for measure in ("admissions", "discharges"):
        for stored in read_latest_forecasts(connection, cohort=ALL_PATIENTS, measure=measure):
            forecast, site = stored.forecast, stored.forecast.key.site
            if forecast.step == 1 and site in days and days[site] in forecast.days:
                flows[site, measure] = float(forecast.median[forecast.days.index(days[site])])
    return flows
