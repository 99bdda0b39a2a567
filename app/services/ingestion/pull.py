"""Pulls sources concurrently, so that one that fails or hangs does not block the others."""

import logging
import threading
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from app.core.errors import InputError
from app.services.ingestion.source_batches import store_source_batch
from app.services.ingestion.source_config import list_enabled_sources, load_source_config
from app.services.ingestion.source_runner import run_in_background, run_source_with_timeout
from app.settings import Settings
from app.sources.errors import SourceError
from app.sources.kinds import get_source_kinds
from app.sources.source import PullContext, SourceBatch
from app.store.db.connection import Database, LockName, acquire_transaction_lock
from app.store.db.schema import get_utc_now
from app.store.observations.sources import SavedSource, find_source, record_progress

log = logging.getLogger(__name__)
RETRY_DELAY = timedelta(hours=1)
MAX_RETRY_DELAY = timedelta(days=1)
MAX_CONCURRENT_PULLS = 8
LOCK_TIMEOUT_SECONDS = 120


@dataclass
class PullResult:
    name: str
    added: int = 0
    revised: int = 0
    error: str | None = None


def pull_enabled_sources(database: Database, settings: Settings) -> list[PullResult]:
    return pull_sources(database, settings, list_enabled_sources(database, settings))


def pull_sources(
    database: Database, settings: Settings, sources: list[SavedSource]
) -> list[PullResult]:
    """Pull `sources` immediately, except those that are waiting out a Retry-After."""
    return _pull_concurrently(database, settings, sources, only_due=False)


def pull_due_sources(database: Database, settings: Settings) -> list[PullResult]:
    """Pull watched directories, new and changed sources, and due retries. Calls may overlap."""
    due_sources = [
        saved_source
        for saved_source in list_enabled_sources(database, settings)
        if _is_due(saved_source)
    ]
    return _pull_concurrently(database, settings, due_sources, only_due=True)


def is_watched(saved_source: SavedSource) -> bool:
    return saved_source.kind in get_source_kinds() and get_source_kinds()[saved_source.kind].watched


def is_pull_running(database: Database, saved_source: SavedSource) -> bool:
    """Probe the pull's lock, which unlike a stored flag cannot outlive a crashed process."""
    with database.try_lock(_get_lock_name(saved_source)) as is_acquired:
        return not is_acquired


def _get_lock_name(saved_source: SavedSource) -> str:
    return f"source-{saved_source.id}"


def _is_due(saved_source: SavedSource) -> bool:
    return is_watched(saved_source) or (
        saved_source.due_at is not None and saved_source.due_at <= get_utc_now()
    )


def _is_backing_off(saved_source: SavedSource) -> bool:
    due_at, failed_at = saved_source.due_at, saved_source.failed_at
    return bool(
        saved_source.error
        and due_at
        and failed_at
        and due_at > max(failed_at + RETRY_DELAY, get_utc_now())
    )


def _pull_concurrently(
    database: Database, settings: Settings, sources: list[SavedSource], only_due: bool
) -> list[PullResult]:
    pull_semaphore = threading.Semaphore(MAX_CONCURRENT_PULLS)
    futures = []
    for saved_source in sorted(sources, key=is_watched, reverse=True):
        pull_semaphore.acquire()
        futures.append(
            run_in_background(partial(_pull_with_lock, database, settings, saved_source, only_due))
        )
        futures[-1].add_done_callback(lambda _: pull_semaphore.release())
    return [result for future in futures if (result := future.result())]


def _pull_with_lock(
    database: Database, settings: Settings, listed_source: SavedSource, only_due: bool
) -> PullResult | None:
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with database.try_lock(_get_lock_name(listed_source)) as is_acquired:
            if is_acquired:
                # Read again, since another process may have pulled it meanwhile.
                with database.read() as connection:
                    saved_source = find_source(connection, listed_source.id)
                if (
                    not saved_source
                    or not saved_source.enabled
                    or (only_due and not _is_due(saved_source))
                ):
                    return None
                if _is_backing_off(saved_source):
                    return PullResult(saved_source.name, error=saved_source.error)
                return _PullAttempt(database, settings, saved_source).run_pull()
        if only_due:
            return None
        time.sleep(0.5)
    return PullResult(listed_source.name, error="Another pull of it is still running.")


class _PullAttempt:
    """One pull of one source, which records its progress and result."""

    def __init__(self, database: Database, settings: Settings, saved_source: SavedSource) -> None:
        self.database, self.settings, self.saved_source = database, settings, saved_source
        self.result = PullResult(saved_source.name)
        self.last_day = saved_source.last_day

    def run_pull(self) -> PullResult:
        interval = None
        try:
            source = load_source_config(self.saved_source, self.settings).build_source()
            interval = source.get_pull_interval()
            run_source_with_timeout(
                self.database, self.settings, source, self.saved_source.cursor, self._store_batch
            )
        except InputError as error:
            self.result.error = str(error)
            retry_after = error.retry_after if isinstance(error, SourceError) else 0
            retry_delay = max(
                min(interval or RETRY_DELAY, RETRY_DELAY),
                timedelta(seconds=min(retry_after, MAX_RETRY_DELAY.total_seconds())),
            )
            failed_at = get_utc_now()
            self._record_result(failed_at + retry_delay, failed_at=failed_at)
        else:
            self._record_result(
                get_utc_now() + interval if interval else None,
                succeeded_at=get_utc_now(),
            )
        return self.result

    def _store_batch(self, batch: SourceBatch, pull: PullContext) -> None:
        last_day = max(filter(None, (self.last_day, batch.last_day)), default=None)
        progress: dict[str, Any] = {"last_day": last_day}
        if batch.cursor is not None:
            progress["cursor"] = batch.cursor
        if batch.content is not None:
            progress["succeeded_at"] = get_utc_now()
        with self.database.write() as connection:
            acquire_transaction_lock(connection, LockName.DATA)
            if not record_progress(connection, self.saved_source, **progress):
                raise SourceError("The source was changed while it was being pulled.")
            changes = store_source_batch(
                connection, self.settings, self.saved_source, batch, pull.today
            )
        self.last_day = last_day
        self.result.added += changes.added
        self.result.revised += changes.revised

    def _record_result(self, due_at: datetime | None, **timestamps: datetime) -> None:
        error = self.result.error
        if is_watched(self.saved_source):
            # Watched sources are polled four times a minute, so skip the write if nothing changed.
            if error == self.saved_source.error and self.saved_source.due_at is None:
                return
            due_at = None
            timestamps.pop("succeeded_at", None)
        if error:
            log.warning("pull failed", extra={"source": self.saved_source.name, "cause": error})
        with self.database.write() as connection:
            record_progress(connection, self.saved_source, due_at=due_at, error=error, **timestamps)
