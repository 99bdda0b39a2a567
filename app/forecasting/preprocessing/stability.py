"""Scores whether a series is stable or has epidemic waves."""

import numpy as np

from app.core.series_key import DEMAND_MEASURES, FORECAST_MEASURES, LEVEL_MEASURES
from app.timeseries.series import Floats, Series, interpolate_gaps

SURGE_WEEKS = 3


def compute_stability_score(series: Series) -> float:
    """1 for months within about a fifth of one level, down to 0 for waves or a short history."""
    steps_per_week = 7 // series.step
    values = interpolate_gaps(series.values[-52 * steps_per_week :]).clip(0)
    if len(values) < 8 * steps_per_week:
        return 0.0
    variation = compute_level_variation(series)
    score = np.interp(variation, [0.15, 0.35], [1, 0]) * min(len(values) / steps_per_week / 26, 1)
    # A level far above the usual range may be the start of a first wave.
    return float(
        score * np.interp(compute_surge_z_score(values, steps_per_week), [3, 5.5], [1, 0.2])
    )


def compute_level_variation(series: Series) -> float:
    """Return the coefficient of variation of the past year's two-week means, beyond sampling."""
    width = 14 // series.step
    values = interpolate_gaps(series.values[-26 * width :]).clip(0)
    means = np.convolve(values, np.ones(width) / width, "valid")
    excess_variance = means.var() - _get_sampling_variance(series) * means.mean()
    return float(np.sqrt(max(excess_variance, 0)) / (means.mean() + 1e-9))


def _get_sampling_variance(series: Series) -> float:
    """Return the sampling variance of a two-week mean per patient, dominant in small units."""
    if series.key.measure in (*LEVEL_MEASURES, *DEMAND_MEASURES):
        return 0.8  # The same patients are counted day after day, so little averages out.
    return series.step / 14 if series.key.measure in FORECAST_MEASURES else 0.0


def compute_surge_z_score(values: Floats, steps_per_week: int) -> float:
    """How many standard deviations the last week stands above the earlier weeks."""
    weeks = np.convolve(np.sqrt(values), np.ones(steps_per_week), "valid")
    earlier = weeks[: -SURGE_WEEKS * steps_per_week]
    return float((weeks[-1] - earlier.mean()) / (earlier.std() + 1e-9))
