"""The queue and history of pulls and refits, with their progress."""

from datetime import date, datetime
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import Column, Connection, Date, Integer, Table, Text, func, select

from app.store.db.connection import LockName, acquire_transaction_lock
from app.store.db.schema import UtcDateTime, get_utc_now, metadata


class Kind(StrEnum):
    NIGHTLY = "nightly"
    """Pull every source, then refit everything."""
    REFIT = "refit"
    """Refit everything."""
    UPDATE = "update"
    """Refit the sites whose data changed."""
    PREVIEW = "preview"
    """Forecast many new series with the fast models only."""
    BACKTEST = "backtest"
    """Backtest new series."""


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("requested_by", Text),
    # The night that a nightly run serves.
    Column("night", Date, index=True),
    Column("requested_at", UtcDateTime, nullable=False),
    Column("started_at", UtcDateTime),
    Column("finished_at", UtcDateTime),
    Column("phase", Text),
    Column("done", Integer, nullable=False, server_default="0"),
    Column("total", Integer, nullable=False, server_default="0"),
    Column("issued", Integer, nullable=False, server_default="0"),
    Column("failures", Integer, nullable=False, server_default="0"),
    Column("error", Text),
    sqlite_autoincrement=True,
)


class Run(NamedTuple):
    id: int
    kind: str
    status: str
    requested_by: str | None
    night: date | None
    requested_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    phase: str | None
    """The current step, as text for display."""
    done: int
    total: int
    """Series to fit; `done` of them are fitted."""
    issued: int
    """Series that got a new forecast."""
    failures: int
    """Models that could not fit a series."""
    error: str | None


def request_run(
    connection: Connection,
    kind: Kind = Kind.REFIT,
    requested_by: str | None = None,
    night: date | None = None,
) -> Run:
    """Queue a run, or return the queued run with the same `kind` and `night`."""
    acquire_transaction_lock(connection, LockName.RUNS)
    queued_query = select(runs).filter_by(status=Status.QUEUED, kind=kind, night=night)
    insert = runs.insert().values(
        kind=kind,
        status=Status.QUEUED,
        requested_by=requested_by,
        night=night,
        requested_at=get_utc_now(),
    )
    row = (
        connection.execute(queued_query).first() or connection.execute(insert.returning(runs)).one()
    )
    return Run(*row)


def find_run(connection: Connection, run_id: int) -> Run | None:
    if not 0 < run_id < 2**31:
        return None
    row = connection.execute(select(runs).where(runs.c.id == run_id)).first()
    return Run(*row) if row else None


def list_recent_runs(connection: Connection, limit: int = 50, offset: int = 0) -> list[Run]:
    query = select(runs).order_by(runs.c.id.desc()).limit(limit).offset(offset)
    return [Run(*row) for row in connection.execute(query)]


def find_last_finished_run(connection: Connection) -> Run | None:
    """Return the newest finished run that is not a backtest. If it failed, forecasts are stale."""
    query = select(runs).where(runs.c.finished_at.is_not(None)).order_by(runs.c.id.desc())
    row = connection.execute(query.where(runs.c.kind != Kind.BACKTEST).limit(1)).first()
    return Run(*row) if row else None


def get_last_night(connection: Connection) -> date | None:
    return connection.scalar(select(func.max(runs.c.night)))


def list_unfinished_runs(connection: Connection) -> list[Run]:
    query = select(runs).where(runs.c.status.in_([Status.QUEUED, Status.RUNNING]))
    return [Run(*row) for row in connection.execute(query.order_by(runs.c.id))]


def start_run(connection: Connection, run_id: int) -> None:
    statement = runs.update().where(runs.c.id == run_id)
    connection.execute(statement.values(status=Status.RUNNING, started_at=get_utc_now()))


def update_run(connection: Connection, run_id: int, **values: object) -> bool:
    """Update a running run. Return False if its status is no longer RUNNING."""
    statement = runs.update().where(runs.c.id == run_id, runs.c.status == Status.RUNNING)
    return connection.execute(statement.values(**values)).rowcount == 1


def fail_run(connection: Connection, run_id: int, error: str) -> None:
    update_run(connection, run_id, status=Status.FAILED, finished_at=get_utc_now(), error=error)


def list_latest_runs_by_kind(connection: Connection) -> list[Run]:
    """The newest run of each kind and status."""
    newest_ids = select(func.max(runs.c.id)).group_by(runs.c.kind, runs.c.status)
    return [Run(*row) for row in connection.execute(select(runs).where(runs.c.id.in_(newest_ids)))]


def count_runs(connection: Connection) -> dict[tuple[str, str], int]:
    """By kind and status."""
    query = select(runs.c.kind, runs.c.status, func.count()).group_by(runs.c.kind, runs.c.status)
    return {(kind, status): count for kind, status, count in connection.execute(query)}
