"""The overview's CPU time after a change, and the memory of a large installation, on Postgres.

    python -m benchmarks.overview 10000 40000

One system is fitted and then copied, so no nightly refit runs. CPU time is the web server's and
the database's.
"""

import argparse
from datetime import timedelta
from functools import partial

from app.store.db.connection import Database
from app.store.forecasts.runs import list_unfinished_runs
from app.store.notifications.recipients import list_recipients
from app.store.sites.sites import read_unfitted_changes
from benchmarks.installation import Installation, create_installation, wait_until
from benchmarks.latency_data import FIRST_HOSPITAL, SERIES_IN_SYSTEM
from benchmarks.measuring import Table, format_duration, measure_cpu_time, measure_resources
from benchmarks.replication import replicate_system, seed_first_system
from tests.web.serving import create_credential

# The overview reads 84 days of counts.
COPIED_DAYS = 90
TIMEOUT_SECONDS = 900


def measure_overview(
    instance: Installation, database: Database, token: str, series_count: int, table: Table
) -> None:
    column, today = f"{series_count:,} series", instance.settings.get_today()

    def is_refitted() -> bool:
        with database.read() as connection:
            return not (read_unfitted_changes(connection) or list_unfinished_runs(connection))

    def read_notified_levels() -> object:
        with database.read() as connection:
            return [recipient.notified_levels for recipient in list_recipients(connection).values()]

    old_levels = read_notified_levels()
    with measure_resources() as total_usage, instance.run_server(token) as (client, server):
        measure_server = partial(
            measure_cpu_time, lambda: [server, *instance.list_database_processes()]
        )

        def record_overview_time(label: str) -> None:
            with measure_server() as usage:
                client.get("/").raise_for_status()
            table.add_cell(label, column, format_duration(usage.cpu_seconds), str(usage))

        client.get("/readyz")
        record_overview_time("First overview")
        if not wait_until(lambda: read_notified_levels() != old_levels, TIMEOUT_SECONDS, 2):
            raise RuntimeError("The worker did not check the alerts.")
        record_overview_time("Overview, nothing changed")

        # A suspended worker cannot publish its refit during the first measurement.
        workers = server.children()
        for worker in workers:
            worker.suspend()
        count = {"site": f"{FIRST_HOSPITAL} / Unit 1", "measure": "census"}
        count |= {"date": str(today - timedelta(1)), "value": 41 + series_count / 10**6}
        with measure_server() as usage:
            client.post("/api/v1/observations", json=[count]).raise_for_status()
        table.add_cell("Correcting a count", column, format_duration(usage.cpu_seconds), str(usage))
        record_overview_time("Overview after it")
        # Nor can a suspended server prepare the next overview before that is measured.
        server.suspend()
        for worker in workers:
            worker.resume()
        wait_until(is_refitted, TIMEOUT_SECONDS, 0.25)
        server.resume()
        record_overview_time("Overview after its refit")
        resident = [process.memory_info().rss >> 20 for process in (server, *workers)]
    label = "Peak memory of server, worker and models"
    table.add_cell(label, column, f"{total_usage.megabytes:,.0f} MB", f"at the end {resident}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="+", help=f"multiples of {SERIES_IN_SYSTEM}")
    options, table = parser.parse_args(), Table("")
    with create_installation(backtest_weeks="0") as instance:
        database = Database(instance.settings)
        seed_first_system(instance, database, forecast_days=1)
        token = create_credential(database, "token", "admin")
        first_day = instance.settings.get_today() - timedelta(COPIED_DAYS)
        for series_count in sorted(options.sizes):
            with database.write() as connection:
                replicate_system(connection, series_count, first_day)
            measure_overview(instance, database, token, series_count, table)
        database.close()
    print(table)


if __name__ == "__main__":
    main()
