"""Keeps the demo on the clock: stays as they happen, and patients waiting for a medical bed."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from app.core.series_key import BOARDERS, SITE_SEPARATOR
from app.patients.records import Records
from app.planning.ward_report import WardReport
from app.services.accounts.principal import COMMAND_LINE
from app.services.ingestion.importer import import_data
from app.services.ingestion.patient_records import import_patient_records
from app.services.intraday.issuing import store_hourly_forecasts
from app.services.intraday.today import read_today
from app.services.intraday.ward_reports import add_ward_report
from app.settings import Settings
from app.simulation.health_system import HOSPITALS, MEDICAL, SURGICAL, HealthSystem
from app.simulation.patients import extract_records_as_of
from app.sources.files import read_table
from app.store.db.connection import Database
from app.store.intraday.readings import list_series
from app.store.ledger.entries import Provenance

SIMULATOR = Provenance("demo", "Simulated patients waiting")
UPDATE_INTERVAL = timedelta(minutes=10)
HISTORY = timedelta(weeks=12)
# Hours waited, by the hour at which a bed is found. Those who come overnight wait for discharges.
WAIT_HOURS = ([0, 7, 11, 14, 17, 24], [1, 2, 7, 9, 2, 1])
MAX_WAIT = timedelta(hours=max(WAIT_HOURS[1]))
REPLAYED_HOURS_AGO = (50, 39, 28, 17, 6)


def load_hourly_data(
    database: Database, settings: Settings, system: HealthSystem, now: datetime
) -> None:
    """Import the stays and hourly boarders up to `now`. The daily data must be loaded first."""
    local = now.astimezone(settings.zone).replace(tzinfo=None)
    with database.read() as connection:
        is_first_load = not list_series(connection)
    since = local - HISTORY
    hours = pd.date_range(pd.Timestamp(since).ceil("D"), local, freq="h")
    extracts, tables = [], []
    for hospital in HOSPITALS:
        # Patients who are waiting now have stays that begin later.
        records = system.simulate_records(hospital, local + MAX_WAIT, since.date())
        extracts.append(extract_records_as_of(Records(records.stays), local, local.date()))
        site = f"{hospital.site}{SITE_SEPARATOR}{MEDICAL}"
        counts = _count_boarders(records.stays, hours)
        tables.append(pd.DataFrame({"date": hours, "site": site, BOARDERS: counts}))
    table = pd.concat(tables).astype({"date": str})
    with database.write() as connection:
        import_patient_records(connection, settings, Records.concat_parts(extracts), now)
        import_data(connection, settings, read_table(table, SIMULATOR.label), SIMULATOR)
    if is_first_load:
        _add_example_report(database, settings, now)


def replay_forecasts(database: Database, settings: Settings, now: datetime) -> None:
    """Issue forecasts from earlier hours, with what was known then, to fill the track record."""
    for hours_ago in REPLAYED_HOURS_AGO:
        store_hourly_forecasts(database, settings, now - timedelta(hours=hours_ago))


def _count_boarders(stays: pd.DataFrame, hours: pd.DatetimeIndex) -> np.ndarray:
    first_spells = stays.sort_values("start").drop_duplicates("stay")
    ends = first_spells.loc[first_spells["unit"] == MEDICAL, "start"]
    starts = ends - pd.to_timedelta(np.interp(ends.dt.hour, *WAIT_HOURS), unit="h")
    return starts.sort_values().searchsorted(hours, "right") - ends.searchsorted(hours, "right")


def _add_example_report(database: Database, settings: Settings, now: datetime) -> None:
    site = f"{HOSPITALS[0].site}{SITE_SEPARATOR}{SURGICAL}"
    with database.write() as connection:
        for risk in read_today(connection, settings, now, [site]).risks:
            departures = round(risk.get_flows_until_midnight()[1] or 0)
            occupied = int(risk.demand.census.last_value)
            report = WardReport(now, occupied, max(departures - 1, 0), min(departures, 2))
            add_ward_report(connection, COMMAND_LINE, settings, site, report)
