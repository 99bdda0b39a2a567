"""The hour-of-week profile of a series, and its moving averages."""

from functools import lru_cache

import numpy as np
from scipy.signal import lfilter

from app.timeseries.hourly import HourGrid, Integers
from app.timeseries.series import Floats

WEEK_HOURS = 168
HALF_LIFE_HOURS = 26 * WEEK_HOURS
# The weight, in weeks of data, that pulls an hour of the week towards its hour of the day.
PRIOR_WEEKS = 2.0


def compute_moving_average(values: Floats, span_hours: float) -> Floats:
    """Return the causal exponential moving average along the last axis, starting from zero."""
    return lfilter([1 / span_hours], [1, 1 / span_hours - 1], values)


@lru_cache(maxsize=64)
def get_recency_weights(length: int, half_life_hours: float = HALF_LIFE_HOURS) -> Floats:
    return np.exp2(np.arange(1 - length, 1) / half_life_hours)


def estimate_level_profile(values: Floats, weights: Floats, grid: HourGrid) -> Floats:
    """Return the additive weekly pattern of `values` at every step of `grid`."""
    week_hours = grid.week_hours[: grid.length]
    sums = np.bincount(week_hours, weights * values, WEEK_HOURS)
    counts = np.bincount(week_hours, weights, WEEK_HOURS)
    daily = np.tile(_sum_by_hour(sums) / (_sum_by_hour(counts) + 0.5), 7)
    weekly = _smooth_circular(sums - counts * daily) / (_smooth_circular(counts) + PRIOR_WEEKS)
    return (daily + weekly)[grid.week_hours]


def estimate_rates(counts: Floats, exposure: Floats, grid: HourGrid) -> Floats:
    """Return `counts` per unit of `exposure` by hour of the week, at every step of `grid`."""
    week_hours: Integers = grid.week_hours[: grid.length]
    weights = get_recency_weights(grid.length)
    events = np.bincount(week_hours, weights * counts, WEEK_HOURS)
    exposures = np.bincount(week_hours, weights * exposure, WEEK_HOURS)
    mean_rate = events.sum() / max(exposures.sum(), 1e-9)
    prior = max(exposures.mean(), 1e-9) / 50
    daily = np.tile(
        (_sum_by_hour(events) + prior * mean_rate) / (_sum_by_hour(exposures) + prior), 7
    )
    # Gamma-Poisson shrinkage: hours with few events borrow from their neighbours.
    expected = exposures * daily
    broad = (_smooth_circular(events, 3) + 2) / (_smooth_circular(expected, 3) + 2)
    narrow = (_smooth_circular(events) + 30) / (_smooth_circular(expected * broad) + 30)
    return (daily * broad * narrow)[grid.week_hours]


def _sum_by_hour(values: Floats) -> Floats:
    return values.reshape(7, 24).sum(axis=0)


def _smooth_circular(values: Floats, radius: int = 1) -> Floats:
    kernel = radius + 1 - np.abs(np.arange(-radius, radius + 1))
    padded = np.concatenate([values[-radius:], values, values[:radius]])
    return np.convolve(padded, kernel / kernel.sum(), "valid")
