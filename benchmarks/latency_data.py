"""Simulated installations: three years of counts, and what a year of running leaves behind."""

from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, Connection, func, literal, select, text

from app.notifications.preferences import Preferences
from app.services.forecasting.fit_task import run_fit_task
from app.services.forecasting.tasks import load_tasks
from app.services.ingestion.importer import import_bed_table
from app.settings import Settings
from app.store.db.connection import Database
from app.store.db.schema import get_utc_now
from app.store.forecasts.forecasts import forecasts
from app.store.forecasts.runs import Kind, Run, list_recent_runs, runs
from app.store.forecasts.validation_cache import write_validation_caches
from app.store.notifications.recipients import add_recipient
from app.store.observations.series import list_series, list_series_within, series
from app.store.sites.sites import mark_fitted, read_unfitted_changes
from benchmarks.installation import wait_until

DAYS = 3 * 365
MEASURE_SCALES = {"census": 1.0, "icu": 0.15, "admissions": 0.2, "discharges": 0.2}
UNITS, HOSPITALS_IN_SYSTEM, HOSPITALS_IN_FILE = 5, 10, 100
SERIES_IN_HOSPITAL = UNITS * len(MEASURE_SCALES)
SERIES_IN_SYSTEM = SERIES_IN_HOSPITAL * HOSPITALS_IN_SYSTEM
RETAINED_MODELS = ("ensemble", "flat")


def format_system_path(number: int) -> str:
    return f"System {number + 1:03}"


def format_hospital_path(number: int) -> str:
    return f"{format_system_path(number // HOSPITALS_IN_SYSTEM)} / Hospital {number + 1:04}"


FIRST_HOSPITAL = format_hospital_path(0)


def simulate_counts(hospitals: int, today: date, first: int = 0) -> pd.DataFrame:
    """A hospital's units differ, but every hospital has the same counts."""
    rng, time = np.random.default_rng(0), np.arange(DAYS)
    days = pd.date_range(end=today - timedelta(1), periods=DAYS)
    units = []
    for _ in range(UNITS):
        wave = 0.15 * np.sin(time / 58 + rng.uniform(0, 6)) + 0.04 * np.cos(time * 2 * np.pi / 7)
        units.append(
            {name: rng.poisson(40 * scale * np.exp(wave)) for name, scale in MEASURE_SCALES.items()}
        )
    return pd.concat(
        pd.DataFrame(
            {"date": days, "site": f"{format_hospital_path(number)} / Unit {unit}", **counts}
        )
        for number in range(first, first + hospitals)
        for unit, counts in enumerate(units, 1)
    )


def write_count_files(directory: Path, hospitals: int, today: date) -> Iterator[Path]:
    for first in range(0, hospitals, HOSPITALS_IN_FILE):
        path = directory / f"counts-{first}.csv"
        counts = simulate_counts(min(HOSPITALS_IN_FILE, hospitals - first), today, first)
        counts.to_csv(path, index=False)
        yield path


def seed_installation(database: Database, settings: Settings) -> None:
    """Adds beds, someone to alert, and the members' past forecasts that the ensemble remembers.

    Those are made for the first hospital and copied. No fit of the night itself is shared.
    """

    def get_series_kind(key: tuple[str, str, str]) -> tuple[str, str]:
        return key[0].rpartition(" / ")[2], key[2]

    with database.write() as connection:
        series_records = list_series(connection)
        tasks = load_tasks(connection, settings, series_records[:SERIES_IN_HOSPITAL])
        validation_caches = {
            get_series_kind(task.key): run_fit_task(task).validation_cache for task in tasks
        }
        for series_record in series_records:
            if cache := validation_caches[get_series_kind(series_record.key)]:
                write_validation_caches(connection, {series_record.id: cache})
        beds = {"from": pd.Timestamp(2020, 1, 1), "measure": "census", "staffed_beds": 52}
        units = sorted({series_record.key.site for series_record in series_records})
        import_bed_table(connection, pd.DataFrame({"site": units} | beds))
        # With no mail server set, messages are written and never sent.
        add_recipient(connection, "email", "beds@example.org", None, Preferences())
        mark_all_series_stale(connection)


def mark_all_series_stale(connection: Connection) -> None:
    """As after a day's new counts: every series needs a fit, and none a first look or backtest."""
    connection.execute(series.update().values(input_digest="", backtested=True))
    mark_fitted(connection, read_unfitted_changes(connection))
    connection.execute(text("ANALYZE"))


def backfill_runs(connection: Connection, run_id: int, day_count: int = 365) -> None:
    """Copy a run to each of the past `day_count` nights. The values are wrong, but not their size.

    The first hospital, whose pages are timed, keeps every model's forecasts.
    """
    column, first = (
        forecasts.c,
        [series_record.id for series_record in list_series_within(connection, FIRST_HOSPITAL)],
    )
    is_retained = column.model.in_(RETAINED_MODELS) | column.series_id.in_(first)
    for days_ago in range(day_count, 0, -1):
        times = dict.fromkeys(
            ("requested_at", "started_at", "finished_at"), get_utc_now() - timedelta(days_ago)
        )
        connection.execute(
            runs.insert().values(id=-days_ago, kind=Kind.UPDATE, status="done", **times)
        )
        copied = {
            table_column.name: table_column for table_column in column if table_column.name != "id"
        } | {
            "run_id": literal(-days_ago),
            "origin": _subtract_days(connection, column.origin, days_ago),
            "last_data_day": _subtract_days(connection, column.last_data_day, days_ago),
        }
        rows = select(*copied.values()).where(column.run_id == run_id, is_retained)
        connection.execute(forecasts.insert().from_select(list(copied), rows))


def _subtract_days(connection: Connection, day: ColumnElement, day_count: int) -> ColumnElement:
    is_postgres = connection.dialect.name == "postgresql"
    return day - day_count if is_postgres else func.date(day, f"-{day_count} days")


def wait_for_run(database: Database, kind: Kind) -> Run:
    """The newest run of this kind, once it has succeeded."""

    def find_finished_run() -> Run | None:
        with database.read() as connection:
            run = next(
                (run for run in list_recent_runs(connection, 5) if run.kind == kind),
                None,
            )
        return run if run and run.finished_at else None

    wait_until(find_finished_run, 3600, 0.25)
    run = find_finished_run()
    if not run or run.error or not run.issued:
        raise RuntimeError(f"The {kind} run went wrong: {run}")
    return run
