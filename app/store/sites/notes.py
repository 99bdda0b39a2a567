"""Planners' dated notes on a site, such as a strike or a ward closed by infection."""

from datetime import date, datetime
from typing import NamedTuple

from sqlalchemy import Column, Connection, Date, ForeignKey, Index, Integer, Table, Text, select

from app.store.db.schema import UtcDateTime, get_utc_now, metadata
from app.store.sites.sites import Site, sites

notes = Table(
    "notes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("site_id", ForeignKey(sites.c.id, ondelete="CASCADE"), nullable=False),
    Column("day", Date, nullable=False),
    Column("text", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("written_at", UtcDateTime, nullable=False),
    Index(None, "site_id", "day"),
    sqlite_autoincrement=True,
)


class Note(NamedTuple):
    id: int
    site: str
    day: date
    text: str
    author: str
    written_at: datetime


_NOTES = select(notes.c.id, sites.c.path, *notes.c[Note._fields[2:]]).join(sites)


def add_note(connection: Connection, site: Site, day: date, text: str, author: str) -> Note:
    written_at = get_utc_now()
    insert = notes.insert().values(
        site_id=site.id, day=day, text=text, author=author, written_at=written_at
    )
    note_id = connection.execute(insert.returning(notes.c.id)).scalar_one()
    return Note(note_id, site.path, day, text, author, written_at)


def list_notes(
    connection: Connection,
    paths: list[str] | None = None,
    start: date = date.min,
    end: date = date.max,
) -> list[Note]:
    """By day, for these sites or for all."""
    query = _NOTES.where(notes.c.day.between(start, end)).order_by(notes.c.day, notes.c.id)
    if paths is not None:
        query = query.where(sites.c.path.in_(paths))
    return [Note(*row) for row in connection.execute(query)]


def find_note(connection: Connection, note_id: int) -> Note | None:
    row = connection.execute(_NOTES.where(notes.c.id == note_id)).first()
    return Note(*row) if row else None


def delete_note(connection: Connection, note_id: int) -> None:
    connection.execute(notes.delete().where(notes.c.id == note_id))
