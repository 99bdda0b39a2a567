from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from app.signals.backtest import Backtest
from app.signals.trend_alerts import TrendAlertDetector
from tests.forecasting.builders import ORIGIN, make_epidemic_series, make_history, make_inputs
from tests.signals.builders import make_leading_signal


def evaluate_signal(census, signal, step=1):
    target = make_history(census, step=step)
    if isinstance(signal, np.ndarray):
        signal = make_history(signal, "signal", step=step)
    return Backtest(target, target.to_latest_series()).evaluate_signal(signal)


@pytest.mark.parametrize(("step", "lead"), [(1, 7), (7, 3)])
def test_leading_signal_is_classified_as_helping(step, lead):
    result = evaluate_signal(*make_leading_signal(lead=lead, days=200, since=0), step)
    assert result.kind == "helps"
    assert result.gain == pytest.approx(1 - result.error_with / result.error_without)
    assert f"{result.gain:.0%} smaller" in result.reading


@pytest.mark.parametrize("seed", range(8))
def test_a_shared_trend_is_not_mistaken_for_help(seed):
    rng = np.random.default_rng(seed)
    census, signal = 100 + np.cumsum(rng.normal(1, 2, (2, 200)), axis=1)
    assert np.corrcoef(census, signal)[0, 1] > 0.9
    assert evaluate_signal(census, signal).kind != "helps"


def test_a_lead_that_is_lost_to_late_reporting_is_no_help():
    census, signal = make_leading_signal(lead=7, days=200, since=0)
    timely_signal = make_history(signal, "signal")
    assert (
        evaluate_signal(census, replace(timely_signal, known_on=timely_signal.days + 13)).kind
        != "helps"
    )


def test_revised_signal_is_evaluated_as_known_at_each_origin():
    census, signal = make_leading_signal(lead=7, days=200, since=0)
    first, final = make_history(np.random.default_rng(0).poisson(50, 200), "signal"), signal
    revised = replace(
        first,
        days=first.days.repeat(2),
        known_on=np.column_stack([first.days, first.days + 60]).ravel(),
        values=np.column_stack([first.values, final]).ravel(),
    )
    assert evaluate_signal(census, revised).kind != "helps"


def test_a_short_signal_is_untested_and_a_constant_count_gains_nothing():
    census, signal = make_epidemic_series(200)
    assert evaluate_signal(census, signal[-40:]).kind == "untested"
    assert evaluate_signal(np.zeros(200), signal).kind == "no-gain"


def detect_alerts(census, signal, today=ORIGIN):
    return TrendAlertDetector().detect_alerts(make_inputs(census, searches=signal), today)


def test_trend_change_in_a_helpful_signal_raises_an_alert():
    [alert] = detect_alerts(*make_leading_signal())
    assert (alert.signal, alert.direction, alert.expected) == ("searches", "rising", "rising")
    assert abs((ORIGIN - alert.since).days - 10) <= 3
    assert "Searches began rising on" in alert.message


def test_negatively_correlated_signal_predicts_the_opposite_direction():
    census, signal = make_leading_signal()
    [alert] = detect_alerts(census, 2000 - signal)
    assert (alert.direction, alert.expected) == ("falling", "rising")


def test_no_alert_once_the_census_follows_or_from_an_unhelpful_or_stale_signal():
    census, signal = make_leading_signal()
    assert detect_alerts(*make_leading_signal(lead=7, since=19)) == []
    assert detect_alerts(np.random.default_rng(0).poisson(80, len(census)), signal) == []
    assert detect_alerts(census, signal, ORIGIN + timedelta(30)) == []
