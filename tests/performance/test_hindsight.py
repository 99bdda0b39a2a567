"""The parts of a miss, and the scoring of warnings."""

from dataclasses import replace

import numpy as np
import pytest

from app.performance.misses import IssuedForecast, explain_miss, select_forecasts
from app.performance.site_days import SiteDays
from app.performance.warning_record import (
    is_warning,
    list_scored_pools,
    score_warnings,
)
from app.planning.capacity import Pool
from tests.planning.builders import (
    TODAY,
    get_day,
    make_assessment,
    make_key,
    make_ward,
    reconcile_wards,
)

DAYS = TODAY.toordinal() + np.arange(-30, 15)


def make_site(site="Elm", beds=25, **counts):
    arrays = {name: np.broadcast_to(values, len(DAYS)) * 1.0 for name, values in counts.items()}
    return SiteDays(make_key(site), DAYS, arrays, np.full(len(DAYS), float(beds)))


def make_forecast(level, origin=TODAY, **fields):
    ward = make_ward("Elm", counts=np.full(60, float(level)), spread=0.1, origin=origin, **fields)
    return ward.forecast


def get_effects(site):
    admissions = [make_forecast(4, measure="admissions")]
    miss = explain_miss(site, get_day(3), IssuedForecast(make_forecast(20), False), admissions)
    assert sum(part.effect for part in miss.parts) == pytest.approx(miss.error)
    return {part.name: part.effect for part in miss.parts}


def test_miss_is_attributed_to_its_causes():
    is_ahead = TODAY.toordinal() <= DAYS
    admissions, discharges = 4 + 2 * is_ahead, 4 - is_ahead
    census = 21 + np.cumsum(admissions - discharges)
    expected = {"starting_census": 1, "admissions": 8, "discharges": 4}
    assert get_effects(make_site(census=census, admissions=admissions)) == expected
    site = make_site(census=census, admissions=admissions, discharges=discharges)
    assert get_effects(site) == expected
    assert get_effects(make_site(census=census)) == {"starting_census": 1, "net_flow": 12}


@pytest.mark.parametrize("seed", range(20))
def test_parts_add_up_with_unbalanced_flows_and_gaps(seed):
    rng = np.random.default_rng(seed)
    flows = np.where(rng.random((2, len(DAYS))) < 0.1, np.nan, rng.poisson(4, (2, len(DAYS))))
    site = make_site(census=rng.poisson(20, len(DAYS)), admissions=flows[0], discharges=flows[1])
    assert sum(get_effects(site).values()) == site.census[33] - 20


def test_each_day_uses_the_latest_forecast_with_enough_lead():
    issued = [IssuedForecast(make_forecast(20, get_day(offset)), False) for offset in (-7, 0)]
    origins = {day: item.forecast.origin for day, item in select_forecasts(issued, 3).items()}
    assert (min(origins), max(origins)) == (get_day(-4), get_day(9))
    assert (origins[get_day(2)], origins[get_day(3)]) == (get_day(-7), TODAY)


def test_live_warnings_and_backtests_are_counted_separately():
    full_days = TODAY.toordinal() + np.array([-20, -3, 4, 5])
    site = make_site(census=np.where(np.isin(DAYS, full_days), 25, 20))
    issued = [
        IssuedForecast(make_forecast(20, get_day(-7)), True),
        IssuedForecast(make_forecast(30), False),
    ]
    live, backtest = score_warnings("Elm", [site], issued, 3, 0.1)
    assert (live.warnings, live.came_true, live.missed) == (7, 2, 0)
    assert live.full_days_without_forecast == 1
    assert (backtest.days, backtest.warnings, backtest.missed) == (7, 0, 1)


def test_warning_about_the_peak_is_scored_against_the_peak():
    forecasts = [make_forecast(20), make_forecast(26, measure="peak_census")]
    issued = [IssuedForecast(forecast, False) for forecast in forecasts]
    (record, *_) = score_warnings("Elm", [make_site(census=20, peak_census=25)], issued, 3, 0.1)
    assert record.warnings == record.came_true == 7


@pytest.mark.parametrize("measure", [None, "peak_census", "boarders"])
def test_probability_matches_the_outlook(measure):
    wards = [make_ward("Elm", 20, to=26)]
    if measure:
        wards.append(make_ward("Elm", 24 if measure == "peak_census" else 3, measure=measure))
    risk = make_assessment(wards, {"Elm": 26}).risks[make_key("Elm")]
    forecasts = list(reconcile_wards(wards).values())
    for day, probability in zip(risk.days, risk.full.daily_probability, strict=True):
        assert is_warning(forecasts, day, 26, probability - 0.02)
        assert not is_warning(forecasts, day, 26, probability + 0.02)


def test_pools_replace_their_members_and_hospital():
    sites = {path: make_site(path, census=20) for path in ("N", "N / A", "N / B", "N / C", "N / D")}
    sites["N / W"] = replace(make_site("N / W", census=20), is_weekly=True)
    pools = [Pool("Inside", ("N / A", "N / B")), Pool("Shared", ("N / D", "S / E"))]
    assert [pool.name for pool in list_scored_pools(sites, pools)] == ["Inside", "N / C"]
