import numpy as np
import pytest
import ruptures
from sklearn.decomposition import PCA
from statsmodels.tsa.stattools import grangercausalitytests

from app.signals import changepoints, hypothesis_tests
from app.signals.analysis import SignalAnalysis
from tests.forecasting.builders import make_epidemic_series, make_history, make_snapshot

NOISE = np.random.default_rng(3).normal(size=(3, 300))


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (NOISE[0], "stationary"),
        (NOISE[0] + 0.2 * np.arange(300), "trend-stationary"),
        (NOISE[0].cumsum(), "difference-stationary"),
        (NOISE[0].cumsum().cumsum(), "unclear"),
    ],
)
def test_unit_root_test_classifies_stationarity(values, kind):
    assert hypothesis_tests.run_unit_root_test(values).kind == kind


def test_granger_tests_agree_with_statsmodels_and_find_the_direction():
    signal = NOISE[0].cumsum()
    target = np.roll(signal, 1)[1:] + NOISE[1].cumsum()[1:]
    tests = hypothesis_tests.run_granger_tests(signal[1:], target, 7)
    expected = grangercausalitytests(np.diff([signal[1:], target]).T, [1, 2, 4])
    for test in tests:
        assert test.p_target_leads == pytest.approx(expected[test.lags][0]["ssr_ftest"][1])
    assert "come before" in hypothesis_tests.interpret_granger_tests(tests)
    assert "follows" in hypothesis_tests.interpret_granger_tests(
        hypothesis_tests.run_granger_tests(target, signal[1:], 7)
    )


def test_shared_weekly_seasonality_is_not_a_lead():
    seasonality = 5 * np.resize([0, 1, 2, 3, 1, -3, -4], 300)
    tests = hypothesis_tests.run_granger_tests(*(NOISE[:2].cumsum(axis=1) + seasonality), 1)
    assert hypothesis_tests.interpret_granger_tests(tests).startswith("Neither")


def test_only_series_with_a_common_trend_are_cointegrated():
    walk = NOISE[0].cumsum()
    assert hypothesis_tests.run_engle_granger_test(walk, 2 * walk + NOISE[1]).p_value < 0.01
    assert hypothesis_tests.run_engle_granger_test(walk, NOISE[1].cumsum()).p_value > 0.05
    assert hypothesis_tests.run_engle_granger_test(walk, 2 * walk) is None


def test_stationary_target_is_not_reported_as_cointegrated():
    result = hypothesis_tests.run_engle_granger_test(NOISE[0].cumsum(), NOISE[1])
    assert result.p_value < 0.01
    assert "says nothing" in result.reading


def test_principal_components_agree_with_scikit_learn():
    columns = NOISE.cumsum(axis=0).T * [1, 50, 3]
    actual = hypothesis_tests.compute_principal_components(list("abc"), columns)
    reference = PCA().fit(columns / columns.std(axis=0))
    assert actual.shares == pytest.approx(reference.explained_variance_ratio_)
    assert np.abs(actual.loadings) == pytest.approx(np.abs(reference.components_))


class LineCost(ruptures.base.BaseCost):
    model, min_size = "line", 7

    def fit(self, signal):
        self.signal = (signal - signal.mean()) / signal.std()
        self.floor = max(0.05 * np.median(np.diff(self.signal) ** 2), 1e-4)
        return self

    def error(self, start, end):
        squares = np.polyfit(np.arange(start, end), self.signal[start:end], 1, full=True)[1][0]
        return (end - start) * np.log(squares / (end - start) + self.floor)


@pytest.mark.parametrize("seed", range(3))
def test_pelt_agrees_with_ruptures(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 1, 4).repeat(rng.integers(12, 25, 4)).cumsum()
    values += rng.normal(0, 0.5, len(values))
    reference = ruptures.Pelt(custom_cost=LineCost(), min_size=7, jump=1).fit(values)
    penalty = changepoints.PENALTY_PER_LOG_LENGTH * np.log(len(values))
    assert changepoints.find_changepoints(values, 7) == reference.predict(penalty)


def test_trend_detection_ignores_weekly_seasonality():
    shape = np.r_[np.zeros(50), np.arange(30), 30 - np.arange(30)]
    values = 100 + shape + np.resize([5, 5, 5, 5, 5, -12, -13], 110) + NOISE[0, :110]
    result = changepoints.detect_trends(make_history(values).to_latest_series())
    assert [trend.direction for trend in result] == ["level", "rising", "falling"]


@pytest.mark.parametrize("days", [1, 12, 60])
@pytest.mark.parametrize("step", [1, 7])
@pytest.mark.parametrize("flat", [False, True])
def test_analysis_handles_short_constant_duplicate_and_incomplete_series(days, step, flat):
    census, signal = (values[:days] for values in make_epidemic_series(60))
    related = {
        "copy": census,
        "zeros": 0 * census,
        "line": np.arange(days),
        "gappy": np.where(np.arange(days) % 3 == 1, np.nan, -signal),
        "ended": np.r_[signal[:1], np.full(40, np.nan)],
    }
    analysis = SignalAnalysis(make_snapshot(0 * census if flat else census, step=step, **related))
    assert {finding.signal for finding in analysis.build_survey().findings} == set(related)
    for name in related:
        assert "nan" not in repr(analysis.build_profile(name))
