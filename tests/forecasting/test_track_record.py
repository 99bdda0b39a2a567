from datetime import timedelta

import numpy as np
import pytest

from app.forecasting.evaluation.accuracy import (
    compute_error_threshold,
    compute_scores,
    compute_week_errors,
    describe_accuracy,
)
from app.forecasting.forecast import NORMAL_SCORES, Forecast
from tests.forecasting.builders import ORIGIN, make_history

ACTUAL = make_history([100] * 200).to_latest_series()


def make_forecast(days_ago, median, spread=1.0, model="ensemble", days_late=0):
    origin = ORIGIN - timedelta(days_ago)
    quantiles = np.tile(median + spread * NORMAL_SCORES, (14 + days_late, 1))
    return Forecast(ACTUAL.key, model, origin, origin - timedelta(days_late), 100.0, 1, quantiles)


def describe_week_ahead(forecasts):
    return describe_accuracy(compute_scores(forecasts, ACTUAL), "census", 1)[7]


def test_accuracy_is_described_in_beds_against_baseline():
    ensemble = [make_forecast(7 + n, 106, spread=10 if n < 81 else 1) for n in range(100)]
    flat = [make_forecast(7 + n, 91, model="flat") for n in range(100)]
    assert describe_week_ahead(ensemble + flat) == (
        "A week ahead we usually miss by 6 beds; assuming no change misses by 9; "
        "the 80% range held 81 times in 100."
    )


def test_short_history_reports_sample_size_and_unrounded_errors():
    ensemble = [make_forecast(7, 106.4, spread=10), make_forecast(8, 106.4)]
    flat = [make_forecast(days, 106.1, model="flat") for days in (7, 8, 9)]
    assert describe_week_ahead(ensemble + flat) == (
        "A week ahead we usually miss by 6.4 beds; assuming no change misses by 6.1; "
        "the 80% range held 1 time in 2."
    )


def test_days_not_yet_counted_are_not_scored():
    assert compute_scores([make_forecast(0, 100)], ACTUAL) == []
    assert [score.horizon for score in compute_scores([make_forecast(2, 100)], ACTUAL)] == [1, 2]


def test_the_week_scored_is_the_seven_days_after_the_origin_even_when_counts_were_late():
    actual = make_history([*[1] * 20, 50, *[100] * 6, 1]).to_latest_series()
    [error] = compute_week_errors([(make_forecast(8, 100, days_late=3), True)], actual)
    assert error.mape == pytest.approx(100 / 7)


@pytest.mark.parametrize("invalid_value", [0, np.nan])
def test_a_week_with_a_zero_or_a_gap_has_no_percentage(invalid_value):
    actual = make_history([*[100] * 20, invalid_value, 100, 100]).to_latest_series()
    assert compute_week_errors([(make_forecast(7, 100), True)], actual) == []


def test_an_error_is_flagged_only_against_enough_earlier_ones():
    medians = [101, 160, *[102, 103, 104] * 13, 130]
    forecasts = [(make_forecast(60 - n, median), True) for n, median in enumerate(medians)]
    errors = compute_week_errors(forecasts, ACTUAL)
    assert [round(error.mape) for error in errors if error.unusual] == [30]
    assert errors[-1].usual_limit == pytest.approx(4)


def test_the_limit_is_numpys_95th_percentile():
    rng = np.random.default_rng(0)
    for size in (20, 21, 88, 365):
        mapes = rng.lognormal(size=size).tolist()
        assert compute_error_threshold(mapes) == pytest.approx(np.percentile(mapes, 95))
