"""Change detection for the hourly counts that are derived from stays."""

from sqlalchemy import Connection, func, select

from app.store.ledger.entries import entries, entry_sites
from app.store.sites.sites import sites

# Bounds the scan. A site whose last entry leaves this window is merely recounted once more.
_RECENT_ENTRY_COUNT = 2000


def read_site_versions(connection: Connection) -> dict[int, tuple[int, int | None]]:
    """Return a version by site id that changes with its stays and emergency movements."""
    first_id = select(func.max(entries.c.id) - _RECENT_ENTRY_COUNT).scalar_subquery()
    query = select(entry_sites.c.site_id, func.max(entry_sites.c.entry_id))
    query = query.where(entry_sites.c.entry_id > first_id).group_by(entry_sites.c.site_id)
    last_entry_ids = dict(connection.execute(query).all())
    rows = connection.execute(select(sites.c.id, sites.c.changes))
    return {site_id: (changes, last_entry_ids.get(site_id)) for site_id, changes in rows}
