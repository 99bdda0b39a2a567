"""Times `wardcast import` on large simulated files: python -m benchmarks.importing [CASE...]

Wall time includes the database server's work; CPU time and memory are the command's own.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.installation import create_installation

DAYS = pd.date_range("2023-01-01", periods=1000)


def make_counts(units: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(units), len(DAYS))
    return pd.DataFrame(
        {
            "date": np.tile(DAYS, units),
            "hospital": [f"Hospital {number}" for number in unit // 10],
            "unit": [f"Ward {number}" for number in unit % 10],
        }
        | {name: rng.poisson(30, len(unit)) for name in ("census", "icu", "admissions", "tests")}
    )


def write_long_csv(path: Path) -> None:
    make_counts(250).melt(["date", "hospital", "unit"], var_name="measure").to_csv(
        path, index=False
    )


def write_workbook(path: Path) -> None:
    make_counts(250).to_excel(path, index=False, engine="xlsxwriter")


def write_stays(path: Path) -> None:
    rng, number = np.random.default_rng(0), 500_000
    admitted = DAYS[0] + pd.to_timedelta(rng.integers(1000 * 86400, size=number), unit="s")
    discharged = admitted + pd.to_timedelta(rng.gamma(2, 2.5 * 86400, number).round(), unit="s")
    table = {
        "stay": np.arange(number),
        "unit": [f"Ward {ward}" for ward in rng.integers(40, size=number)],
        "admitted": admitted,
        "discharged": discharged.where(discharged < DAYS[-1]),
        "age": rng.integers(18, 99, number),
    }
    pd.DataFrame(table).to_csv(path, index=False)


def write_large_csv(path: Path) -> None:
    rows = make_counts(1000).to_csv(index=False, header=False)
    with path.open("w") as file:
        file.write("date,hospital,unit,census,icu,admissions,tests\n")
        for copy in range(8):
            file.write(rows.replace("Hospital", f"Region {copy}"))


CASES: dict[str, tuple[str, Callable[[Path], None], list[str]]] = {
    "long.csv": ("1,000,000 observations, long CSV", write_long_csv, []),
    "wide.xlsx": ("1,000,000 observations, wide workbook", write_workbook, []),
    "stays.csv": ("500,000 stays, stored and counted", write_stays, []),
    "archive.csv": (
        "10,000 rows of 8,000,000",
        write_large_csv,
        ["--mapping=where.hospital=Region 7 7"],
    ),
}


def measure_import(path: Path, options: list[str], on_postgres: bool) -> str:
    with create_installation(on_postgres) as instance:
        started = time.perf_counter()
        command = instance.start_command("import", path, *options)
        _, status, usage = os.wait4(command.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            sys.exit((instance.directory / "log").read_text())
    cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    return f"{seconds:.1f} s ({cpu:.1f} s of CPU), {megabytes:.0f} MB"


def main(names: list[str]) -> None:
    for name in names or CASES:
        label, write, options = CASES[name]
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, name)
            # In another process, since a command's peak memory starts from its parent's.
            with ProcessPoolExecutor(1, get_context("fork")) as writer:
                writer.submit(write, path).result()
            size = path.stat().st_size / 2**20
            for database in ("SQLite", "Postgres"):
                summary = measure_import(path, options, database == "Postgres")
                print(f"{label} ({size:.0f} MB), {database}: {summary}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
