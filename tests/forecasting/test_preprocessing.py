"""Stability scoring and holiday calendar detection."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from app.forecasting.engine import ModelSet, forecast_series
from app.forecasting.preprocessing.holiday_detection import detect_country
from app.forecasting.preprocessing.stability import compute_stability_score
from app.timeseries.calendar import is_holiday
from tests.forecasting.builders import make_epidemic_series, make_history, make_inputs

BEFORE_THANKSGIVING = date(2023, 11, 18)
DAYS = BEFORE_THANKSGIVING.toordinal() - np.arange(730)[::-1]


def make_visits(country, seed=0):
    factor = 1 if country is None else 1 - 0.2 * is_holiday(country, DAYS)
    return np.random.default_rng(seed).poisson(300 * factor, len(DAYS))


def detect_country_from_values(values):
    return detect_country(make_history(values, end=BEFORE_THANKSGIVING).to_latest_series())


@pytest.mark.parametrize("country", ["US", "DE", "GB-ENG"])
def test_the_holidays_on_which_counts_dip_are_recognised(country):
    assert detect_country_from_values(make_visits(country)) == country


def test_noise_is_seldom_taken_for_holidays():
    assert (
        sum(detect_country_from_values(make_visits(None, seed)) is not None for seed in range(40))
        <= 2
    )


def test_detected_holiday_is_used_unless_country_is_set():
    inputs = make_inputs(make_visits("US"), end=BEFORE_THANKSGIVING)
    unset, german = (
        forecast_series(
            replace(inputs, country=country), BEFORE_THANKSGIVING, ModelSet.from_names()
        )
        for country in (None, "DE")
    )
    thanksgiving = 4
    assert (
        unset.forecasts[-1].median[thanksgiving] < 280 < german.forecasts[-1].median[thanksgiving]
    )
    assert "holidays of US" in unset.forecasts[-1].notes[0]
    assert not german.forecasts[-1].notes


def test_surge_lowers_stability_score():
    baseline = make_visits(None)
    surging = baseline + np.r_[np.zeros(len(baseline) - 14), np.linspace(0, 150, 14)]
    steady, climbing, wavy = (
        compute_stability_score(make_history(values).to_latest_series())
        for values in (baseline, surging, make_epidemic_series()[0] ** 2)
    )
    assert (steady, wavy) == (1, 0)
    assert climbing < 0.3


def test_sampling_noise_of_small_unit_does_not_lower_stability_score():
    admissions = np.random.default_rng(0).poisson(0.6, 400)
    week_long_stays = np.convolve(admissions, np.ones(7), "valid")
    assert compute_stability_score(make_history(week_long_stays, "icu").to_latest_series()) == 1
