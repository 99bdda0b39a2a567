"""Simulated multi-year series for long-range tests."""

from datetime import date, timedelta

import numpy as np

from app.core.series_key import SeriesKey
from app.timeseries.series import DAILY, Series

LAST_DAY = date(2026, 8, 31)


def make_series(values, site="North", measure="census", last_day=LAST_DAY):
    start = last_day - timedelta(len(values) - 1)
    return Series(SeriesKey(site, "all", measure), start, DAILY, np.array(values, float))


def simulate_seasonal_counts(mean, amplitude, day_count=1100, seed=0, last_day=LAST_DAY):
    """Poisson counts whose mean is highest on 20 January."""
    days = last_day.toordinal() - np.arange(day_count)[::-1]
    winter_index = np.cos(2 * np.pi * (days - date(2026, 1, 20).toordinal()) / 365.25)
    return np.random.default_rng(seed).poisson(mean * (1 + amplitude * winter_index)).astype(float)
