"""Every revision of every value, and the views of them that models and pages read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import batched, chain

import numpy as np
import pandas as pd
from sqlalchemy import (
    Column,
    Connection,
    Date,
    Double,
    Integer,
    Table,
    exists,
    func,
    select,
    tuple_,
)

from app.core.series_key import HOSPITAL_COUNTS, OBSERVATION_COLUMNS, SeriesKey, get_lineage
from app.store.db.dialects import bulk_insert, to_day_ordinal
from app.store.db.schema import metadata
from app.store.observations.series import (
    SeriesRecord,
    build_key_filter,
    find_series,
    list_series,
    series,
)
from app.store.sites.sites import sites
from app.store.sites.unit_changes import read_merges
from app.timeseries.aggregation import add_merged_counts
from app.timeseries.archive import Archive
from app.timeseries.assertions import Revisions
from app.timeseries.revisions import find_first_difference
from app.timeseries.series import History, Ordinals, Series
from app.timeseries.site_lifecycle import Transfer

SERIES_PER_QUERY = 100

# No foreign keys: Postgres checks them row by row, which would take most of a large import's time.
observations = Table(
    "observations",
    metadata,
    Column("series_id", Integer, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("known_on", Date, primary_key=True),
    # Of two revisions with the same `known_on`, the higher `import_id` takes precedence.
    Column("import_id", Integer, primary_key=True),
    # NULL withdraws the day.
    Column("value", Double),
    sqlite_with_rowid=False,
)


def read_histories(
    connection: Connection,
    series_records: Sequence[SeriesRecord],
    start: date | None = None,
    end: date | None = None,
) -> list[History]:
    """Like `read_own_histories`, with the counts of each merged unit added to its successor's."""
    histories = read_own_histories(connection, series_records, start, end)
    if merges := read_merges(connection):
        histories = [
            _add_merged_units(connection, history, merges, start or date.min, end or date.max)
            for history in histories
        ]
    return histories


def _add_merged_units(
    connection: Connection, history: History, merges: Sequence[Transfer], start: date, end: date
) -> History:
    key = history.key
    for merge in merges:
        if merge.target != key.site or key.measure not in HOSPITAL_COUNTS:
            continue
        first_day, last_day = max(start, merge.day), min(end, merge.stop - timedelta(1))
        if record := find_series(connection, key._replace(site=merge.source)):
            (source,) = read_own_histories(connection, [record], first_day, last_day)
            others = [other for other in merges if other != merge]
            source = _add_merged_units(connection, source, others, first_day, last_day)
            history = add_merged_counts(history, source)
    return history


def read_own_histories(
    connection: Connection,
    series_records: Sequence[SeriesRecord],
    start: date | None = None,
    end: date | None = None,
) -> list[History]:
    """Return the revisions of days `start` through `end`, in the order of `series_records`."""
    column = observations.c
    query = select(
        column.series_id,
        to_day_ordinal(connection, column.day),
        to_day_ordinal(connection, column.known_on),
        column.value,
    ).where(column.day.between(start or date.min, end or date.max))
    query = query.order_by(*observations.primary_key)
    histories = []
    for batch in batched(series_records, SERIES_PER_QUERY, strict=False):
        rows = connection.execute(
            query.where(column.series_id.in_([record.id for record in batch]))
        )
        table = np.fromiter(
            chain.from_iterable(chain.from_iterable(rows.partitions(500))), float
        ).reshape(-1, 4)
        ids, days, known_on = table[:, :3].T.astype(np.int64, order="C")
        values = table[:, 3].copy()
        for record in batch:
            row_slice = slice(*np.searchsorted(ids, [record.id, record.id + 1]))
            histories.append(
                History(record.key, days[row_slice], known_on[row_slice], values[row_slice])
            )
    return histories


def read_series(connection: Connection, key: SeriesKey, start: date | None = None) -> Series | None:
    """Return the latest revision of each day from `start`."""
    record = find_series(connection, key)
    return read_histories(connection, [record], start)[0].to_latest_series() if record else None


def read_archive(connection: Connection, site_paths: Iterable[str]) -> Archive:
    """Read the series of `site_paths` and of their ancestors, excluding aggregates."""
    paths = {path for site in site_paths for path in get_lineage(site)}
    records = [record for path in sorted(paths) for record in list_series(connection, path)]
    return Archive(read_histories(connection, [record for record in records if not record.is_sum]))


def read_observations(
    connection: Connection,
    series_records: Sequence[SeriesRecord],
    start: date | None = None,
    end: date | None = None,
    as_of: date | None = None,
) -> pd.DataFrame:
    """Each day's value as it was known on `as_of` (default: now), without withdrawn days."""
    keys, parts = [], []
    for history in read_own_histories(connection, series_records, start, end):
        known = history.filter_until(date.max, as_of)
        is_current = (np.diff(known.days, append=0) != 0) & np.isfinite(known.values)
        keys.append(known.key)
        parts.append(np.array([known.days, known.values, known.known_on])[:, is_current])
    days, values, known_on = np.concatenate([np.empty((3, 0)), *parts], axis=1)
    table = pd.DataFrame(keys, columns=list(SeriesKey._fields))
    table = table.loc[table.index.repeat([part.shape[1] for part in parts])]
    table = table.assign(date=to_datetime64(days), value=values, known_on=to_datetime64(known_on))
    return table[list(OBSERVATION_COLUMNS)].reset_index(drop=True)


def count_observations(
    connection: Connection,
    key: tuple[str | None, str | None, str | None],
    start: date | None,
    end: date | None,
    as_of: date | None,
) -> dict[int, int]:
    """How many rows `read_observations` would give for each matching series, by its id."""
    column, later = observations.c, observations.alias().c
    known_by = as_of or date.max
    revised = exists().where(
        later.series_id == column.series_id,
        later.day == column.day,
        later.known_on <= known_by,
        tuple_(later.known_on, later.import_id) > tuple_(column.known_on, column.import_id),
    )
    matching_ids = select(series.c.id).join(sites).where(*build_key_filter(*key))
    query = (
        select(column.series_id, func.count(column.day.distinct()))
        .where(column.series_id.in_(matching_ids), column.known_on <= known_by)
        .where(column.day.between(start or date.min, end or date.max))
        .group_by(column.series_id)
    )
    day_counts = dict(connection.execute(query).all())
    withdrawn_counts = dict(connection.execute(query.where(column.value.is_(None), ~revised)).all())
    return {
        series_id: count - withdrawn_counts.get(series_id, 0)
        for series_id, count in day_counts.items()
    }


def insert_revisions(
    connection: Connection, rows: Mapping[int, History], import_id: int | Ordinals
) -> None:
    """Insert `rows`, keyed by series id, without validation or deduplication."""
    histories = rows.values()
    values = np.concatenate([history.values for history in histories])
    columns = {
        "series_id": np.repeat(list(rows), [len(history.days) for history in histories]),
        "day": to_datetime64(np.concatenate([history.days for history in histories])),
        "known_on": to_datetime64(np.concatenate([history.known_on for history in histories])),
        "import_id": np.full(len(values), import_id),
        "value": np.where(np.isnan(values), np.array(None), values),
    }
    bulk_insert(connection, observations, {name: data.tolist() for name, data in columns.items()})


def read_revisions(connection: Connection, record: SeriesRecord) -> Revisions:
    (history,) = read_own_histories(connection, [record])
    query = select(observations.c.import_id).filter_by(series_id=record.id)
    entry_ids = connection.scalars(query.order_by(*observations.primary_key)).all()
    return Revisions(history, np.array(entry_ids, np.int64))


def replace_revisions(
    connection: Connection, series_id: int, old: Revisions, new: Revisions
) -> bool:
    """Rewrite the rows from the first day that differs. Return whether the history changed."""
    changed_day = find_first_difference(old.history, new.history)
    old_entries, new_entries = (
        replace(revisions.history, values=revisions.entry_ids.astype(float))
        for revisions in (old, new)
    )
    days = (changed_day, find_first_difference(old_entries, new_entries))
    if since := min(filter(None, days), default=None):
        statement = observations.delete().filter_by(series_id=series_id)
        connection.execute(statement.where(observations.c.day >= since))
        rows = new.select_rows(new.history.days >= since.toordinal())
        insert_revisions(connection, {series_id: rows.history}, rows.entry_ids)
    return changed_day is not None


def to_datetime64(ordinals: Ordinals) -> np.ndarray:
    return np.datetime64("0000-12-31") + ordinals.astype("timedelta64[D]")
