"""The site tree: which sites exist, their paths, and when they are open."""

from sqlalchemy import Connection

from app.services.ledger.projection import Projection, State, StateKey
from app.services.ledger.site_tree import rebuild_site_tree
from app.services.ledger.totals import refresh_summaries
from app.settings import Settings
from app.store.ledger.entries import UNIT_CHANGE, Entry, read_entry_sites
from app.store.sites.sites import mark_changed, read_sites
from app.store.sites.unit_changes import read_change_records, read_unit_changes


def read_site_list(connection: Connection) -> State:
    return {StateKey("Sites", path): "Listed" for path in read_sites(connection)}


def read_site_state(connection: Connection, _entry: Entry) -> State:
    changes: dict[StateKey, float | str] = {
        StateKey("Unit changes", change.site, change.description, change.day): (
            "Level restarts" if change.is_break else "Applies"
        )
        for change in read_unit_changes(connection)
    }
    return {**read_site_list(connection), **changes}


def rebuild_sites(connection: Connection, _settings: Settings, entry: Entry) -> None:
    if entry.kind == UNIT_CHANGE:
        rebuild_site_tree(connection)
        records = read_change_records(connection)
        mark_changed(connection, {item.site_id for item in records if item.entry_id == entry.id})
        refresh_summaries(connection, read_entry_sites(connection, [entry.id])[entry.id])


PROJECTION = Projection(read_site_state, rebuild_sites, order=10)
