"""Times pulls from a watched folder and by SQL, small and large, into a SQLite installation."""

import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from app.services.ingestion.pull import PullResult, pull_enabled_sources
from app.services.ingestion.source_config import save_source
from app.settings import Settings
from app.sources.configuration import SourceConfig
from app.store.db.connection import open_database


def make_counts(units: int, days: int) -> pd.DataFrame:
    dates = pd.date_range(end=pd.Timestamp.now() - pd.Timedelta(days=1), periods=days)
    index = pd.MultiIndex.from_product(
        [dates.strftime("%F"), [f"Unit {n}" for n in range(units)]], names=["date", "site"]
    )
    census = np.random.default_rng(0).poisson(30, len(index))
    return pd.DataFrame({"census": census}, index).reset_index()


def create_directory_source(directory: Path, days: int) -> SourceConfig:
    for day, rows in make_counts(20, days).groupby("date"):
        rows.to_csv(directory / f"{day}.csv", index=False)
    return SourceConfig.from_input("folder", {"path": str(directory), "quiet_seconds": 0})


def create_sql_source(directory: Path, units: int) -> SourceConfig:
    file = directory / "warehouse.db"
    with closing(sqlite3.connect(file)) as connection:
        make_counts(units, 1000).to_sql("counts", connection, index=False)
    query = "SELECT * FROM counts WHERE date >= :since"
    return SourceConfig.from_input("sql", {"url": f"sqlite:///{file}", "query": query})


def time_pull(pull: Callable[[], list[PullResult]]) -> str:
    wall, cpu = time.perf_counter(), time.process_time()
    results = pull()
    if errors := [result.error for result in results if result.error]:
        raise SystemExit(errors[0])
    seconds = f"{time.perf_counter() - wall:.2f} s ({time.process_time() - cpu:.2f} CPU)"
    return f"{sum(result.added for result in results):,} values in {seconds}"


def main() -> None:
    cases = {
        "Folder, 1 file": partial(create_directory_source, days=1),
        "Folder, 1,000 files": partial(create_directory_source, days=1000),
        "SQL, 1,000 rows": partial(create_sql_source, units=1),
        "SQL, 1,000,000 rows": partial(create_sql_source, units=1000),
    }
    for name, prepare in cases.items():
        with tempfile.TemporaryDirectory() as directory:
            settings = Settings(data_dir=Path(directory, "data"), database_url=None)
            with closing(open_database(settings)) as database:
                setup = prepare(Path(directory))
                with database.write() as connection:
                    save_source(connection, settings, name, setup)
                pull = partial(pull_enabled_sources, database, settings)
                print(f"{name}: first pull {time_pull(pull)}; next {time_pull(pull)}", flush=True)


if __name__ == "__main__":
    main()
