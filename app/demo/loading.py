"""Loads simulated data into the demo database and keeps it current."""

import logging
import pkgutil
import time
from datetime import date, datetime
from importlib import import_module
from pathlib import Path

import pandas as pd

from app.core.errors import InputError
from app.core.series_key import ALL_PATIENTS, PEAK_CENSUS, SITE_SEPARATOR
from app.demo import seeds
from app.demo.hourly import UPDATE_INTERVAL, load_hourly_data, replay_forecasts
from app.services.ingestion.importer import import_bed_table, import_data
from app.services.ingestion.patient_records import import_patient_records
from app.settings import Settings, load_settings
from app.simulation.health_system import (
    COUNTRY,
    HOSPITALS,
    MEDICAL,
    SURGE_UNIT,
    SURGICAL,
    SYSTEM,
    HealthSystem,
)
from app.simulation.patients import ICU
from app.store.db.connection import Database
from app.store.ledger.entries import Provenance
from app.store.observations.series import list_series
from app.store.sites.sites import configure_site, ensure_sites

log = logging.getLogger(__name__)
SIMULATOR = Provenance("demo", "Simulated hospitals")
_POLL_INTERVAL_SECONDS = 60
QUARTER_DAYS = 91
BED_QUANTILE = 0.93
# Medical wards also need beds for the morning's boarders.
SPARE_BEDS = {MEDICAL: 11, SURGICAL: 5, ICU: 3}


def load_demo_settings(directory: Path) -> Settings:
    """Load settings that ignore `WARDCAST_*`, so no real database, mail server or identity provider
    is used.
    """
    settings = load_settings(
        _env_prefix="WARDCAST_DEMO_",
        data_dir=directory,
        database_url=None,
        demo=True,
        idle_minutes=720,
    )
    if directory.is_dir() and any(directory.iterdir()) and not _get_marker_path(settings).exists():
        raise InputError(
            f"{directory} holds something other than the demo. Choose another --folder."
        )
    return settings


def load_health_system(settings: Settings, today: date) -> HealthSystem:
    marker = _get_marker_path(settings)
    if not marker.exists():
        marker.write_text(today.isoformat())
    return HealthSystem(date.fromisoformat(marker.read_text()))


def load_new_data(
    database: Database, settings: Settings, system: HealthSystem, now: datetime
) -> bool:
    """Import the data up to `now`. Return False if yesterday's counts were already stored."""
    local = now.astimezone(settings.zone).replace(tzinfo=None)
    today = local.date()
    with database.read() as connection:
        loaded = list_series(connection, SYSTEM, measure="flu_searches")
    last_day = loaded[0].last_day if loaded else None
    if last_day and (today - last_day).days <= 1:
        return False
    extracts = [system.simulate_records(hospital, local, since=last_day) for hospital in HOSPITALS]
    with database.write() as connection:
        if not last_day:
            root = ensure_sites(connection, [SYSTEM])[SYSTEM]
            configure_site(connection, root, timezone=settings.timezone, country=COUNTRY)
        counts = [
            import_patient_records(connection, settings, records, now).rows for records in extracts
        ]
        rows = pd.concat(
            [*map(_select_demo_series, counts), system.simulate_signals(today)], ignore_index=True
        )
        import_data(connection, settings, rows, SIMULATOR, today=today)
        if not last_day:
            import_bed_table(connection, _build_bed_table(rows))
            for module in pkgutil.iter_modules(seeds.__path__):
                import_module(f"{seeds.__name__}.{module.name}").seed_examples(connection, today)
    return True


def run_load_loop(database: Database, settings: Settings, system: HealthSystem) -> None:
    updated_at = datetime.now(settings.zone)
    replay_forecasts(database, settings, updated_at)
    while True:
        time.sleep(_POLL_INTERVAL_SECONDS)
        try:
            now = datetime.now(settings.zone)
            load_new_data(database, settings, system, now)
            if now - updated_at >= UPDATE_INTERVAL:
                load_hourly_data(database, settings, system, updated_at := now)
        except Exception:
            log.exception("loading new demo data failed")


def _get_marker_path(settings: Settings) -> Path:
    return settings.get_data_path("demo-opened-on.txt")


def _select_demo_series(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a subset of the series that can be forecast within a minute."""
    hospital = rows["site"].isin([hospital.site for hospital in HOSPITALS])
    is_all_patients, measure = rows["cohort"] == ALL_PATIENTS, rows["measure"]
    ward_admissions = (measure == "admissions") & ~rows["site"].str.endswith(ICU)
    is_unit_measure = measure.isin(["census", PEAK_CENSUS, "elective_admissions"]) | ward_admissions
    return rows[
        (is_all_patients & (hospital | is_unit_measure)) | (hospital & (measure == "census"))
    ]


def _build_bed_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Return beds that keep each unit nearly full, set each quarter from its daytime peaks.

    The surge unit keeps only a few beds above today's patients, so rising demand fills it.
    """
    is_unit = rows["site"].str.count(SITE_SEPARATOR) == 2
    peaks = rows[is_unit & (rows["measure"] == PEAK_CENSUS) & (rows["cohort"] == ALL_PATIENTS)]
    last_day = peaks["date"].max()
    quarter = (last_day - peaks["date"]).dt.days // QUARTER_DAYS
    table = peaks.groupby(["site", quarter.rename("quarter")]).agg(
        start=("date", "min"), staffed_beds=("value", lambda values: values.quantile(BED_QUANTILE))
    )
    surge_peaks = peaks.loc[peaks["site"] == SURGE_UNIT].set_index("date")["value"]
    table.loc[(SURGE_UNIT, 0), "staffed_beds"] = surge_peaks.sort_index().iloc[-3:].mean()
    units = table.reset_index().rename(columns={"start": "from"}).drop(columns="quarter")
    spare_beds = units["site"].str.rpartition(SITE_SEPARATOR)[2].map(SPARE_BEDS)
    units = units.assign(
        measure="census", staffed_beds=units["staffed_beds"].astype(int) + spare_beds
    )
    icus = units[units["site"].str.endswith(ICU)]
    hospitals = icus["site"].str.removesuffix(f"{SITE_SEPARATOR}{ICU}")
    ventilators = (0.75 * icus["staffed_beds"]).round().astype(int)
    return pd.concat(
        [
            units,
            icus.assign(site=hospitals, measure="icu"),
            icus.assign(site=hospitals, measure="ventilated", staffed_beds=ventilators),
        ],
        ignore_index=True,
    )
