"""The CPU time of every page and of a backup, on Postgres with a year of stored forecasts.

    python -m benchmarks.pages [1000]

One system is fitted and then copied. A page's CPU time is the web server's and the database's.
"""

import argparse
import zipfile
from collections.abc import Callable, Iterator
from datetime import date
from functools import partial

import httpx
import numpy as np
import psutil

from app.store.db.connection import Database
from benchmarks.installation import Installation, create_installation
from benchmarks.latency_data import FIRST_HOSPITAL, SERIES_IN_SYSTEM
from benchmarks.measuring import Table, format_duration, measure_cpu_time, measure_resources
from benchmarks.replication import replicate_system, seed_first_system
from tests.web.routes import list_routes
from tests.web.serving import create_credential

REQUEST_COUNT = 20
MAX_CPU_SECONDS_PER_PAGE = 1
# Timed on a small edit: a preview undoes its entry, and the first entry is three years of counts.
HISTORY_ENTRY_PATH = "/history/{id}"


def generate_requests(client: httpx.Client) -> Iterator[tuple[str, Callable[[], httpx.Response]]]:
    """Yield a label and a request for each page: with no site, for a hospital and for a unit."""
    unit = f"{FIRST_HOSPITAL} / Unit 1"
    beds = {"site": unit, "measure": "census", "staffed_beds": 50}
    client.post("/api/v1/capacity", json=beds).raise_for_status()
    entry_id = max(entry["id"] for entry in client.get("/api/v1/ledger").json()["items"])
    for route in list_routes():
        if route.method != "GET" or route.path.startswith("/api/"):
            continue
        variants: dict[str, dict] = {
            "": {"id": entry_id if route.path == HISTORY_ENTRY_PATH else 1}
        }
        if "site" in route.get_field_names():
            variants[", a hospital"] = {"site": FIRST_HOSPITAL, "measure": "census"}
            variants[", a unit"] = {"site": unit, "measure": "census", "signal": "admissions"}
        for variant, values in variants.items():
            yield f"`{route.path}`{variant}", partial(route.send_request, client, **values)


def measure_pages(instance: Installation, client: httpx.Client, server: psutil.Process) -> Table:
    def measure_request(send_request: Callable[[], httpx.Response]) -> tuple[float, int]:
        with measure_cpu_time(lambda: processes) as usage:
            status_code = send_request().status_code
        return usage.cpu_seconds, status_code

    client.get("/").raise_for_status()
    results = []
    for label, send_request in generate_requests(client):
        processes = [server, *instance.list_database_processes()]
        first_seconds, status_code = measure_request(send_request)
        if status_code >= 500:
            raise RuntimeError(f"{label} returned status {status_code}.")
        seconds: list[float] = []
        while status_code == 200 and len(seconds) < REQUEST_COUNT:
            seconds.append(measure_request(send_request)[0])
            if sum(seconds) > MAX_CPU_SECONDS_PER_PAGE:
                break
        if seconds:
            results.append((float(np.percentile(seconds, 95)), first_seconds, label))
    table = Table(f"Page, of {len(results)}")
    for p95_seconds, first_seconds, label in sorted(results, reverse=True):
        table.add_cell(label, "p95", format_duration(p95_seconds))
        table.add_cell(label, "First request", format_duration(first_seconds))
    return table


def measure_backup(instance: Installation) -> Table:
    table, path = Table("Backup"), instance.directory / "backup.zip"
    with measure_resources() as usage:
        instance.run_command("backup", path)
    with zipfile.ZipFile(path) as archive:
        expanded_bytes = sum(member.file_size for member in archive.infolist())
    for row, cell in {
        "Elapsed": format_duration(usage.seconds),
        "CPU time of the command": format_duration(usage.cpu_seconds),
        "Size": f"{path.stat().st_size >> 20:,} MB, from {expanded_bytes >> 20:,} MB",
    }.items():
        table.add_cell(row, "Result", cell)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "size", type=int, nargs="?", default=1000, help=f"a multiple of {SERIES_IN_SYSTEM} series"
    )
    parser.add_argument("--days", type=int, default=365, help="of stored forecasts")
    options = parser.parse_args()
    with create_installation(backtest_weeks="0", requests_per_minute="1000000") as instance:
        database = Database(instance.settings)
        seed_first_system(instance, database, options.days)
        with database.write() as connection:
            replicate_system(connection, options.size, date.min)
        token = create_credential(database, "token", "admin")
        database.close()
        print(measure_backup(instance), flush=True)
        with instance.run_server(token) as (client, server):
            print(measure_pages(instance, client, server))


if __name__ == "__main__":
    main()
