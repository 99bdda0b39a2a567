"""Records a change as an entry of the ledger."""

from collections.abc import Iterable

from sqlalchemy import Connection

from app.services.accounts.principal import Principal
from app.store.db.connection import LockName, acquire_transaction_lock
from app.store.db.data_version import bump_plan_version
from app.store.ledger.entries import Provenance, add_entry_sites, insert_entry
from app.store.sites.sites import Site, ensure_sites

EDIT_CHANNEL = "edit"


def record_entry(
    connection: Connection,
    kind: str,
    origin: Principal | Provenance,
    sites: Iterable[str],
    summary: str,
) -> int:
    """Acquire the data lock, add an entry and return its id.

    `origin` is the principal of an edit, or the provenance of an import. Paths in `sites` that do
    not exist are created, and are hidden again when no active entry concerns them. An undo
    needs access to all of `sites`. The caller checks permissions and writes the audit entry.
    """
    acquire_transaction_lock(connection, LockName.DATA)
    if isinstance(origin, Principal):
        origin = Provenance(EDIT_CHANNEL, "", origin.actor)
        bump_plan_version(connection)
    entry_id = insert_entry(connection, kind, origin, summary)
    link_sites(connection, entry_id, sites)
    return entry_id


def link_sites(connection: Connection, entry_id: int, sites: Iterable[str]) -> dict[str, Site]:
    """Add `sites` to those that the entry concerns, creating the missing ones."""
    linked_sites = ensure_sites(connection, sites, is_derived=True)
    add_entry_sites(connection, entry_id, [site.id for site in linked_sites.values()])
    return linked_sites
