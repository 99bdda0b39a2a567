"""The append-only audit log of sign-ins, changes and exports."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Column, Connection, Integer, Table, Text, func, select

from app.store.db.schema import UtcDateTime, get_utc_now, metadata

audit_log = Table(
    "audit_log",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", UtcDateTime, nullable=False, index=True),
    Column("actor", Text, nullable=False),
    Column("address", Text),
    Column("action", Text, nullable=False),
    Column("detail", Text, nullable=False),
    sqlite_autoincrement=True,
)


class AuditRecord(NamedTuple):
    id: int
    at: datetime
    actor: str
    address: str | None
    action: str
    detail: str


def insert_entry(
    connection: Connection, actor: str, action: str, detail: str = "", client_ip: str | None = None
) -> None:
    connection.execute(
        audit_log.insert().values(
            at=get_utc_now(), actor=actor, address=client_ip, action=action, detail=detail[:2000]
        )
    )


def read_entries(
    connection: Connection,
    start: datetime | None,
    end: datetime | None,
    limit: int,
    offset: int = 0,
) -> tuple[list[AuditRecord], int]:
    """Entries from `start` up to `end`, newest first, and how many there are in all."""
    conditions = [audit_log.c.at >= start] if start else []
    conditions += [audit_log.c.at < end] if end else []
    query = select(audit_log).where(*conditions).order_by(audit_log.c.id.desc())
    rows = connection.execute(query.limit(limit).offset(offset)).all()
    total = connection.execute(select(func.count()).select_from(audit_log).where(*conditions))
    return [AuditRecord(*row) for row in rows], total.scalar_one()
