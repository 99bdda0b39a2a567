from datetime import date, timedelta

import numpy as np
import pytest

from app.core.series_key import SeriesKey
from app.quality.anomalies import find_flags, find_frozen_start
from app.timeseries.series import Series

START = date(2026, 1, 5)


def make_series(values, measure="census"):
    return Series(SeriesKey("North", "all", measure), START, 1, np.array(values, float))


def make_poisson_counts(level, seed=0, days=120):
    return np.random.default_rng(seed).poisson(level, days).astype(float)


def find_flag_ranges(values, measure="census"):
    flags = find_flags(make_series(values, measure))
    return [(flag.kind, (flag.first - START).days, (flag.last - START).days) for flag in flags]


@pytest.mark.parametrize("level", [0.2, 2, 20, 500])
def test_poisson_noise_is_not_flagged_at_any_level(level):
    assert [
        flag for seed in range(20) for flag in find_flag_ranges(make_poisson_counts(level, seed))
    ] == []


def test_weekly_drop_to_zero_is_not_flagged():
    assert find_flag_ranges(make_poisson_counts(60) * (np.arange(120) % 7 < 5)) == []


def test_exponential_growth_is_not_flagged():
    assert (
        find_flag_ranges(
            np.r_[make_poisson_counts(20, days=60), np.round(20 * 1.12 ** np.arange(40))]
        )
        == []
    )


@pytest.mark.parametrize("value", [2000, 0])
def test_single_outlier_is_flagged_once(value):
    values = make_poisson_counts(200)
    values[100] = value
    assert find_flag_ranges(values) == [("jump", 100, 100)]


def test_level_shift_is_flagged_on_its_first_day():
    assert find_flag_ranges(np.r_[make_poisson_counts(900), make_poisson_counts(500, days=5)]) == [
        ("jump", 120, 120)
    ]


def test_jump_threshold_scales_with_noise():
    low_noise, high_noise = (
        np.random.default_rng(0).normal(0, standard_deviation, 120)
        for standard_deviation in (1, 20)
    )
    assert find_flag_ranges(np.r_[low_noise, 30], "mobility") == [("jump", 120, 120)]
    assert find_flag_ranges(np.r_[high_noise, 30], "mobility") == []


def test_frozen_detection_depends_on_repeat_probability():
    assert find_frozen_start(
        make_series(np.r_[make_poisson_counts(300), [288] * 6])
    ) == START + timedelta(120)
    assert find_frozen_start(make_series(np.r_[make_poisson_counts(300), [288] * 6, 301])) is None
    assert find_frozen_start(make_series(np.r_[make_poisson_counts(2), [3] * 6])) is None
    assert find_frozen_start(make_series(np.r_[make_poisson_counts(5), [0] * 30])) is None


def test_a_unit_that_is_often_full_is_not_frozen():
    assert (
        find_frozen_start(make_series(np.r_[np.minimum(make_poisson_counts(32), 30), [30] * 10]))
        is None
    )


def test_a_running_total_is_named_as_the_likely_cause():
    (flag,) = find_flags(make_series(np.cumsum(make_poisson_counts(10))))
    assert flag.kind == "running_total" and "running total" in flag.message
