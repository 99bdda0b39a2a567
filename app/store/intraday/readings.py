"""Intraday readings: a log of what each ledger entry asserted, and the current values.

Both are compressed arrays, partitioned into periods of `PERIOD_SECONDS`.
"""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import batched
from secrets import token_hex
from typing import NamedTuple

import numpy as np
from sqlalchemy import (
    Column,
    Connection,
    ForeignKey,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    bindparam,
    select,
)

from app.core.series_key import SeriesKey
from app.store.db.dialects import upsert_rows
from app.store.db.schema import metadata
from app.store.ledger.entries import entries, is_active
from app.store.sites.sites import Site, sites
from app.timeseries.hourly import DAY, Readings

PERIOD_SECONDS = 14 * DAY
_MAX_BOUND_IDS = 5000

intraday_series = Table(
    "intraday_series",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("site_id", ForeignKey(sites.c.id), nullable=False),
    Column("cohort", Text, nullable=False),
    Column("measure", Text, nullable=False),
    # A random token that is replaced whenever the readings change.
    Column("version", Text, nullable=False),
    UniqueConstraint("site_id", "cohort", "measure"),
)

intraday_log = Table(
    "intraday_log",
    metadata,
    Column("entry_id", ForeignKey(entries.c.id), primary_key=True),
    Column("period", Integer, primary_key=True, index=True),
    Column("payload", LargeBinary, nullable=False),
)

intraday_readings = Table(
    "intraday_readings",
    metadata,
    Column("series_id", ForeignKey(intraday_series.c.id), primary_key=True),
    Column("period", Integer, primary_key=True),
    Column("payload", LargeBinary, nullable=False),
)

type ReadingsById = dict[int, Readings]


class IntradaySeries(NamedTuple):
    id: int
    version: str


class ReadingChanges(NamedTuple):
    added: int = 0
    revised: int = 0
    unchanged: int = 0
    first_times: Mapping[int, int] = {}
    """The earliest added or revised time, by series id."""


def list_series(connection: Connection) -> dict[SeriesKey, IntradaySeries]:
    columns = intraday_series.c
    query = select(sites.c.path, columns.cohort, columns.measure, columns.id, columns.version)
    rows = connection.execute(query.join_from(intraday_series, sites))
    return {SeriesKey(*row[:3]): IntradaySeries(*row[3:]) for row in rows}


def ensure_series(
    connection: Connection, keys: Collection[SeriesKey], sites_by_path: Mapping[str, Site]
) -> dict[SeriesKey, int]:
    stored = list_series(connection)
    if rows := [
        {"site_id": sites_by_path[site].id, "cohort": cohort, "measure": measure, "version": ""}
        for site, cohort, measure in sorted(set(keys) - stored.keys())
    ]:
        connection.execute(intraday_series.insert(), rows)
        stored = list_series(connection)
    return {key: stored[key].id for key in keys}


def read_readings(
    connection: Connection, series_ids: Collection[int], since: int = 0
) -> ReadingsById:
    """Return the readings from the period that contains `since`. Empty series are omitted."""
    parts = defaultdict(list)
    for series_id, _, readings in _read_periods(connection, series_ids, since // PERIOD_SECONDS):
        parts[series_id].append(readings)
    return {
        series_id: Readings(*map(np.concatenate, zip(*periods, strict=True)))
        for series_id, periods in parts.items()
    }


def add_readings(
    connection: Connection,
    entry_id: int,
    incoming: ReadingsById,
    uncounted_ids: Collection[int] = (),
) -> ReadingChanges:
    """Log `incoming` under the entry, which must be the newest, and apply it.

    The series in `uncounted_ids` are left out of the returned counts.
    """
    by_period: dict[int, ReadingsById] = defaultdict(dict)
    for series_id, (times, values) in incoming.items():
        periods = times // PERIOD_SECONDS
        for period in np.unique(periods).tolist():
            mask = periods == period
            by_period[period][series_id] = Readings(times[mask], values[mask].astype(np.float32))
    added = revised = total = 0
    first_times: dict[int, int] = {}
    for period, new in sorted(by_period.items()):
        row = {"entry_id": entry_id, "period": period, "payload": _encode_readings(new, period)}
        connection.execute(intraday_log.insert(), row)
        stored = {
            series_id: old for series_id, _, old in _read_periods(connection, new, period, period)
        }
        changed = {}
        for series_id, readings in new.items():
            old = stored.get(series_id)
            old_values = (
                old.get_values_at(readings.times, 0)
                if old
                else np.full(len(readings.times), np.nan)
            )
            is_new, is_changed = np.isnan(old_values), old_values != readings.values
            if series_id not in uncounted_ids:
                added, revised = added + is_new.sum(), revised + (is_changed & ~is_new).sum()
                total += len(is_new)
            if is_changed.any():
                first_times.setdefault(series_id, int(readings.times[is_changed.argmax()]))
                changed[series_id] = Readings.merge_parts([old, readings] if old else [readings])
        _write_period(connection, period, changed)
    return ReadingChanges(int(added), int(revised), int(total - added - revised), first_times)


def read_entry_readings(connection: Connection, entry_id: int) -> dict[int, ReadingsById]:
    """Return what the entry asserted, by period."""
    query = select(intraday_log.c.period, intraday_log.c.payload)
    rows = connection.execute(query.where(intraday_log.c.entry_id == entry_id))
    return {period: _decode_readings(payload, period) for period, payload in rows}


def delete_entry_readings(connection: Connection, entry_id: int) -> None:
    """Delete the entry's log rows, which must not have changed any reading."""
    connection.execute(intraday_log.delete().where(intraday_log.c.entry_id == entry_id))


def rebuild_period(connection: Connection, period: int, series_ids: Collection[int]) -> None:
    """Recompute the current readings of `series_ids` from the entries that are not undone."""
    query = select(intraday_log.c.payload).where(
        intraday_log.c.period == period, is_active(intraday_log.c.entry_id)
    )
    parts: dict[int, list[Readings]] = {series_id: [] for series_id in series_ids}
    for payload in connection.scalars(query.order_by(intraday_log.c.entry_id)):
        for series_id, readings in _decode_readings(payload, period).items():
            if series_id in parts:
                parts[series_id].append(readings)
    if emptied := [{"series": series_id} for series_id in parts if not parts[series_id]]:
        is_row = (intraday_readings.c.series_id == bindparam("series")) & (
            intraday_readings.c.period == period
        )
        connection.execute(intraday_readings.delete().where(is_row), emptied)
        _bump_versions(connection, [row["series"] for row in emptied])
    merged = {series_id: Readings.merge_parts(items) for series_id, items in parts.items() if items}
    _write_period(connection, period, merged)


def delete_readings_before(connection: Connection, timestamp: int) -> None:
    """Delete the periods that end by `timestamp`."""
    connection.execute(
        intraday_log.delete().where(intraday_log.c.period < timestamp // PERIOD_SECONDS)
    )
    delete = intraday_readings.delete().where(
        intraday_readings.c.period < timestamp // PERIOD_SECONDS
    )
    _bump_versions(
        connection, set(connection.scalars(delete.returning(intraday_readings.c.series_id)))
    )


def _read_periods(
    connection: Connection, series_ids: Collection[int], first: int, last: int = 2**30
) -> Iterator[tuple[int, int, Readings]]:
    columns = intraday_readings.c
    for batch in batched(series_ids, _MAX_BOUND_IDS, strict=False):
        query = select(intraday_readings).where(
            columns.series_id.in_(batch), columns.period.between(first, last)
        )
        for series_id, period, payload in connection.execute(query.order_by(columns.period)):
            yield series_id, period, _decode_readings(payload, period)[series_id]


def _write_period(connection: Connection, period: int, readings_by_id: ReadingsById) -> None:
    rows = [
        {
            "series_id": series_id,
            "period": period,
            "payload": _encode_readings({series_id: readings}, period),
        }
        for series_id, readings in readings_by_id.items()
    ]
    upsert_rows(connection, intraday_readings, rows)
    _bump_versions(connection, readings_by_id)


def _bump_versions(connection: Connection, series_ids: Collection[int]) -> None:
    for batch in batched(series_ids, _MAX_BOUND_IDS, strict=False):
        update = intraday_series.update().where(intraday_series.c.id.in_(batch))
        connection.execute(update.values(version=token_hex(8)))


def _encode_readings(readings_by_id: ReadingsById, period: int) -> bytes:
    """Little-endian 32-bit words: series count, ids, lengths, time deltas, float values."""
    times, values = map(np.concatenate, zip(*readings_by_id.values(), strict=True))
    lengths = [len(readings.times) for readings in readings_by_id.values()]
    deltas = np.diff(times, prepend=period * PERIOD_SECONDS)
    integers = np.concatenate([[len(lengths)], list(readings_by_id), lengths, deltas])
    return zlib.compress(integers.astype("<i4").tobytes() + values.astype("<f4").tobytes())


def _decode_readings(payload: bytes, period: int) -> ReadingsById:
    words = np.frombuffer(zlib.decompress(payload), "<i4")
    count = words[0]
    series_ids, lengths = words[1 : 1 + 2 * count].reshape(2, -1).tolist()
    deltas, values = words[1 + 2 * count :].reshape(2, -1)
    times, values = (
        deltas.cumsum(dtype=np.int64) + period * PERIOD_SECONDS,
        values.view("<f4").astype(float),
    )
    readings_by_id, start = {}, 0
    for series_id, length in zip(series_ids, lengths, strict=True):
        readings_by_id[series_id] = Readings(
            times[start : start + length], values[start : start + length]
        )
        start += length
    return readings_by_id
