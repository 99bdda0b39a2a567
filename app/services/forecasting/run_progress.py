"""Write a run's progress to the database, where pages and commands poll it."""

import time

from sqlalchemy import Connection

from app.store.db.connection import Database
from app.store.db.schema import get_utc_now
from app.store.forecasts.runs import Status, update_run

_REPORT_INTERVAL_SECONDS = 0.5


class RunSupersededError(Exception):
    """Another process marked this run as failed, so it must not publish."""


class RunProgress:
    def __init__(self, database: Database, run_id: int) -> None:
        self.run_id = run_id
        self._database = database
        self.done_count = 0
        self._last_report_time = 0.0

    def begin_phase(self, phase: str, total: int | None = None) -> None:
        self._report_progress(phase=phase, **({} if total is None else {"total": total}))

    def advance_count(self, count: int = 1) -> None:
        self.done_count += count
        if time.monotonic() - self._last_report_time > _REPORT_INTERVAL_SECONDS:
            self._report_progress()

    def save_progress(self, connection: Connection, **values: object) -> None:
        """Update the run within the transaction that stores its results."""
        if not update_run(connection, self.run_id, done=self.done_count, **values):
            raise RunSupersededError

    def finish_run(self, connection: Connection, **values: object) -> None:
        self.save_progress(
            connection, status=Status.DONE, finished_at=get_utc_now(), phase=None, **values
        )

    def _report_progress(self, **values: object) -> None:
        with self._database.write() as connection:
            self.save_progress(connection, **values)
        self._last_report_time = time.monotonic()
