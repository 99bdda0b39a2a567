"""Scores a past long-range forecast against what happened."""

from datetime import date
from typing import NamedTuple

import numpy as np

from app.forecasting.forecast import LEVELS, MEDIAN
from app.timeseries.series import Floats, Ordinals, Series

ORIGIN_AGES_DAYS = (364, 273, 182, 91)
MIN_LEAD_DAYS = 29
_MIN_SCORED_NIGHTS = 14


class PastForecastScore(NamedTuple):
    """Errors are mean absolute errors in patients; the other scores are fractions of nights."""

    site: str
    origin: date
    night_count: int
    error: float
    last_year_error: float | None
    """Of the same weekday a year earlier; None unless that covers most of the nights."""
    coverage_80: float
    exceeded_95: float


def score_past_forecast(
    actual: Series, origin: date, days: Ordinals, quantiles: Floats
) -> PastForecastScore | None:
    """Score the days from `MIN_LEAD_DAYS` to 364 after `origin`. None if too few are observed."""
    observed, last_year = actual.get_values_at(days), actual.get_values_at(days - 364)
    lead_days = days - origin.toordinal()
    is_scored = np.isfinite(observed) & (lead_days >= MIN_LEAD_DAYS) & (lead_days <= 364)
    has_baseline = np.isfinite(last_year[is_scored]).sum() > 0.8 * is_scored.sum()
    if has_baseline:
        is_scored &= np.isfinite(last_year)
    if is_scored.sum() < _MIN_SCORED_NIGHTS:
        return None
    observed, last_year, quantiles = observed[is_scored], last_year[is_scored], quantiles[is_scored]
    low, high, upper = (np.rint(quantiles[:, LEVELS.index(level)]) for level in (0.1, 0.9, 0.95))
    return PastForecastScore(
        actual.key.site,
        origin,
        len(observed),
        float(abs(observed - quantiles[:, MEDIAN]).mean()),
        float(abs(observed - last_year).mean()) if has_baseline else None,
        float(((observed >= low) & (observed <= high)).mean()),
        float((observed > upper).mean()),
    )
