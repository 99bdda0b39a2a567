"""Applies an entry's observations, storing only the rows that change a value."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sqlalchemy import Connection

from app.core.errors import InputError
from app.core.series_key import SeriesKey
from app.services.ledger.recording import record_entry
from app.services.ledger.totals import refresh_merge_targets
from app.settings import Settings
from app.store.ledger.assertions import read_assertions, save_assertions
from app.store.ledger.entries import DERIVED, Provenance, add_entry_sites
from app.store.observations.aggregates import clear_aggregates
from app.store.observations.corrections import read_corrected_values
from app.store.observations.observations import (
    SERIES_PER_QUERY,
    insert_revisions,
    read_own_histories,
)
from app.store.observations.series import (
    SeriesRecord,
    build_series_summary,
    create_series,
    list_series,
    update_series,
)
from app.store.sites.sites import ensure_sites, mark_changed, read_sites
from app.timeseries.archive import to_ordinals
from app.timeseries.assertions import (
    DERIVED_ORIGINS,
    Assertion,
    Origin,
    Precedence,
    apply_assertion,
)
from app.timeseries.revisions import UNDATED, validate_dates
from app.timeseries.series import History

MAX_NAME_LENGTH = 200
# Long enough to infer the step of a weekly series.
_STEP_INFERENCE_WINDOW = timedelta(weeks=12)


@dataclass
class ObservationChanges:
    """The row counts of an import. `import_id` is None if it recorded no entry."""

    import_id: int | None = None
    added: int = 0
    revised: int = 0
    unchanged: int = 0
    series: list[SeriesKey] = field(default_factory=list)
    corrected: int = 0
    """The rows that were left out because a correction replaces them."""


def assert_observations(
    connection: Connection,
    settings: Settings,
    entry_id: int,
    rows_by_origin: Mapping[Origin, pd.DataFrame],
    today: date | None = None,
) -> ObservationChanges:
    """Apply the rows of the newest entry, and ask for the changed sites to be refitted.

    A NaN value withdraws its day. `today` is the day of arrival; by default each site's own.
    """
    changes = ObservationChanges(entry_id)
    first_load_ids: set[int] = set()
    for origin in Origin:
        if (rows := rows_by_origin.get(origin)) is None or rows.empty:
            continue
        incoming = list(group_by_series(connection, rows))
        first_load_ids |= {record.id for record, _ in incoming if record.updated_at is None}
        add_entry_sites(connection, entry_id, [record.site_id for record, _ in incoming])
        arrivals = {
            site.id: today or site.get_today(settings) for site in read_sites(connection).values()
        }
        for chunk in batched(incoming, SERIES_PER_QUERY, strict=False):
            batch = []
            for record, history in chunk:
                validate_dates(history, arrivals[record.site_id])
                arrival = arrivals[record.site_id].toordinal()
                batch.append((record, Assertion.from_history(entry_id, origin, arrival, history)))
            _apply_batch(connection, batch, first_load_ids, changes)
    row_count = sum(map(len, rows_by_origin.values()))
    changes.unchanged = row_count - changes.added - changes.revised
    refresh_merge_targets(connection, {key.site for key in changes.series})
    return changes


def add_observations(
    connection: Connection,
    settings: Settings,
    rows: pd.DataFrame,
    provenance: Provenance,
    today: date | None = None,
) -> ObservationChanges:
    """Store values that are computed from other series, in an entry that cannot be undone."""
    with connection.begin_nested() as savepoint:
        entry_id = record_entry(connection, DERIVED, provenance, (), "")
        changes = assert_observations(
            connection, settings, entry_id, {Origin.REPORTED: rows}, today
        )
        if not changes.series:
            savepoint.rollback()
            changes.import_id = None
    return changes


def group_by_series(
    connection: Connection, rows: pd.DataFrame
) -> Iterator[tuple[SeriesRecord, History]]:
    """Yield `rows` by series in order of id, creating the missing sites and series."""
    if rows[["site", "cohort", "measure", "date"]].isna().any(axis=None):
        raise InputError("Every observation needs a site, a cohort, a measure and a date.")
    values = rows["value"].to_numpy(float)
    if np.isinf(values).any():
        raise InputError("A value cannot be infinite.")
    days = to_ordinals(rows["date"])
    known_on = np.where(rows["known_on"].isna(), UNDATED, to_ordinals(rows["known_on"]))

    groups: Any = rows.groupby(list(SeriesKey._fields), observed=True).indices
    sites = ensure_sites(connection, sorted({site for site, _, _ in groups}), is_derived=True)
    positions: dict[SeriesKey, list[NDArray[np.intp]]] = {}
    for (site, cohort, measure), index in groups.items():
        if not all(
            0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() for name in (cohort, measure)
        ):
            raise InputError(f"Name a cohort or measure in 1 to {MAX_NAME_LENGTH} characters.")
        positions.setdefault(SeriesKey(sites[site].path, cohort, measure), []).append(index)
    sites = {site.path: site for site in sites.values()}
    existing = [record for record in list_series(connection) if record.key in positions]
    clear_aggregates(connection, [record.id for record in existing if record.is_sum])
    new_keys = positions.keys() - {record.key for record in existing}
    create_series(connection, [(sites[key.site].id, *key[1:]) for key in sorted(new_keys)])

    records = [record for record in list_series(connection) if record.key in positions]
    for record in sorted(records, key=lambda record: record.id):
        index = np.sort(np.concatenate(positions[record.key]))
        yield record, History(record.key, days[index], known_on[index], values[index])


def _apply_batch(
    connection: Connection,
    batch: Sequence[tuple[SeriesRecord, Assertion]],
    first_load_ids: set[int],
    changes: ObservationChanges,
) -> None:
    """Apply assertions of one entry and origin, and add their row counts to `changes`."""
    records, first_assertion = [record for record, _ in batch], batch[0][1]
    series_ids = [record.id for record in records]
    read_start = min(_get_read_start(*pair) for pair in batch)
    corrected_values = read_corrected_values(connection, series_ids)
    derived_ids = series_ids if first_assertion.origin in DERIVED_ORIGINS else []
    reported = read_assertions(connection, derived_ids, origin=Origin.REPORTED, only_active=True)
    entry_ids = [first_assertion.entry_id]
    hourly = read_assertions(connection, derived_ids, origin=Origin.HOURLY, entry_ids=entry_ids)
    new_rows, summaries, compacted, backfilled = {}, {}, [], []
    stored_histories = read_own_histories(connection, records, read_start)
    for (record, assertion), stored in zip(batch, stored_histories, strict=True):
        precedence = Precedence(
            reported[record.id] + hourly[record.id], corrected_values[record.id]
        )
        applied = apply_assertion(stored, assertion, precedence, record.id in first_load_ids)
        compacted.append((record.id, applied.assertion))
        changes.corrected += int(precedence.find_corrected(assertion).sum())
        changes.added += len(applied.new_rows.days) - applied.revised_count
        changes.revised += applied.revised_count
        if len(applied.new_rows.days):
            new_rows[record.id] = applied.new_rows
            summaries[record.id] = _build_summary(record, applied.merged, read_start == date.min)
            changes.series.append(record.key)
            if record.first_day and applied.new_rows.known_on.min() < record.first_day.toordinal():
                backfilled.append(record.id)
    save_assertions(connection, compacted)
    if new_rows:
        insert_revisions(connection, new_rows, first_assertion.entry_id)
        update_series(connection, summaries)
        update_series(connection, {series_id: {"backtested": False} for series_id in backfilled})
        mark_changed(connection, {record.site_id for record in records if record.id in new_rows})


def _get_read_start(record: SeriesRecord, incoming: Assertion) -> date:
    """Return the first stored day needed to merge `incoming` and update the series summary."""
    if record.last_day is None or np.isnan(incoming.values).any():
        return date.min
    return min(date.fromordinal(incoming.days[0]), record.last_day - _STEP_INFERENCE_WINDOW)


def _build_summary(
    record: SeriesRecord, merged: History, is_full_history: bool
) -> dict[str, object]:
    latest = merged.to_latest_series()
    if latest and record.first_day and not is_full_history:
        return build_series_summary(latest) | {"first_day": min(latest.start, record.first_day)}
    return build_series_summary(latest)
