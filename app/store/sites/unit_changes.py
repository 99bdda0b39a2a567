"""The log of unit changes, from which the site tree and its opening dates are derived."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import date
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    Date,
    ForeignKey,
    Integer,
    Table,
    Text,
    bindparam,
    false,
    select,
)

from app.store.db.dialects import upsert_rows
from app.store.db.schema import metadata
from app.store.ledger.entries import is_active
from app.store.sites.sites import mark_changed, read_sites, site_aliases, sites
from app.timeseries.site_lifecycle import SiteLifecycle, Transfer


class ChangeKind(StrEnum):
    OPEN = "open"
    CLOSE = "close"
    REOPEN = "reopen"
    MERGE = "merge"
    SPLIT = "split"
    RENAME = "rename"
    MOVE = "move"
    NOTE = "note"
    """It changes nothing but, if `is_break`, the level."""
    REMOVE_BREAK = "remove_break"


unit_changes = Table(
    "unit_changes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("site_id", ForeignKey(sites.c.id), nullable=False),
    Column("day", Date, nullable=False),
    Column("description", Text, nullable=False),
    # Whether the site's level restarts on that day.
    Column("is_break", Boolean, nullable=False),
    Column("new_name", Text),
    Column("new_parent_id", ForeignKey(sites.c.id)),
    # SQLite cannot add a foreign key to an existing table, so the ids below have none.
    Column("entry_id", Integer, nullable=False, server_default="0"),
    Column("kind", Text, nullable=False, server_default=ChangeKind.NOTE),
    # The unit that is merged into or split off, or the change whose break is removed.
    Column("target_id", Integer),
    Column("beds", Integer),
    # The site's name and parent when a rename or move was recorded.
    Column("old_name", Text),
    Column("old_parent_id", Integer),
    # The day on which a rename or move took effect, which orders them.
    Column("applied_on", Date),
    Column("is_waiting", Boolean, nullable=False, server_default=false()),
)


class ChangeRecord(NamedTuple):
    id: int
    site_id: int
    day: date
    description: str
    is_break: bool
    new_name: str | None
    new_parent_id: int | None
    entry_id: int
    kind: str
    target_id: int | None
    beds: int | None
    old_name: str | None
    old_parent_id: int | None
    applied_on: date | None
    is_waiting: bool
    is_active: bool
    site: str


class UnitChange(NamedTuple):
    id: int
    site: str
    day: date
    description: str
    is_break: bool
    is_waiting: bool
    """Whether it is a rename or move whose day is to come."""
    entry_id: int


class SiteRow(NamedTuple):
    id: int
    parent_id: int | None
    path: str
    is_hidden: bool


_RECORD_QUERY = (
    select(unit_changes, is_active(unit_changes.c.entry_id), sites.c.path)
    .join_from(unit_changes, sites, unit_changes.c.site_id == sites.c.id)
    .order_by(unit_changes.c.day, unit_changes.c.id)
)


def read_change_records(connection: Connection) -> list[ChangeRecord]:
    """Return every change, undone ones included, in order of day."""
    return [ChangeRecord(*row) for row in connection.execute(_RECORD_QUERY)]


def read_unit_changes(connection: Connection) -> list[UnitChange]:
    """Return the active changes, newest first."""
    records = [record for record in read_change_records(connection) if record.is_active]
    removed_breaks = {item.target_id for item in records if item.kind == ChangeKind.REMOVE_BREAK}
    return [
        UnitChange(
            item.id,
            item.site,
            item.day,
            item.description,
            item.is_break and item.id not in removed_breaks,
            item.is_waiting,
            item.entry_id,
        )
        for item in reversed(records)
        if item.kind != ChangeKind.REMOVE_BREAK
    ]


def read_due_changes(connection: Connection, today: date) -> list[ChangeRecord]:
    """Return the pending renames and moves dated `today` or earlier, oldest first."""
    records = read_change_records(connection)
    return [item for item in records if item.is_active and item.is_waiting and item.day <= today]


def read_transfers(connection: Connection) -> list[Transfer]:
    """Return the active merges and splits in order of day. Reopening a unit ends its merge."""
    records = [record for record in read_change_records(connection) if record.is_active]
    if not any(record.kind in (ChangeKind.MERGE, ChangeKind.SPLIT) for record in records):
        return []
    paths = {site.id: site.path for site in read_site_rows(connection)}
    transfers: list[Transfer] = []
    merge_indexes: dict[int, int] = {}
    for record in records:
        is_merge = record.kind == ChangeKind.MERGE
        if record.kind == ChangeKind.REOPEN and record.site_id in merge_indexes:
            index = merge_indexes.pop(record.site_id)
            transfers[index] = transfers[index]._replace(stop=record.day)
        elif record.kind == ChangeKind.SPLIT or (is_merge and record.site_id not in merge_indexes):
            if is_merge:
                merge_indexes[record.site_id] = len(transfers)
            target = paths[record.target_id or 0]
            transfers.append(
                Transfer(record.entry_id, is_merge, record.site, target, record.day, record.beds)
            )
    return transfers


def read_merges(connection: Connection) -> list[Transfer]:
    return [transfer for transfer in read_transfers(connection) if transfer.is_merge]


def add_change(connection: Connection, site_id: int, **values: object) -> None:
    connection.execute(unit_changes.insert().values(site_id=site_id, **values))
    mark_changed(connection, [site_id])


def update_change(connection: Connection, change_id: int, **values: object) -> None:
    connection.execute(unit_changes.update().filter_by(id=change_id).values(**values))


def read_site_rows(connection: Connection) -> list[SiteRow]:
    """Return every site, hidden ones included."""
    return [SiteRow(*row) for row in connection.execute(select(*sites.c[SiteRow._fields]))]


def update_sites(connection: Connection, changes: Mapping[int, Mapping[str, object]]) -> None:
    """Update sites by id. Every value of `changes` must have the same column names."""
    if rows := [{"site_id": site_id, **values} for site_id, values in changes.items()]:
        connection.execute(sites.update().where(sites.c.id == bindparam("site_id")), rows)


def replace_derived_aliases(connection: Connection, site_ids: Mapping[str, int]) -> None:
    """Make `site_ids`, by former path, the aliases that come from active renames and moves."""
    connection.execute(site_aliases.delete().where(site_aliases.c.is_derived))
    permanent = set(connection.scalars(select(site_aliases.c.alias)))
    rows = [
        {"alias": alias, "site_id": site_id, "is_derived": True}
        for alias, site_id in site_ids.items()
        if alias not in permanent
    ]
    upsert_rows(connection, site_aliases, rows)


def read_timeline(connection: Connection) -> SiteLifecycle:
    sites_by_path = read_sites(connection)
    breaks = defaultdict(set)
    for change in read_unit_changes(connection):
        if change.is_break:
            breaks[change.site].add(change.day)
    return SiteLifecycle(
        {path: site.opened_on for path, site in sites_by_path.items() if site.opened_on},
        {path: site.closed_on for path, site in sites_by_path.items() if site.closed_on},
        {path: tuple(sorted(days)) for path, days in breaks.items()},
        {path: site.closures for path, site in sites_by_path.items() if site.closures},
    )
