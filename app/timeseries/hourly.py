"""Readings with a time of day, and the hourly grid on which they are forecast."""

from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from app.core.series_key import FLOW_MEASURES, MAX_HORIZON_HOURS
from app.timeseries.calendar import is_holiday
from app.timeseries.series import Floats

type Integers = NDArray[np.int64]

HOUR, DAY = 3_600, 86_400
EPOCH_ORDINAL = date(1970, 1, 1).toordinal()


class Readings(NamedTuple):
    """Values at ascending Unix timestamps. A flow is the count for the hour that ends then."""

    times: Integers
    values: Floats

    def filter_until(self, timestamp: int) -> Readings:
        count = np.searchsorted(self.times, timestamp, "right")
        return Readings(self.times[:count], self.values[:count])

    def get_values_at(self, times: Integers, tolerance_seconds: int = 600) -> Floats:
        """Return the nearest reading to each of `times`, or NaN if none is within the tolerance."""
        indices = np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times)
        is_near = np.abs(self.times[indices] - times) <= tolerance_seconds
        return np.where(is_near, self.values[indices], np.nan)

    @classmethod
    def merge_parts(cls, parts: list[Readings]) -> Readings:
        """Of values with the same timestamp, the one in the last part is kept."""
        times = np.concatenate([part.times for part in parts])[::-1]
        values = np.concatenate([part.values for part in parts])[::-1]
        unique_times, indices = np.unique(times, return_index=True)
        return cls(unique_times, values[indices].astype(float))


@dataclass(frozen=True)
class HourGrid:
    """`length` consecutive hours up to `origin`, and `horizon` after it.

    Steps are elapsed hours, so a local day has 23 or 25 of them at a DST transition.
    """

    origin: int
    length: int
    zone: str = "UTC"
    country: str | None = None
    horizon: int = MAX_HORIZON_HOURS

    @cached_property
    def times(self) -> Integers:
        return self.origin + HOUR * np.arange(1 - self.length, self.horizon + 1)

    @cached_property
    def leads(self) -> Integers:
        return np.arange(1, self.horizon + 1)

    @cached_property
    def local_seconds(self) -> Integers:
        return to_local_seconds(self.times, self.zone)

    @cached_property
    def hours(self) -> Integers:
        return self.local_seconds // HOUR % 24

    @cached_property
    def days(self) -> Integers:
        """The ordinal of each step's local date."""
        return self.local_seconds // DAY + EPOCH_ORDINAL

    @cached_property
    def week_hours(self) -> Integers:
        """Hours since Monday 00:00. A holiday takes the hours of the weekend's quietest day."""
        rest_day = 5 if (self.country or "").startswith("IL") else 6
        return np.where(self.holidays, rest_day, (self.days - 1) % 7) * 24 + self.hours

    @cached_property
    def holidays(self) -> NDArray[np.bool_]:
        return is_holiday(self.country, self.days)

    def align_readings(self, readings: Readings) -> Floats:
        """Return the nearest reading within 30 minutes of each past hour, or NaN.

        The latest reading is always kept, at the origin if it was taken after it.
        """
        positions = (readings.times - self.times[0]) / HOUR
        indices = np.minimum(np.floor(positions + 0.5).astype(int), self.length - 1)
        distances = np.abs(positions - indices)
        distances[-1:] = -1
        order = np.argsort(-distances, kind="stable")
        order = order[indices[order] >= 0]
        values = np.full(self.length, np.nan)
        values[indices[order]] = readings.values[order]
        return values


@lru_cache(maxsize=32)
def get_grid(origin: int, length: int, zone: str, country: str | None, horizon: int) -> HourGrid:
    """Return a shared instance, so that a hospital's series compute the calendar once."""
    return HourGrid(origin, length, zone, country, horizon)


def is_flow_measure(measure: str) -> bool:
    return measure in FLOW_MEASURES or measure.endswith(("_arrivals", "_admissions", "_visits"))


def to_local_seconds(timestamps: Integers, zone: str) -> Integers:
    times = pd.DatetimeIndex(timestamps.astype("datetime64[s]"), tz="UTC")
    return times.tz_convert(zone).tz_localize(None).as_unit("s").asi8


def has_several_daily_times(times: Integers, zone: str) -> bool:
    """Whether any local day has readings that span at least half an hour. `times` is ascending."""
    if len(times) > 1 and np.median(np.diff(times)) <= 6 * HOUR and times[-1] - times[0] >= DAY:
        return True
    local = to_local_seconds(times, zone)
    day_starts = local[np.searchsorted(local // DAY, local // DAY)]
    return bool((local - day_starts >= HOUR // 2).any())


def to_datetime(timestamp: float, zone: str) -> datetime:
    return datetime.fromtimestamp(int(timestamp), ZoneInfo(zone))


def floor_to_hour(timestamp: float, zone: str) -> int:
    """Return the start of the local hour, which some zones offset from UTC by 30 or 45 minutes."""
    return int(to_datetime(timestamp, zone).replace(minute=0, second=0).timestamp())
