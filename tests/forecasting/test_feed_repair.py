from datetime import date

import numpy as np
import pytest

from app.core.series_key import SeriesKey
from app.forecasting.preprocessing.feed_repair import repair_feed_artifacts
from app.timeseries.series import DAILY, Series


def repair_values(values, measure="census"):
    key = SeriesKey("North", "all", measure)
    series = Series(key, date(2025, 3, 3), DAILY, np.array(values, float))
    series, notes = repair_feed_artifacts(series)
    return series.values[np.isfinite(series.values)].tolist(), len(notes)


def test_trailing_zeros_of_a_large_unit_are_held_back():
    assert repair_values([200] * 9 + [0] * 3) == ([200] * 9, 1)


@pytest.mark.parametrize("values", [[20] * 9 + [0] * 3, [200] * 9 + [0] * 8])
def test_closure_is_unchanged(values):
    assert repair_values(values) == (values, 0)


@pytest.mark.parametrize("filler", [np.nan, 0])
def test_weekly_totals_become_daily_means(filler):
    values = [20] * 14 + ([filler] * 6 + [147]) * 2
    assert repair_values(values, "admissions") == ([20] * 14 + [21, 21], 1)
