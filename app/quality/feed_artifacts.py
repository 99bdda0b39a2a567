"""Detects values that a feed produced but nobody counted: filler zeros and weekly totals."""

import numpy as np

from app.timeseries.series import WEEKLY, Floats, Ordinals

BASELINE_STEPS = 56
# A unit with fewer patients can empty by chance, and one below LARGE_COUNT can close for a while.
MIN_BUSY_COUNT, LARGE_COUNT = 10, 50
MIN_OPEN_MEDIAN, MAX_SETTLED_RATIO = 4, 2.5
# The plausible ratios of a weekly total to the earlier daily mean.
MIN_WEEK_RATIO, MAX_WEEK_RATIO = 3.5, 14.0


def find_zero_runs(values: Floats) -> list[tuple[int, int]]:
    """Return the start and stop index of each run of zeros."""
    edges = np.flatnonzero(np.diff(np.r_[False, values == 0, False]))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def find_weekly_zero_runs(values: Floats) -> list[tuple[int, int]]:
    """Return the runs of zeros that start a week before or after another, as on a schedule."""
    runs = find_zero_runs(values)
    starts = {start for start, _ in runs}
    return [run for run in runs if not starts.isdisjoint((run[0] - WEEKLY, run[0] + WEEKLY))]


def find_placeholder_runs(values: Floats) -> list[tuple[int, int]]:
    """Return the runs of zeros that abruptly follow consistently high values.

    An isolated interior zero is left to outlier removal.
    """
    runs: list[tuple[int, int]] = []
    is_counted = np.ones(len(values), bool)
    weekly_starts = {start for start, _ in find_weekly_zero_runs(values)}
    for start, stop in find_zero_runs(values):
        is_trailing = stop == len(values)
        threshold = MIN_BUSY_COUNT if is_trailing else LARGE_COUNT
        if not start or values[start - 1] < threshold or start in weekly_starts:
            continue
        baseline = values[:start][is_counted[:start]][-BASELINE_STEPS:]
        # Fewer than a week of values cannot rule out a unit that closes at weekends.
        has_baseline = len(baseline) >= WEEKLY or baseline.min() >= LARGE_COUNT
        if not (has_baseline and baseline.all() and baseline[-WEEKLY:].min() >= threshold):
            continue
        if is_trailing or values[stop] >= baseline[-1] / 2:
            is_counted[start:stop] = False
            if is_trailing or stop - start > 1:
                runs.append((start, stop))
    return runs


def count_zeros_before_opening(values: Floats) -> int:
    """Return the length of a leading run of zeros after which the unit is steadily in use."""
    runs = find_zero_runs(values)
    if not runs or runs[0][0] or runs[0][1] == len(values):
        return 0
    length = runs[0][1]
    longest_later_run = max((stop - start for start, stop in runs[1:]), default=1)
    following = values[length:]
    if length <= 2 * longest_later_run or np.median(following) < MIN_OPEN_MEDIAN:
        return 0
    # An epidemic's zeros are real: unlike a unit that has filled, it keeps rising and falling.
    settled = following[min(3 * WEEKLY, len(following) // 2) :]
    means = np.convolve(settled, np.ones(min(WEEKLY, len(settled))), "valid")
    return length if means.max() <= MAX_SETTLED_RATIO * means.min() else 0


def find_weekly_totals(days: Ordinals, values: Floats) -> Ordinals:
    """Return the indices of the weekly totals that end a daily flow, with or without zeros
    between them.
    """
    indices = np.flatnonzero(values)
    gaps = np.abs(np.diff(days[indices]))
    irregular = np.flatnonzero((gaps < WEEKLY - 1) | (gaps > 3 * WEEKLY))
    if not len(irregular):
        return indices[:0]
    totals = indices[irregular[-1] + 1 :]
    daily = slice(max(indices[irregular[-1]] - 13, 0), indices[irregular[-1]] + 1)
    daily_days, daily_values = days[daily], values[daily]
    if len(daily_days) < 5 or np.median(np.abs(np.diff(daily_days))) > 1:
        return indices[:0]
    daily_mean = daily_values.mean()
    has_lone_total = len(totals) == 2 and values[totals[0]] < MIN_WEEK_RATIO * daily_mean
    if values[totals[0]] < MIN_WEEK_RATIO * daily_mean:
        totals = totals[1:]
    if not (len(totals) > 1 or has_lone_total) or np.mean(daily_values > 0) < 0.7:
        return indices[:0]
    is_weekly = MIN_WEEK_RATIO <= np.median(values[totals[:3]]) / daily_mean <= MAX_WEEK_RATIO
    return totals if is_weekly and abs(days[-1] - days[totals[-1]]) < WEEKLY else indices[:0]
