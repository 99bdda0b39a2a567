"""The VECM and VAR compared with statsmodels, and cases that statsmodels cannot fit."""

import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tsa.api import VAR
from statsmodels.tsa.vector_ar.vecm import VECM, coint_johansen

from app.core.errors import ModelFitError
from app.forecasting.forecast import MEDIAN
from app.forecasting.inspection.in_sample import compute_in_sample_fit
from app.forecasting.inspection.models import inspect_model
from app.forecasting.models.var import Var
from app.forecasting.models.vecm import Vecm
from app.stats import residual_tests
from app.stats.johansen import Johansen
from app.stats.var import compute_lag_criteria, fit_autoregression
from tests.forecasting.builders import (
    ORIGIN,
    make_epidemic_series,
    make_history,
    make_inputs,
    make_snapshot,
)

NOISE = np.random.default_rng(0).normal(size=(200, 4))
LEVELS = 50 + NOISE[:, :1].cumsum(axis=0) * [1, 2, -1] + NOISE[:, 1:]
ONES = np.ones((200, 1))
CENSUS, SIGNAL = make_epidemic_series(200)


@pytest.mark.parametrize(("constant", "deterministic"), [("inside", "ci"), ("outside", "co")])
@pytest.mark.parametrize(("order", "rank"), [(1, 1), (2, 2), (4, 1)])
def test_the_vecm_agrees_with_statsmodels(constant, deterministic, order, rank):
    actual = Johansen(LEVELS, ONES, range(1, order + 1), constant).fit(rank)
    expected = VECM(LEVELS, k_ar_diff=order - 1, coint_rank=rank, deterministic=deterministic).fit()
    assert actual.beta[:3] == pytest.approx(expected.beta, abs=1e-6)
    assert pytest.approx(expected.alpha, abs=1e-6) == actual.coefficients[:rank].T
    assert actual.in_levels.covariance == pytest.approx(expected.sigma_u)
    mean, _ = actual.in_levels.forecast_target(LEVELS, ONES[:49])
    assert mean == pytest.approx(expected.predict(49)[:, -1])


def test_the_trace_test_agrees_with_statsmodels():
    actual, expected = Johansen(LEVELS, ONES, (1, 2), "outside"), coint_johansen(LEVELS, 0, 1)
    assert actual.trace[:-1] == pytest.approx(expected.lr1)
    assert actual.critical_values == pytest.approx(expected.cvt[:, 1], abs=0.01)


@pytest.mark.parametrize("lags", [(1, 2), (1, 7)])
def test_full_rank_is_the_var_in_levels(lags):
    full = Johansen(LEVELS, ONES, lags, "inside").fit(3).in_levels
    assert full.slopes == pytest.approx(fit_autoregression(LEVELS, ONES, lags).slopes, abs=1e-8)


def test_the_var_and_its_tests_agree_with_statsmodels():
    actual, expected = fit_autoregression(LEVELS, ONES, (1, 2, 3)), VAR(LEVELS).fit(3)
    mean, spread = actual.forecast_target(LEVELS, ONES[:30])
    assert mean == pytest.approx(expected.forecast(LEVELS, 30)[:, -1])
    assert spread == pytest.approx(np.sqrt(expected.mse(30)[:, -1, -1]), rel=0.15)
    assert actual.compute_roots() == pytest.approx(np.sort(1 / np.abs(expected.roots))[::-1])
    criteria, expected_criteria = (
        compute_lag_criteria(LEVELS, ONES, 5),
        VAR(LEVELS).select_order(5).ics,
    )
    for name, statsmodels_name in {"aic": "aic", "hq": "hqic", "sc": "bic", "fpe": "fpe"}.items():
        assert criteria[name] == pytest.approx(expected_criteria[statsmodels_name][1:])
    residuals = actual.residuals
    assert residual_tests.run_portmanteau_test(residuals, 16, 27)[1] == pytest.approx(
        expected.test_whiteness(16).pvalue
    )
    assert residual_tests.run_joint_jarque_bera_test(residuals)[1] == pytest.approx(
        expected.test_normality().pvalue
    )
    expected_p_value = acorr_ljungbox(residuals[:, 1], [16])["lb_pvalue"].item()
    assert residual_tests.run_ljung_box_test(residuals, 16)[1][1] == pytest.approx(expected_p_value)


@pytest.mark.parametrize(
    ("table", "rank"),
    [(NOISE[:, :2].cumsum(axis=0), 0), (LEVELS[:, :2], 1), (NOISE[:, :2], 2)],
)
def test_each_rank_is_found_forecast_and_inspected(table, rank):
    snapshot, model = make_snapshot(200 + table[:, 0], other=200 + table[:, 1]), Vecm(("other",))
    assert model.fit(snapshot).model.rank == rank
    assert (
        np.abs(model.predict(snapshot, 49).quantiles[:, MEDIAN] - snapshot.target.values[-1]).max()
        < 10
    )
    assert all(section.reading and section.rows for section in inspect_model(model, snapshot))


def test_the_constant_goes_outside_only_when_the_series_drift():
    drifting = LEVELS + 2 * np.arange(200)[:, None]
    for table, expected_constant in ((LEVELS, "inside"), (drifting, "outside")):
        model = Vecm(transforms={"census": "none", "other": "none"})
        assert (
            model.fit(make_snapshot(table[:, 0], other=table[:, 1])).johansen.constant
            == expected_constant
        )


@pytest.mark.parametrize("model", [Vecm, Var])
@pytest.mark.parametrize("weekdays", ["auto", "dummies", "stl", "lags-1-7"])
def test_each_way_of_handling_weekdays_keeps_the_weekend_dip(model, weekdays):
    dip = 30 * np.isin(np.arange(207) % 7, (4, 5))
    snapshot = make_snapshot(LEVELS[:, 0] + 100 - dip[:200], other=LEVELS[:, 1] + 100)
    configured_model = model(("other",), weekdays=weekdays)
    assert (
        np.corrcoef(configured_model.predict(snapshot, 7).quantiles[:, MEDIAN], dip[200:])[0, 1]
        < -0.9
    )
    assert len(inspect_model(configured_model, snapshot)) >= 9


@pytest.mark.parametrize("model", [Vecm(), Vecm(rank=2), Var(), Var(damped=False)])
def test_exponential_growth_is_never_carried_on_for_seven_weeks(model):
    growth = np.random.default_rng(0).poisson(10 * 1.12 ** np.arange(60), (2, 60))
    try:
        quantiles = model.predict(make_snapshot(growth[0], cases=growth[1]), 49).quantiles
    except ModelFitError as error:
        assert "without limit" in str(error)
    else:
        assert quantiles.max() < 10 * growth[0].max()


def test_late_signal_is_lagged_and_stale_signal_is_dropped():
    def make_late_search_snapshot(days):
        searches = make_history(SIGNAL[:-days], "searches", end=ORIGIN - timedelta(days))
        return replace(make_inputs(CENSUS), related=(searches,)).build_snapshot(ORIGIN)

    prediction = Vecm().predict(make_late_search_snapshot(3), 14)
    assert (prediction.inputs, prediction.notes) == (
        ("searches",),
        ("searches is 3 days late, so it is used at that lag.",),
    )
    with pytest.raises(ModelFitError, match="up to date"):
        Vecm().predict(make_late_search_snapshot(20), 14)


def test_duplicate_and_short_signals_are_excluded():
    fitted = Vecm().fit(make_snapshot(CENSUS, a=SIGNAL, b=SIGNAL, new=CENSUS[-25:] + NOISE[:25, 0]))
    assert [covariate.name for covariate in fitted.system.covariates] == ["a"]


def test_the_var_keeps_the_weather_however_weak():
    snapshot = make_snapshot(CENSUS, searches=SIGNAL, temperature=NOISE[:, 0], noise=NOISE[:, 1])
    assert Var().predict(snapshot, 30).inputs == ("searches", "temperature")


@pytest.mark.parametrize(("related", "name"), [({"searches": SIGNAL}, "vecm"), ({}, "ar")])
def test_the_in_sample_band_holds_most_counts(related, name):
    fit = compute_in_sample_fit(make_snapshot(CENSUS, **related), Vecm())
    counts = CENSUS[-len(fit.days) :]
    assert (fit.model, fit.days[-1]) == (name, ORIGIN)
    assert 0.9 < np.mean((fit.low <= counts) & (counts <= fit.high)) < 0.99


def test_the_nightly_vecm_loads_no_slow_library():
    code = (
        "import sys; from tests.forecasting.builders import make_snapshot, make_epidemic_series;"
        "from app.forecasting.models.vecm import Vecm; count, signal = make_epidemic_series();"
        "Vecm().predict(make_snapshot(count, signal=signal), 14);"
        "sys.exit(bool({'statsmodels', 'scipy.stats'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_peak_census_is_used_only_when_named():
    census, signal = make_epidemic_series(150)
    peak = census + np.random.default_rng(0).poisson(3, 150)
    snapshot = make_inputs(census, peak_census=peak, search=signal).build_snapshot(ORIGIN)
    assert Vecm().predict(snapshot, 7).inputs == ("search",)
    assert Vecm(signals=("peak_census",)).predict(snapshot, 7).inputs == ("peak_census",)


def test_a_misspelt_signal_is_named():
    snapshot = make_inputs(CENSUS, search=SIGNAL).build_snapshot(ORIGIN)
    assert "serch is left out" in Var(signals=("search", "serch")).predict(snapshot, 7).notes[0]
    with pytest.raises(ModelFitError, match="serch"):
        Vecm(signals=("serch",)).predict(snapshot, 7)
