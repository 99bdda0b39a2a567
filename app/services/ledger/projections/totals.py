"""Sums of units, which follow every other change to counts."""

from sqlalchemy import Connection

from app.services.ledger.projection import Projection
from app.services.ledger.totals import refresh_merge_targets, refresh_sums
from app.settings import Settings
from app.store.ledger.entries import CORRECTION, IMPORT, UNIT_CHANGE, Entry, read_entry_sites


def rebuild_totals(connection: Connection, _settings: Settings, entry: Entry) -> None:
    if entry.kind in (IMPORT, CORRECTION, UNIT_CHANGE):
        paths = set(read_entry_sites(connection, [entry.id])[entry.id])
        refresh_merge_targets(connection, paths)
        refresh_sums(connection, paths)


PROJECTION = Projection(rebuild=rebuild_totals, order=1000)
