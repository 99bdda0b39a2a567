"""The hospital network: calendar, bed ceilings and peers."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest

from app.core.series_key import SeriesKey
from app.forecasting.engine import ModelSet, forecast_series
from app.forecasting.models.hospital.calendar import WEEKDAY, YEAR_END, build_calendar
from app.forecasting.models.hospital.model import PEERS
from app.timeseries.archive import Archive
from app.timeseries.peers import MAX_SIBLINGS, PeerIndex
from tests.forecasting.builders import ORIGIN, make_history, make_inputs


def make_census(day_count, level=600, std=12, seed=0):
    rng, values = np.random.default_rng(seed), [0.0]
    for _ in range(day_count - 1):
        values.append(0.7 * values[-1] + 0.71 * rng.normal())
    return (level + std * np.array(values)).round()


def run_forecast(inputs, origin=ORIGIN, model="ensemble"):
    return forecast_series(inputs, origin, ModelSet.from_names([model])).forecasts[-1]


def test_six_weeks_of_history_give_a_christmas_dip_and_a_january_recovery():
    origin = date(2025, 12, 20)
    inputs = replace(make_inputs(make_census(42), end=origin), country="GB-ENG")
    median = run_forecast(inputs, origin).median
    assert median[4] < 0.96 * 600
    assert median[13] > median[4] + 25


def test_country_without_christmas_gets_no_dip():
    origin = date(2025, 12, 20)
    inputs = replace(make_inputs(make_census(42), end=origin), country="IL")
    assert run_forecast(inputs, origin).median.min() > 0.97 * 600


def test_calendar_aligns_the_local_weekend():
    friday = np.array([date(2025, 12, 26).toordinal()])
    assert build_calendar("IL", friday)[[WEEKDAY, YEAR_END], 0].tolist() == [5, 0]
    assert build_calendar("US", friday)[[WEEKDAY, YEAR_END], 0].tolist() == [4, 1]


def test_unit_limited_by_its_beds_has_probability_at_the_limit():
    census = make_census(120, level=19, std=2.5).clip(max=20)
    quantiles = run_forecast(make_inputs(census), model="hospital").quantiles[6]
    assert (np.rint(quantiles) == 20).sum() >= 4
    assert quantiles[-3] < 22


def test_rise_at_sibling_units_raises_the_forecast_and_later_counts_do_not():
    def run_with_sibling(sibling_values, end=ORIGIN):
        ward = make_history(make_census(120, 30, 4), site="North / A")
        archive = Archive([ward, make_history(sibling_values, site="North / B", end=end)])
        return run_forecast(archive.build_inputs(ward.key), model="hospital")

    steady = make_census(120, 200, 8, seed=1)
    baseline = run_with_sibling(steady)
    assert baseline.inputs == (PEERS,)
    rising = run_with_sibling(steady + 40 * (np.arange(120) >= 110))
    assert rising.median.mean() > baseline.median.mean()
    extended = run_with_sibling(np.r_[steady, 900, 900], ORIGIN + timedelta(2))
    assert np.array_equal(extended.quantiles, baseline.quantiles)


@pytest.mark.parametrize(
    ("sites", "expected"),
    [
        (["N / A", "N / B", "S / C"], ["N / B"]),
        (["N / A", "N / B", "N"], ["N"]),
        (["A", "B"], []),
        ([f"N / {name}" for name in "ABCDEFGHIJ"], [f"N / {name}" for name in "BCDEFG"]),
    ],
)
def test_peers_are_the_parent_or_a_bounded_number_of_siblings(sites, expected):
    keys = [SeriesKey(site, "all", "census") for site in sites]
    peers = PeerIndex([*keys, SeriesKey("N / Z", "flu", "census")]).select_peers(keys[0])
    assert [peer.site for peer in peers] == expected
    assert len(peers) <= MAX_SIBLINGS
