"""Observations and quarantined values."""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from app.core.series_key import SeriesKey, get_lineage, is_within
from app.services.ledger.count_replay import replay_series
from app.services.ledger.projection import Difference, Projection, StateKey, format_item
from app.settings import Settings
from app.store.ledger.assertions import read_asserted_series_ids
from app.store.ledger.entries import CORRECTION, IMPORT, Entry, read_entry_sites, read_undone_ids
from app.store.observations.observations import read_own_histories
from app.store.observations.quarantine import refresh_quarantine
from app.store.observations.series import list_series, list_series_by_id
from app.timeseries.aggregation import group_parts_by_total
from app.timeseries.revisions import is_same_value, look_up_values
from app.timeseries.series import History

ADDED, CHANGED, REMOVED = "Counts added", "Counts changed", "Counts removed"
COUNT_TOPICS = (ADDED, CHANGED, REMOVED)


class CountState(NamedTuple):
    histories: dict[SeriesKey, History]
    own_keys: set[SeriesKey]
    """The series with values of their own, which excludes sums."""


def read_counts(connection: Connection, entry: Entry) -> CountState:
    if entry.kind not in (IMPORT, CORRECTION):
        return CountState({}, set())
    paths = set(read_entry_sites(connection, [entry.id])[entry.id])
    ancestors = {ancestor for path in paths for ancestor in get_lineage(path)}
    records = [
        record
        for record in list_series(connection)
        if record.last_day and (record.key.site in ancestors or is_within(record.key.site, paths))
    ]
    histories = {history.key: history for history in read_own_histories(connection, records)}
    return CountState(histories, {record.key for record in records if not record.is_sum})


def compare_counts(old: CountState, new: CountState) -> Iterator[Difference]:
    """Yield up to three lines for each series, with the values of each line's last day."""
    totals = group_parts_by_total(old.own_keys).keys() & group_parts_by_total(new.own_keys).keys()
    sources = {False: "The sum of its units", True: "Its own counts"}
    for key in sorted(totals & (old.own_keys ^ new.own_keys)):
        line = StateKey("Totals", key.site, format_item(key))
        yield Difference(line, sources[key in old.own_keys], sources[key in new.own_keys])
    for key in sorted(old.own_keys | new.own_keys):
        empty = History(key, np.empty(0, int), np.empty(0, int), np.empty(0))
        histories = [state.histories.get(key, empty) for state in (old, new)]
        days = np.union1d(histories[0].days, histories[1].days)
        latest = np.full(len(days), date.max.toordinal())
        before, after = (look_up_values(history, days, latest) for history in histories)
        topics = np.select([np.isnan(before), np.isnan(after)], [0, 2], 1)
        for code, topic in enumerate(COUNT_TOPICS):
            if len(index := np.flatnonzero((topics == code) & ~is_same_value(before, after))):
                first_day, last_day = map(date.fromordinal, days[index[[0, -1]]].tolist())
                yield Difference(
                    StateKey(topic, key.site, format_item(key), first_day, last_day),
                    None if topic == ADDED else float(before[index[-1]]),
                    None if topic == REMOVED else float(after[index[-1]]),
                    len(index),
                )


def rebuild_counts(connection: Connection, _settings: Settings, entry: Entry) -> None:
    undone_ids = read_undone_ids(connection)
    for record in list_series_by_id(connection, read_asserted_series_ids(connection, entry.id)):
        replay_series(connection, record, entry.id, undone_ids)
    refresh_quarantine(connection, entry.id, undone_ids)


PROJECTION = Projection(read_counts, rebuild_counts, order=40, compare=compare_counts)
