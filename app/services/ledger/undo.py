"""Undoes and redoes entries, and previews either."""

from sqlalchemy import Connection

from app.core.errors import InputError, NotFoundError
from app.core.series_key import get_lineage
from app.services.accounts.principal import Principal
from app.services.ledger.projection import (
    Difference,
    list_differences,
    load_projections,
    read_states,
)
from app.settings import Settings
from app.store.db.connection import LockName, acquire_transaction_lock
from app.store.db.data_version import bump_plan_version
from app.store.db.schema import get_utc_now
from app.store.ledger import entries as entry_store
from app.store.ledger.entries import Entry
from app.store.sites.sites import mark_changed, read_sites, update_site_visibility


def get_entry(connection: Connection, principal: Principal, entry_id: int) -> Entry:
    """Raise NotFoundError unless `principal` can access every site of the entry."""
    principal.require_role("planner")
    entry = entry_store.find_entry(connection, entry_id)
    paths = entry_store.read_entry_sites(connection, [entry_id])[entry_id]
    is_accessible = principal.sites is None or (
        paths and all(map(principal.can_access_site, paths))
    )
    if entry is None or entry.kind in entry_store.IRREVERSIBLE_KINDS or not is_accessible:
        raise NotFoundError("There is no such change among those that you may undo.")
    return entry


def set_undone(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    entry_id: int,
    is_undone: bool,
    *,
    dry_run: bool = False,
) -> list[Difference]:
    """Undo the entry, or redo it if `is_undone` is False. Return what that changes."""
    acquire_transaction_lock(connection, LockName.DATA)
    entry = get_entry(connection, principal, entry_id)
    if is_undone == (entry.undone_at is not None):
        raise InputError(
            f"That change {'has been undone already' if is_undone else 'is in force'}."
        )
    with connection.begin_nested() as savepoint:
        old_states = read_states(connection, entry)
        entry = apply_undone(connection, settings, entry, principal.actor if is_undone else None)
        differences = list_differences(old_states, read_states(connection, entry))
        detail = f"entry {entry.id}: {entry.label or entry.summary}"
        principal.record_audit(connection, "ledger.undo" if is_undone else "ledger.redo", detail)
        if dry_run:
            savepoint.rollback()
    return [item for item in differences if principal.can_access_site(item.key.site)]


def apply_undone(
    connection: Connection, settings: Settings, entry: Entry, undone_by: str | None
) -> Entry:
    """Mark `entry` undone, or active if `undone_by` is None, and rebuild every projection."""
    entry = entry._replace(undone_by=undone_by, undone_at=get_utc_now() if undone_by else None)
    entry_store.update_entry(connection, entry.id, undone_by=undone_by, undone_at=entry.undone_at)
    # Projections see every site of the entry: they appear before a redo and go after an undo.
    if not undone_by:
        update_site_visibility(connection, entry_store.read_referenced_site_ids(connection))
    for projection in load_projections():
        if projection.rebuild:
            projection.rebuild(connection, settings, entry)
    update_site_visibility(connection, entry_store.read_referenced_site_ids(connection))
    if entry.kind in (entry_store.IMPORT, entry_store.CORRECTION, entry_store.UNIT_CHANGE):
        # The nearest visible site is refitted, since a total changes when its unit is hidden.
        sites = read_sites(connection)
        site_ids = {
            next((sites[ancestor].id for ancestor in get_lineage(path) if ancestor in sites), 0)
            for path in entry_store.read_entry_sites(connection, [entry.id])[entry.id]
        }
        mark_changed(connection, site_ids)
    bump_plan_version(connection)
    return entry
