"""Times the planner's pages on two simulated systems in SQLite, and prints a table of each.

    python -m benchmarks.planning

The first has over 100 series with three years of counts, and the unit on show a year of forecasts
from six models. The second has 500 sites, and ready-made forecasts.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from fastapi import FastAPI
from fastapi.testclient import TestClient

from app.core.series_key import get_lineage
from app.forecasting.models.registry import DEFAULT_MEMBERS, ENSEMBLE
from app.services.ingestion.importer import import_bed_table
from app.settings import Settings
from app.store.db.connection import Database, open_database
from app.store.forecasts.forecasts import read_latest_forecasts
from app.store.forecasts.runs import Kind
from app.store.observations.series import list_series
from app.web.application import create_app
from app.worker.runner import run_now
from benchmarks.latency_data import FIRST_HOSPITAL, MEASURE_SCALES, simulate_counts
from benchmarks.measuring import Table, format_duration
from tests.planning.builders import TODAY, YESTERDAY, make_ward
from tests.planning.stored import freeze_time, store_forecasts
from tests.store.builders import load_observations, publish_forecasts
from tests.web.serving import create_credential

UNIT = f"{FIRST_HOSPITAL} / Unit 1"
WHAT_IF = "/what-if?surge=10&shorten_stays=5&stay_nights=4&site="
REPEATS = 11


def benchmark_long_history() -> Table:
    with _create_installation() as (database, settings):
        seed_data(database, settings)
        pages = {
            "Overview": "/",
            "Capacity": "/capacity",
            "Series": f"/series?site={UNIT}",
            "Series, all history and models": f"/series?site={UNIT}&history=36500&compare=true",
            "Replay": f"/series?site={UNIT}&origin={settings.get_today() - timedelta(30)}",
            "Track record": f"/track-record?site={UNIT}",
            "Track record, a year": f"/track-record?site={UNIT}&days=365",
            "Briefing": "/briefing",
            "Alerts": "/alerts",
            "What-if, a unit": WHAT_IF + UNIT,
            "What-if, the whole system": WHAT_IF + get_lineage(UNIT)[-1],
        }
        return _time_pages(create_app(settings, database), database, pages)


def benchmark_many_sites() -> Table:
    units = [f"System / Hospital {h} / Unit {u}" for h in range(50) for u in range(9)]
    with _create_installation() as (database, settings):
        for origin in (YESTERDAY, TODAY):
            wards = [
                make_ward(unit, 30, to=26 + index % 9, origin=origin)
                for index, unit in enumerate(units)
            ]
            wards += [make_ward(unit, 6, measure="icu", origin=origin) for unit in units]
            store_forecasts(database, settings, wards, dict.fromkeys(units, 38))
        app = create_app(settings, database)
        freeze_time(app)
        pages = {
            "Overview": "/",
            "One hospital's overview": "/?site=System / Hospital 0",
            "Capacity": "/capacity",
            "Briefing": "/briefing",
            "What-if, a hospital": WHAT_IF + "System / Hospital 0",
            "What-if, the whole system": WHAT_IF + "System",
        }
        return _time_pages(app, database, pages)


def seed_data(database: Database, settings: Settings) -> None:
    wide = simulate_counts(5, settings.get_today())
    rows = wide.melt(["date", "site"], list(MEASURE_SCALES), var_name="measure")
    beds = wide.drop_duplicates("site").rename(columns={"date": "from"})
    with database.write() as connection:
        load_observations(connection, settings, rows.assign(cohort="all", known_on=rows["date"]))
        import_bed_table(connection, beds.assign(measure="census", staffed_beds=52))
    run_now(database, settings, Kind.PREVIEW)
    with database.write() as connection:
        current = read_latest_forecasts(connection, UNIT, "all", "census")[0].forecast
        year = [
            replace(
                current,
                model=model,
                origin=current.origin - timedelta(days_ago),
                last_data_day=current.last_data_day - timedelta(days_ago),
            )
            for days_ago in range(366)
            for model in (ENSEMBLE, *DEFAULT_MEMBERS)
        ]
        today = [forecast for forecast in year if forecast.origin == current.origin]
        publish_forecasts(connection, year[len(today) :])
        publish_forecasts(connection, year[-26 * len(today) :], live=False)
        publish_forecasts(connection, today)


@contextmanager
def _create_installation() -> Iterator[tuple[Database, Settings]]:
    with tempfile.TemporaryDirectory() as directory:
        settings = Settings(data_dir=Path(directory), database_url=None, workers=0, timezone="UTC")
        yield open_database(settings), settings


def _time_pages(app: FastAPI, database: Database, pages: dict[str, str]) -> Table:
    token = create_credential(database, "token", "planner")
    client = TestClient(app, headers={"Authorization": f"Bearer {token}"})
    with database.read() as connection:
        table = Table(f"{len(list_series(connection)):,} series")
    for name, url in pages.items():
        for column, repeats in {"First": 1, "Then": REPEATS}.items():
            times = [_time_request(client.get, url) for _ in range(repeats)]
            wall, cpu = map(statistics.median, zip(*times, strict=True))
            table.add_cell(name, column, format_duration(wall))
            table.add_cell(name, f"{column}, CPU", format_duration(cpu))
    return table


def _time_request(get: Callable, url: str) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    response = get(url).raise_for_status()
    assert 'role="alert"' not in response.text, f"{url} was refused"
    return time.perf_counter() - wall, time.process_time() - cpu


if __name__ == "__main__":
    print(
        f"Load {os.getloadavg()[0]:.1f}", benchmark_long_history(), benchmark_many_sites(), sep="\n"
    )
