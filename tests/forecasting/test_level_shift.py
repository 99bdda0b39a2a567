"""Changes of level, the weekly model's season, and late signals."""

from datetime import date

import numpy as np
import pytest

from app.forecasting.engine import ModelSet, forecast_series
from app.forecasting.ensemble.level_shift import detect_level_shift, mix_level_shift
from app.forecasting.forecast import MEDIAN
from app.forecasting.model import compute_normal_quantiles
from app.forecasting.preprocessing.winter_evidence import compute_winter_evidence
from app.timeseries.calendar import compute_days_from_new_year
from tests.forecasting.builders import ORIGIN, make_epidemic_series, make_history, make_inputs


def simulate_census(mean_levels, seed):
    """Return the census of a unit with a mean stay of five days and these equilibrium levels."""
    rng, census = np.random.default_rng(seed), [round(mean_levels[0])]
    for level in mean_levels:
        census.append(rng.binomial(census[-1], 0.8) + rng.poisson(0.2 * level))
    return np.array(census[1:], float)


def detect_shift(values, end=ORIGIN):
    return detect_level_shift(make_history(values, end=end).to_latest_series(), None, 14)


def get_mean_probability(mean_levels):
    shifts = [detect_shift(simulate_census(mean_levels, seed)) for seed in range(30)]
    return np.mean([shift.probability if shift else 0 for shift in shifts])


def test_probability_grows_with_the_evidence_and_ends_with_the_change():
    assert get_mean_probability([18] * 150) < 0.2
    assert get_mean_probability([18] * 146 + [29] * 4) < 0.4
    assert get_mean_probability([18] * 129 + [29] * 21) > 0.55
    assert get_mean_probability([100] * 120 + [160] * 15 + [100] * 15) < 0.3


@pytest.mark.parametrize("origin", [ORIGIN, date(2024, 12, 22), date(2025, 1, 3)])
@pytest.mark.parametrize("seed", range(3))
def test_steep_rise_towards_the_beds_gets_no_all_clear(origin, seed):
    census = np.r_[simulate_census([205] * 150, seed), 214, 235, 272, 280]
    result = forecast_series(make_inputs(census, end=origin), origin, ModelSet.from_names())
    assert result.forecasts[-1].get_interval(50)[1][:7].max() >= 300


def test_christmas_dip_is_not_a_lasting_fall():
    census = simulate_census([600] * 145 + [450] * 5, 0)
    assert detect_shift(census).probability > 0.5
    assert detect_shift(census, date(2024, 12, 26)) is None


def test_mixture_keeps_both_components():
    passing, lasting = (
        compute_normal_quantiles(np.full(14, mean), np.full(14, 2.0)) for mean in (20, 40)
    )
    shift = detect_shift(simulate_census([100] * 130 + [160] * 20, 0))
    mixed = mix_level_shift(passing, shift._replace(probability=0.3, quantiles=lasting))[0]
    assert mixed[MEDIAN] == pytest.approx(21.1, abs=0.3)
    assert mixed[-5] == pytest.approx(40, abs=0.3)


@pytest.mark.parametrize(
    ("peak_days", "week_count", "cohort", "expected"),
    [
        ([20], 110, "all", 1),
        ([20, -150], 110, "all", 0),
        ([-170], 110, "flu", 0),
        ([20], 20, "flu", 1),
        ([20], 20, "covid", 0),
    ],
)
def test_winter_peak_is_expected_only_with_evidence(peak_days, week_count, cohort, expected):
    days = compute_days_from_new_year(ORIGIN.toordinal() - 7 * np.arange(week_count)[::-1])
    counts = 5 + sum(200 * np.exp(-(((days - peak) / 30) ** 2)) for peak in peak_days)
    series = make_history(counts.round(), step=7, cohort=cohort).to_latest_series()
    assert compute_winter_evidence(series) == expected


def test_influence_of_a_signal_fades_with_its_age():
    census, signal = make_epidemic_series(300)

    def run_forecast(**related):
        inputs = make_inputs(census, **related)
        return forecast_series(inputs, ORIGIN, ModelSet.from_names()).forecasts[-1]

    forecasts = [
        run_forecast(search=np.where(np.arange(300) < 300 - age, signal, np.nan))
        for age in (0, 7, 14)
    ]
    weights = [dict(forecast.weights)["vecm"] for forecast in forecasts]
    assert weights[2] < weights[0] / 4
    assert forecasts[2].median == pytest.approx(run_forecast().median, rel=0.03)
