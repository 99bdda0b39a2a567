"""The days of each series that each entry asserts, as one row for each series and entry."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import batched
from typing import Any

import numpy as np
from sqlalchemy import Column, Connection, Integer, LargeBinary, SmallInteger, Table, func, select

from app.store.db.dialects import upsert_rows
from app.store.db.schema import metadata
from app.store.ledger.entries import is_active
from app.store.ledger.packing import pack_columns, unpack_columns
from app.timeseries.assertions import Assertion, Origin
from app.timeseries.revisions import UNDATED

IDS_PER_QUERY = 5000
_ORIGIN_CODES = {
    Origin.REPORTED: 0,
    Origin.CORRECTED: 1,
    Origin.UNKNOWN: 2,
    Origin.COUNTED: 3,
    Origin.HOURLY: 4,
}
_ORIGINS = {code: origin for origin, code in _ORIGIN_CODES.items()}

# Days are ordinals, which take a third of the space of SQLite's dates.
assertions = Table(
    "count_assertions",
    metadata,
    Column("series_id", Integer, primary_key=True),
    Column("origin", SmallInteger, primary_key=True),
    Column("entry_id", Integer, primary_key=True),
    Column("arrival", Integer, nullable=False),
    Column("first_day", Integer, nullable=False),
    Column("last_day", Integer, nullable=False),
    # NULL means every day of the range, undated and with implicit values. Otherwise the packed
    # columns day, `known_on`, whether the value is explicit, and the bits of the explicit value.
    Column("details", LargeBinary),
    sqlite_with_rowid=False,
)
_columns = assertions.c


def save_assertions(connection: Connection, rows: Iterable[tuple[int, Assertion]]) -> None:
    """Upsert pairs of series id and assertion."""
    upsert_rows(connection, assertions, [_encode_assertion(*row) for row in rows])


def read_assertions(
    connection: Connection,
    series_ids: Collection[int],
    *,
    origin: Origin | None = None,
    entry_ids: Collection[int] | None = None,
    only_active: bool = False,
) -> dict[int, list[Assertion]]:
    """Return the matching assertions by series id."""
    query = select(assertions)
    if origin:
        query = query.where(_columns.origin == _ORIGIN_CODES[origin])
    if entry_ids is not None:
        query = query.where(_columns.entry_id.in_(entry_ids))
    if only_active:
        query = query.where(is_active(_columns.entry_id))
    assertions_by_series = defaultdict(list)
    for batch in batched(series_ids, IDS_PER_QUERY, strict=False):
        for row in connection.execute(query.where(_columns.series_id.in_(batch))):
            assertions_by_series[row.series_id].append(_decode_assertion(row))
    return assertions_by_series


def read_counted_ranges(
    connection: Connection, series_ids: Collection[int], before_entry: int | None = None
) -> dict[int, tuple[int, int]]:
    """Return the ordinals of the first and last day that was counted from stays, by series id."""
    query = select(_columns.series_id, func.min(_columns.first_day), func.max(_columns.last_day))
    query = query.where(
        _columns.series_id.in_(series_ids),
        _columns.origin == _ORIGIN_CODES[Origin.COUNTED],
        is_active(_columns.entry_id),
    )
    if before_entry is not None:
        query = query.where(_columns.entry_id < before_entry)
    rows = connection.execute(query.group_by(_columns.series_id))
    return {series_id: (first_day, last_day) for series_id, first_day, last_day in rows}


def read_asserted_series_ids(connection: Connection, entry_id: int) -> set[int]:
    return set(connection.scalars(select(_columns.series_id).where(_columns.entry_id == entry_id)))


def delete_assertions(connection: Connection, series_id: int, entry_ids: Collection[int]) -> None:
    statement = assertions.delete().filter_by(series_id=series_id)
    connection.execute(statement.where(_columns.entry_id.in_(entry_ids)))


def _encode_assertion(series_id: int, assertion: Assertion) -> dict[str, object]:
    days, is_explicit = assertion.days, assertion.is_explicit
    is_range = (
        (np.diff(days) == 1).all()
        and (assertion.known_on == UNDATED).all()
        and not is_explicit.any()
    )
    bits = np.where(is_explicit, assertion.values, 0.0).view(np.int64)
    return {
        "series_id": series_id,
        "origin": _ORIGIN_CODES[assertion.origin],
        "entry_id": assertion.entry_id,
        "arrival": assertion.arrival,
        "first_day": int(days[0]),
        "last_day": int(days[-1]),
        "details": None if is_range else pack_columns(days, assertion.known_on, is_explicit, bits),
    }


def _decode_assertion(row: Any) -> Assertion:
    if row.details is None:
        days = np.arange(row.first_day, row.last_day + 1)
        known_on, is_explicit, bits = np.full(len(days), UNDATED), days * 0, days * 0
    else:
        days, known_on, is_explicit, bits = unpack_columns(row.details, 4)
    values = bits.view(np.float64)
    origin = _ORIGINS[row.origin]
    return Assertion(row.entry_id, origin, row.arrival, days, known_on, values, is_explicit > 0)
