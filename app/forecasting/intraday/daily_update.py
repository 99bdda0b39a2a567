"""Updates a daily census forecast with the hourly one, so that they agree at census time."""

from dataclasses import replace
from datetime import date

import numpy as np

from app.forecasting.forecast import MEDIAN, Forecast
from app.timeseries.series import DAILY, Floats

NOTE = "Updated with today's counts by the hour."


def update_daily_forecast(forecast: Forecast, day: date, quantiles: Floats) -> Forecast:
    """Replace the row for `day` with `quantiles`, and move later rows by part of the difference.

    That part is the regression coefficient of a later day on `day` in a first-order autoregression,
    whose persistence is estimated from how fast the daily forecast's own variance grows.
    """
    if forecast.step != DAILY or day not in forecast.days:
        return forecast
    row = forecast.days.index(day)
    updated = forecast.quantiles.copy()
    variances = updated.var(axis=1)
    growth = variances[min(1, len(variances) - 1)] / max(variances[0], 1e-9) - 1
    persistence = np.sqrt(np.clip(growth, 0.25, 0.95))
    weights = persistence ** np.arange(len(updated) - row)
    updated[row:] += (quantiles[MEDIAN] - updated[row, MEDIAN]) * weights[:, None]
    updated[row] = quantiles
    notes = tuple(dict.fromkeys((*forecast.notes, NOTE)))
    return replace(forecast, quantiles=np.maximum(updated, 0), notes=notes)
