"""Replaces the counts that entries derived from a hospital's stays, while those are replayed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from app.services.ingestion.stay_counts import (
    count_all_days,
    count_changes,
    get_first_retained_day,
    list_counted_series,
)
from app.services.ledger.count_replay import replay_series
from app.services.ledger.counts import group_by_series
from app.settings import Settings
from app.store.db.schema import get_utc_now
from app.store.ledger.assertions import read_counted_ranges
from app.store.ledger.entries import read_undone_ids
from app.store.patients.record_log import Batch
from app.store.patients.records import list_stay_sites
from app.store.sites.sites import Site
from app.timeseries.assertions import Assertion, Origin
from app.timeseries.revisions import UNDATED
from app.timeseries.series import Floats, Ordinals

_NO_DAYS = np.empty(0, int)


class HospitalRecount:
    """Call `count_all`, then `count_later` for each later day of arrival, then `save_counts`."""

    def __init__(
        self, connection: Connection, settings: Settings, site: Site, entry_id: int
    ) -> None:
        self.site, self._connection, self._settings = site, connection, settings
        self._first_entry_id = entry_id
        self._first_day = get_first_retained_day(list_stay_sites(connection).get(site.id))
        # By series id: the new assertions, and the days that have a count after them.
        self._assertions: dict[int, list[Assertion]] = defaultdict(list)
        self._counted_days: dict[int, Ordinals] = {}

    def count_all(self, batches: Sequence[Batch]) -> None:
        """Count the stored stays, which are those of `batches`.

        Each day's count goes to the first batch from the entry on that arrived after that day.
        """
        batches = [item for item in batches if item.entry_id >= self._first_entry_id] or batches[
            -1:
        ]
        now = batches[-1].received_at if batches else get_utc_now()
        rows = count_all_days(self._connection, self._settings, self.site, now).rows
        if not batches:
            return
        self._first_entry_id = min(self._first_entry_id, *(batch.entry_id for batch in batches))
        series_ids = [record.id for record in list_counted_series(self._connection, self.site)]
        ranges = read_counted_ranges(self._connection, series_ids, self._first_entry_id)
        self._counted_days = {
            id_: np.arange(start, end + 1) for id_, (start, end) in ranges.items()
        }
        self._add_counts(rows, 0, batches)

    def count_later(self, batch: Batch, changes: Sequence[pd.DataFrame | None]) -> None:
        """Count the results of `find_changes` since the last count, on behalf of `batch`."""
        tables = [table for table in changes if table is not None]
        merged = pd.concat(tables) if len(tables) == len(changes) else None
        counts, first_day = count_changes(
            self._connection, self._settings, self.site, merged, batch.received_at
        )
        self._add_counts(counts.rows, first_day, [batch])

    def save_counts(self) -> None:
        records = list_counted_series(self._connection, self.site)
        ranges = read_counted_ranges(self._connection, [record.id for record in records])
        undone_ids = read_undone_ids(self._connection)
        for record in records:
            if record.id in self._assertions or record.id in ranges:
                edit = partial(_replace_counts, self._assertions[record.id], self._first_day)
                replay_series(self._connection, record, self._first_entry_id, undone_ids, edit)

    def _add_counts(self, rows: pd.DataFrame, first_day: int, batches: Sequence[Batch]) -> None:
        """Assert `rows`, and withdraw the other counted days from `first_day` on."""
        zone = self.site.get_timezone(self._settings)
        entry_ids = {
            batch.received_at.astimezone(zone).date().toordinal(): batch.entry_id
            for batch in batches
        }
        groups = group_by_series(self._connection, rows) if len(rows) else ()
        counts = {record.id: (history.days, history.values) for record, history in groups}
        for series_id in counts.keys() | self._counted_days.keys():
            days, values = counts.get(series_id, (_NO_DAYS, np.empty(0)))
            old_days = self._counted_days.get(series_id, _NO_DAYS)
            self._counted_days[series_id] = np.union1d(old_days[old_days < first_day], days)
            withdrawn_days = np.setdiff1d(old_days[old_days >= first_day], days)
            self._assertions[series_id] += _distribute_counts(
                np.concatenate([days, withdrawn_days]),
                np.concatenate([values, np.full(len(withdrawn_days), np.nan)]),
                entry_ids,
            )


def _distribute_counts(
    days: Ordinals, values: Floats, entry_ids: Mapping[int, int]
) -> list[Assertion]:
    """Return the assertions of `values` for `entry_ids`, which are by day of arrival."""
    order, arrivals = np.argsort(days), sorted(entry_ids)
    days, values = days[order], values[order]
    owners = np.minimum(np.searchsorted(arrivals, days, "right"), len(arrivals) - 1)
    known_on, is_explicit = np.full(len(days), UNDATED), np.ones(len(days), bool)
    return [
        Assertion(
            entry_ids[arrival], Origin.COUNTED, arrival, days, known_on, values, is_explicit
        ).select_rows(owners == index)
        for index, arrival in enumerate(arrivals)
        if (owners == index).any()
    ]


def _replace_counts(new: list[Assertion], first_day: int, old: list[Assertion]) -> list[Assertion]:
    """Replace the counted days from `first_day` on. Earlier ones are past retention."""
    assertions = {
        item.order: item.select_rows((item.days < first_day) | (item.origin != Origin.COUNTED))
        for item in old
    }
    for item in new:
        recounted = item.select_rows(item.days >= first_day)
        retained = assertions.get(item.order)
        assertions[item.order] = retained.append_rows(recounted) if retained else recounted
    return list(assertions.values())
