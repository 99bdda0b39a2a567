"""Derived series, whose sources may be sums."""

from sqlalchemy import Connection

from app.core.series_key import get_lineage
from app.services.ingestion.derived_series import rebuild_derived_series
from app.services.ledger.projection import Projection
from app.settings import Settings
from app.store.ledger.entries import CORRECTION, IMPORT, UNIT_CHANGE, Entry, read_entry_sites


def rebuild_entry_series(connection: Connection, settings: Settings, entry: Entry) -> None:
    if entry.kind in (IMPORT, CORRECTION, UNIT_CHANGE):
        paths = read_entry_sites(connection, [entry.id])[entry.id]
        ancestors = {ancestor for path in paths for ancestor in get_lineage(path)}
        rebuild_derived_series(connection, settings, ancestors)


PROJECTION = Projection(rebuild=rebuild_entry_series, order=1100)
