"""Time and memory of an import and of a server's night, by the number of series.

python -m benchmarks.scale 100 1000 10000 [--sqlite]
"""

import argparse
from datetime import timedelta

from sqlalchemy import func, select

from app.store.db.connection import Database
from app.store.forecasts.runs import Kind
from benchmarks.installation import Installation, create_installation, wait_until
from benchmarks.latency_data import (
    FIRST_HOSPITAL,
    SERIES_IN_HOSPITAL,
    seed_installation,
    wait_for_run,
    write_count_files,
)
from benchmarks.measuring import Table, format_duration, measure_resources
from tests.web.serving import create_credential


def measure_scale(instance: Installation, series: int, table: Table) -> None:
    column, today = f"{series:,} series", instance.settings.get_today()
    files = list(write_count_files(instance.directory, series // SERIES_IN_HOSPITAL, today))
    with measure_resources() as usage:
        for path in files:
            instance.run_command("import", path)
    table.add_cell("Import of three years", column, format_duration(usage.seconds), str(usage))
    table.add_cell("Its peak memory", column, f"{usage.megabytes:,.0f} MB")

    database = Database(instance.settings)
    seed_installation(database, instance.settings)
    token = create_credential(database, "token", "admin")
    with measure_resources() as total_usage, instance.run_server(token) as (client, _):
        with measure_resources() as night:
            run = wait_for_run(database, Kind.NIGHTLY)
        elapsed_seconds = (run.finished_at - run.started_at).total_seconds()
        table.add_cell("Nightly refit", column, format_duration(elapsed_seconds), str(night))
        table.add_cell(
            "Its CPU time for each series", column, format_duration(night.cpu_seconds / series)
        )

        with measure_resources() as usage:
            client.get("/").raise_for_status()
        table.add_cell("Overview ready, after it", column, format_duration(usage.seconds))
        wait_until(lambda: client.get("/api/v1/messages").json()["total"], 600, 0.5)

        count = {"site": f"{FIRST_HOSPITAL} / Unit 1", "measure": "census", "value": 41.5}
        client.post(
            "/api/v1/observations", json=[count | {"date": str(today - timedelta(1))}]
        ).raise_for_status()
        run = wait_for_run(database, Kind.UPDATE)
        elapsed_seconds = (run.finished_at - run.started_at).total_seconds()
        table.add_cell("Refit after one corrected count", column, format_duration(elapsed_seconds))
        client.get("/").raise_for_status()
    table.add_cell(
        "Peak memory of server, worker and models", column, f"{total_usage.megabytes:,.0f} MB"
    )
    if database.is_postgres:
        with database.read() as connection:
            size = connection.scalar(select(func.pg_database_size(func.current_database())))
        table.add_cell("Database", column, f"{size / 2**20:,.0f} MB")
    database.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="+", help=f"multiples of {SERIES_IN_HOSPITAL}")
    parser.add_argument("--sqlite", action="store_true")
    options, table = parser.parse_args(), Table("")
    try:
        for size in options.sizes:
            with create_installation(
                on_postgres=not options.sqlite, backtest_weeks="0"
            ) as instance:
                measure_scale(instance, size, table)
    finally:
        print(table)


if __name__ == "__main__":
    main()
