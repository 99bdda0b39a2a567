"""Separates a file's intraday readings from its daily values, and converts their times to UTC."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from app.core.errors import InputError
from app.core.series_key import HOSPITAL_COUNTS, SeriesKey
from app.patients.counts import ClockLookup
from app.quality.validation import split_invalid_rows
from app.sources.files.dates import NO_OFFSET, NO_TIME
from app.sources.files.mapping import ColumnMapping
from app.sources.files.synonyms import normalize_measure
from app.timeseries.hourly import HOUR, Readings, is_flow_measure, to_datetime
from app.timeseries.hourly_aggregation import build_observations, derive_daily_values

KEY = list(SeriesKey._fields)
# `time` is as written, and `offset` its seconds ahead of UTC or NO_OFFSET. `is_daily` marks a value
# that is alone in its day, and so is among the file's daily observations too.
READING_COLUMNS = [*KEY, "date", "time", "offset", "value", "is_daily"]
MAX_CLOCK_SKEW_SECONDS = 600


class SplitRows(NamedTuple):
    daily: pd.DataFrame
    readings: pd.DataFrame


def create_empty_readings() -> pd.DataFrame:
    return pd.DataFrame(columns=READING_COLUMNS).astype({"is_daily": bool})


def split_readings(rows: pd.DataFrame, mapping: ColumnMapping, notes: list[str]) -> SplitRows:
    """A series is intraday if it has several times in a day and `mapping.repeats` is unset."""
    if mapping.repeats or rows["is_capacity"].all() or (rows["seconds"] == NO_TIME).all():
        return SplitRows(rows, create_empty_readings())
    timed = rows[~rows["is_capacity"]].reset_index(drop=True)
    series = timed.groupby(KEY, observed=True).ngroup()
    has_time = timed["seconds"] != NO_TIME
    time_counts = (
        timed["seconds"]
        .where(has_time)
        .groupby([series, timed["date"], timed["known_on"]], dropna=False)
        .transform("nunique")
    )
    is_intraday = (time_counts > 1).groupby(series).transform("any")
    # Spreadsheets write midnight as a date alone.
    has_midnight = timed["seconds"].isin([0, 24 * HOUR]).groupby(series).transform("any")
    has_night = (timed["seconds"] == HOUR).groupby(series).transform("any")
    is_reading = has_time | (is_intraday & has_night & ~has_midnight)
    shifted = [normalize_measure(measure) for measure in mapping.shifted]
    shift_days = mapping.shift_days * (timed["measure"].isin(shifted) if shifted else 1)
    seconds = timed["seconds"].clip(lower=0) + 24 * HOUR * shift_days
    readings = timed.assign(
        time=timed["date"].astype("datetime64[s]") + seconds.to_numpy().astype("timedelta64[s]"),
        date=timed["date"].astype("datetime64[s]") + pd.to_timedelta(shift_days, unit="D"),
        is_daily=~is_intraday,
    )[is_reading].sort_values(["table", "index"], kind="stable")
    readings = readings.sort_values("known_on", kind="stable")
    if readings["known_on"].notna().any():
        readings = readings.drop_duplicates([*KEY, "time", "offset"], keep="last")
    readings = readings.astype(dict.fromkeys(KEY, "str"))
    is_invalid = readings["measure"].isin(HOSPITAL_COUNTS) & (readings["value"] < 0)
    is_invalid |= readings.index.isin(split_invalid_rows(readings)[1].index)
    if not is_intraday.any():
        return SplitRows(rows, readings.loc[~is_invalid, READING_COLUMNS])
    if invalid_count := (is_invalid & ~readings["is_daily"]).sum():
        notes.append(f"Impossible readings left out, such as negative counts: {invalid_count:,}.")
    notes.append("Read as counts by time of day. Daily counts are made from whole days.")
    # Beds are scheduled by day, so each day keeps its last figure.
    beds = rows[rows["is_capacity"]].sort_values("seconds", kind="stable")
    beds = beds.drop_duplicates([*KEY, "date", "header"], keep="last")
    daily = pd.concat([timed[~(is_intraday & is_reading)], beds], ignore_index=True)
    return SplitRows(daily, readings.loc[~is_invalid, READING_COLUMNS])


def resolve_readings(
    table: pd.DataFrame, get_zone: Callable[[str], str], now: int
) -> dict[SeriesKey, Readings]:
    """Return each series of `table`. Times with no offset are on the clock of `get_zone(site)`.

    Raise InputError for two values at one time, a count after `now`, or overlapping flows.
    """
    written = table["time"].to_numpy("datetime64[s]")
    offsets, values = table["offset"].to_numpy(np.int64), table["value"].to_numpy(float)
    site_codes, sites = pd.factorize(table["site"])
    zones = np.array([get_zone(site) for site in sites], object)[site_codes]
    # A time in the repeated hour has two instants. One in the skipped hour is the transition.
    early, late, is_skipped = np.zeros((3, len(table)), np.int64)
    for zone in set(zones):
        local = pd.DatetimeIndex(written[mask := zones == zone])
        for instants, is_dst in ((early, True), (late, False)):
            aware = local.tz_localize(zone, np.full(len(local), is_dst), "shift_forward")
            instants[mask] = aware.as_unit("s").asi8
        is_skipped[mask] = aware.tz_localize(None) != local
    has_offset = offsets != NO_OFFSET
    early, late = np.minimum(early, late), np.maximum(early, late)
    early[has_offset] = late[has_offset] = (written.astype(np.int64) - offsets)[has_offset]
    is_skipped[has_offset] = False

    series = {}
    for labels, indices in table.groupby(KEY).indices.items():
        key, zone = SeriesKey(*labels), zones[indices[0]]
        if early[indices[0]] > early[indices[-1]]:
            indices = indices[::-1]
        times = early[indices]
        if (times != late[indices]).any():
            is_second = pd.Index(times).duplicated()
            # A count that is pushed alone during the second occurrence belongs to it.
            is_second |= (
                (len(times) == 1) & (late[indices] <= now + 60) & (now < late[indices] + HOUR)
            )
            times = np.where(is_second, late[indices], times)
        series[key] = _build_readings(key, zone, times, values[indices], is_skipped[indices] > 0)
        if key.measure in HOSPITAL_COUNTS and times.max() > now + MAX_CLOCK_SKEW_SECONDS:
            raise InputError(
                f"{key.site}: {key.measure} at {_format_time(times.max(), zone)} is in the future. "
                f"Check that the site's time zone is {zone}, and that hours are named by their end."
            )
    return series


def derive_observations(table: pd.DataFrame, get_clock: ClockLookup, now: int) -> pd.DataFrame:
    """Return the daily observations of the intraday series in `table`."""
    values: dict[SeriesKey, pd.Series] = {}
    series = resolve_readings(table[~table["is_daily"]], lambda site: get_clock(site).zone, now)
    for key, readings in series.items():
        clock = get_clock(key.site)
        values |= derive_daily_values(key, readings, clock.zone, clock.census_time, now)
    return build_observations(values)


def _build_readings(
    key: SeriesKey, zone: str, times: np.ndarray, values: np.ndarray, is_skipped: np.ndarray
) -> Readings:
    is_flow = is_flow_measure(key.measure)
    # A source with 24 rows in every day also has one for the hour that the clocks skip.
    is_extra = is_skipped & np.isin(times, times[~is_skipped]) if is_skipped.any() else is_skipped
    for time, value in zip(times[is_extra], values[is_extra] * is_flow, strict=True):
        values = values + value * (times == time)
    times, values = times[~is_extra], values[~is_extra]
    order = np.argsort(times, kind="stable")
    times, values = times[order], values[order]
    gaps = np.diff(times)
    if (is_conflict := (gaps == 0) & (np.diff(values) != 0)).any():
        index = is_conflict.argmax()
        raise InputError(
            f"There are two values for {key.measure} at {key.site} at "
            f"{_format_time(times[index], zone)}, {values[index]:g} and {values[index + 1]:g}. Map "
            "the column in which the rows differ to a site, unit or cohort."
        )
    if is_flow and (is_overlap := (gaps > 0) & (gaps < 0.75 * HOUR)).any():
        raise InputError(
            f"{key.site}: {key.measure} has counts less than an hour apart at "
            f"{_format_time(times[is_overlap.argmax()], zone)}. Send one count for each hour, or "
            "add them up by day with repeats=sum."
        )
    return Readings.merge_parts([Readings(times, values)])


def _format_time(timestamp: int, zone: str) -> str:
    return f"{to_datetime(timestamp, zone):%Y-%m-%d %H:%M}"
