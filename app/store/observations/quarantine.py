"""Invalid values, excluded from the observations until they are reviewed."""

from collections.abc import Collection
from datetime import date, datetime
from typing import NamedTuple

import pandas as pd
from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Date,
    Double,
    ForeignKey,
    Integer,
    Table,
    Text,
    exists,
    false,
    select,
)

from app.core.series_key import SeriesKey
from app.store.db.dialects import upsert_rows
from app.store.db.schema import UtcDateTime, get_utc_now, metadata
from app.store.observations.observations import observations
from app.store.observations.series import series
from app.store.sites.sites import sites

# By site and not by series, since a series whose values are all impossible does not exist.
quarantined_values = Table(
    "quarantined_values",
    metadata,
    Column("site_id", ForeignKey(sites.c.id), primary_key=True),
    Column("cohort", Text, primary_key=True),
    Column("measure", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("value", Double, primary_key=True),
    Column("reason", Text, nullable=False),
    Column("label", Text, nullable=False),
    Column("held_at", UtcDateTime, nullable=False),
    # The highest import id on arrival. A value for the same day from a later import resolves it.
    Column("after_import", Integer, nullable=False),
    Column("dismissed_by", Text),
    # Every entry that sent the value, and whether all of them are undone.
    Column("entry_ids", JSON, nullable=False, server_default="[]"),
    Column("is_undone", Boolean, nullable=False, server_default=false()),
)


class QuarantinedValue(NamedTuple):
    key: SeriesKey
    day: date
    value: float
    reason: str
    label: str
    held_at: datetime


_columns = quarantined_values.c
_KEY_COLUMNS = (sites.c.path, _columns.cohort, _columns.measure)
_IS_UNRESOLVED = (
    _columns.dismissed_by.is_(None)
    & ~_columns.is_undone
    & ~exists().where(
        series.c.site_id == _columns.site_id,
        series.c.cohort == _columns.cohort,
        series.c.measure == _columns.measure,
        observations.c.series_id == series.c.id,
        observations.c.day == _columns.day,
        observations.c.import_id > _columns.after_import,
    )
)


def quarantine_values(
    connection: Connection,
    entry_id: int,
    label: str,
    rows: pd.DataFrame,
    undone_ids: Collection[int] = (),
) -> None:
    """Store `rows`, which are observations with a `site_id` and a `reason`, for the entry.

    A value that went with an entry in `undone_ids` does not return.
    """
    rows = rows.assign(day=rows["date"].dt.date)
    names = quarantined_values.primary_key.columns.keys()
    query = select(quarantined_values).where(_columns.day >= rows["day"].min())
    stored = {tuple(row[: len(names)]): row._asdict() for row in connection.execute(query)}
    arrival = {
        "label": label,
        "held_at": get_utc_now(),
        "after_import": entry_id - 1,
        "dismissed_by": None,
        "is_undone": False,
    }
    new_rows = []
    for row in rows[[*names, "reason"]].drop_duplicates(names).to_dict("records"):
        previous = stored.get(tuple(row.values())[:-1], {"entry_ids": [], "is_undone": True})
        if previous["is_undone"] and not set(previous["entry_ids"]).isdisjoint(undone_ids):
            continue
        values = row | arrival if previous["is_undone"] else previous
        new_rows.append(values | {"entry_ids": [*previous["entry_ids"], entry_id]})
    upsert_rows(connection, quarantined_values, new_rows)


def refresh_quarantine(connection: Connection, entry_id: int, undone_ids: Collection[int]) -> None:
    """Update the values that the entry sent, after it was undone or redone."""
    changed_rows = []
    for row in connection.execute(select(quarantined_values)):
        if entry_id in row.entry_ids:
            first_id = min(set(row.entry_ids).difference(undone_ids), default=None)
            state = {"is_undone": first_id is None, "after_import": (first_id or entry_id) - 1}
            changed_rows.append(row._asdict() | state)
    upsert_rows(connection, quarantined_values, changed_rows)


def list_unresolved_values(
    connection: Connection,
    site: str | None = None,
    cohort: str | None = None,
    measure: str | None = None,
) -> list[QuarantinedValue]:
    """Return the values neither dismissed nor replaced by a valid value, newest day first."""
    query = select(*_KEY_COLUMNS, *_columns[QuarantinedValue._fields[1:]]).join_from(
        quarantined_values, sites
    )
    query = query.where(_IS_UNRESOLVED, *_build_key_filter(site, cohort, measure))
    rows = connection.execute(query.order_by(_columns.day.desc(), *_KEY_COLUMNS, _columns.value))
    return [QuarantinedValue(SeriesKey(*row[:3]), *row[3:]) for row in rows]


def dismiss_values(connection: Connection, key: SeriesKey, day: date | None, actor: str) -> int:
    """Dismiss the values of `key` on `day`, or on every day if it is None. Return their count."""
    site_id = select(sites.c.id).where(sites.c.path == key.site).scalar_subquery()
    statement = quarantined_values.update().where(
        _IS_UNRESOLVED,
        _columns.site_id == site_id,
        *_build_key_filter(None, key.cohort, key.measure),
    )
    if day:
        statement = statement.where(_columns.day == day)
    return connection.execute(statement.values(dismissed_by=actor)).rowcount


def _build_key_filter(*key_parts: str | None) -> list[ColumnElement[bool]]:
    return [column == value for column, value in zip(_KEY_COLUMNS, key_parts, strict=True) if value]
