"""Maps timestamps to census days, given a hospital's time zone and census time."""

from dataclasses import dataclass
from datetime import date, time

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from app.timeseries.series import Ordinals

type Seconds = NDArray[np.int64]
"""Unix timestamps in seconds."""

DAY, HOUR = 86_400, 3_600
NEVER = 2**40
"""Sentinel timestamp and day ordinal for the end of an open stay."""
_EPOCH = date(1970, 1, 1).toordinal()


@dataclass(frozen=True)
class CensusClock:
    """A day runs up to its census time; 00:00 means the midnight that ends it."""

    zone: str = "UTC"
    census_time: time = time(0)

    def __str__(self) -> str:
        return f"{self.census_time:%H:%M} {self.zone}"

    def to_timestamps(self, times: pd.Series, utc: pd.Series, missing: int = NEVER) -> Seconds:
        datetimes = times.to_numpy("datetime64[s]")
        timestamps = np.where(np.isnat(datetimes), missing, datetimes.astype(np.int64))
        local = ~np.isnat(datetimes) & ~utc.to_numpy()
        timestamps[local] = self._from_wall_clock(timestamps[local])
        return timestamps

    def get_census_timestamps(self, days: Ordinals) -> Seconds:
        seconds_into_day = self.census_time.hour * HOUR + self.census_time.minute * 60
        return self._from_wall_clock(
            (days.astype(np.int64) - _EPOCH) * DAY + (seconds_into_day or DAY)
        )

    def to_census_days(self, timestamps: Seconds) -> Ordinals:
        """Return the day of the first census after each timestamp."""
        days = timestamps.copy()
        is_finite = np.abs(timestamps) < NEVER
        if is_finite.any():
            utc_days = np.unique(timestamps[is_finite] // DAY) + _EPOCH
            candidate_days = np.unique(utc_days[:, None] + np.arange(-2, 3))
            days[is_finite] = candidate_days[
                np.searchsorted(
                    self.get_census_timestamps(candidate_days), timestamps[is_finite], "right"
                )
            ]
        return days

    def _from_wall_clock(self, seconds: Seconds) -> Seconds:
        """Convert local seconds to UTC. An ambiguous time resolves to its first occurrence, and a
        nonexistent time to the DST transition.
        """
        local = pd.DatetimeIndex(seconds.astype("datetime64[s]")).tz_localize(
            self.zone, ambiguous=np.ones(len(seconds), bool), nonexistent="shift_forward"
        )
        return local.as_unit("s").asi8


def to_dates(days: Ordinals) -> NDArray[np.datetime64]:
    return (days - _EPOCH).astype("datetime64[D]").astype("datetime64[s]")
