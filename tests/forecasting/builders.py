"""Small simulated series for tests that need forecast inputs or a snapshot."""

from datetime import date, timedelta

import numpy as np

from app.core.series_key import SeriesKey
from app.timeseries.series import History
from app.timeseries.snapshot import ForecastInputs

ORIGIN = date(2024, 3, 16)


def make_history(values, measure="census", *, end=ORIGIN, step=1, site="North", cohort="all"):
    """Values that end on `end`, each known on its own day. NaN leaves a gap."""
    values = np.asarray(values, float)
    days = end.toordinal() - step * np.arange(len(values))[::-1]
    is_finite = np.isfinite(values)
    return History(
        SeriesKey(site, cohort, measure), days[is_finite], days[is_finite], values[is_finite]
    )


def make_inputs(values, *, measure="census", end=ORIGIN, step=1, **related):
    related_histories = tuple(
        make_history(series, name, end=end, step=step) for name, series in related.items()
    )
    return ForecastInputs(make_history(values, measure, end=end, step=step), related_histories)


def make_snapshot(values, *, days_late=0, **options):
    return make_inputs(values, end=ORIGIN - timedelta(days_late), **options).build_snapshot(ORIGIN)


def make_epidemic_series(days=240, seed=0, lead=7):
    """Return a census with waves and seasonality, and a signal leading it by `lead` days."""
    rng = np.random.default_rng(seed)
    time = np.arange(days + lead)
    level = 80 * np.exp(0.4 * np.sin(time / 17) + np.cumsum(rng.normal(0, 0.015, len(time))))
    census = rng.poisson(level[:days] * (1 + 0.05 * np.cos(2 * np.pi * time[:days] / 7)))
    return census.astype(float), rng.poisson(5 * level[lead:]).astype(float)
