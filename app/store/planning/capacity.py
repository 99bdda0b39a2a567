"""Staffed beds: what each entry asserts, and the figures that the active entries leave."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from typing import NamedTuple

from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    Date,
    ForeignKey,
    Integer,
    LargeBinary,
    Table,
    Text,
    bindparam,
    func,
    select,
)

from app.core.series_key import SeriesKey
from app.planning.bed_schedule import BedAction, Figure, Period, resolve_schedules
from app.planning.capacity import Schedule
from app.store.db.dialects import upsert_rows
from app.store.db.schema import metadata
from app.store.ledger.entries import entries, is_active
from app.store.ledger.packing import pack_columns, unpack_columns
from app.store.observations.series import list_series
from app.store.sites.sites import Site, sites
from app.store.sites.unit_changes import read_transfers

_BLANK = -1


def _build_key_columns() -> list[Column]:
    return [
        Column("site_id", ForeignKey(sites.c.id), primary_key=True),
        Column("cohort", Text, primary_key=True),
        Column("measure", Text, primary_key=True),
        Column("entry_id", ForeignKey(entries.c.id), primary_key=True),
    ]


bed_assertions = Table(
    "bed_assertions",
    metadata,
    *_build_key_columns(),
    Column("action", Text, nullable=False),
    # The packed columns first day, last day and beds.
    Column("periods", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

bed_figures = Table(
    "bed_figures",
    metadata,
    *_build_key_columns(),
    Column("first_day", Date, primary_key=True),
    Column("last_day", Date, nullable=False),
    Column("beds", Integer),
    Column("is_override", Boolean, nullable=False),
    sqlite_with_rowid=False,
)


class BedKey(NamedTuple):
    site_id: int
    cohort: str
    measure: str


class BedAssertion(NamedTuple):
    entry_id: int
    action: BedAction
    periods: Sequence[Period]


def read_schedules(connection: Connection, site: Site | None = None) -> dict[SeriesKey, Schedule]:
    """Return the resolved schedules, of every site or of `site`."""
    transfers, column = read_transfers(connection), bed_figures.c
    involved_sites = {path for item in transfers for path in (item.source, item.target)}
    partition = (column.site_id, column.cohort, column.measure, column.is_override)
    previous = func.lag(column.beds).over(partition_by=partition, order_by=column.first_day)
    rows = select(bed_figures, previous.label("previous")).subquery()
    # Daily imports repeat a figure, which matters only to a merge or split.
    is_needed = rows.c.beds.is_distinct_from(rows.c.previous) | rows.c.is_override
    query = (
        select(sites.c.path, *rows.c[("cohort", "measure", *Figure._fields)])
        .join_from(rows, sites, rows.c.site_id == sites.c.id)
        .where(is_needed | sites.c.path.in_(involved_sites))
    )
    figures = defaultdict(list)
    for row in connection.execute(query):
        figures[SeriesKey(*row[:3])].append(Figure(*row[3:]))
    first_counts = {
        record.key: record.first_day
        for record in (list_series(connection) if transfers else ())
        if record.first_day and record.key.site in involved_sites
    }
    schedules = resolve_schedules(figures, transfers, first_counts)
    return {key: steps for key, steps in schedules.items() if not site or key.site == site.path}


def read_figures(connection: Connection, key: BedKey, since: date = date.min) -> list[Figure]:
    """Return the figures whose `last_day` is `since` or later."""
    query = select(*bed_figures.c[Figure._fields]).filter_by(**key._asdict())
    return [
        Figure(*row) for row in connection.execute(query.where(bed_figures.c.last_day >= since))
    ]


def read_site_figures(connection: Connection, site: Site) -> list[tuple[SeriesKey, Figure]]:
    query = select(*bed_figures.c[("cohort", "measure", *Figure._fields)])
    query = query.filter_by(site_id=site.id).order_by("cohort", "measure", "first_day")
    return [(SeriesKey(site.path, *row[:2]), Figure(*row[2:])) for row in connection.execute(query)]


def replace_figures(
    connection: Connection, key: BedKey, old: Collection[Figure], new: Collection[Figure]
) -> None:
    if removed := set(old) - set(new):
        statement = bed_figures.delete().filter_by(
            **key._asdict(), entry_id=bindparam("old_entry"), first_day=bindparam("old_day")
        )
        rows = [{"old_entry": figure.entry_id, "old_day": figure.first_day} for figure in removed]
        connection.execute(statement, rows)
    added = [key._asdict() | figure._asdict() for figure in set(new) - set(old)]
    upsert_rows(connection, bed_figures, added)


def add_bed_assertion(connection: Connection, key: BedKey, assertion: BedAssertion) -> None:
    periods = pack_columns(
        [period.first_day.toordinal() for period in assertion.periods],
        [period.last_day.toordinal() for period in assertion.periods],
        [_BLANK if period.beds is None else period.beds for period in assertion.periods],
    )
    row = key._asdict() | assertion._asdict() | {"periods": periods}
    connection.execute(bed_assertions.insert(), row)


def read_bed_assertions(
    connection: Connection, key: BedKey, entry_ids: Collection[int] | None = None
) -> list[BedAssertion]:
    """Return the assertions of `entry_ids`, by default of the active entries, oldest first."""
    column = bed_assertions.c
    query = select(*column[BedAssertion._fields]).filter_by(**key._asdict())
    query = query.where(
        is_active(column.entry_id) if entry_ids is None else column.entry_id.in_(entry_ids)
    )
    return [
        BedAssertion(entry_id, BedAction(action), _unpack_periods(periods))
        for entry_id, action, periods in connection.execute(query.order_by(column.entry_id))
    ]


def list_asserted_keys(connection: Connection, entry_id: int) -> list[BedKey]:
    query = select(*bed_assertions.c[BedKey._fields]).filter_by(entry_id=entry_id)
    return [BedKey(*row) for row in connection.execute(query)]


def _unpack_periods(data: bytes) -> list[Period]:
    return [
        Period(date.fromordinal(first), date.fromordinal(last), None if beds == _BLANK else beds)
        for first, last, beds in unpack_columns(data, 3).T.tolist()
    ]
