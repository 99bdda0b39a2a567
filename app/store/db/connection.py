"""Connections, transactions and locks, with the same behavior on SQLite and Postgres."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from app.core.errors import InputError
from app.core.resources import MIGRATION_DIRECTORY
from app.settings import Settings

SQLITE_BUSY_TIMEOUT_SECONDS = 60
# By default, Postgres would keep the locks of a machine that lost power for over two hours.
_ENABLE_TCP_KEEPALIVE = select(
    func.set_config("tcp_keepalives_idle", "60", False),
    func.set_config("tcp_keepalives_interval", "10", False),
)


class LockName(StrEnum):
    """The values are shared with processes of other releases, so they never change."""

    ACCOUNTS = "accounts"
    LOGIN_ATTEMPTS = "attempts"
    DATA = "data"
    MIGRATION = "migrate"
    NOTIFICATIONS = "notify"
    PATIENT_EVALUATION = "patient-evaluation"
    RUNNER = "runner"
    RUNS = "runs"
    SOURCES = "sources"


class Database:
    """Opens transactions. Store functions take the connection and never commit."""

    def __init__(self, settings: Settings) -> None:
        url = _build_url(settings)
        self.is_postgres = url.get_backend_name() == "postgresql"
        self._settings = settings
        self.engine = create_engine(
            url,
            # Values may be secrets or patients' details, and errors are logged.
            hide_parameters=True,
            pool_size=10,
            max_overflow=30,
            pool_pre_ping=self.is_postgres,
            connect_args=(
                {"connect_timeout": 10}
                if self.is_postgres
                else {"timeout": SQLITE_BUSY_TIMEOUT_SECONDS}
            ),
        )
        if not self.is_postgres:
            event.listen(self.engine, "connect", _configure_sqlite)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Open a read-only snapshot, which neither waits for writers nor blocks them."""
        with self.engine.connect() as connection:
            if self.is_postgres:
                connection.execution_options(
                    isolation_level="REPEATABLE READ", postgresql_readonly=True
                )
            else:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction, committed unless the block raises. SQLite has one at a time."""
        with self.engine.begin() as connection:
            if not self.is_postgres:
                # A deferred transaction that reads first would fail at once instead of waiting.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def try_lock(self, name: str) -> Iterator[bool]:
        """Yield whether the cross-process lock `name` was acquired. Process exit releases it."""
        if self.is_postgres:
            with self.engine.connect() as connection:
                connection.execution_options(isolation_level="AUTOCOMMIT")
                connection.execute(_ENABLE_TCP_KEEPALIVE)
                try:
                    yield bool(
                        connection.scalar(select(func.pg_try_advisory_lock(compute_lock_key(name))))
                    )
                finally:
                    # Closing the session also releases the lock, but asynchronously.
                    with suppress(DBAPIError):
                        connection.execute(select(func.pg_advisory_unlock_all()))
                    connection.invalidate()
            return
        try:
            lock = FileLock(self._settings.get_data_path(f"{name}.lock")).acquire(blocking=False)
        except Timeout:
            yield False
        else:
            with lock:
                yield True

    def close(self) -> None:
        self.engine.dispose()


def open_database(settings: Settings) -> Database:
    """Return the database, created or migrated as needed."""
    database = Database(settings)
    with database.write() as connection:
        upgrade_schema(connection)
    return database


def upgrade_schema(connection: Connection, revision: str = "head") -> None:
    """Migrate to `revision` atomically, within the caller's transaction."""
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATION_DIRECTORY).replace("%", "%%"))
    acquire_transaction_lock(connection, LockName.MIGRATION)
    try:
        command.upgrade(config, revision)
    except CommandError:
        raise InputError("The data belongs to a newer release of Wardcast.") from None


def get_error_cause(error: OperationalError) -> str:
    """The driver's reason, such as a full disk, without the statement."""
    # The first failure, not that of the rollback after it.
    context = error.__context__
    while context:
        if isinstance(context, OperationalError):
            error = context
        context = context.__context__
    return str(error.orig).partition("\n")[0]


def acquire_transaction_lock(connection: Connection, name: LockName) -> None:
    """Serialize the write transactions that acquire `name`. SQLite serializes all of them."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(compute_lock_key(name))))


def compute_lock_key(name: str) -> int:
    return zlib.crc32(name.encode()) >> 1


def _build_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create(
            "sqlite", database=str(settings.get_data_path("wardcast.sqlite").resolve())
        )
    try:
        url = make_url(settings.database_url.get_secret_value())
    except ArgumentError, ValueError:
        raise InputError("WARDCAST_DATABASE_URL is not a URL.") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise InputError("WARDCAST_DATABASE_URL must name a Postgres database or a SQLite file.")


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # We begin transactions ourselves.
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
