from datetime import timedelta

import numpy as np
import pytest
from scipy import stats

from app.signals.screening import build_lag_matrix, compute_correlations, screen_covariates
from app.signals.transforms import Transform, select_linearizing_transform
from tests.forecasting.builders import ORIGIN, make_epidemic_series, make_history


def make_series(values, name="census", **options):
    return make_history(values, name, **options).to_latest_series()


@pytest.mark.parametrize("method", ["spearman", "pearson"])
@pytest.mark.parametrize("seed", range(5))
def test_correlations_agree_with_scipy_despite_ties_and_gaps(method, seed):
    rng = np.random.default_rng(seed)
    table = rng.poisson(3, (6, 60)).astype(float)
    table[rng.random(table.shape) < 0.2] = np.nan
    expected = []
    for row in table[1:]:
        paired = np.isfinite(row + table[0])
        expected.append(getattr(stats, f"{method}r")(row[paired], table[0, paired]).statistic)
    assert compute_correlations(table[1:], table[0], method) == pytest.approx(expected)


def test_the_lead_and_sign_of_a_signal_are_found_and_noise_comes_last():
    rng = np.random.default_rng(0)
    source = rng.normal(size=205)
    related = [make_series(rng.normal(size=200), "noise"), make_series(-source[5:], "early")]
    first, last = screen_covariates(make_series(source[:200]), related)
    assert (first.name, first.lag, first.correlation) == ("early", 5, pytest.approx(-1))
    assert last.name == "noise"


def test_delayed_signal_is_scored_only_at_available_lags():
    census, _ = make_epidemic_series(120)
    [covariate] = screen_covariates(
        make_series(census), [make_series(census[:-3], "copy", end=ORIGIN - timedelta(3))]
    )
    assert covariate.delay_steps == 3
    assert covariate.lag >= 3
    assert covariate.values[-1] == census[-4]


def test_stale_frozen_and_constant_signals_are_excluded():
    census, signal = make_epidemic_series(120)
    related = [
        make_series(signal, "dead", end=ORIGIN - timedelta(15)),
        make_series(np.r_[signal[:-20], np.full(20, 7)], "frozen"),
        make_series(np.ones(120), "constant"),
    ]
    assert screen_covariates(make_series(census), related) == []


def test_a_daily_signal_is_averaged_into_a_weekly_target():
    rows = build_lag_matrix(
        make_series(np.arange(140), "daily"), make_series(np.arange(10), step=7)
    )
    assert rows[:, -1].tolist() == [136, 129, 122, 115, 108]


@pytest.mark.parametrize(("kind", "bend"), [("none", abs), ("sqrt", np.square), ("log", np.exp)])
def test_linearizing_transform_is_selected_and_invertible(kind, bend):
    target = np.linspace(1, 6, 50)
    transform = select_linearizing_transform(bend(target), target)
    assert transform.kind == kind
    assert transform.invert_values(transform.apply(bend(target))) == pytest.approx(bend(target))


def test_log_accepts_zeros_and_negative_signals_are_not_transformed():
    values = np.arange(30.0)
    assert np.isfinite(Transform.from_values("log", values).apply(values)).all()
    assert select_linearizing_transform(values - 5, values).kind == "none"
