"""Stays and patient records. Every identifier here is a keyed hash."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Date,
    Double,
    ForeignKey,
    Index,
    Table,
    Text,
    false,
    func,
    select,
)

from app.core.series_key import SITE_SEPARATOR
from app.patients.records import (
    LAYOUTS,
    TEST,
    TRAIT,
    TRAITS,
    VENTILATION,
    Records,
    build_unit_paths,
)
from app.patients.renumbering import MERGE_PATIENT
from app.store.db.dialects import bulk_insert, upsert_rows
from app.store.db.schema import metadata
from app.store.sites.sites import Site, read_sites, sites

KEYS_PER_QUERY = 10_000
FETCH_BATCH_SIZE = 50_000


def _build_location_columns() -> list[Column]:
    return [
        Column("site_id", ForeignKey(sites.c.id), nullable=False, index=True),
        Column("unit_id", ForeignKey(sites.c.id), nullable=False),
    ]


def _build_stay_columns() -> list[Column]:
    return [
        *_build_location_columns(),
        Column("stay", Text, nullable=False, index=True),
        Column("patient", Text, nullable=False),
        Column("cohort", Text, nullable=False),
        Column("utc", Boolean, nullable=False),
        Column("icu", Boolean, nullable=False),
    ]


# Times are seconds since 1970: in UTC where `utc` is true, else on the site's wall clock. They are
# kept as given, so that correcting a site's time zone corrects its counts.
stays = Table(
    "stays",
    metadata,
    *_build_stay_columns(),
    Column("start", BigInteger, nullable=False),
    Column("end", BigInteger),
    Column("ventilated", Boolean, nullable=False),
    *(Column(trait, Double) for trait in TRAITS),
    Column("as_of", BigInteger),
    Column("confirmed", Boolean, nullable=False, server_default=false()),
    Column("expires", Boolean, nullable=False, server_default=false()),
    Column("closed_only", Boolean, nullable=False, server_default=false()),
    Column("undated", Boolean, nullable=False, server_default=false()),
    Column("listing", Text, nullable=False, server_default=""),
    Index(None, "site_id", "end"),
    Index(None, "patient"),
)

movements = Table(
    "movements",
    metadata,
    *_build_stay_columns(),
    Column("action", Text, nullable=False),
    Column("time", BigInteger),
    Column("sent", BigInteger),
    Column("prior", Text, nullable=False, server_default=""),
    Column("stated", BigInteger),
    Column("confirmed", Boolean, nullable=False, server_default=false()),
    Column("expires", Boolean, nullable=False, server_default=false()),
)

events = Table(
    "patient_events",
    metadata,
    Column("patient", Text, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("time", BigInteger),
    Column("utc", Boolean, nullable=False),
    Column("value", Double),
    Column("loaded_on", Date, nullable=False),
)

bookings = Table(
    "bookings",
    metadata,
    *_build_location_columns(),
    Column("date", BigInteger, nullable=False),
    Column("booked", Double, nullable=False),
    Column("known_on", BigInteger, nullable=False),
)

stay_sites = Table(
    "stay_sites",
    metadata,
    Column("site_id", ForeignKey(sites.c.id), primary_key=True),
    Column("newest", Date, nullable=False),
    Column("loaded_on", Date, nullable=False),
    Column("clock", Text, nullable=False),
    Column("cohorts", JSON, nullable=False),
    Column("retained_from", Date),
    # What a recount of recent days needs to know of the earlier ones.
    Column("recount_state", JSON(none_as_null=True)),
)

TABLES = {"stays": stays, "movements": movements, "events": events, "bookings": bookings}
_KEYS = {"stays": "stay", "movements": "stay", "events": "patient", "bookings": "date"}


class StaySite(NamedTuple):
    """A hospital that has stays."""

    site_id: int
    newest: date
    """The day of its latest admission or transfer."""
    loaded_on: date
    """The day on which the record of `newest` was imported."""
    clock: str
    """The time zone and census time by which it was last counted."""
    cohorts: list[str]
    retained_from: date | None
    """Stays that ended before this day have been deleted."""
    recount_state: dict[str, Any] | None = None


def list_stay_sites(connection: Connection) -> dict[int, StaySite]:
    return {row.site_id: StaySite(*row) for row in connection.execute(select(stay_sites))}


def get_stay_cohorts(connection: Connection) -> dict[str, list[str]]:
    """The cohorts that are counted at each hospital that has stays."""
    query = select(sites.c.path, stay_sites.c.cohorts).join(stay_sites).order_by(sites.c.path)
    return dict(connection.execute(query).all())


def save_stay_site(connection: Connection, stay_site: StaySite) -> None:
    upsert_rows(connection, stay_sites, [stay_site._asdict()])


def delete_stay_site(connection: Connection, site_id: int) -> None:
    connection.execute(stay_sites.delete().filter_by(site_id=site_id))


def read_table(
    connection: Connection,
    name: str,
    site: Site | None,
    keys: Collection[str] | None = None,
    column: str | None = None,
) -> pd.DataFrame:
    """One of the `Records` tables, or its rows with `keys` in `column`, by default its key."""
    table = TABLES[name]
    if keys is None:
        return _read_rows(connection, name, [table.c.site_id == site.id] if site else [])
    filters = _iter_key_filters(name, list(keys), column)
    return _read_batches(connection, name, _build_unindexed_filter(table, site), filters)


def delete_rows(connection: Connection, name: str, column: str, keys: Collection[object]) -> None:
    for key_filter in _iter_key_filters(name, list(keys), column):
        connection.execute(TABLES[name].delete().where(key_filter))


def read_recent_stays(
    connection: Connection,
    site: Site,
    since: date,
    min_finished_count: int = 1,
    other_patients: Collection[str] = (),
) -> pd.DataFrame:
    """Return every stay of `other_patients` and of those in a bed on or after `since`.

    `since` moves back until at least `min_finished_count` spells have ended after it.
    """
    is_at_site = stays.c.site_id == site.id
    ends = select(stays.c.end).where(is_at_site, stays.c.end.is_not(None))
    last_end = ends.order_by(stays.c.end.desc()).offset(min_finished_count - 1).limit(1)
    cutoff = min(int(np.datetime64(since, "s").astype(int)), connection.scalar(last_end) or 0)
    patients = set(other_patients)
    for condition in (stays.c.end >= cutoff, stays.c.end.is_(None)):
        patients.update(connection.scalars(select(stays.c.patient).where(is_at_site, condition)))
    return read_table(connection, "stays", site, sorted(patients), "patient")


def find_discharged_patients(
    connection: Connection, site: Site, periods: Sequence[tuple[date, date]]
) -> set[str]:
    """Return the patients with a finished spell that overlaps one of `periods`, which are sorted
    and exclude their end.
    """
    if not periods:
        return set()
    bounds = np.array(periods, "datetime64[s]").astype(int).tolist()
    # Each spell is tested only against the last period that starts before its end, so that the
    # index on `end` is scanned once.
    next_starts = [*(start for start, _ in bounds[1:]), np.iinfo(np.int64).max]
    query = select(stays.c.patient).filter_by(site_id=site.id)
    return {
        patient
        for (start, end), next_start in zip(bounds, next_starts, strict=True)
        for patient in connection.scalars(
            query.where(stays.c.end >= start, stays.c.end < next_start, stays.c.start < end)
        )
    }


def read_linking_movements(connection: Connection, site: Site) -> pd.DataFrame:
    """Return the movements that renumber a stay or merge two patients."""
    conditions = [movements.c.site_id == site.id, movements.c.prior != ""]
    return _read_rows(connection, "movements", conditions)


def read_patient_merges(connection: Connection, site: Site) -> pd.DataFrame:
    return _read_rows(connection, "movements", _build_merge_filters(site.id))


def find_open_stay_ids(connection: Connection, site: Site) -> set[str]:
    return set(connection.scalars(select(stays.c.stay).filter_by(site_id=site.id, end=None)))


def find_patient_stay_ids(
    connection: Connection, site: Site, patients: Collection[str]
) -> set[str]:
    return set(read_table(connection, "stays", site, patients, "patient")["stay"])


def read_ventilation(
    connection: Connection, site: Site, patients: Collection[str] | None = None
) -> pd.DataFrame:
    """The only events that a hospital's counts depend on, by default for all of its patients."""
    filters = (
        [_build_admitted_filter(site.id)]
        if patients is None
        else _iter_key_filters("events", list(patients))
    )
    filters = [*filters, _build_merged_filter(site.id)]
    return _read_batches(connection, "events", [events.c.kind == VENTILATION], filters)


def read_records(connection: Connection, site: Site) -> Records:
    """A hospital's records, with those of all who were tested, since any may yet be admitted."""
    tested = events.c.patient.in_(select(events.c.patient).where(events.c.kind == TEST))
    return Records(
        stays=read_table(connection, "stays", site),
        movements=read_patient_merges(connection, site),
        events=_read_rows(
            connection,
            "events",
            [_build_admitted_filter(site.id) | _build_merged_filter(site.id) | tested],
        ),
        bookings=read_table(connection, "bookings", site),
    )


def replace_rows(
    connection: Connection,
    name: str,
    site: Site | None,
    old_rows: pd.DataFrame,
    new_rows: pd.DataFrame,
    today: date,
) -> bool:
    """Replace `old_rows` with `new_rows`, writing only the keys that differ. Return whether any
    did.
    """
    table, key = TABLES[name], _KEYS[name]
    site_ids = {path: stored_site.id for path, stored_site in read_sites(connection).items()}
    old, new = (to_storage_format(rows, name, site_ids) for rows in (old_rows, new_rows))
    old_hashes, new_hashes = (pd.util.hash_pandas_object(rows, index=False) for rows in (old, new))
    changed_keys = pd.concat(
        [old[key][~old_hashes.isin(new_hashes)], new[key][~new_hashes.isin(old_hashes)]]
    )
    site_filter = _build_unindexed_filter(table, site)
    for key_filter in _iter_key_filters(
        name, old[key][old[key].isin(changed_keys)].unique().tolist()
    ):
        connection.execute(table.delete().where(*site_filter, key_filter))
    new = new[new[key].isin(changed_keys) & ~new_hashes.duplicated()].sort_values(
        key, kind="stable"
    )
    if table is events:
        new = new.assign(loaded_on=today)
    columns = {column: new[column].to_numpy(object, na_value=None).tolist() for column in new}
    bulk_insert(connection, table, columns)
    return len(changed_keys) > 0


def find_stay_site_ids(connection: Connection, column: str, keys: Collection[str]) -> set[int]:
    """Return the hospitals that have a stay with one of `keys` in `column`."""
    return {
        site_id
        for key_filter in _iter_key_filters("stays", list(keys), column)
        for site_id in connection.scalars(select(stays.c.site_id).where(key_filter))
    }


def delete_expired_stays(connection: Connection, site_id: int, before: date) -> bool:
    """Delete stays that ended before `before`, and their related records. Return whether any stay
    was deleted.
    """
    cutoff = int(np.datetime64(before, "s").astype(int))
    is_at_site = stays.c.site_id == site_id
    last_end = func.max(func.coalesce(stays.c.end, cutoff))
    ended = select(stays.c.stay).where(is_at_site).group_by(stays.c.stay).having(last_end < cutoff)
    expired = is_at_site & stays.c.stay.in_(ended)
    expired_patients = (
        select(stays.c.patient).where(expired).except_(select(stays.c.patient).where(~expired))
    )
    old_results = (
        _build_admitted_filter(site_id) & (events.c.kind != TRAIT) & (events.c.time < cutoff)
    )
    connection.execute(events.delete().where(old_results | events.c.patient.in_(expired_patients)))
    deleted_count = connection.execute(stays.delete().where(expired)).rowcount
    old = (movements.c.site_id == site_id) & (func.coalesce(movements.c.time, 0) < cutoff)
    connection.execute(movements.delete().where(old, ~_has_stay(movements.c.stay, stays.c.stay)))
    connection.execute(
        bookings.delete().where(bookings.c.site_id == site_id, bookings.c.date < cutoff)
    )
    return deleted_count > 0


def delete_unadmitted_events(connection: Connection, loaded_before: date) -> None:
    old = events.c.loaded_on < loaded_before
    connection.execute(events.delete().where(old, ~_has_stay(events.c.patient, stays.c.patient)))


def _build_admitted_filter(site_id: int) -> ColumnElement[bool]:
    return events.c.patient.in_(select(stays.c.patient).where(stays.c.site_id == site_id))


def _build_merge_filters(site_id: int) -> list[ColumnElement[bool]]:
    return [movements.c.site_id == site_id, movements.c.action == MERGE_PATIENT]


def _build_merged_filter(site_id: int) -> ColumnElement[bool]:
    """Match the events recorded under a patient number that a merge has replaced."""
    return events.c.patient.in_(select(movements.c.prior).where(*_build_merge_filters(site_id)))


def _has_stay(column: Column, stay_column: Column) -> ColumnElement[bool]:
    # Postgres runs a large NOT IN row by row, and SQLite a NOT EXISTS that has no index.
    return ~column.in_(select(column).except_(select(stay_column)))


def _build_unindexed_filter(table: Table, site: Site | None) -> list[ColumnElement[bool]]:
    # The addition keeps SQLite from choosing the site's index over that of a selective key.
    return [table.c.site_id + 0 == site.id] if site else []


def _iter_key_filters(
    name: str, keys: list, column: str | None = None
) -> Iterator[ColumnElement[bool]]:
    for batch in batched(keys, KEYS_PER_QUERY, strict=False):
        yield TABLES[name].c[column or _KEYS[name]].in_(batch)


def _read_batches(
    connection: Connection,
    name: str,
    conditions: list[ColumnElement[bool]],
    key_filters: Iterable[ColumnElement[bool]],
) -> pd.DataFrame:
    parts = [_read_rows(connection, name, [*conditions, key_filter]) for key_filter in key_filters]
    return pd.concat(parts, ignore_index=True) if parts else getattr(Records(), name)


def _list_timestamp_columns(name: str) -> list[str]:
    return [
        column
        for column, missing_value in LAYOUTS[name].items()
        if isinstance(missing_value, np.datetime64)
    ]


def _read_rows(
    connection: Connection, name: str, conditions: list[ColumnElement[bool]]
) -> pd.DataFrame:
    result = connection.execute(select(TABLES[name]).where(*conditions))
    columns = list(result.keys())
    # Fetched in batches, since rows of Python objects take several times a DataFrame's memory.
    parts = [
        pd.DataFrame.from_records(part, columns=columns)
        for part in result.partitions(FETCH_BATCH_SIZE)
    ]
    rows = pd.concat(parts or [pd.DataFrame(columns=columns)], ignore_index=True)
    return from_storage_format(connection, rows, name)


def from_storage_format(connection: Connection, rows: pd.DataFrame, name: str) -> pd.DataFrame:
    for column in _list_timestamp_columns(name):
        rows[column] = pd.to_datetime(rows[column].astype(float), unit="s")
    if "site_id" in rows and len(rows):
        paths = dict(connection.execute(select(sites.c.id, sites.c.path)).all())
        units = {
            unit_id: paths[unit_id].removeprefix(paths[site_id]).removeprefix(SITE_SEPARATOR)
            for site_id, unit_id in rows[["site_id", "unit_id"]].drop_duplicates().to_numpy()
        }
        rows = rows.assign(site=rows["site_id"].map(paths), unit=rows["unit_id"].map(units))
    return getattr(Records(**{name: rows}), name)


def to_storage_format(rows: pd.DataFrame, name: str, site_ids: dict[str, int]) -> pd.DataFrame:
    rows = rows.reset_index(drop=True)
    for column in _list_timestamp_columns(name):
        seconds = rows[column].to_numpy("datetime64[s]")
        rows[column] = pd.arrays.IntegerArray(seconds.astype(np.int64), np.isnat(seconds))
    if "site" not in rows:
        return rows
    ids = {"site_id": rows["site"].map(site_ids), "unit_id": build_unit_paths(rows).map(site_ids)}
    return rows.drop(columns=["site", "unit"]).assign(**ids)
