"""García-Cremades et al.'s models. The contract suite covers what all models share."""

import sys

import numpy as np
import pytest
from statsmodels.api import QuantReg
from statsmodels.tsa.api import ARIMA, AutoReg, arma_generate_sample

from app.core.errors import ModelFitError
from app.forecasting.forecast import MEDIAN
from app.forecasting.models.consensus import compute_rule_weights
from app.forecasting.models.mobility_regression import fit_least_absolute, select_significant_terms
from app.forecasting.models.registry import build_model
from tests.forecasting.builders import make_snapshot
from tests.signals.builders import make_leading_signal

NOISE = np.random.default_rng(0).normal(size=(4, 180))
WALK = 300 + arma_generate_sample([1, -0.7], [1], 180, distrvs=lambda size: NOISE[0]).cumsum()


def predict_median(name, values, steps=14, related=None, **settings):
    prediction = build_model(name, settings).predict(make_snapshot(values, **related or {}), steps)
    return prediction.quantiles[:, MEDIAN], prediction


def test_ar_agrees_with_statsmodels():
    values = 50 + np.diff(WALK)
    median_forecast, _ = predict_median("ar", values, lags=3, adjusted=False)
    assert median_forecast == pytest.approx(AutoReg(values, 3).fit().forecast(14))


def test_arima_finds_the_order_and_agrees_with_statsmodels():
    median_forecast, prediction = predict_median("arima", WALK, adjusted=False, d=1)
    expected = ARIMA(WALK, order=(1, 1, 0)).fit().get_forecast(14)
    assert prediction.notes == ("Fitted as ARIMA(1,1,0).",)
    assert median_forecast == pytest.approx(expected.predicted_mean, abs=0.01)
    assert prediction.quantiles[:, -2] - median_forecast == pytest.approx(
        1.96 * expected.se_mean, rel=0.15
    )


@pytest.mark.parametrize(
    ("values", "order"), [(50 + NOISE[1], "0,0,0"), (99 + NOISE[1].cumsum(), "0,1,0")]
)
def test_arima_differences_only_nonstationary_series(values, order):
    assert predict_median("arima", values, adjusted=False)[1].notes == (
        f"Fitted as ARIMA({order}).",
    )


@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_a_recurrent_network_learns_a_cycle(name):
    cycle = 100 + 30 * np.sin(np.arange(194) / 4)
    median_forecast, _ = predict_median(name, cycle[:180] + NOISE[0], adjusted=False)
    assert (
        np.abs(median_forecast - cycle[180:]).mean() < 0.3 * np.abs(cycle[179] - cycle[180:]).mean()
    )


def test_missing_neural_extra_is_reported_and_consensus_still_fits(monkeypatch):
    monkeypatch.setitem(sys.modules, "app.forecasting.models.recurrent.training", None)
    with pytest.raises(ModelFitError, match=r"wardcast\[neural\]"):
        predict_median("gru", WALK)
    _, prediction = predict_median("consensus", WALK)
    assert [weight.model for weight in prediction.weights] == ["ar", "arima"]
    assert any(note.startswith("lstm is left out") for note in prediction.notes)


def test_the_rules_weigh_members_as_the_paper_does():
    actual = np.array([1.0, 2, 3, 4])
    best_r_squared, best_rmse, best_mae = (
        actual + 5,
        actual + [0.5, -0.5] * 2,
        np.array([1, 2, 3, 5.5]),
    )
    forecasts = np.array([best_r_squared, best_rmse, best_mae, np.full(4, 9.0)])
    rules = compute_rule_weights(forecasts, actual)
    assert rules["maximum"].tolist() == [1, 0, 0, 0]
    assert rules["minimum"].tolist() == [0, 0.5, 0.5, 0]
    assert rules["average"].tolist() == [0.25] * 4
    assert rules["equation-4"] == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0])
    r_squared = np.r_[np.corrcoef(actual, forecasts[:3])[0, 1:] ** 2, 0]
    assert rules["weighted"] == pytest.approx(r_squared / r_squared.sum(), abs=1e-9)


def test_the_consensus_is_its_members_by_its_weights():
    median_forecast, prediction = predict_median("consensus", WALK, rule="weighted")
    assert median_forecast == pytest.approx(
        sum(weight * predict_median(name, WALK)[0] for name, weight in prediction.weights)
    )


def test_least_absolute_reaches_the_median_regressions_error():
    design = np.column_stack([np.ones(180), *NOISE[:2]])
    outcome = design @ [1, 2, -3] + NOISE[2] ** 3
    min_error = np.abs(QuantReg(outcome, design).fit().resid).mean()
    assert np.abs(outcome - design @ fit_least_absolute(design, outcome)).mean() < 1.001 * min_error


def test_the_t_test_keeps_only_terms_that_matter():
    design = np.column_stack([np.ones(180), *NOISE[:3]])
    assert select_significant_terms(design, NOISE[2] + NOISE[3], overlap=5) == [1]


def test_mobility_that_leads_is_used_and_noise_is_not():
    census, mobility = make_leading_signal(lead=8, since=0, days=180)
    related = {"mobility_retail": mobility, "mobility_parks": NOISE[0]}
    _, prediction = predict_median("mobility-regression", census, related=related, switch=False)
    assert prediction.inputs == ("mobility_retail",)
    median_forecast, prediction = predict_median(
        "mobility-regression", census, related={"mobility_parks": NOISE[0]}
    )
    assert prediction.inputs == ()
    assert median_forecast == pytest.approx(predict_median("consensus", census)[0])


def test_switch_disables_mobility_with_higher_recent_error():
    census, mobility = make_leading_signal(lead=8, since=0, days=180)
    mobility[-18:] += 40
    _, prediction = predict_median(
        "mobility-regression", census, related={"mobility_retail": mobility}
    )
    assert prediction.notes[0].startswith("The regression is switched off")
