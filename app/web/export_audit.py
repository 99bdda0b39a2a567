"""Audit entries for read-only requests, which must not wait for SQLite's single writer."""

import logging
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy.exc import OperationalError

from app.store.auth import audit_log
from app.store.db.connection import Database

WAIT_TIMEOUT_SECONDS = 1
# Each attempt waits for the database's own busy timeout.
MAX_ATTEMPTS = 30

log = logging.getLogger(__name__)
# Its threads are joined at interpreter exit, so a normal shutdown loses no entry.
_executor = ThreadPoolExecutor(max_workers=4, thread_name_prefix="export-audit")


def record_export_entry(database: Database, actor: str, detail: str, client_ip: str) -> None:
    """Insert the entry, in the background once `WAIT_TIMEOUT_SECONDS` have passed."""
    future = _executor.submit(_insert_entry, database, actor, detail, client_ip)
    try:
        future.result(WAIT_TIMEOUT_SECONDS)
    except TimeoutError:
        # The log keeps a record in case the process is killed before the insert.
        log.warning(
            "export audit entry is deferred", extra={"actor": actor, "detail": detail[:2000]}
        )


def _insert_entry(database: Database, actor: str, detail: str, client_ip: str) -> None:
    for attempt in range(1, MAX_ATTEMPTS + 1):
        try:
            with database.write() as connection:
                audit_log.insert_entry(connection, actor, "export", detail, client_ip)
            return
        except OperationalError:
            if attempt == MAX_ATTEMPTS:
                raise
