"""The cost of updates to stored data, on SQLite: python -m benchmarks.updates [stays] [history]

Times are CPU seconds in this process, for parsing and importing a file.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from app.services.accounts.principal import COMMAND_LINE
from app.services.ingestion.importer import import_as_principal
from app.services.ledger.undo import set_undone
from app.settings import Settings
from app.sources.files import ColumnMapping, read_file
from app.store.db.connection import Database, open_database
from benchmarks.importing import DAYS, make_counts

RESENT_COUNT = 100


@contextmanager
def create_database() -> Iterator[tuple[Database, Settings]]:
    with tempfile.TemporaryDirectory() as directory:
        settings = Settings(data_dir=Path(directory), timezone="UTC")
        database = open_database(settings)
        yield database, settings
        database.close()


def measure_import(
    database: Database, settings: Settings, table: pd.DataFrame
) -> tuple[float, int]:
    """Return the CPU seconds and the entry's id."""
    content = table.to_csv(index=False).encode()
    started = time.process_time()
    files = [read_file(content, "data.csv", ColumnMapping.from_lines(["long_stays=count"]))]
    result = import_as_principal(database, COMMAND_LINE, settings, files, channel="api", label="")
    return time.process_time() - started, result.import_id or 0


def make_stays(count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    admitted = DAYS[0] + pd.to_timedelta(rng.integers(999 * 86400, size=count), unit="s")
    discharged = admitted + pd.to_timedelta(rng.gamma(2, 2.5 * 86400, count).round(), unit="s")
    return pd.DataFrame(
        {
            "stay": np.arange(count),
            "hospital": "North",
            "unit": [f"Ward {ward}" for ward in rng.integers(40, size=count)],
            "admitted": admitted,
            "discharged": discharged.where(discharged < DAYS[-1]),
        }
    )


def measure_stays(count: int) -> dict[str, float]:
    stays = make_stays(count)
    scattered = stays.dropna().sample(RESENT_COUNT, random_state=0)
    current = stays[stays["discharged"].isna()].sample(RESENT_COUNT, random_state=0)
    updates = {
        "first load": stays,
        "100 resent unchanged": scattered,
        "100 discharges": current.assign(discharged=DAYS[-1] + pd.Timedelta(hours=1)),
        "1 old stay corrected": stays[stays["admitted"] > DAYS[500]]
        .nsmallest(1, "admitted")
        .assign(unit="Ward 1"),
        "100 old stays corrected": scattered.assign(unit="Ward 0"),
    }
    with create_database() as (database, settings):
        results = {name: measure_import(database, settings, rows) for name, rows in updates.items()}
        started = time.process_time()
        with database.write() as connection:
            set_undone(connection, COMMAND_LINE, settings, results["100 discharges"][1], True)
        undo_seconds = time.process_time() - started
    return {name: seconds for name, (seconds, _) in results.items()} | {"undo": undo_seconds}


def get_database_size(database: Database) -> int:
    with database.read() as connection:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return connection.exec_driver_sql(query).scalar_one()


def report_history_growth() -> None:
    """Import a whole history on each of 60 days, and compare with importing only the new day."""
    counts = make_counts(5).assign(**{"staffed beds": 60})
    for label, is_whole in (("the whole history", True), ("the new day only", False)):
        with create_database() as (database, settings):
            load = partial(measure_import, database, settings)
            load(counts[counts["date"] < DAYS[-60]])
            first_size = get_database_size(database)
            for day in DAYS[-60:]:
                load(counts[counts["date"] <= day if is_whole else counts["date"] == day])
            growth = get_database_size(database) - first_size
        print(f"60 imports of {label}: {growth / 1024:,.0f} kB on {first_size / 1024:,.0f} kB")


def report_stays() -> None:
    small, large = measure_stays(50_000), measure_stays(500_000)
    for name, seconds in large.items():
        ratio = seconds / small[name]
        print(f"{name}: {small[name]:.2f} s in 50,000, {seconds:.2f} s in 500,000 ({ratio:.1f}x)")


if __name__ == "__main__":
    reports = {"stays": report_stays, "history": report_history_growth}
    for case in sys.argv[1:] or reports:
        reports[case]()
