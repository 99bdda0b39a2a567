"""The contract that every model must satisfy."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from app.forecasting.engine import ModelSet, backtest_series, forecast_series
from app.forecasting.models.registry import DEFAULT_MEMBERS, ENSEMBLE, MODEL_NAMES, PATIENT_FOREST
from app.timeseries.snapshot import ForecastInputs
from tests.forecasting.builders import ORIGIN, make_epidemic_series, make_history, make_inputs

CENSUS, SIGNAL = make_epidemic_series(150)
DAYS = np.arange(150)
RNG = np.random.default_rng(1)
# These need no covariate and little history, so they must fit every case below.
ALWAYS_FITTING_MODELS = ("flat", "seasonal", "pretrained", ENSEMBLE)


def make_inputs_with_covariates(census, signal=SIGNAL, **options):
    signal = signal[-len(census) :]
    return make_inputs(census, search_fever=signal, mobility_retail=signal / 10 - 45, **options)


CASES = {
    "gaps": make_inputs_with_covariates(
        np.where((RNG.random(150) < 0.25) & (DAYS < 149), np.nan, CENSUS)
    ),
    "a long gap": make_inputs_with_covariates(
        np.where((DAYS > 100) & (DAYS < 140), np.nan, CENSUS)
    ),
    "zeros": make_inputs_with_covariates(np.zeros(150)),
    "mostly zeros": make_inputs_with_covariates(RNG.poisson(0.15, 150)),
    "a constant": make_inputs_with_covariates(np.full(150, 24)),
    "two weeks": make_inputs_with_covariates(CENSUS[-14:]),
    "a late signal": make_inputs_with_covariates(CENSUS, np.where(DAYS > 144, np.nan, SIGNAL)),
    "a dead signal": make_inputs_with_covariates(CENSUS, np.where(DAYS > 90, np.nan, SIGNAL)),
    "late counts": make_inputs_with_covariates(CENSUS, end=ORIGIN - timedelta(14)),
    "weekly": make_inputs_with_covariates(CENSUS, step=7),
}


@pytest.fixture(params=MODEL_NAMES)
def model(request):
    return request.param


def run_model(model, inputs, horizon=14):
    """The model's forecast, or None if it declined with a reason of its own."""
    result = forecast_series(inputs, ORIGIN, ModelSet.from_names([model]), horizon)
    for failure in result.failures:
        assert failure.reason.endswith(".")
        assert "internal error" not in failure.reason
        assert "finite" not in failure.reason
    forecasts = [forecast for forecast in result.forecasts if forecast.model == model]
    assert forecasts or (result.failures and model not in ALWAYS_FITTING_MODELS)
    return forecasts[0] if forecasts else None


@pytest.mark.parametrize("case", CASES)
def test_edge_case_gives_plausible_forecast_or_failure_reason(model, case):
    forecast = run_model(model, CASES[case], horizon=35)
    if forecast:
        counts = CASES[case].target.values
        assert 35 - forecast.step < (forecast.days[-1] - ORIGIN).days <= 35
        assert forecast.quantiles.min() >= 0
        assert (np.diff(forecast.quantiles) >= 0).all()
        assert forecast.median.max() <= 4 * counts.max() + 2
        assert abs(forecast.median[0] - counts[-1]) <= 0.6 * counts[-7:].max() + 1


def test_forecast_is_deterministic_and_ignores_later_data(model):
    extended_census = np.r_[CENSUS, 5 * CENSUS[:20]]
    end = ORIGIN + timedelta(20)
    full_inputs = make_inputs_with_covariates(extended_census, np.r_[SIGNAL, np.zeros(20)], end=end)
    # Yesterday's count is corrected tomorrow.
    target, day = full_inputs.target, ORIGIN.toordinal()
    revised = replace(
        target,
        days=np.insert(target.days, 149, day - 1),
        known_on=np.insert(target.known_on, 149, day + 1),
        values=np.insert(target.values, 149, 999),
    )
    expected = run_model(model, make_inputs_with_covariates(CENSUS))
    backtest = backtest_series(
        replace(full_inputs, target=revised), [ORIGIN], ModelSet.from_names([model])
    )
    if model == PATIENT_FOREST:
        assert backtest.failures
    else:
        assert np.array_equal(expected.quantiles, backtest.forecasts[-1].quantiles)


def test_a_record_surge_is_followed_above_all_earlier_counts(model):
    baseline = RNG.poisson(60, 130)
    surge = np.r_[baseline, np.round(60 * 1.06 ** np.arange(1, 21))]
    forecast = run_model(
        model, make_inputs_with_covariates(surge, 5 * np.r_[surge[3:], 204, 216, 229])
    )
    if forecast:
        assert forecast.median[:3].min() > 1.5 * baseline.max()
        if model in (*DEFAULT_MEMBERS, ENSEMBLE):
            assert forecast.get_interval(80)[1][6] > surge[-1]


def test_single_count_gives_wide_ensemble_interval():
    low, high = run_model(ENSEMBLE, ForecastInputs(make_history([40]))).get_interval(80)
    assert low[6] < 36 < 44 < high[6]
