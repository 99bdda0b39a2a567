from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from app.core.series_key import SeriesKey
from app.forecasting.engine import ModelSet, forecast_series
from app.forecasting.preprocessing.cleaning import clean_snapshot
from app.timeseries.series import History
from app.timeseries.snapshot import ForecastInputs
from tests.forecasting.builders import ORIGIN, make_inputs, make_snapshot

STEADY = np.round(
    200 + 10 * np.sin(np.arange(120) / 9) + np.random.default_rng(0).normal(0, 3, 120)
)


def forecast_ensemble(inputs):
    return forecast_series(inputs, ORIGIN, ModelSet.from_names()).forecasts[-1]


@pytest.mark.parametrize(
    ("day", "value"), [(-1, 0), (-1, 90), (-1, 2010), (-2, 0), (-4, 2010)], ids=str
)
def test_single_outlier_does_not_change_forecast(day, value):
    corrupted = STEADY.copy()
    corrupted[day] = value
    forecast, expected = (
        forecast_ensemble(make_inputs(corrupted)),
        forecast_ensemble(make_inputs(STEADY)),
    )
    assert forecast.days[forecast.ahead] == expected.days
    assert forecast.quantiles[forecast.ahead] == pytest.approx(expected.quantiles, rel=0.05)
    assert any("held back" in note for note in forecast.notes) == (day == -1)


def test_two_day_drop_is_not_an_outlier():
    cleaned, notes = clean_snapshot(make_snapshot([*STEADY, 20, 20]))
    assert list(cleaned.target.values[-2:]) == [20, 20]
    assert not notes


def test_plausible_rise_is_not_an_outlier():
    assert clean_snapshot(make_snapshot([*STEADY, 330]))[0].target.values[-1] == 330


def test_weekly_zero_is_not_an_outlier():
    values = np.tile([0, 40, 42, 41, 43, 39, 40], 10)[:-6]
    assert clean_snapshot(make_snapshot(values))[0].target.values[-1] == 0


@pytest.mark.parametrize("seed", range(20))
def test_poisson_noise_is_not_modified(seed):
    rng = np.random.default_rng(seed)
    values = rng.poisson(np.exp(rng.uniform(-1, 6)), 200)
    assert np.array_equal(
        clean_snapshot(make_snapshot(values, measure="admissions"))[0].target.values, values
    )


def make_delayed_inputs(fractions):
    """Return 100 admissions a day, of which `fractions` are known after 0, 1, 2... days."""
    days = np.repeat(ORIGIN.toordinal() - np.arange(90)[::-1], len(fractions))
    known_on = days + np.tile(np.arange(len(fractions)), 90)
    key = SeriesKey("North", "all", "admissions")
    return ForecastInputs(History(key, days, known_on, np.tile(fractions, 90) * 100.0))


def test_incomplete_days_are_completed_from_past_revisions():
    forecasts = forecast_series(
        make_delayed_inputs([0.4, 0.8, 0.95, 1]), ORIGIN, ModelSet.from_names()
    ).forecasts
    assert forecasts[-1].median == pytest.approx(100, rel=0.08)
    assert forecasts[-1].last_value == 40
    assert "Late reports" in forecasts[-1].notes[0]


def test_single_correction_does_not_affect_nowcast():
    inputs = make_delayed_inputs([1, 1])
    inputs.target.values[120] = 10
    assert clean_snapshot(inputs.build_snapshot(ORIGIN))[0].target.values[-1] == pytest.approx(100)


def test_a_marked_break_restarts_the_level():
    halved = make_inputs(np.r_[STEADY, np.round(STEADY[:3] / 2)])
    forecast = forecast_ensemble(replace(halved, breaks=(ORIGIN - timedelta(2),)))
    assert forecast.median == pytest.approx(100, rel=0.08)
    assert forecast.get_interval(95)[1].max() < 140
