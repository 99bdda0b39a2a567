"""The ledger's entries: one row for each change, and the sites that it concerns."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    ForeignKey,
    Integer,
    Table,
    Text,
    exists,
    func,
    select,
)

from app.store.db.dialects import upsert_rows
from app.store.db.schema import UtcDateTime, get_utc_now, metadata
from app.store.sites.sites import sites

IMPORT, CORRECTION, UNIT_CHANGE = "import", "correction", "unit_change"
# The state from before the ledger existed, and values computed from other series.
BASELINE, DERIVED = IRREVERSIBLE_KINDS = "baseline", "derived"

entries = Table(
    "ledger_entries",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("recorded_at", UtcDateTime, nullable=False),
    Column("channel", Text, nullable=False),
    Column("label", Text, nullable=False),
    Column("actor", Text),
    Column("added", Integer, nullable=False),
    Column("revised", Integer, nullable=False),
    Column("kind", Text, nullable=False, server_default=IMPORT),
    Column("summary", Text, nullable=False, server_default=""),
    # No foreign key: an entry outlives its source.
    Column("source_id", Integer),
    # A hash of the imported content, by which an undone pull is recognized.
    Column("digest", Text),
    Column("undone_by", Text),
    Column("undone_at", UtcDateTime, index=True),
)

entry_sites = Table(
    "ledger_entry_sites",
    metadata,
    Column("entry_id", ForeignKey(entries.c.id), primary_key=True),
    Column("site_id", ForeignKey(sites.c.id), primary_key=True),
    sqlite_with_rowid=False,
)


class Provenance(NamedTuple):
    channel: str
    """"command", "upload", "api", "pull", "correction", "edit" and the like."""
    label: str
    """The name of the file or source."""
    actor: str | None = None
    source_id: int | None = None


class Entry(NamedTuple):
    id: int
    recorded_at: datetime
    channel: str
    label: str
    actor: str | None
    added: int
    revised: int
    kind: str
    summary: str
    source_id: int | None
    digest: str | None
    undone_by: str | None
    undone_at: datetime | None


def is_active(entry_id: ColumnElement[int]) -> ColumnElement[bool]:
    """Return the SQL condition that the entry in the column `entry_id` is not undone."""
    undone = entries.alias()
    return entry_id.not_in(select(undone.c.id).where(undone.c.undone_at.is_not(None)))


def insert_entry(connection: Connection, kind: str, provenance: Provenance, summary: str) -> int:
    insert = entries.insert().values(
        **provenance._asdict(),
        kind=kind,
        summary=summary,
        recorded_at=get_utc_now(),
        added=0,
        revised=0,
    )
    return connection.execute(insert.returning(entries.c.id)).scalar_one()


def update_entry(connection: Connection, entry_id: int, **values: object) -> None:
    connection.execute(entries.update().where(entries.c.id == entry_id).values(**values))


def add_entry_sites(connection: Connection, entry_id: int, site_ids: Iterable[int]) -> None:
    rows = [{"entry_id": entry_id, "site_id": site_id} for site_id in sorted(set(site_ids))]
    upsert_rows(connection, entry_sites, rows)


def remove_entry_sites(connection: Connection, entry_id: int, site_ids: Collection[int]) -> None:
    statement = entry_sites.delete().filter_by(entry_id=entry_id)
    connection.execute(statement.where(entry_sites.c.site_id.in_(site_ids)))


def find_entry(connection: Connection, entry_id: int) -> Entry | None:
    row = connection.execute(select(entries).where(entries.c.id == entry_id)).first()
    return Entry(*row) if row else None


def list_entries(
    connection: Connection,
    *,
    kinds: Collection[str] | None = None,
    only_site_ids: Collection[int] | None = None,
    any_site_ids: Collection[int] | None = None,
    limit: int = 50,
    offset: int = 0,
) -> tuple[list[Entry], int]:
    """Return one page of entries, newest first, and their total count.

    An entry matches if all its sites are in `only_site_ids` and at least one is in `any_site_ids`.
    """
    has_site = exists().where(entry_sites.c.entry_id == entries.c.id)
    conditions: list[ColumnElement[bool]] = [entries.c.kind.not_in(IRREVERSIBLE_KINDS)]
    if kinds:
        conditions.append(entries.c.kind.in_(kinds))
    if only_site_ids is not None:
        conditions += [has_site, ~has_site.where(entry_sites.c.site_id.not_in(only_site_ids))]
    if any_site_ids is not None:
        conditions.append(has_site.where(entry_sites.c.site_id.in_(any_site_ids)))
    query = select(entries).where(*conditions).order_by(entries.c.id.desc())
    total = connection.execute(select(func.count(entries.c.id)).where(*conditions)).scalar_one()
    return [Entry(*row) for row in connection.execute(query.limit(limit).offset(offset))], total


def read_undone_pulls(connection: Connection, source_id: int) -> dict[int, str | None]:
    """Return the digest of each undone entry of the source, by entry id."""
    is_undone = (entries.c.source_id == source_id) & entries.c.undone_at.is_not(None)
    return dict(connection.execute(select(entries.c.id, entries.c.digest).where(is_undone)).all())


def read_undone_ids(connection: Connection) -> set[int]:
    return set(connection.scalars(select(entries.c.id).where(entries.c.undone_at.is_not(None))))


def read_entry_sites(connection: Connection, entry_ids: Collection[int]) -> dict[int, list[str]]:
    """Return the sorted site paths of each entry, hidden sites included."""
    query = select(entry_sites.c.entry_id, sites.c.path).join_from(entry_sites, sites)
    in_range = entry_sites.c.entry_id.between(min(entry_ids, default=0), max(entry_ids, default=0))
    paths = defaultdict(list)
    for entry_id, path in connection.execute(query.where(in_range)):
        paths[entry_id].append(path)
    return {entry_id: sorted(paths[entry_id]) for entry_id in entry_ids}


def read_referenced_site_ids(connection: Connection) -> set[int]:
    """Return the ids of the sites that an active entry concerns."""
    query = select(entry_sites.c.site_id).join_from(entry_sites, entries)
    query = query.where(entries.c.undone_at.is_(None), entries.c.kind != DERIVED)
    return set(connection.scalars(query.distinct()))
