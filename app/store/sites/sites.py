"""The tree of health systems, hospitals and units."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Date,
    ForeignKey,
    Integer,
    Table,
    Text,
    Time,
    bindparam,
    false,
    select,
)

from app.core.errors import InputError
from app.core.series_key import SITE_SEPARATOR, get_lineage
from app.settings import Settings
from app.settings.regions import validate_country, validate_timezone
from app.store.db.connection import LockName, acquire_transaction_lock
from app.store.db.schema import metadata

MAX_DEPTH = 8
MAX_PATH_LENGTH = 400

sites = Table(
    "sites",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("parent_id", ForeignKey("sites.id")),
    Column("path", Text, nullable=False, unique=True),
    # Where one of these three is NULL, the parent's applies.
    Column("timezone", Text),
    Column("census_time", Time),
    Column("country", Text),
    Column("opened_on", Date),
    Column("closed_on", Date),
    # A refit is due while `changes` is ahead of the count that the last one started from.
    Column("changes", Integer, nullable=False, server_default="0"),
    Column("changes_fitted", Integer, nullable=False, server_default="0"),
    # A derived site was created by an entry, and is hidden while no active entry concerns it.
    Column("is_derived", Boolean, nullable=False, server_default=false()),
    Column("is_hidden", Boolean, nullable=False, server_default=false()),
    # The first closed day and the reopening day of each closure that ends.
    Column("closures", JSON, nullable=False, server_default="[]"),
)

site_aliases = Table(
    "site_aliases",
    metadata,
    Column("alias", Text, primary_key=True),
    Column("site_id", ForeignKey("sites.id", ondelete="CASCADE"), nullable=False),
    # Whether it comes from a rename or move that can be undone.
    Column("is_derived", Boolean, nullable=False, server_default=false()),
)


@dataclass(frozen=True)
class Site:
    """A site with what it inherits filled in. None means the installation's default."""

    id: int
    parent_id: int | None
    path: str
    timezone: str | None = None
    census_time: time | None = None
    """None, like 00:00, is the midnight that ends the day."""
    country: str | None = None
    opened_on: date | None = None
    closed_on: date | None = None
    """The first day on which it is closed, with no reopening."""
    closures: tuple[tuple[date, date], ...] = ()
    """The first closed day and the reopening day of each closure that ends."""

    @property
    def name(self) -> str:
        return self.path.rpartition(SITE_SEPARATOR)[2]

    def get_timezone(self, settings: Settings) -> ZoneInfo:
        return ZoneInfo(self.timezone or settings.timezone)

    def get_today(self, settings: Settings) -> date:
        return datetime.now(self.get_timezone(settings)).date()

    def is_open(self, day: date) -> bool:
        if any(start <= day < stop for start, stop in self.closures):
            return False
        return (self.opened_on or date.min) <= day < (self.closed_on or date.max)


_SITE_COLUMNS = tuple(field.name for field in fields(Site))
_DEFAULTS = Site(0, None, "")


def read_sites(connection: Connection) -> dict[str, Site]:
    """Every site by path, each parent followed by its descendants."""
    query = select(*sites.c[_SITE_COLUMNS]).where(~sites.c.is_hidden)
    # Most requests call this, and unpacking a row is much faster than reading its attributes.
    rows = sorted(connection.execute(query), key=lambda row: row[2].split(SITE_SEPARATOR))
    sites_by_path: dict[str, Site] = {}
    for id, parent_id, path, timezone, census_time, country, opened_on, closed_on, closures in rows:
        parent = sites_by_path.get(path.rpartition(SITE_SEPARATOR)[0], _DEFAULTS)
        sites_by_path[path] = Site(
            id,
            parent_id,
            path,
            timezone or parent.timezone,
            census_time or parent.census_time,
            country or parent.country,
            opened_on or parent.opened_on,
            min(filter(None, (closed_on, parent.closed_on)), default=None),
            parent.closures
            + tuple(
                (date.fromisoformat(start), date.fromisoformat(stop)) for start, stop in closures
            ),
        )
    return sites_by_path


def normalize_site_path(path: str) -> str:
    """Collapse whitespace in `path`. Raise InputError if it is not a valid site path."""
    names = [" ".join(name.split()) for name in path.split(SITE_SEPARATOR)]
    if not all(name and name.isprintable() for name in names):
        raise InputError("A site's name cannot be empty or hold control characters.")
    if len(names) > MAX_DEPTH or len(path) > MAX_PATH_LENGTH:
        raise InputError(
            f"A site's path may have {MAX_DEPTH} levels and {MAX_PATH_LENGTH} characters at most."
        )
    return SITE_SEPARATOR.join(names)


def resolve_paths(connection: Connection, paths: Iterable[str]) -> dict[str, str]:
    """The path under which each is, or would be, stored. Case is ignored and aliases followed."""
    is_visible = ~sites.c.is_hidden
    alias_query = select(site_aliases.c.alias, sites.c.path).join(sites).where(is_visible)
    aliases = connection.execute(alias_query)
    canonical_paths = {alias.casefold(): path for alias, path in aliases}
    canonical_paths |= {
        path.casefold(): path for path in connection.scalars(select(sites.c.path).where(is_visible))
    }
    resolved = {}
    for path in paths:
        input_path = current = ""
        for name in normalize_site_path(path).split(SITE_SEPARATOR):
            input_path, current = _join_path(input_path, name), _join_path(current, name)
            current = canonical_paths.get(input_path.casefold()) or canonical_paths.setdefault(
                current.casefold(), current
            )
        resolved[path] = current
    return resolved


def find_site(connection: Connection, path: str) -> Site | None:
    return read_sites(connection).get(resolve_paths(connection, [path])[path])


def ensure_sites(
    connection: Connection, paths: Iterable[str], *, is_derived: bool = False
) -> dict[str, Site]:
    """The site for each path as given, created with its ancestors if it is new or hidden."""
    acquire_transaction_lock(connection, LockName.DATA)
    resolved = resolve_paths(connection, paths)
    rows = connection.execute(select(*sites.c["path", "id", "is_hidden"])).all()
    ids = {path: site_id for path, site_id, is_hidden in rows if not is_hidden}
    hidden_ids = {path.casefold(): site_id for path, site_id, is_hidden in rows if is_hidden}
    for path in resolved.values():
        current = ""
        for name in path.split(SITE_SEPARATOR):
            parent_id, current = ids.get(current), _join_path(current, name)
            if current not in ids:
                hidden_id = hidden_ids.get(current.casefold())
                statement = sites.update().filter_by(id=hidden_id) if hidden_id else sites.insert()
                statement = statement.values(
                    parent_id=parent_id, path=current, is_derived=is_derived, is_hidden=False
                )
                ids[current] = connection.scalar(statement.returning(sites.c.id))
    sites_by_path = read_sites(connection)
    return {input_path: sites_by_path[path] for input_path, path in resolved.items()}


def update_site_visibility(connection: Connection, referenced_ids: Collection[int]) -> None:
    """Hide exactly the derived sites that are not in `referenced_ids` and have no visible unit."""
    rows = connection.execute(select(*sites.c["id", "path", "is_derived", "is_hidden"])).all()
    visible_paths = {
        path
        for row in rows
        if not row.is_derived or row.id in referenced_ids
        for path in get_lineage(row.path)
    }
    if changes := [
        {"site_id": row.id, "is_hidden": not row.is_hidden}
        for row in rows
        if row.is_hidden == (row.path in visible_paths)
    ]:
        connection.execute(sites.update().where(sites.c.id == bindparam("site_id")), changes)


def configure_site(
    connection: Connection,
    site: Site,
    *,
    timezone: str | None = None,
    census_time: time | None = None,
    country: str | None = None,
) -> None:
    """Set all three; None inherits."""
    connection.execute(
        sites.update()
        .where(sites.c.id == site.id)
        .values(
            timezone=validate_timezone(timezone) if timezone else None,
            census_time=census_time,
            is_derived=False,
            country=validate_country(country) if country else None,
        )
    )
    mark_changed(connection, [site.id])


def mark_changed(connection: Connection, site_ids: Iterable[int]) -> None:
    """Ask for these sites, and those that depend on them, to be refitted soon."""
    if rows := [{"site_id": site_id} for site_id in sorted(site_ids)]:
        change = sites.update().where(sites.c.id == bindparam("site_id"))
        connection.execute(change.values(changes=sites.c.changes + 1), rows)


def build_subtree_filter(path: str) -> ColumnElement[bool]:
    """Return the SQL condition that matches `path` and its descendants."""
    return (sites.c.path == path) | sites.c.path.startswith(path + SITE_SEPARATOR, autoescape=True)


def read_unfitted_changes(connection: Connection) -> dict[int, int]:
    """The count of changes so far, for each site that awaits a refit."""
    query = select(sites.c.id, sites.c.changes).where(sites.c.changes > sites.c.changes_fitted)
    return dict(connection.execute(query).all())


def mark_fitted(connection: Connection, changes: Mapping[int, int]) -> None:
    """Record `changes`, from `read_unfitted_changes`, as fitted. Later changes stay due."""
    if changes:
        rows = [{"site_id": site_id, "changes_fitted": count} for site_id, count in changes.items()]
        connection.execute(sites.update().where(sites.c.id == bindparam("site_id")), rows)


def _join_path(parent: str, name: str) -> str:
    return f"{parent}{SITE_SEPARATOR}{name}" if parent else name
