from datetime import time

import numpy as np
import pytest

from app.core.series_key import SeriesKey
from app.timeseries.hourly import DAY, HOUR, Readings
from app.timeseries.hourly_aggregation import derive_daily_values


@pytest.mark.parametrize(("measure", "expected"), [("boarders", 9), ("census", 1)])
def test_daily_boarders_are_the_peak_and_census_is_the_last_reading(measure, expected):
    hours = np.arange(1, 25)
    readings = Readings(20_000 * DAY + hours * HOUR, np.where(hours == 8, 9.0, 1.0))
    key = SeriesKey("North", "all", measure)

    daily_values = derive_daily_values(key, readings, "UTC", time(0), 20_002 * DAY)

    assert daily_values[key].tolist() == [expected]
