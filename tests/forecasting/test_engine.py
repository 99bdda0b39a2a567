from dataclasses import dataclass, field
from datetime import timedelta

import numpy as np
import pytest

from app.core.errors import InputError
from app.forecasting.engine import ModelSet, backtest_series, forecast_series
from app.forecasting.evaluation.scores import score_cases
from app.forecasting.forecast import LEVELS
from app.forecasting.model import Prediction, compute_normal_quantiles
from app.forecasting.models.flat import Flat
from tests.forecasting.builders import ORIGIN, make_epidemic_series, make_inputs

CENSUS, SIGNAL = make_epidemic_series(300)
FAST_MEMBERS = ModelSet.from_names(["flat", "seasonal", "pretrained"]).members


@dataclass(frozen=True)
class FixedModel:
    """Forecasts one normal distribution, and lists the origins it was asked about."""

    mean: float
    spread: float
    origins: list = field(default_factory=list, repr=False)

    def predict(self, snapshot, steps):
        self.origins.append(snapshot.origin)
        return Prediction(
            compute_normal_quantiles(np.full(steps, self.mean), np.full(steps, self.spread))
        )


class FailingModel:
    def predict(self, snapshot, steps):
        raise ZeroDivisionError


def forecast_ensemble(inputs, members=FAST_MEMBERS, today=ORIGIN):
    return forecast_series(inputs, today, ModelSet(members)).forecasts[-1]


def test_failed_model_is_reported_and_other_models_run():
    result = forecast_series(
        make_inputs(CENSUS), ORIGIN, ModelSet({"flat": Flat(), "var": FailingModel()})
    )
    assert [forecast.model for forecast in result.forecasts] == ["flat", "ensemble"]
    assert [
        (failure.model, "ZeroDivisionError" in failure.reason) for failure in result.failures
    ] == [("var", True)]


def test_late_counts_keep_target_days_and_widen_interval():
    on_time = forecast_ensemble(make_inputs(CENSUS))
    late = forecast_ensemble(make_inputs(CENSUS, end=ORIGIN - timedelta(9)))
    assert late.days[late.ahead] == on_time.days
    assert late.horizons[late.ahead] == list(range(1, 15))
    assert np.ptp(late.quantiles[late.ahead][0]) > np.ptp(on_time.quantiles[0])


@pytest.mark.parametrize(
    ("step", "late", "historical"), [(1, 14, False), (1, 15, True), (7, 28, False), (7, 29, True)]
)
def test_old_counts_are_forecast_from_their_own_last_day(step, late, historical):
    today = ORIGIN + timedelta(late)
    forecast = forecast_ensemble(make_inputs(CENSUS, step=step), today=today)
    assert forecast.origin == (ORIGIN if historical else today)
    assert step == 1 or {day.weekday() for day in forecast.days} == {ORIGIN.weekday()}


def test_a_backtest_agrees_with_the_nightly_forecast_whatever_its_other_origins():
    inputs, model_set = make_inputs(CENSUS, search=SIGNAL), ModelSet(FAST_MEMBERS)
    for interval_days in (1, 5):
        origins = [ORIGIN - timedelta(interval_days * offset) for offset in (2, 1, 0)]
        last = backtest_series(inputs, origins, model_set).forecasts[-1]
        assert np.array_equal(last.quantiles, forecast_ensemble(inputs).quantiles)


def test_validation_cache_avoids_refits_and_preserves_forecast():
    member = FixedModel(80, 10)
    inputs, model_set = make_inputs(CENSUS), ModelSet({"flat": Flat(), "ar": member})
    validation_cache = forecast_series(inputs, ORIGIN - timedelta(1), model_set).validation_cache
    member.origins.clear()
    cached_result = forecast_series(inputs, ORIGIN, model_set, validation_cache=validation_cache)
    assert member.origins == [ORIGIN]
    assert np.array_equal(
        cached_result.forecasts[-1].quantiles,
        forecast_ensemble(inputs, model_set.members).quantiles,
    )


def test_default_members_need_no_validation_fits():
    member = FixedModel(80, 10)
    forecast_ensemble(make_inputs(CENSUS), {"flat": Flat(), "vecm": member})
    assert member.origins == [ORIGIN]


def test_validation_cache_of_other_data_is_ignored():
    members = {**FAST_MEMBERS, "ar": Flat()}
    model_set = ModelSet(members)
    stale = forecast_series(make_inputs(CENSUS * 3), ORIGIN, model_set).validation_cache
    forecast = forecast_series(
        make_inputs(CENSUS), ORIGIN, model_set, validation_cache=stale
    ).forecasts[-1]
    expected = forecast_ensemble(make_inputs(CENSUS), members)
    assert np.array_equal(forecast.quantiles, expected.quantiles)


NOISE = make_inputs(np.random.default_rng(0).normal(100, 10, 200).round())


def test_member_with_lower_validation_error_gets_more_weight():
    forecast = forecast_ensemble(
        NOISE, {"pretrained": FixedModel(150, 10), "ar": FixedModel(100, 10)}
    )
    assert forecast.weights[0].model == "ar"
    assert forecast.median == pytest.approx(100, abs=5)


def test_too_narrow_intervals_are_widened():
    widths = [
        np.ptp(forecast_ensemble(NOISE, {"ar": FixedModel(100, spread)}).get_interval(80), axis=0)
        / spread
        for spread in (4, 10)
    ]
    assert (widths[0] > 1.2 * widths[1]).all()


def test_stale_signal_does_not_affect_pretrained_forecast():
    members = {"pretrained": FAST_MEMBERS["pretrained"]}
    stale_signal = np.where(np.arange(300) < 150, SIGNAL, np.nan)
    forecast = forecast_ensemble(make_inputs(CENSUS, search=stale_signal), members)
    assert forecast.quantiles == pytest.approx(
        forecast_ensemble(make_inputs(CENSUS), members).quantiles, rel=1e-4
    )
    assert forecast.inputs == ()


@pytest.mark.parametrize("days", [30, 90, 300])
def test_a_signal_of_pure_noise_changes_nothing(days):
    members, noise = ModelSet.from_names().members, np.random.default_rng(0).poisson(50, days)
    forecast = forecast_ensemble(make_inputs(CENSUS[-days:], noise=noise), members)
    assert np.array_equal(
        forecast.quantiles, forecast_ensemble(make_inputs(CENSUS[-days:]), members).quantiles
    )


def test_a_signal_is_used_under_any_name():
    forecasts = [
        forecast_ensemble(make_inputs(CENSUS, **{name: SIGNAL})) for name in ("cases", "fiebre")
    ]
    assert np.array_equal(forecasts[0].quantiles, forecasts[1].quantiles)
    assert forecasts[1].inputs == ("fiebre",)


def test_more_admissions_raise_the_census_forecast():
    differences = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        admissions, census = rng.poisson(30, 120), [150]
        busier = admissions + 15 * (np.arange(120) > 115)
        for admitted in busier:
            census.append(rng.binomial(census[-1], 0.8) + admitted)
        baseline, busy = (
            forecast_ensemble(
                make_inputs(census[1:], admissions=flow), ModelSet.from_names().members
            )
            for flow in (admissions, busier)
        )
        differences.append((busy.median - baseline.median)[2:7].mean())
    assert np.mean(differences) > 0


def test_wis_is_the_median_error_plus_the_weighted_interval_scores():
    forecast = backtest_series(
        make_inputs(CENSUS), [ORIGIN - timedelta(14)], ModelSet(FAST_MEMBERS)
    ).forecasts[-1]
    observed, quantiles = CENSUS[-14:], forecast.quantiles
    total = np.abs(observed - forecast.median) / 2
    for index, level in enumerate(LEVELS[:11]):
        low, high = quantiles[:, index], quantiles[:, -1 - index]
        total += level * (high - low) + (low - observed).clip(0) + (observed - high).clip(0)
    cases = score_cases([forecast], {forecast.key: make_inputs(CENSUS).target.to_latest_series()})
    assert cases["wis"].to_numpy() == pytest.approx(total / 11.5)


@pytest.mark.parametrize(
    ("names", "settings", "message"),
    [
        (["prophet"], {}, "no model 'prophet'"),
        (["forest"], {"forest": {"leaves": 2}}, "no setting 'leaves'"),
        (["forest"], {"forest": {"trees": 0}}, "forest.trees"),
    ],
)
def test_unknown_models_and_settings_are_named(names, settings, message):
    with pytest.raises(InputError, match=message):
        ModelSet.from_names(names, settings)


def test_comparison_model_is_published_and_leaves_the_ensemble_unchanged():
    inputs = make_inputs(np.random.default_rng(0).poisson(40, 90).astype(float))
    default, compared = (
        {
            forecast.model: forecast.quantiles
            for forecast in forecast_series(inputs, ORIGIN, ModelSet.from_names(names)).forecasts
        }
        for names in (["ensemble"], ["ensemble", "forest"])
    )
    assert compared.keys() - default.keys() == {"forest"}
    np.testing.assert_array_equal(compared["ensemble"], default["ensemble"])
