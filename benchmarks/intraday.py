"""Measures the hourly forecast: CPU time, time from new data to the page, storage, and stays.

python -m benchmarks.intraday cpu PEER_PYTHON    # an interpreter with statsforecast
python -m benchmarks.intraday counts | messages  # 200 simulated units
python -m benchmarks.intraday stays DIRECTORY    # Rambam's stays.csv.gz and hourly.csv.gz
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient

from app.forecasting.evaluation.scores import compute_wis
from app.forecasting.intraday.model import SiteInputs, SiteModel
from app.patients.hourly_counts import UnitStays
from app.services.ingestion.mllp import receive_message
from app.services.intraday.issuing import store_hourly_forecasts
from app.settings import Settings
from app.store.db.connection import Database, open_database
from app.store.intraday import readings as store
from app.timeseries.hourly import DAY, HOUR, Readings
from app.web.application import create_app
from tests.support import hourly_data
from tests.web.serving import create_credential

UNITS = [f"Hospital {index // 20} / Ward {index % 20}" for index in range(200)]
PEER_SCRIPT = """
import json, sys, time, numpy
from statsforecast.models import MSTL
values = numpy.array(json.load(sys.stdin))
for _ in range(2):
    started = time.process_time()
    MSTL([24, 168]).forecast(values, 48, level=[80, 95])
print(time.process_time() - started)
"""


def measure_cpu(peer_python: str) -> None:
    readings, now = hourly_data.simulate_readings(days=380), int(hourly_data.NOW.timestamp())
    started = time.process_time()
    for hours_ago in range(50):
        SiteModel(SiteInputs("Ward", readings), now - hours_ago * HOUR).forecast_measure("census")
    seconds = (time.process_time() - started) / 50
    values = json.dumps(readings["census"].values[-2048:].tolist())
    peer_seconds = float(
        subprocess.check_output([peer_python, "-c", PEER_SCRIPT], input=values, text=True)
    )
    print(f"52 weeks: {1000 * seconds:.0f} ms. MSTL, 2,048 hours: {1000 * peer_seconds:.0f} ms.")


def measure_counts() -> None:
    now = datetime.now(UTC)
    with open_installation() as (database, settings, client):
        empty_size = get_size(database)
        history = {
            unit: hourly_data.simulate_readings(now - timedelta(hours=2), 364, 6, seed)
            for seed, unit in enumerate(UNITS)
        }
        recent = {
            unit: {
                name: Readings(item.times[-48:], item.values[-48:]) for name, item in series.items()
            }
            for unit, series in history.items()
        }
        entry_id = hourly_data.import_text(
            database, settings, hourly_data.format_readings(recent)
        ).import_id
        assert entry_id
        with database.write() as connection:
            store.delete_entry_readings(connection, entry_id)
            series = store.list_series(connection).items()
            store.add_readings(
                connection,
                entry_id,
                {item.id: history[key.site][key.measure] for key, item in series},
            )
        print(f"A year of three measures: {(get_size(database) - empty_size) / 1e6:.0f} MB")
        hourly_data.import_beds(database, settings, dict.fromkeys(UNITS, 25))
        with measure_time("First page after a start"):
            client.get("/today").raise_for_status()
        hour = now.replace(minute=0, second=0, microsecond=0)
        for units, moment in ((UNITS, hour - timedelta(hours=1)), (UNITS[:1], hour)):
            rows = [
                {"date": moment.isoformat(), "site": unit, "measure": measure, "value": value}
                for unit in units
                for measure, value in (("census", 19), ("admissions", 1), ("discharges", 0))
            ]
            with measure_time(f"Push for {len(units)} units, then the page"):
                client.post("/api/v1/observations", json=rows).raise_for_status()
                client.get("/today").raise_for_status()
        with measure_time("Page with no change"):
            client.get("/today").raise_for_status()
        size = get_size(database)
        for hours_ago in range(8):
            moment = hour - timedelta(hours=30 - hours_ago)
            counts = {
                unit: {
                    name: item.filter_until(int(moment.timestamp()))
                    for name, item in series.items()
                }
                for unit, series in recent.items()
            }
            last = {
                unit: {
                    name: Readings(item.times[-1:], item.values[-1:])
                    for name, item in series.items()
                }
                for unit, series in counts.items()
            }
            hourly_data.import_text(database, settings, hourly_data.format_readings(last))
        print(
            f"Ledger of hourly pushes, a year: {3 * 365 * (get_size(database) - size) / 1e6:.0f} MB"
        )
        size = get_size(database)
        store_hourly_forecasts(database, settings, now)
        print(f"Issued forecasts, 28 days: {672 * (get_size(database) - size) / 1e6:.0f} MB")


def measure_messages() -> None:
    now, tables = datetime.now(UTC), []
    for seed, unit in enumerate(UNITS):
        starts, ends = hourly_data.simulate_stays(now, 112, 6, seed)
        site, name = unit.split(" / ")
        table = pd.DataFrame(
            {"admitted": starts, "discharged": np.where(ends > now.timestamp(), np.nan, ends)}
        )
        table = table.apply(pd.to_datetime, unit="s").assign(site=site, unit=name)
        tables.append(table.assign(stay=[f"S{seed}-{index}" for index in table.index]))
    with open_installation() as (database, settings, client):
        hourly_data.import_text(database, settings, pd.concat(tables).to_csv(index=False))
        hourly_data.import_beds(database, settings, dict.fromkeys(UNITS, 25))
        with measure_time("First page after a start"):
            client.get("/today").raise_for_status()
        settings = settings.model_copy(update={"mllp_site": "Hospital 0"})
        for index in range(2):
            stamp = f"{datetime.now(UTC):%Y%m%d%H%M%S}"
            message = (
                f"MSH|^~\\&|A|B|C|D|{stamp}||ADT^A01|{index}|P|2.5\rEVN|A01|{stamp}\r"
                f"PID|1||P{index}\rPV1|1|I|Ward 1{'|' * 16}V{index}\r"
            )
            with measure_time("ADT message, then the page"):
                assert b"|AA|" in receive_message(database, settings, message.encode(), "benchmark")
                client.get("/today").raise_for_status()


def compare_stays(directory: str) -> None:
    """Print the WIS from stays over that from hourly counts, for leads 1 to 12."""
    stays = pd.read_csv(Path(directory, "stays.csv.gz"), parse_dates=["admitted", "discharged"])
    counts = pd.read_csv(Path(directory, "hourly.csv.gz"), parse_dates=["date"])
    ratios = {}
    for unit, rows in stays.groupby("unit"):
        readings = {
            str(measure): Readings(to_seconds(group["date"]), group["value"].to_numpy(float))
            for measure, group in counts[counts["site"] == unit].groupby("measure")
        }
        unit_stays = UnitStays(
            to_seconds(rows["admitted"]), to_seconds(rows["discharged"]), np.zeros(len(rows), bool)
        )
        times, scores = readings["census"].times, np.zeros(2)
        for origin in range(times[0] + 45 * DAY, times[-1] - 3 * DAY, 29 * HOUR):
            for index, known_stays in enumerate((unit_stays, None)):
                inputs = SiteInputs(str(unit), readings, "UTC", "IL", known_stays)
                forecast = SiteModel(inputs, origin).forecast_measure("census")
                assert forecast
                observed = readings["census"].get_values_at(forecast.times)
                scores[index] += compute_wis(forecast.quantiles, observed)[:12].sum()
        ratios[unit] = scores[0] / scores[1]
    print(pd.Series(ratios).round(3).to_string())
    print(f"Geometric mean: {np.exp(np.log(list(ratios.values())).mean()):.3f}")


def to_seconds(times: pd.Series) -> np.ndarray:
    return times.to_numpy("datetime64[s]").astype(np.int64)


def get_size(database: Database) -> int:
    with database.read() as connection:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return connection.exec_driver_sql(query).scalar_one()


@contextmanager
def open_installation() -> Iterator[tuple[Database, Settings, TestClient]]:
    with tempfile.TemporaryDirectory() as directory:
        settings = Settings(data_dir=Path(directory), timezone="UTC")
        database = open_database(settings)
        headers = {
            "Authorization": f"Bearer {create_credential(database, 'token', 'planner', None)}"
        }
        yield database, settings, TestClient(create_app(settings, database), headers=headers)
        database.close()


@contextmanager
def measure_time(label: str) -> Iterator[None]:
    started = time.process_time()
    yield
    print(f"{label}: {time.process_time() - started:.2f} CPU seconds", flush=True)


if __name__ == "__main__":
    commands = {
        "cpu": measure_cpu,
        "counts": measure_counts,
        "messages": measure_messages,
        "stays": compare_stays,
    }
    commands[sys.argv[1]](*sys.argv[2:])
