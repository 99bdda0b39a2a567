"""Derives daily counts and peaks from the whole days of intraday readings."""

from collections.abc import Mapping
from datetime import time

import numpy as np
import pandas as pd

from app.core.series_key import BOARDERS, OBSERVATION_COLUMNS, PEAK_CENSUS, SeriesKey
from app.timeseries.hourly import DAY, HOUR, Integers, Readings, is_flow_measure, to_local_seconds

# Fewer readings in a day would miss its peak.
MIN_PEAK_READINGS = 12


def derive_daily_values(
    key: SeriesKey, readings: Readings, zone: str, census_time: time, now: int
) -> dict[SeriesKey, pd.Series]:
    """Return values by day, for days that ended by the Unix timestamp `now`.

    A flow needs all the day's hours. A level is the day's last reading, if that is no more than an
    hour earlier than usual, so a feed that stops at noon gives no count for that day.
    """
    census_seconds = census_time.hour * HOUR + census_time.minute * 60 or DAY

    def to_days_and_lags(times: Integers) -> tuple[Integers, Integers]:
        return np.divmod(census_seconds - to_local_seconds(times, zone), DAY)

    negated_days, lags = to_days_and_lags(readings.times)
    table = pd.DataFrame({"value": readings.values, "lag": lags})
    groups = table.groupby((-negated_days).astype("datetime64[D]").astype("datetime64[s]"))
    sizes = groups.size()
    current_day = np.datetime64(-int(to_days_and_lags(np.array([now + 1]))[0][0]), "D")
    has_ended = sizes.index < current_day
    if is_flow_measure(key.measure):
        hours = np.arange(readings.times[0] - 2 * DAY, readings.times[-1] + 2 * DAY, HOUR)
        days, counts = np.unique(-to_days_and_lags(hours)[0], return_counts=True)
        day_lengths = counts[np.searchsorted(days, np.unique(-negated_days))]
        # A source that groups by local hour has 24 rows on the day that has 25 hours.
        return {key: groups["value"].sum()[has_ended & (sizes >= np.minimum(day_lengths, 24))]}
    last_lags = groups["lag"].last()
    usual_lags = last_lags.rolling(14, min_periods=1).median()
    is_whole = has_ended & (last_lags <= usual_lags + HOUR)
    # Boarders peak in the morning. Their midnight count would give the outlook a false all-clear.
    levels = groups["value"].max() if key.measure == BOARDERS else groups["value"].last()
    values = {key: levels[is_whole]}
    if key.measure == "census":
        is_covered = (sizes >= MIN_PEAK_READINGS) & (groups["lag"].first() >= DAY - 3 * HOUR)
        values[key._replace(measure=PEAK_CENSUS)] = groups["value"].max()[is_whole & is_covered]
    return values


def build_observations(values: Mapping[SeriesKey, pd.Series]) -> pd.DataFrame:
    rows = [
        (*key, day, value, pd.NaT) for key, days in values.items() for day, value in days.items()
    ]
    return pd.DataFrame(rows, columns=list(OBSERVATION_COLUMNS)).astype(
        {"date": "datetime64[s]", "known_on": "datetime64[s]", "value": float}
    )
