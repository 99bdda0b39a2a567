"""A throwaway installation with real processes, for the benchmarks."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from app.settings import Settings
from tests.support.postgres import Postgres


@dataclass
class Installation:
    directory: Path
    postgres: Postgres
    variables: dict[str, str]
    """Settings by their lower-case names."""

    @property
    def settings(self) -> Settings:
        return Settings(**self.variables)

    def list_database_processes(self) -> list[psutil.Process]:
        if not self.postgres.is_running:
            return []
        postmaster_pid = int((self.postgres.data / "postmaster.pid").read_text().split()[0])
        return psutil.Process(postmaster_pid).children()

    def start_command(self, *arguments: object, **overrides: str) -> psutil.Popen:
        """Start a `wardcast` command. Its errors go to the file `log`."""
        merged_settings = self.variables | overrides
        variables = {f"WARDCAST_{name.upper()}": value for name, value in merged_settings.items()}
        with (self.directory / "log").open("a") as log:
            return psutil.Popen(
                [sys.executable, "-m", "app", *map(str, arguments)],
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def run_command(self, *arguments: object, **overrides: str) -> str:
        """The output of a command that must succeed."""
        process = self.start_command(*arguments, **overrides)
        output, _ = process.communicate()
        if process.returncode:
            raise RuntimeError(f"`wardcast {arguments[0]}` failed.")
        return output

    @contextmanager
    def run_server(self, token: str) -> Iterator[tuple[httpx.Client, psutil.Process]]:
        with self.start_command("serve", "--port", 0) as server:
            try:
                url = server.stdout.readline().split()[-1]
                headers = {"Authorization": f"Bearer {token}"}
                with httpx.Client(base_url=url, headers=headers, timeout=900) as client:
                    yield client, server
            finally:
                server.terminate()


@contextmanager
def create_installation(on_postgres: bool = True, **variables: str) -> Iterator[Installation]:
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryDirectory() as cluster:
        postgres, log = Postgres(cluster), Path(directory, "log")
        log.touch()
        variables |= {"data_dir": f"{directory}/data", "timezone": "UTC"}
        existing_children = set(psutil.Process().children(recursive=True))
        try:
            if on_postgres:
                postgres.start(durable=True)
                postgres.execute("CREATE DATABASE wardcast")
                variables["database_url"] = postgres.url("wardcast")
            yield Installation(Path(directory), postgres, variables)
        except Exception:
            sys.stderr.write(log.read_text()[-8000:])
            raise
        finally:
            for child in set(psutil.Process().children(recursive=True)) - existing_children:
                kill_process(child)
            if postgres.is_running:
                postgres.stop()


def kill_process(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        process.kill()


def wait_until(condition: Callable[[], object], timeout: float, interval: float = 0.01) -> bool:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(interval)
    return True
