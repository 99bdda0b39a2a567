"""Components of simulated demand: waves, drift, weekly seasonality and lengths of stay."""

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import ndtr

from app.timeseries.calendar import (
    compute_days_from_new_year,
    compute_year_end_effect,
    is_holiday,
    to_weekdays,
)
from app.timeseries.series import Floats, Ordinals

MAX_STAY_NIGHTS = 60
# Monday first.
EMERGENCY_WEEK = np.array([1.08, 1.03, 1.01, 1.01, 1.03, 0.92, 0.92])
ELECTIVE_WEEK = np.array([1.45, 1.5, 1.45, 1.3, 0.95, 0.15, 0.2])


def simulate_drift(rng: Generator, length: int, std: float, time_constant_days: float) -> Floats:
    """Return AR(1) noise with standard deviation `std` and time constant `time_constant_days`."""
    autocorrelation = np.exp(-1 / time_constant_days)
    shocks = rng.normal(0, std, length)
    shocks[1:] *= np.sqrt(1 - autocorrelation**2)
    return lfilter([1], [1, -autocorrelation], shocks)


def compute_wave(days: Ordinals, peak: float, rise_days: float, fall_days: float) -> Floats:
    """Exponential growth that turns into exponential decline, 1 at its top."""
    peak_offset = np.log(fall_days / rise_days) / (1 / rise_days + 1 / fall_days)
    since = np.append(days - peak, 0) + peak_offset
    curve = np.exp(-np.logaddexp(-since / rise_days, since / fall_days))
    return curve[:-1] / curve[-1]


def compute_winter_index(days: Ordinals) -> Floats:
    """1 in mid-January and -1 in mid-July."""
    return np.cos(2 * np.pi * (compute_days_from_new_year(days) - 15) / 365.25)


def compute_elective_seasonality(days: Ordinals, country: str | None, lull: float) -> Floats:
    """Planned admissions against their average: few at weekends, on holidays and at Christmas."""
    working = np.where(
        is_holiday(country, days), ELECTIVE_WEEK[-1], ELECTIVE_WEEK[to_weekdays(days)]
    )
    return working * (1 - lull * compute_year_end_effect(days))


def compute_stay_distribution(mean: float, log_std: float, weekend_delay: float) -> Floats:
    """Return the probability of staying 0, 1, 2... nights, one row per admission weekday."""
    nights = np.arange(MAX_STAY_NIGHTS)
    cdf = ndtr((np.log((nights + 0.5) / mean) + log_std**2 / 2) / log_std)
    hazard = np.diff(cdf, prepend=0) / np.maximum(1 - np.append(0, cdf[:-1]), 1e-9)
    weekday = (np.arange(7)[:, None] + nights) % 7
    hazard = hazard * (1 - weekend_delay * np.array([0, 0, 0, 0, -0.2, 0.7, 1])[weekday])
    hazard[:, -1] = 1
    return -np.diff(np.cumprod(1 - hazard.clip(0, 1), axis=1), prepend=1)
