from datetime import date, timedelta

import numpy as np
import pytest

from app.core.series_key import SeriesKey
from app.forecasting.forecast import Forecast, Weight
from app.store.db.schema import get_utc_now
from app.store.forecasts.forecasts import list_origins, read_latest_forecasts, read_past_forecasts
from app.store.forecasts.retention import delete_expired_runs
from app.store.forecasts.runs import list_recent_runs
from tests.store.builders import load_observations, make_observations, publish_forecasts

NORTH = SeriesKey("North", "all", "census")
DAY = date(2024, 3, 31)


def make_forecast(level, origin=DAY, model="ensemble", **details):
    quantiles = level + np.tile(np.arange(23.0) - 11, (14, 1))
    return Forecast(NORTH, model, origin, origin, 50.0, 1, quantiles, **details)


def get_medians(issued):
    return [stored.forecast.median[0] for stored in issued]


@pytest.fixture(autouse=True)
def north(connection, settings):
    load_observations(connection, settings, make_observations([50]))


def test_forecast_round_trips(connection):
    expected = make_forecast(60, inputs=("icu",), notes=("Late.",), weights=(Weight("flat", 1.0),))
    publish_forecasts(connection, [expected])

    [issued] = read_latest_forecasts(connection, *NORTH)
    assert np.array_equal(issued.forecast.quantiles, expected.quantiles)
    assert vars(issued.forecast) | {"quantiles": 0} == vars(expected) | {"quantiles": 0}
    assert issued.issued_at.utcoffset() == timedelta(0)


def test_failed_model_has_no_current_forecast(connection):
    publish_forecasts(connection, [make_forecast(60), make_forecast(61, model="vecm")])
    publish_forecasts(connection, [make_forecast(70), make_forecast(71, model="flat")])

    assert get_medians(read_latest_forecasts(connection, model=None)) == [70, 71]


def test_backtest_does_not_replace_live_forecast(connection):
    earlier_origin = DAY - timedelta(7)
    publish_forecasts(connection, [make_forecast(60)])
    publish_forecasts(connection, [make_forecast(61)])
    publish_forecasts(
        connection, [make_forecast(80), make_forecast(81, earlier_origin)], live=False
    )

    assert get_medians(read_latest_forecasts(connection)) == [61]
    assert get_medians(read_past_forecasts(connection, *NORTH)) == [81, 61]
    assert get_medians(read_past_forecasts(connection, live=False, start=DAY)) == [80]
    assert list_origins(connection, NORTH) == [earlier_origin, DAY]


def test_expired_runs_are_deleted_unless_current(connection):
    publish_forecasts(connection, [make_forecast(60, DAY - timedelta(1))])
    publish_forecasts(connection, [make_forecast(61)])
    delete_expired_runs(connection, before=get_utc_now() - timedelta(1))
    assert get_medians(read_past_forecasts(connection)) == [60, 61]

    delete_expired_runs(connection, before=get_utc_now())
    assert get_medians(read_past_forecasts(connection)) == [61]
    assert len(list_recent_runs(connection)) == 1
