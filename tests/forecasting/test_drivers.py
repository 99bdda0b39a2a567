from datetime import date

import numpy as np

from app.forecasting.forecast import Forecast
from app.forecasting.inspection.drivers import DESCRIPTIONS, describe_drivers
from app.forecasting.model import compute_normal_quantiles
from app.forecasting.models.registry import MODEL_NAMES
from tests.forecasting.builders import ORIGIN, make_history

# From Sunday to Saturday, which is the origin's weekday.
WEEK = [90, 100, 104, 110, 104, 100, 95]


def render_drivers(counts, median, holidays=()):
    series = make_history(counts).to_latest_series()
    quantiles = compute_normal_quantiles(np.array(median, float), np.ones(len(median)))
    forecast = Forecast(series.key, "seasonal", ORIGIN, ORIGIN, counts[-1], 1, quantiles)
    return " ".join(describe_drivers(forecast, {}, series, dict(holidays)))


def test_every_model_is_described():
    assert DESCRIPTIONS.keys() == set(MODEL_NAMES)


def test_weekday_effect_is_reported_only_if_forecast_has_it():
    assert "Wednesdays usually run about 20 above Sundays" in render_drivers(WEEK * 9, WEEK * 2)
    assert "usually run" not in render_drivers(WEEK * 9, [95] * 14)


def test_steady_rise_is_reported_as_trend_not_seasonality():
    text = render_drivers(list(range(100, 170)), range(170, 184))
    assert "averaged 166, against 159 the week before" in text and "average 173" in text
    assert "usually run" not in text


def test_only_holidays_ahead_are_named_and_three_days_of_counts_claim_no_trend():
    holidays = {date(2024, 3, 1): "St David's Day", date(2024, 3, 29): "Good Friday"}
    text = render_drivers([5, 6, 5], [5] * 14, holidays)
    assert "Good Friday falls on Fri 29 Mar" in text
    assert "David" not in text and "averaged" not in text
