"""A temporary Postgres server, reached through a Unix socket in its own directory."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg


def find_bin_directory():
    """Return the directory of pg_ctl, or None. Debian keeps it off the PATH."""
    pg_ctl = shutil.which("pg_ctl") or max(
        Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None
    )
    return pg_ctl and Path(pg_ctl).resolve().parent


class Postgres:
    def __init__(self, directory):
        self.directory = Path(directory)
        self.data = self.directory / "data"
        # Postgres refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None

    @property
    def is_running(self):
        return (self.data / "postmaster.pid").exists()

    def start(self, durable=False):
        if not self.data.exists():
            if self.user:
                shutil.chown(self.directory, self.user)
            self._run_program(
                "initdb", "-U", "wardcast", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"
            )
        options = f"-k {self.directory} -c listen_addresses= -c max_connections=200"
        if not durable:
            options += " -c fsync=off -c full_page_writes=off"
        self._run_program("pg_ctl", "start", "-l", self.directory / "log", "-o", options)

    def stop(self):
        self._run_program("pg_ctl", "stop", "-m", "immediate")

    def kill(self):
        """Send SIGKILL to every process of the server."""
        postmaster = psutil.Process(int((self.data / "postmaster.pid").read_text().split()[0]))
        postmaster.suspend()
        processes = [*postmaster.children(), postmaster]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(processes, timeout=10)

    def url(self, name):
        return f"postgresql://wardcast@/{name}?host={self.directory}"

    def execute(self, statement, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            connection.execute(statement)

    def _run_program(self, program, *arguments):
        command = [find_bin_directory() / program, "-D", self.data, *arguments]
        subprocess.run(command, user=self.user, cwd=self.directory, check=True, capture_output=True)
