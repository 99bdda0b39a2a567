"""Messages, written in the transaction that decides on them and kept until they are sent."""

import uuid
from collections.abc import Collection
from dataclasses import asdict, fields
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import (
    JSON,
    Column,
    Connection,
    ForeignKey,
    Integer,
    LargeBinary,
    Table,
    Text,
    select,
)

from app.notifications.message import Message
from app.store.db.schema import UtcDateTime, metadata
from app.store.notifications.recipients import recipients


class Status(StrEnum):
    WAITING = "waiting"
    SENT = "sent"
    ABANDONED = "abandoned"


outbox = Table(
    "outbox",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("recipient_id", ForeignKey(recipients.c.id, ondelete="CASCADE"), nullable=False),
    Column("uid", Text, nullable=False),
    Column("written_at", UtcDateTime, nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("attempts", Integer, nullable=False, server_default="0"),
    Column("attempted_at", UtcDateTime),
    Column("error", Text),
    Column("kind", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("html", Text),
    Column("workbook", LargeBinary),
    Column("data", JSON, nullable=False),
    sqlite_autoincrement=True,
)


class OutboxEntry(NamedTuple):
    id: int
    recipient_id: int
    uid: str
    """The idempotency key: constant across attempts, so that a receiver can drop duplicates."""
    written_at: datetime
    status: str
    attempts: int
    attempted_at: datetime | None
    error: str | None
    kind: str
    subject: str
    text: str


_ENTRIES = select(*outbox.c[OutboxEntry._fields])


def enqueue_message(
    connection: Connection, recipient_id: int, message: Message, now: datetime
) -> OutboxEntry:
    insert = outbox.insert().values(
        recipient_id=recipient_id,
        uid=uuid.uuid4().hex,
        written_at=now,
        status=Status.WAITING,
        **asdict(message),
    )
    return OutboxEntry(*connection.execute(insert.returning(*outbox.c[OutboxEntry._fields])).one())


def list_pending_entries(connection: Connection) -> list[OutboxEntry]:
    """Oldest first."""
    query = _ENTRIES.where(outbox.c.status == Status.WAITING).order_by(outbox.c.id)
    return [OutboxEntry(*row) for row in connection.execute(query)]


def list_recent_entries(
    connection: Connection, recipient_ids: Collection[int], limit: int
) -> list[OutboxEntry]:
    """Newest first."""
    query = _ENTRIES.where(outbox.c.recipient_id.in_(recipient_ids)).order_by(outbox.c.id.desc())
    return [OutboxEntry(*row) for row in connection.execute(query.limit(limit))]


def read_message(connection: Connection, entry_id: int) -> Message | None:
    query = select(*(outbox.c[field.name] for field in fields(Message)))
    row = connection.execute(query.where(outbox.c.id == entry_id)).first()
    return Message(*row) if row else None


def record_attempt(
    connection: Connection, entry: OutboxEntry, now: datetime, status: Status, error: str | None
) -> None:
    statement = outbox.update().where(outbox.c.id == entry.id)
    values = {"status": status, "attempts": entry.attempts + 1, "attempted_at": now, "error": error}
    if status != Status.WAITING:
        values |= {"html": None, "workbook": None}
    connection.execute(statement.values(**values))


def delete_expired_entries(connection: Connection, cutoff: datetime) -> None:
    is_expired = outbox.c.written_at < cutoff
    connection.execute(outbox.delete().where(is_expired, outbox.c.status != Status.WAITING))
