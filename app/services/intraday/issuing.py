"""Stores each hour's forecasts, scores them, and keeps the daily forecast in agreement."""

from collections.abc import Collection, Iterable
from datetime import date, datetime, timedelta

import numpy as np
from sqlalchemy import Connection

from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.forecasting.forecast import MEDIAN, Forecast
from app.forecasting.intraday.daily_update import update_daily_forecast
from app.forecasting.intraday.track_record import IssuedForecast, LeadScore, score_forecasts
from app.forecasting.models.registry import ENSEMBLE
from app.services.ingestion.patient_records import get_census_clock
from app.services.intraday.today import load_site_data, read_today
from app.settings import Settings
from app.store.db.connection import Database, LockName, acquire_transaction_lock
from app.store.db.schema import get_utc_now
from app.store.forecasts.forecasts import read_latest_forecasts
from app.store.intraday import forecasts as forecast_store
from app.store.intraday.readings import delete_readings_before
from app.store.intraday.ward_reports import delete_reports_before
from app.store.sites.sites import mark_changed, read_sites
from app.timeseries.hourly import DAY
from app.timeseries.series import Floats

TRACK_RECORD_DAYS = 28
# A daily forecast is issued again when its median is off by more than both of these.
MAX_DIFFERENCE_PATIENTS, MAX_DIFFERENCE_FRACTION = 1.0, 0.01

type CensusTargets = dict[SeriesKey, tuple[date, Floats]]
"""The day of the next census, and the hourly forecast's quantiles at its time."""


def issue_hourly_forecasts(
    database: Database, settings: Settings, now: datetime | None = None
) -> None:
    """Store this hour's forecasts, queue refits of outdated daily ones, and apply retention."""
    now = now or get_utc_now()
    store_hourly_forecasts(database, settings, now)
    with database.read() as connection:
        sites = read_sites(connection)
        targets = read_census_targets(connection, settings, now)
        daily = (
            read_latest_forecasts(connection, cohort=ALL_PATIENTS, measure="census")
            if targets
            else []
        )
    outdated_ids = [
        sites[stored.forecast.key.site].id
        for stored in daily
        if _is_outdated(stored.forecast, targets)
    ]
    expiry = now - timedelta(settings.hourly_retention_days)
    with database.write() as connection:
        acquire_transaction_lock(connection, LockName.DATA)
        mark_changed(connection, outdated_ids)
        forecast_store.delete_forecasts_before(
            connection, int(now.timestamp()) - TRACK_RECORD_DAYS * DAY
        )
        delete_readings_before(connection, int(expiry.timestamp()))
        delete_reports_before(connection, expiry)


def store_hourly_forecasts(database: Database, settings: Settings, now: datetime) -> None:
    with database.read() as connection:
        sites = read_sites(connection)
        forecasts = {
            sites[risk.site].id: IssuedForecast.from_forecast(risk.demand.census)
            for risk in read_today(connection, settings, now).risks
            if not risk.members
        }
    with database.write() as connection:
        acquire_transaction_lock(connection, LockName.DATA)
        forecast_store.add_forecasts(connection, forecasts)


def read_census_targets(connection: Connection, settings: Settings, now: datetime) -> CensusTargets:
    """Return the sites with no warnings and a count taken since their last census."""
    sites, targets = read_sites(connection), {}
    for risk in read_today(connection, settings, now).risks:
        if risk.members or risk.demand.warnings:
            continue
        clock, census = get_census_clock(sites[risk.site], settings), risk.demand.census
        days = clock.to_census_days(np.array([census.last_time - 1, int(now.timestamp())]))
        if days[0] == days[1]:
            row = np.abs(census.times - clock.get_census_timestamps(days)[1]).argmin()
            key = SeriesKey(risk.site, ALL_PATIENTS, "census")
            targets[key] = date.fromordinal(int(days[1])), census.quantiles[row]
    return targets


def apply_census_targets(forecasts: Iterable[Forecast], targets: CensusTargets) -> list[Forecast]:
    return [
        update_daily_forecast(forecast, *targets[forecast.key])
        if forecast.model == ENSEMBLE and forecast.key in targets
        else forecast
        for forecast in forecasts
    ]


def read_hourly_scores(
    connection: Connection, settings: Settings, now: datetime, sites: Collection[str] | None
) -> list[LeadScore]:
    """Score the last `TRACK_RECORD_DAYS` of forecasts for the units among `sites`, pooled."""
    data, site_records = load_site_data(connection, settings, now, sites), read_sites(connection)
    readings = {
        site_records[risk.site].id: data[risk.site].inputs.readings["census"]
        for risk in read_today(connection, settings, now, sites).risks
        if not (risk.is_total or risk.members) and "census" in data[risk.site].inputs.readings
    }
    issued = forecast_store.read_forecasts(
        connection, readings, int(now.timestamp()) - TRACK_RECORD_DAYS * DAY
    )
    return score_forecasts((forecasts, readings[site_id]) for site_id, forecasts in issued.items())


def _is_outdated(forecast: Forecast, targets: CensusTargets) -> bool:
    if forecast.key not in targets or forecast.step != 1:
        return False
    day, quantiles = targets[forecast.key]
    tolerance = max(MAX_DIFFERENCE_PATIENTS, MAX_DIFFERENCE_FRACTION * quantiles[MEDIAN])
    return (
        day in forecast.days
        and abs(forecast.median[forecast.days.index(day)] - quantiles[MEDIAN]) > tolerance
    )
