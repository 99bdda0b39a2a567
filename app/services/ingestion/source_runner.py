"""Runs one source with a timeout, and sanitizes its errors for display."""

import logging
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing
from functools import partial

from pydantic import SecretStr
from sqlalchemy.exc import OperationalError

from app.core.errors import InputError
from app.settings import Settings
from app.sources.errors import SourceError, redact_secrets
from app.sources.http.client import HttpClient
from app.sources.http.policy import NetworkPolicy
from app.sources.source import Cursor, PullContext, Source, SourceBatch, SourceBatches
from app.store.db.connection import Database
from app.store.db.schema import get_utc_now
from app.store.sites.sites import find_site

log = logging.getLogger(__name__)
PREVIEW_TIMEOUT_SECONDS = 90


def run_in_background[Result](function: Callable[[], Result]) -> Future[Result]:
    """Call `function` on a daemon thread, so that a blocked driver cannot prevent process exit."""
    future: Future[Result] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    return future


def run_source_with_timeout(
    database: Database,
    settings: Settings,
    source: Source,
    cursor: Cursor,
    on_batch: Callable[[SourceBatch, PullContext], None],
    preview: bool = False,
) -> None:
    """Call `on_batch` for each batch until the timeout. Raise SourceError on any failure."""
    with database.read() as connection:
        path = getattr(source, "site", None)
        site = find_site(connection, path) if path else None
    local_time = get_utc_now().astimezone(site.get_timezone(settings) if site else settings.zone)
    timeout_seconds = PREVIEW_TIMEOUT_SECONDS if preview else source.time_limit_seconds
    network = NetworkPolicy(settings.source_hosts, settings.ca_bundle)
    fetcher = HttpClient(network, timeout_seconds, retries=not preview)
    pull = PullContext(fetcher, local_time, cursor, preview, settings.data_dir)
    future = run_in_background(partial(_consume_batches, source, pull, on_batch))
    if not wait([future], timeout_seconds).done:
        raise fetcher.build_timeout_error()
    if error := future.exception():
        raise _sanitize_error(error, source) from None


def fetch_first_batch(database: Database, settings: Settings, source: Source) -> SourceBatch | None:
    """Return the first batch with content, without storing it."""
    batches: list[SourceBatch] = []
    run_source_with_timeout(
        database, settings, source, {}, lambda batch, _: batches.append(batch), True
    )
    return batches[-1] if batches else None


def _consume_batches(
    source: Source, pull: PullContext, on_batch: Callable[[SourceBatch, PullContext], None]
) -> None:
    with closing(pull.http_client), closing(source.pull_batches(pull)) as batches:
        batch = next(batches, None)
        while batch:
            pull.http_client.get_remaining_seconds()
            try:
                on_batch(batch, pull)
            except InputError as error:
                batch = _throw_into_generator(batches, error)
                continue
            if pull.preview and batch.content is not None:
                return
            batch = next(batches, None)


def _throw_into_generator(batches: SourceBatches, error: InputError) -> SourceBatch | None:
    try:
        return batches.throw(error)
    except StopIteration:
        return None


def _sanitize_error(error: BaseException, source: Source) -> SourceError:
    if isinstance(error, InputError):
        secrets = [value.get_secret_value() for _, value in source if isinstance(value, SecretStr)]
        # Postgres cannot store a NUL, and a service may send anything.
        message = "".join(filter(str.isprintable, redact_secrets(str(error), secrets)[:1000]))
        return SourceError(message, getattr(error, "retry_after", 0))
    if isinstance(error, OperationalError):
        return SourceError("Wardcast's own database was busy or down.")
    # Log the traceback but not the message, which may quote a response.
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("source raised %s\n%s", type(error).__name__, frames)
    return SourceError(f"The source's answer could not be understood ({type(error).__name__}).")
