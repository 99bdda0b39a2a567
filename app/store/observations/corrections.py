"""Planners' corrections of single values."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import date, datetime
from typing import NamedTuple

from sqlalchemy import Column, Connection, Date, Double, ForeignKey, Table, select

from app.core.series_key import SeriesKey
from app.store.db.schema import metadata
from app.store.ledger.entries import entries, is_active
from app.store.observations.series import KEY_COLUMNS, build_key_filter, series
from app.store.sites.sites import sites

CHANNEL = "correction"

# Each is an entry of one value. The entry has its reason, author and time.
corrections = Table(
    "corrections",
    metadata,
    Column("import_id", ForeignKey(entries.c.id), primary_key=True),
    Column("series_id", ForeignKey(series.c.id), nullable=False),
    Column("day", Date, nullable=False),
    Column("old_value", Double),
    Column("new_value", Double),
)


class Correction(NamedTuple):
    key: SeriesKey
    import_id: int
    day: date
    old_value: float | None
    new_value: float | None
    """None excludes the day."""
    reason: str
    actor: str
    made_at: datetime
    undone_by: str | None


def add_correction(
    connection: Connection,
    import_id: int,
    series_id: int,
    day: date,
    old_value: float | None,
    new_value: float | None,
) -> None:
    connection.execute(
        corrections.insert().values(
            import_id=import_id,
            series_id=series_id,
            day=day,
            old_value=old_value,
            new_value=new_value,
        )
    )


def set_replaced_values(connection: Connection, values: Mapping[int, float]) -> None:
    """Update `old_value` by entry id. NaN means that the day had no value."""
    for entry_id, value in values.items():
        statement = corrections.update().filter_by(import_id=entry_id)
        connection.execute(statement.values(old_value=None if math.isnan(value) else value))


def read_corrected_values(
    connection: Connection, series_ids: Collection[int]
) -> dict[int, list[tuple[int, float]]]:
    """Return the day's ordinal and the replaced value of each active correction, by series id."""
    column = corrections.c
    query = select(column.series_id, column.day, column.old_value)
    query = query.where(column.series_id.in_(series_ids), is_active(column.import_id))
    values = defaultdict(list)
    for series_id, day, value in connection.execute(query):
        values[series_id].append((day.toordinal(), math.nan if value is None else value))
    return values


def list_corrections(
    connection: Connection,
    site: str | None = None,
    cohort: str | None = None,
    measure: str | None = None,
) -> list[Correction]:
    """Return the matching corrections, newest first."""
    query = select(
        *KEY_COLUMNS,
        *corrections.c["import_id", "day", "old_value", "new_value"],
        *entries.c["label", "actor", "recorded_at"],
        entries.c.undone_by,
    )
    joined = corrections.join(series).join(sites).join(entries)
    query = query.select_from(joined).where(
        ~sites.c.is_hidden, *build_key_filter(site, cohort, measure)
    )
    rows = connection.execute(query.order_by(corrections.c.import_id.desc()))
    return [Correction(SeriesKey(*row[:3]), *row[3:]) for row in rows]
