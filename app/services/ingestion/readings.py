"""Stores an import's intraday readings, and derives daily counts from their whole days."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from app.core.series_key import SeriesKey
from app.services.ingestion.patient_records import get_census_clock
from app.services.ledger.recording import link_sites
from app.settings import Settings
from app.sources.files import ParsedFile
from app.sources.files.readings import KEY, resolve_readings
from app.store.db.schema import get_utc_now
from app.store.intraday import readings as store
from app.store.intraday.readings import ReadingChanges, ReadingsById
from app.store.sites.sites import Site, read_sites
from app.timeseries.hourly import DAY, HOUR, Readings, has_several_daily_times, to_datetime
from app.timeseries.hourly_aggregation import build_observations, derive_daily_values

# The history that shows whether a series is intraday, and when its last reading is usually taken.
CONTEXT_SECONDS = 15 * DAY


class ImportedReadings(NamedTuple):
    reported_rows: pd.DataFrame
    """The import's daily rows, without those that turned out to be readings."""
    derived_rows: pd.DataFrame
    changes: ReadingChanges = ReadingChanges()


def import_readings(
    connection: Connection,
    settings: Settings,
    entry_id: int,
    parsed_files: Sequence[ParsedFile],
    rows: pd.DataFrame,
    undone_ids: Collection[int] = (),
) -> ImportedReadings:
    """Store the readings of `parsed_files`, except those that the entries `undone_ids` delivered.

    A value that is alone in its day is a reading if the stored series has several times a day.
    Otherwise it stays among the daily `rows`.
    """
    tables = [file.readings for file in parsed_files if len(file.readings)]
    if not tables:
        return ImportedReadings(rows, rows[:0])
    table, now = pd.concat(tables, ignore_index=True), int(get_utc_now().timestamp())
    sites_by_name = link_sites(connection, entry_id, table["site"].unique())
    paths = {name: site.path for name, site in sites_by_name.items()}
    sites = {site.path: site for site in sites_by_name.values()}
    zones = {path: site.get_timezone(settings).key for path, site in sites.items()}
    table = table.assign(site=table["site"].map(paths))
    keys = set(map(SeriesKey._make, table[KEY].drop_duplicates().to_numpy()))
    stored_ids = {
        key: item.id for key, item in store.list_series(connection).items() if key in keys
    }
    recent = store.read_readings(connection, stored_ids.values(), now - CONTEXT_SECONDS)
    stored = {
        key: recent[series_id] for key, series_id in stored_ids.items() if series_id in recent
    }
    was_intraday = {
        key for key, item in stored.items() if has_several_daily_times(item.times, zones[key.site])
    }

    local_now = {path: to_datetime(now, zone).replace(tzinfo=None) for path, zone in zones.items()}
    ages = (pd.to_datetime(table["site"].map(local_now)) - table["time"]).dt.total_seconds()
    ages = ages.where(
        table["offset"].abs() > DAY,
        now - table["time"].astype("datetime64[s]").astype(np.int64) + table["offset"],
    )
    is_known = pd.MultiIndex.from_frame(table[KEY]).isin(was_intraday)
    is_alone = ~table.duplicated(KEY, keep=False)
    # Spreadsheets add 00:00 to a plain date, so midnight is a reading only when it has just passed.
    is_midnight = table["time"] == table["time"].dt.normalize()
    is_current = is_alone & ages.between(-600, DAY)
    is_reading = is_known & (~is_midnight | (is_current & (ages < 3 * HOUR)))
    table = table[~table["is_daily"] | is_reading | (is_current & ~is_midnight)]
    incoming = resolve_readings(table, zones.__getitem__, now)
    intraday_keys = was_intraday | set(
        map(SeriesKey._make, table.loc[~table["is_daily"], KEY].drop_duplicates().to_numpy())
    )
    promoted_keys = {
        key
        for key in (incoming.keys() & stored.keys()) - was_intraday
        if has_several_daily_times(
            np.union1d(stored[key].times, incoming[key].times), zones[key.site]
        )
    }
    intraday_keys |= promoted_keys
    series_ids = store.ensure_series(connection, incoming.keys(), sites)
    by_id = _drop_undone_readings(
        connection, {series_ids[key]: item for key, item in incoming.items()}, undone_ids
    )
    changes = store.add_readings(
        connection, entry_id, by_id, {series_ids[key] for key in incoming.keys() - intraday_keys}
    )

    candidates = table[table["is_daily"] & pd.MultiIndex.from_frame(table[KEY]).isin(intraday_keys)]
    if len(candidates) and len(rows):
        moved = pd.MultiIndex.from_frame(candidates[[*KEY, "date"]])
        rows = rows[
            ~pd.MultiIndex.from_frame(
                rows.assign(site=rows["site"].map(paths))[[*KEY, "date"]]
            ).isin(moved)
        ]
    if promoted_keys:
        # The day's first reading was also stored as its daily count, which is now withdrawn.
        days = {
            key: pd.Timestamp(to_datetime(stored[key].times[-1], zones[key.site]).date())
            for key in promoted_keys
        }
        withdrawals = build_observations(
            {key: pd.Series({day: np.nan}) for key, day in days.items()}
        )
        rows = pd.concat([rows, withdrawals], ignore_index=True) if len(rows) else withdrawals

    # The day of the previous reading may have ended since it was stored.
    first_times = {
        key: min(
            changes.first_times[series_ids[key]], stored[key].times[-1] if key in stored else now
        )
        for key in incoming.keys() & intraday_keys
        if series_ids[key] in changes.first_times
    }
    return ImportedReadings(
        rows,
        build_observations(derive_daily_counts(connection, settings, first_times, now)),
        changes,
    )


def derive_daily_counts(
    connection: Connection, settings: Settings, first_times: Mapping[SeriesKey, int], now: int
) -> dict[SeriesKey, pd.Series]:
    """Return each series' values for the whole days from the one that contains its first time."""
    sites: Mapping[str, Site] = read_sites(connection)
    clocks = {
        key: get_census_clock(sites[key.site], settings) for key in first_times if key.site in sites
    }
    get_day = cache(lambda clock, time: int(clock.to_census_days(np.array([time]))[0]))
    first_days = {key: get_day(clock, first_times[key] - 1) for key, clock in clocks.items()}
    keys = [key for key, day in first_days.items() if day < get_day(clocks[key], now)]
    if not keys:
        return {}
    series = store.list_series(connection)
    since = min(first_times[key] for key in keys) - CONTEXT_SECONDS
    readings = store.read_readings(connection, [series[key].id for key in keys], int(since))
    values = {}
    for key in keys:
        clock, own = clocks[key], readings.get(series[key].id)
        if own and has_several_daily_times(own.times, clock.zone):
            first_day = pd.Timestamp.fromordinal(first_days[key])
            for daily_key, days in derive_daily_values(
                key, own, clock.zone, clock.census_time, now
            ).items():
                values[daily_key] = days[days.index >= first_day]
    return values


def _drop_undone_readings(
    connection: Connection, incoming: ReadingsById, undone_ids: Collection[int]
) -> ReadingsById:
    for entry_id in undone_ids:
        for undone in store.read_entry_readings(connection, entry_id).values():
            for series_id in undone.keys() & incoming.keys():
                times, values = incoming[series_id]
                is_new = undone[series_id].get_values_at(times, 0) != values.astype(np.float32)
                incoming[series_id] = Readings(times[is_new], values[is_new])
    return {series_id: readings for series_id, readings in incoming.items() if len(readings.times)}
