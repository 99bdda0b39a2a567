"""Rebuilds intraday readings, and the daily counts derived from them."""

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from app.core.formatting import format_measure
from app.services.ingestion.readings import derive_daily_counts
from app.services.ledger.counts import assert_observations
from app.services.ledger.projection import Projection, State, StateKey
from app.services.ledger.recording import record_entry
from app.settings import Settings
from app.store.db.schema import get_utc_now
from app.store.intraday import readings as store
from app.store.ledger.entries import DERIVED, Entry, Provenance
from app.timeseries.assertions import Origin
from app.timeseries.hourly_aggregation import build_observations


def read_state(connection: Connection, entry: Entry) -> State:
    """Summarize the current values at the times that the entry asserted, a line for each series."""
    asserted = store.read_entry_readings(connection, entry.id)
    if not asserted:
        return {}
    series_ids = set().union(*asserted.values())
    current = store.read_readings(connection, series_ids, min(asserted) * store.PERIOD_SECONDS)
    state = {}
    for key, series in store.list_series(connection).items():
        if series.id in current:
            times = np.concatenate(
                [period[series.id].times for period in asserted.values() if series.id in period]
            )
            values = current[series.id].get_values_at(times, 0)
            if len(values := values[~np.isnan(values)]):
                summary = (
                    f"{len(values):,} counts, averaging {values.mean():,.2f}"
                    if len(times) > 1
                    else f"{values[0]:g}"
                )
                item = f"{format_measure(key.measure)}, {key.cohort} patients"
                state[StateKey("Counts by time of day", key.site, item)] = summary
    return state


def rebuild_readings(connection: Connection, settings: Settings, entry: Entry) -> None:
    asserted = store.read_entry_readings(connection, entry.id)
    if not asserted:
        return
    keys = {series.id: key for key, series in store.list_series(connection).items()}
    first_times = {
        keys[series_id]: int(readings.times[0])
        for period in sorted(asserted, reverse=True)
        for series_id, readings in asserted[period].items()
    }
    now = int(get_utc_now().timestamp())
    old = derive_daily_counts(connection, settings, first_times, now)
    for period, readings_by_id in asserted.items():
        store.rebuild_period(connection, period, readings_by_id)
    new = derive_daily_counts(connection, settings, first_times, now)
    # A later entry may have asserted a daily count that depended on this entry's readings.
    for key, days in old.items():
        remaining = new.get(key, pd.Series(index=days.index[:0], dtype=float))
        new[key] = remaining.reindex(remaining.index.union(days.index))
    with connection.begin_nested() as savepoint:
        provenance = Provenance("recount", "Daily counts from counts by time of day")
        derived_id = record_entry(connection, DERIVED, provenance, (), "")
        rows = {Origin.HOURLY: build_observations(new)}
        if not assert_observations(connection, settings, derived_id, rows).series:
            savepoint.rollback()


# After the daily counts have been replayed.
PROJECTION = Projection(read_state, rebuild_readings, order=45)
