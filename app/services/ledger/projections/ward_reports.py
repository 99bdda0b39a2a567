"""Previews of ward reports and checkpoints, which are read with `is_active`."""

from sqlalchemy import Connection

from app.services.intraday.ward_reports import CHECKPOINTS, format_checkpoints, format_report
from app.services.ledger.projection import Projection, State, StateKey
from app.store.intraday.ward_reports import find_active_report, read_checkpoints
from app.store.ledger.entries import Entry


def read_state(connection: Connection, entry: Entry) -> State:
    if entry.kind == CHECKPOINTS:
        checkpoints = read_checkpoints(connection).items()
        return {
            StateKey("Checkpoints", site): format_checkpoints(hours) for site, hours in checkpoints
        }
    if active := find_active_report(connection, entry.id):
        site, report = active
        return {StateKey("Ward report", site): format_report(report)}
    return {}


PROJECTION = Projection(read_state)
