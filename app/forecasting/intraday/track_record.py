"""Scores issued hourly forecasts against the counts that followed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from app.forecasting.forecast import LEVELS
from app.forecasting.intraday.forecast import HourlyForecast
from app.timeseries.hourly import HOUR, Readings
from app.timeseries.series import Floats

SCORED_LEADS = np.array([1, 3, 6, 12, 24, 48])
_BAND_COLUMNS = [LEVELS.index(level) for level in (0.1, 0.5, 0.9)]


class IssuedForecast(NamedTuple):
    origin: int
    last_value: float
    bands: Floats
    """The low end of the 80% interval, the median and the high end, for each of `SCORED_LEADS`."""

    @classmethod
    def from_forecast(cls, forecast: HourlyForecast) -> IssuedForecast:
        bands = forecast.quantiles[SCORED_LEADS - 1][:, _BAND_COLUMNS]
        return cls(forecast.origin, forecast.last_value, bands)


class LeadScore(NamedTuple):
    hours_ahead: int
    forecast_count: int
    mean_error: float
    baseline_error: float
    """The mean absolute error of assuming that the last count does not change."""
    coverage: float
    """The fraction of counts inside the 80% interval, rounded to whole patients as it is shown."""


def score_forecasts(sites: Iterable[tuple[Sequence[IssuedForecast], Readings]]) -> list[LeadScore]:
    """Pool each site's forecasts and counts. Leads with no observed outcome are omitted."""
    cases = []
    for forecasts, readings in sites:
        origins, last_values, bands = map(np.array, zip(*forecasts, strict=True))
        observed = readings.get_values_at(origins[:, None] + HOUR * SCORED_LEADS)
        low, median, high = np.moveaxis(bands, 2, 0)
        is_inside = (np.rint(low) <= observed) & (observed <= np.rint(high))
        cases.append([abs(median - observed), abs(last_values[:, None] - observed), is_inside])
    if not cases:
        return []
    pooled = np.concatenate(cases, axis=1)
    return [
        LeadScore(int(lead), int(mask.sum()), *pooled[:, mask, index].mean(axis=1).tolist())
        for index, lead in enumerate(SCORED_LEADS)
        if (mask := ~np.isnan(pooled[0, :, index])).any()
    ]
