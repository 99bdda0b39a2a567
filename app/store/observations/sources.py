"""The configured sources, and the result of each one's last pull."""

from datetime import date, datetime
from typing import Any, NamedTuple

from sqlalchemy import JSON, Boolean, Column, Connection, Date, Integer, Table, Text, select

from app.store.db.schema import UtcDateTime, get_utc_now, metadata

sources = Table(
    "sources",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("enabled", Boolean, nullable=False),
    Column("settings", JSON, nullable=False),
    Column("secret_names", JSON, nullable=False),
    Column("encrypted_secrets", Text),
    Column("changed_at", UtcDateTime, nullable=False),
    Column("cursor", JSON, nullable=False),
    Column("due_at", UtcDateTime),
    Column("succeeded_at", UtcDateTime),
    Column("failed_at", UtcDateTime),
    Column("error", Text),
    Column("last_day", Date),
)


class SavedSource(NamedTuple):
    id: int
    name: str
    kind: str
    enabled: bool
    settings: dict[str, Any]
    secret_names: list[str]
    encrypted_secrets: str | None
    changed_at: datetime
    cursor: dict[str, Any]
    due_at: datetime | None
    """When to pull it before the next nightly run."""
    succeeded_at: datetime | None
    failed_at: datetime | None
    error: str | None
    last_day: date | None
    """The newest day of data that it has delivered."""


def list_saved_sources(connection: Connection) -> list[SavedSource]:
    return [SavedSource(*row) for row in connection.execute(select(sources).order_by("name"))]


def find_source(connection: Connection, source_id: int) -> SavedSource | None:
    row = connection.execute(select(sources).where(sources.c.id == source_id)).first()
    return SavedSource(*row) if row else None


def add_source(connection: Connection, **values: Any) -> SavedSource:
    """Insert a source that is due immediately."""
    insert = sources.insert().values(
        **values, cursor={}, changed_at=get_utc_now(), due_at=get_utc_now()
    )
    return SavedSource._make(connection.execute(insert.returning(sources)).one())


def update_source(connection: Connection, source: SavedSource, **values: Any) -> SavedSource:
    """Update `source` and make it due immediately. A pull in progress stores nothing more."""
    statement = sources.update().where(sources.c.id == source.id)
    statement = statement.values(**values, changed_at=get_utc_now(), due_at=get_utc_now())
    return SavedSource._make(connection.execute(statement.returning(sources)).one())


def record_progress(connection: Connection, source: SavedSource, **values: Any) -> bool:
    """False, with nothing recorded, if it has been changed or removed since it was read."""
    is_unchanged = (sources.c.id == source.id) & (sources.c.changed_at == source.changed_at)
    return connection.execute(sources.update().where(is_unchanged).values(**values)).rowcount == 1


def remove_source(connection: Connection, source: SavedSource) -> None:
    connection.execute(sources.delete().where(sources.c.id == source.id))
