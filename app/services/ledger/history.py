"""Lists the ledger's entries."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection

from app.core.series_key import is_within
from app.services.accounts.principal import Principal
from app.services.accounts.site_access import get_accessible_site
from app.store.ledger import entries as entry_store
from app.store.ledger.entries import Entry
from app.store.sites.unit_changes import read_site_rows


class ListedEntry(NamedTuple):
    entry: Entry
    sites: list[str]


def list_entries(
    connection: Connection,
    principal: Principal,
    *,
    site: str | None = None,
    kinds: Collection[str] | None = None,
    limit: int,
    offset: int = 0,
) -> tuple[list[ListedEntry], int]:
    """Return one page of the entries that `principal` may undo, newest first, and their count."""
    principal.require_role("planner")
    sites = read_site_rows(connection)
    only_site_ids = any_site_ids = None
    if principal.sites is not None:
        only_site_ids = [row.id for row in sites if principal.can_access_site(row.path)]
    if site:
        root = get_accessible_site(connection, principal, site).path
        any_site_ids = [row.id for row in sites if is_within(row.path, [root])]
    entries, total = entry_store.list_entries(
        connection,
        kinds=kinds,
        only_site_ids=only_site_ids,
        any_site_ids=any_site_ids,
        limit=limit,
        offset=offset,
    )
    paths = entry_store.read_entry_sites(connection, [entry.id for entry in entries])
    return [ListedEntry(entry, paths[entry.id]) for entry in entries], total
