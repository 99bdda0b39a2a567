"""The flat hourly baseline: the last reading, with the spread of recent changes."""

import numpy as np

from app.forecasting.forecast import LEVELS
from app.forecasting.intraday.forecast import HourlyForecast
from app.timeseries.hourly import DAY, HOUR, Readings

BASELINE_DAYS = 28


def forecast_flat(readings: Readings, forecast: HourlyForecast) -> HourlyForecast:
    """Return the baseline for the hours of `forecast`, from `readings` up to its last reading."""
    times, values = readings.filter_until(forecast.last_time)
    hours = np.arange(max(times[0], times[-1] - BASELINE_DAYS * DAY), times[-1] + 1, HOUR)
    history = np.interp(hours, times, values)
    rows = []
    for lead in np.maximum((forecast.times - forecast.last_time) // HOUR, 1):
        changes = history[lead:] - history[:-lead]
        symmetric = np.sort(np.concatenate([changes, [0], -changes]))
        rows.append(symmetric[(np.array(LEVELS) * len(symmetric)).astype(int)])
    quantiles = np.maximum(values[-1] + np.array(rows), 0)
    return HourlyForecast(**vars(forecast) | {"quantiles": quantiles, "paths": quantiles})
