"""Fills the disk under a running server, on SQLite and on Postgres, then frees it.

FOLDER must be a small file system of its own. As root on Linux:

    unshare -m sh -c 'mount -t tmpfs -o size=200m tmpfs /mnt; python -m benchmarks.full_disk /mnt'
"""

import argparse
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from app.store.db.connection import open_database
from benchmarks.installation import Installation, create_installation, wait_until
from benchmarks.soak import ROWS_IN_LOAD, make_ward_load
from tests.web.serving import create_credential

MAX_DISK_BYTES = 2**30


@contextmanager
def fill_disk(directory: Path) -> Iterator[None]:
    with tempfile.TemporaryFile(dir=directory, buffering=0) as filler_file:
        try:
            while True:
                filler_file.write(bytes(2**20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        yield


def run_full_disk_test(instance: Installation, client: httpx.Client) -> None:
    def push_load(number: int) -> httpx.Response:
        return client.post(
            "/api/v1/observations", json=make_ward_load(number, instance).to_dict("records")
        )

    def get_total(route: str) -> int | None:
        return client.get(f"/api/v1/{route}").json().get("total")

    def is_idle(wards: int) -> bool:
        runs = client.get("/api/v1/refits").json().get("items", ())
        return get_total("forecasts") == wards and all(run["finished_at"] for run in runs)

    push_load(0).raise_for_status()
    assert wait_until(lambda: is_idle(1), 120, 0.5)
    refit = client.post("/api/v1/refits").headers["location"]
    assert wait_until(lambda: client.get(refit).json()["phase"], 60)
    with fill_disk(instance.directory):
        stored = 1
        while (response := push_load(stored)).is_success:
            stored += 1
        assert response.status_code == 503, response.text
        large = {"file": ("a.csv", b"date,census\n" + b"2024-01-01,1\n" * 200_000)}
        upload = client.post("/api/v1/imports", files=large)
        assert upload.status_code == 503, upload.text
        assert instance.start_command("backup", instance.directory / "backup.zip").wait()
        wait_until(lambda: client.get(refit).json().get("finished_at"), 20, 0.5)
        print(f"  A push is told: {response.json()['error']['message']}")
        print(f"  The overview answers {client.get('/').status_code}.")
        print(f"  The refit under way: {client.get(refit).json()}")
    assert not (instance.directory / "backup.zip").exists()
    if "database_url" in instance.variables and not instance.postgres.is_running:
        print("  Postgres stopped itself, and is started again.")
        instance.postgres.start(durable=True)

    assert wait_until(lambda: is_idle(stored), 400, 0.5), "Work did not resume."
    assert get_total("observations") == stored * ROWS_IN_LOAD, "A load is lost or not whole."
    push_load(stored).raise_for_status()
    assert wait_until(lambda: is_idle(stored + 1), 400, 0.5)
    print("  Nothing was lost or half written, and work resumed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    directory = parser.parse_args().folder
    if shutil.disk_usage(directory).total > MAX_DISK_BYTES:
        parser.error("That disk is larger than 1 GB, so it is probably in use.")
    tempfile.tempdir = os.environ["TMPDIR"] = str(directory)
    for on_postgres in (False, True):
        print("Postgres" if on_postgres else "SQLite")
        with create_installation(on_postgres, backtest_weeks="0", workers="1") as instance:
            database = open_database(instance.settings)
            token = create_credential(database, "token", "admin")
            database.close()
            with instance.run_server(token) as (client, _):
                run_full_disk_test(instance, client)


if __name__ == "__main__":
    main()
