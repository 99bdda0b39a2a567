"""Helpers that change and read the ledger's state."""

from app.services.accounts.principal import COMMAND_LINE
from app.services.ledger.undo import set_undone
from app.store.observations.observations import read_observations
from app.store.observations.series import list_series


def set_entry_undone(connection, settings, entry_id, is_undone):
    return set_undone(connection, COMMAND_LINE, settings, entry_id, is_undone)


def read_counts(connection):
    """Return the current values by site, cohort, measure and day, without sums."""
    records = [record for record in list_series(connection) if not record.is_sum]
    rows = read_observations(connection, records)
    keys = zip(rows["site"], rows["cohort"], rows["measure"], rows["date"].dt.date, strict=True)
    return dict(zip(keys, rows["value"], strict=True))
