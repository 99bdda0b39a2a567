from datetime import date

import numpy as np
import pandas as pd
import pytest

from app.core.errors import InputError
from app.core.series_key import SeriesKey
from app.signals.derived import Recipe, derive_series
from app.timeseries.series import History
from tests.forecasting.builders import ORIGIN, make_history

KEY = SeriesKey("North", "all", "derived")
CASES = np.random.default_rng(0).poisson(40, 70).astype(float)


def derive_values(kind, *sources, step=1, **options):
    recipe = Recipe(kind=kind, sources=[f"s{n}" for n in range(len(sources))], **options)
    series = derive_series(
        KEY, recipe, [make_history(source, step=step) for source in sources]
    ).to_latest_series()
    assert series.last_day == ORIGIN
    return series.values


@pytest.mark.parametrize(("step", "span"), [(1, 14), (7, 2)])
def test_incidence_is_the_fortnights_total_per_100000(step, span):
    expected = pd.Series(CASES).rolling(span).sum().dropna() / 2
    assert derive_values("incidence", CASES, step=step, population=200_000) == pytest.approx(
        expected
    )


def test_a_gap_blanks_a_total_but_not_a_mean():
    cases_with_gap = np.where(np.arange(70) == 30, np.nan, CASES)
    assert np.isnan(derive_values("incidence", cases_with_gap, population=1000)).sum() == 14
    expected = (
        pd.Series(cases_with_gap)
        .rolling(7, min_periods=4)
        .mean()
        .where(np.isfinite(cases_with_gap))[3:]
    )
    assert derive_values("rolling-mean", cases_with_gap) == pytest.approx(expected, nan_ok=True)


def test_spellings_are_added_on_the_days_that_all_have():
    assert derive_values("merged", CASES, CASES[-10:]) == pytest.approx(2 * CASES[-10:])


@pytest.mark.parametrize("growth", [-0.05, 0, 0.08])
def test_the_reproduction_number_matches_the_growth_rate(growth):
    # Wallinga and Lipsitch's formula for a gamma interval of mean 6 and shape 4.
    expected = (1 + growth * 6 / 4) ** 4
    actual = derive_values(
        "reproduction-number", 5000 * np.exp(growth * np.arange(70)), serial_interval=6
    )
    assert actual == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("kind", ["incidence", "rolling-mean", "reproduction-number"])
def test_derived_value_matches_the_source_as_known_on_each_day(kind):
    rng = np.random.default_rng(1)
    days = np.sort(np.r_[np.arange(70), rng.integers(70, size=40)]) + ORIGIN.toordinal()
    known_on = days + rng.integers(0, 9, len(days))
    values = np.where(np.arange(len(days)) == 85, np.nan, rng.poisson(40, len(days)))
    order = np.lexsort((known_on, days))
    source = History(KEY, days[order], known_on[order], values[order])
    recipe = Recipe(kind=kind, sources=["cases"], population=1000)
    full_history, grid = derive_series(KEY, recipe, [source]), np.unique(days)
    for day in map(date.fromordinal, grid[45::6]):
        expected = derive_series(KEY, recipe, [source.filter_until(day)]).to_latest_series()
        assert full_history.filter_until(day).to_latest_series().get_values_at(
            grid
        ) == pytest.approx(expected.get_values_at(grid), nan_ok=True)


def test_incompatible_frequencies_are_rejected():
    mixed = [make_history(CASES), make_history(CASES, step=7)]
    with pytest.raises(InputError, match="cannot be merged"):
        derive_series(KEY, Recipe(kind="merged", sources=["a", "b"]), mixed)
    with pytest.raises(InputError, match="needs daily"):
        derive_series(KEY, Recipe(kind="reproduction-number", sources=["b"]), mixed[1:])
