from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest

from app.core.series_key import SeriesKey
from app.forecasting.forecast import MEDIAN, NORMAL_SCORES, Forecast
from app.forecasting.intraday.daily_update import update_daily_forecast
from app.forecasting.intraday.model import SiteInputs, SiteModel, add_totals
from app.patients.hourly_counts import UnitStays
from app.timeseries.hourly import DAY, HOUR, Readings
from tests.support.hourly_data import NOW, simulate_readings, simulate_stays

TIMESTAMP = int(NOW.timestamp())
READINGS = simulate_readings()


def forecast_site(readings, now=TIMESTAMP, measure="census", name="Ward", stays=None):
    return SiteModel(SiteInputs(name, readings, stays=stays), now).forecast_measure(measure)


@pytest.mark.parametrize("measure", ["census", "admissions", "discharges"])
def test_later_readings_and_stays_do_not_change_a_forecast(measure):
    origin = TIMESTAMP // HOUR * HOUR - 5 * DAY
    starts, ends = simulate_stays()
    is_known = starts <= origin
    all_stays = UnitStays(starts, ends, starts < 0)
    known_stays = UnitStays(
        starts[is_known], np.where(ends > origin, 2**40, ends)[is_known], starts[is_known] < 0
    )
    known = {name: readings.filter_until(origin) for name, readings in READINGS.items()}
    np.testing.assert_array_equal(
        forecast_site(READINGS, origin, measure, stays=all_stays).quantiles,
        forecast_site(known, origin, measure, stays=known_stays).quantiles,
    )


def test_intervals_cover_and_the_median_beats_the_last_count():
    readings = simulate_readings(days=140)
    errors, flat_errors, hits = [], [], []
    for origin in range(TIMESTAMP - 100 * DAY, TIMESTAMP - 2 * DAY, 47 * HOUR):
        forecast = forecast_site(readings, origin)
        observed = readings["census"].get_values_at(forecast.times)
        errors += list(abs(forecast.median - observed))
        flat_errors += list(abs(forecast.last_value - observed))
        hits += list(
            (forecast.quantiles[:, 3] <= observed) & (observed <= forecast.quantiles[:, -4])
        )
    assert np.mean(errors) < 0.8 * np.mean(flat_errors)
    assert 0.72 < np.mean(hits) < 0.88


@pytest.mark.parametrize("seed", range(30))
def test_any_subset_of_readings_gives_ordered_quantiles(seed):
    random = np.random.default_rng(seed)
    count, scale = random.choice([1, 2, 5, 30, 400]), random.choice([0, 1, 500])
    times, _ = READINGS["census"]
    indices = np.unique(
        [*random.choice(len(times), count - 1), len(times) - random.integers(1, 45)]
    )
    readings = {
        name: Readings(times[indices], scale * item.values[indices])
        for name, item in READINGS.items()
    }
    for measure in readings:
        forecast = forecast_site(readings, measure=measure)
        assert forecast.quantiles.shape == (48, 23)
        assert np.isfinite(forecast.paths).all()
        assert forecast.quantiles.min() >= 0
        assert (np.diff(forecast.quantiles) >= 0).all()


def test_late_readings_widen_the_range_and_keep_the_hours():
    fresh = forecast_site(READINGS)
    late = forecast_site({"census": READINGS["census"].filter_until(TIMESTAMP - 10 * HOUR)})
    assert (late.times == fresh.times).all()
    assert np.ptp(late.quantiles[0]) > 2 * np.ptp(fresh.quantiles[0])
    assert forecast_site(READINGS, TIMESTAMP + 3 * DAY) is None


def test_totals_add_paths_and_keep_correlation():
    units = {name: forecast_site(READINGS, name=name) for name in ("North / A", "North / B")}
    first, second = (forecast.paths for forecast in units.values())
    np.testing.assert_allclose(add_totals(units)["North"].paths, first + second)
    assert np.corrcoef(first[12], second[12])[0, 1] > 0.85
    assert "North" not in add_totals(units, ["North / C"])


def test_bookings_and_waiting_patients_raise_the_forecast():
    starts, ends = simulate_stays()
    stays = UnitStays(starts, ends, (starts % DAY // HOUR == 11))
    base = forecast_site(READINGS, stays=stays).median
    booked = forecast_site(READINGS, stays=replace(stays, bookings={NOW.toordinal(): 9})).median
    waiting = forecast_site(READINGS, stays=replace(stays, excess_waiting=6)).median
    assert booked[0] == pytest.approx(base[0], abs=0.1)
    assert 7 < booked[3] - base[3] < 9
    assert 4 < waiting[11] - base[11] < 6


def test_daily_update_matches_the_hourly_forecast_and_fades():
    day = date(2026, 3, 10)
    quantiles = 50 + np.sqrt(np.arange(1, 15) ** 0.7)[:, None] * NORMAL_SCORES
    daily = Forecast(
        SeriesKey("North", "all", "census"), "ensemble", day, day - timedelta(1), 50, 1, quantiles
    )
    updated = update_daily_forecast(daily, day, 56 + NORMAL_SCORES / 2)
    assert updated.quantiles[0, MEDIAN] == 56
    assert (np.diff(updated.median) < 0).all()
    assert updated.median[-1] < 51
    repeated = update_daily_forecast(updated, day, 56 + NORMAL_SCORES / 2)
    np.testing.assert_allclose(repeated.quantiles, updated.quantiles)
