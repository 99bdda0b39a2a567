"""Kills processes in the middle of their work, then checks that nothing was lost.

    python -m benchmarks.soak [--kills 200] [--seed 0] [--backend sqlite]

Two servers share one database. Each load brings a new ward that is over its staffed beds, so each
must end as whole observations, a forecast and an alert at a local webhook.
"""

import argparse
import random
import sqlite3
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise
from pathlib import Path

import httpx
import pandas as pd
import psutil
import psycopg

from app.notifications.preferences import Preferences
from app.services.ingestion.importer import import_bed_table
from app.services.ingestion.source_config import save_source
from app.services.notifications.channels import create_webhook
from app.settings import Settings
from app.sources.configuration import SourceConfig
from app.store.db.connection import compute_lock_key, open_database
from app.store.notifications.recipients import add_recipient
from benchmarks.installation import Installation, create_installation, kill_process, wait_until
from tests.web.serving import create_credential

CENSUS_DAYS, SIGNAL_DAYS = 14, 5000
ROWS_IN_LOAD = CENSUS_DAYS + SIGNAL_DAYS
FAULTS = [
    ("push", "server"),
    ("refit", "worker"),
    ("undo", "server"),
    ("import", "postgres"),
    ("migration", "command"),
    ("pull", "command"),
    ("refit", "postgres"),
    ("import", "command"),
    ("refit", "server"),
    ("push", "postgres"),
    ("pull", "postgres"),
    ("migration", "postgres"),
    ("push", "worker"),
    ("redo", "server"),
    ("undo", "postgres"),
]


class SoakTest:
    def __init__(
        self, instance: Installation, kills: int, seed: int, webhook: str, server_count: int
    ) -> None:
        self.instance, self.random = instance, random.Random(seed)
        self.acknowledged_loads: set[int] = set()
        self.interrupted_counts: Counter[tuple[str, str]] = Counter()
        self.watched_directory = instance.directory / "drop"
        self.watched_directory.mkdir()
        settings = instance.settings
        self.database = database = open_database(settings)
        beds = {"from": pd.Timestamp(2020, 1, 1), "measure": "census", "staffed_beds": 5}
        with database.write() as connection:
            import_bed_table(
                connection,
                pd.DataFrame({"site": list(map(_format_ward_name, range(kills)))} | beds),
            )
            host, _, encrypted_url = create_webhook(settings, webhook)
            add_recipient(connection, "webhook", host, None, Preferences(), encrypted_url)
            source_config = SourceConfig.from_input(
                "folder", {"path": str(self.watched_directory), "quiet_seconds": 0}
            )
            save_source(connection, settings, "Drop", source_config)
        token = create_credential(database, "token", "admin")
        self.client = httpx.Client(headers={"Authorization": f"Bearer {token}"}, timeout=300)
        self.servers = [instance.start_command("serve", "--port", 0) for _ in range(server_count)]
        self.urls = [server.stdout.readline().split()[-1] for server in self.servers]

    def close(self) -> None:
        for server in self.servers:
            server.stdout.close()
        self.client.close()
        self.database.close()

    def run_query(self, query: str) -> list[tuple]:
        with self.database.read() as connection:
            return list(map(tuple, connection.exec_driver_sql(query)))

    def inject_fault(self, number: int, operation: str, target: str) -> None:
        # Consecutive failed runs trigger a long backoff, so wait for one to succeed.
        failed_runs_query = (
            "SELECT id FROM runs WHERE status = 'failed' "
            "AND id > (SELECT coalesce(max(id), 0) FROM runs WHERE status = 'done')"
        )
        assert wait_until(lambda: len(self.run_query(failed_runs_query)) < 2, 400, 0.2), (
            "Work did not resume."
        )
        server_index = self.random.randrange(len(self.servers))
        if operation in ("undo", "redo"):
            self._retry_push(number, server_index)
        if operation == "redo":
            assert self._send_ledger_action(number, "undo", server_index)
        with ThreadPoolExecutor() as background:
            command, outcome = self._start_operation(number, operation, server_index)
            acknowledged = background.submit(outcome)
            was_interrupted = self._wait_for_operation(number, operation, acknowledged.done)
            self._kill_target(target, server_index, command)
            self.interrupted_counts[operation, target] += was_interrupted
            if acknowledged.result() and operation in ("push", "import", "pull"):
                self.acknowledged_loads.add(number)
        if operation == "migration":
            open_database(Settings(database_url=self._get_new_database_url(number))).close()
            if self.database.is_postgres:
                self.instance.postgres.execute(f"DROP DATABASE new{number} WITH (FORCE)")
        self.check_no_partial_writes()
        if operation in ("undo", "redo"):
            is_undone = f"{number:04}" not in self.count_loaded_rows()
            is_applied = is_undone == (operation == "undo")
            assert is_applied or not acknowledged.result(), f"An acknowledged {operation} was lost."
            redo = partial(self._send_ledger_action, number, "redo", server_index - 1)
            assert not is_undone or wait_until(redo, 60, 0.5), "The load could not be redone."
        if operation in ("push", "import") and number not in self.acknowledged_loads:
            # Retry as a client would, so the next fault hits an acknowledged load and a pending
            # alert.
            self._retry_push(number, server_index - 1)

    def _retry_push(self, number: int, server_index: int) -> None:
        _, send = self._start_operation(number, "push", server_index)
        assert wait_until(send, 60, 0.5), "The server did not take the load."
        self.acknowledged_loads.add(number)

    def _send_ledger_action(self, number: int, action: str, server_index: int) -> bool:
        return self._post_json(self._get_ledger_url(number, action, server_index), None)

    def _get_ledger_url(self, number: int, action: str, server_index: int) -> str:
        ((entry_id,),) = self.run_query(
            "SELECT entry_id FROM ledger_entry_sites JOIN sites ON sites.id = site_id "
            f"WHERE path = 'Town {number:04}'"
        )
        return f"{self.urls[server_index]}/api/v1/ledger/{entry_id}/{action}"

    def _get_new_database_url(self, number: int) -> str:
        if self.database.is_postgres:
            return self.instance.postgres.url(f"new{number}")
        return f"sqlite:///{self._get_sqlite_path(number)}"

    def _get_sqlite_path(self, number: int | None = None) -> Path:
        name = "wardcast.sqlite" if number is None else f"new{number}.sqlite"
        return self.instance.settings.get_data_path(name)

    def _start_operation(
        self, number: int, operation: str, server_index: int
    ) -> tuple[psutil.Popen | None, Callable[[], bool]]:
        if operation in ("undo", "redo"):
            url = self._get_ledger_url(number, operation, server_index)
            return None, partial(self._post_json, url, None)
        rows = make_ward_load(number, self.instance)
        if operation in ("push", "refit"):
            path, body = (
                ("observations", rows.to_dict("records"))
                if operation == "push"
                else ("refits", None)
            )
            return None, partial(self._post_json, f"{self.urls[server_index]}/api/v1/{path}", body)
        if operation == "migration":
            if self.database.is_postgres:
                self.instance.postgres.execute(f"CREATE DATABASE new{number}")
            url = self._get_new_database_url(number)
            command = self.instance.start_command("pull", database_url=url)
        else:
            file = self.instance.directory / f"{number}.csv"
            rows.to_csv(file, index=False)
            if operation == "pull":
                file.rename(self.watched_directory / file.name)
                self.acknowledged_loads.add(number)
            command = self.instance.start_command(
                *(["pull"] if operation == "pull" else ["import", file])
            )
        return command, partial(_wait_for_success, command)

    def _post_json(self, url: str, body: object) -> bool:
        with suppress(httpx.TransportError):
            response = self.client.post(url, json=body)
            assert response.is_success or response.status_code == 503, response.text
            return response.is_success
        return False

    def _wait_for_operation(
        self, number: int, operation: str, is_finished: Callable[[], bool]
    ) -> bool:
        """Wait for a random point in the work, and say whether it is still going on."""
        with self._watch_lock(number, operation) as is_lock_held:
            wait_until(lambda: is_lock_held() or (operation != "refit" and is_finished()), 60)
            delay = {"refit": 4, "undo": 0.05, "redo": 0.05}.get(operation, 0.15)
            time.sleep(self.random.uniform(0, delay))
            return is_lock_held()

    @contextmanager
    def _watch_lock(self, number: int, operation: str) -> Iterator[Callable[[], bool]]:
        """Yield a function that tells whether the lock that `operation` takes is held."""
        if self.database.is_postgres:
            name = {"migration": "migrate", "refit": "runner"}.get(operation, "data")
            query = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = %s"
            with psycopg.connect(
                self.instance.postgres.url("postgres"), autocommit=True
            ) as watcher:
                yield lambda: bool(watcher.execute(query, [compute_lock_key(name)]).fetchone())
        elif operation == "refit":
            yield lambda: bool(self.run_query("SELECT id FROM runs WHERE status = 'running'"))
        else:
            path = self._get_sqlite_path(number if operation == "migration" else None)
            yield partial(_is_sqlite_locked, path)

    def _kill_target(self, target: str, server_index: int, command: psutil.Popen | None) -> None:
        if target == "postgres":
            self.instance.postgres.kill()
            # A kill loses nothing that was written, so syncing it all again would only cost time.
            self.instance.postgres.start(durable=False)
        elif target == "worker":
            for server in self.servers:
                for child in server.children():
                    with suppress(psutil.NoSuchProcess):
                        if "spawn_main" in " ".join(child.cmdline()):
                            child.kill()
        elif target == "server":
            descendants = self.servers[server_index].children(recursive=True)
            kill_process(self.servers[server_index])
            self.servers[server_index].wait()
            self.servers[server_index].stdout.close()
            self.servers[server_index] = self.instance.start_command("serve", "--port", 0)
            self.urls[server_index] = self.servers[server_index].stdout.readline().split()[-1]
            assert wait_until(lambda: not any(map(_is_alive, descendants)), 300, 0.1), (
                f"A killed server left processes behind: {list(filter(_is_alive, descendants))}"
            )
        elif command:
            kill_process(command)

    def count_loaded_rows(self) -> dict[str, int]:
        return dict(
            self.run_query(
                "SELECT substr(path, 6), count(*) FROM observations "
                "JOIN series ON series.id = series_id JOIN sites ON sites.id = site_id GROUP BY 1"
            )
        )

    def check_no_partial_writes(self) -> None:
        assert set(self.count_loaded_rows().values()) <= {ROWS_IN_LOAD}, "A load is not whole."
        mismatches = self.run_query(
            "SELECT path FROM sites WHERE substr(path, 1, 4) = 'Town' AND (is_hidden = EXISTS "
            "(SELECT 1 FROM series JOIN observations ON series.id = series_id WHERE site_id = "
            "sites.id) OR is_hidden = EXISTS (SELECT 1 FROM ledger_entry_sites JOIN ledger_entries "
            "e ON e.id = entry_id WHERE site_id = sites.id AND undone_at IS NULL))"
        )
        assert not mismatches, f"Half undone: {mismatches}"
        partial_runs = self.run_query(
            "SELECT id FROM runs WHERE kind <> 'backtest' AND CASE status WHEN 'done' THEN issued "
            "ELSE 0 END <> (SELECT count(DISTINCT series_id) FROM forecasts WHERE run_id = runs.id)"
        )
        assert not partial_runs, f"Half-written runs: {partial_runs}"

    def find_pending_work(self, alerts: list[str]) -> dict[str, object]:
        """Return the loads, forecasts, alerts and runs that have not completed yet."""
        loaded = self.count_loaded_rows()
        forecast = self.run_query(
            "SELECT substr(path, 6) FROM series JOIN sites ON sites.id = site_id WHERE run_id > 0"
        )
        due = {
            "loads": {f"{number:04}" for number in self.acknowledged_loads} - loaded.keys(),
            "forecasts": loaded.keys() - {number for (number,) in forecast},
            "alerts": [
                number for number in loaded if _format_ward_name(int(number)) not in str(alerts)
            ],
            "runs": self.run_query("SELECT id, status FROM runs WHERE finished_at IS NULL"),
        }
        return {name: left for name, left in due.items() if left}

    def check_each_job_fired_once(self) -> None:
        nights = self.run_query("SELECT night FROM runs WHERE night IS NOT NULL")
        assert len(nights) == len(set(nights)) > 0, f"Nightly runs: {nights}"
        spans = self.run_query(
            "SELECT started_at, finished_at FROM runs WHERE status = 'done' ORDER BY 1"
        )
        assert all(first[1] <= second[0] for first, second in pairwise(spans)), "Runs overlapped."


def _wait_for_success(command: psutil.Popen) -> bool:
    command.communicate()
    return command.returncode == 0


def _is_alive(process: psutil.Process) -> bool:
    """An orphan that has exited stays a zombie in a container whose init does not reap it."""
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _is_sqlite_locked(path: Path) -> bool:
    # The log appears once the database is in WAL mode. An earlier probe could block that switch.
    if not path.with_name(f"{path.name}-wal").exists():
        return False
    with closing(sqlite3.connect(path, timeout=0)) as connection:
        try:
            connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
    return False


def _format_ward_name(number: int) -> str:
    return f"Ward {number:04}"


def make_ward_load(number: int, instance: Installation) -> pd.DataFrame:
    """A ward's census, and a long signal that makes the load take a while."""
    end = instance.settings.get_today() - timedelta(1)
    parts = [
        (_format_ward_name(number), "census", CENSUS_DAYS),
        (f"Town {number:04}", "searches", SIGNAL_DAYS),
    ]
    return pd.concat(
        pd.DataFrame({"date": pd.date_range(end=end, periods=days).strftime("%Y-%m-%d")}).assign(
            site=site, measure=measure, value=[30 + day % 5 for day in range(days)]
        )
        for site, measure, days in parts
    )


@contextmanager
def _run_webhook_server(received: list[str]) -> Iterator[str]:
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            received.append(self.rfile.read(int(self.headers["content-length"])).decode())
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def run_soak_test(
    kills: int,
    seed: int = 0,
    backend: str = "postgres",
    faults: Sequence[tuple[str, str]] = FAULTS,
    server_count: int = 2,
    **variables: str,
) -> None:
    """`faults` are (operation, target) pairs, repeated in order until there are `kills`."""
    alerts: list[str] = []
    faults = [fault for fault in faults if backend == "postgres" or fault[1] != "postgres"]
    with (
        create_installation(backend == "postgres", backtest_weeks="1", **variables) as instance,
        _run_webhook_server(alerts) as webhook_url,
    ):
        soak_test = SoakTest(instance, kills, seed, webhook_url, server_count)
        for number in range(kills):
            soak_test.inject_fault(number, *faults[number % len(faults)])
            print(f"{number + 1} of {kills}", end="\r", file=sys.stderr)
        settled = wait_until(lambda: not soak_test.find_pending_work(alerts), 600 + kills, 0.5)
        assert settled, f"Never came: {soak_test.find_pending_work(alerts)}"
        soak_test.check_no_partial_writes()
        soak_test.check_each_job_fired_once()
        runs = dict(soak_test.run_query("SELECT status, count(*) FROM runs GROUP BY 1"))
        print(
            f"{kills} kills, {soak_test.interrupted_counts.total()} "
            f"of them while the work was under way:"
        )
        for (operation, target), count in sorted(soak_test.interrupted_counts.items()):
            print(f"  {target} killed during {operation}: {count}")
        print(
            f"{len(soak_test.acknowledged_loads)} loads acknowledged, "
            f"{len(soak_test.count_loaded_rows())} stored."
        )
        print(f"{runs.get('failed', 0)} runs were cut short, and {runs['done']} finished.")
        soak_test.close()
        print("Nothing was lost, half written or left running, and every alert arrived.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", choices=("postgres", "sqlite"), default="postgres")
    run_soak_test(**vars(parser.parse_args()))
