"""Where a series' trend changed, by PELT (Killick, Fearnhead and Eckley, 2012)."""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from app.timeseries.series import DAILY, WEEKLY, Floats, Series, interpolate_gaps

Direction = Literal["rising", "falling", "level"]

MIN_SEGMENT = {DAILY: 7, WEEKLY: 4}
# The modified BIC's penalty for a new segment's position, level, slope and variance.
PENALTY_PER_LOG_LENGTH = 5.0
MIN_SLOPE_T_STATISTIC = 3.0


@dataclass(frozen=True)
class Trend:
    """A straight stretch, with the line's height at each end."""

    first_day: date
    last_day: date
    first_value: float
    last_value: float
    direction: Direction


def detect_trends(series: Series) -> list[Trend]:
    values = _remove_weekday_effect(interpolate_gaps(series.values), series.step)
    min_segment_length = MIN_SEGMENT[series.step]
    if len(values) < min_segment_length:
        return []
    segments = []
    for start, end in pairwise([0, *find_changepoints(values, min_segment_length)]):
        segment_values, time = values[start:end], np.arange(end - start) - (end - start - 1) / 2
        slope = time @ segment_values / (time @ time)
        line = segment_values.mean() + slope * time
        standard_error = np.sqrt(
            np.sum((segment_values - line) ** 2) / (len(time) - 2) / (time @ time)
        )
        direction: Direction = "rising" if slope > 0 else "falling"
        if abs(slope) <= MIN_SLOPE_T_STATISTIC * standard_error + 1e-9:
            direction = "level"
        first, last = (series.start + timedelta(series.step * i) for i in (start, end - 1))
        segments.append(Trend(first, last, float(line[0]), float(line[-1]), direction))
    return segments


def find_changepoints(values: Floats, min_segment_length: int) -> list[int]:
    """Return the end indices of the optimal linear segments, each with its own variance (PELT)."""
    count, time = len(values), np.arange(len(values), dtype=float)
    y = (values - values.mean()) / (values.std() or 1.0)
    sums = np.pad(np.cumsum([y, time * y, y * y], axis=1), ((0, 0), (1, 0)))
    # Without a minimum variance, collinear values would have infinite likelihood.
    min_variance = max(0.05 * float(np.median(np.diff(y) ** 2)), 1e-4)
    penalty = PENALTY_PER_LOG_LENGTH * np.log(count)

    best_costs, previous = np.full(count + 1, np.inf), np.zeros(count + 1, int)
    best_costs[0] = 0
    # A pruned start remains a candidate for `min_segment_length` - 1 more steps.
    expires = np.full(count + 1, count)
    for end in range(min_segment_length, count + 1):
        starts = np.flatnonzero(
            (np.isfinite(best_costs) & (expires >= end))[: end - min_segment_length + 1]
        )
        size = end - starts
        total, moment, squares = sums[:, end, None] - sums[:, starts]
        centered_moment = moment - total * (starts + end - 1) / 2
        residual_sum_of_squares = (
            squares - total**2 / size - 12 * centered_moment**2 / (size**3 - size)
        )
        costs = best_costs[starts] + size * np.log(residual_sum_of_squares / size + min_variance)
        best_costs[end], previous[end] = costs.min() + penalty, starts[costs.argmin()]
        pruned_starts = starts[costs > best_costs[end]]
        expires[pruned_starts] = np.minimum(expires[pruned_starts], end + min_segment_length - 1)
    ends = [count]
    while previous[ends[0]]:
        ends.insert(0, int(previous[ends[0]]))
    return ends


def _remove_weekday_effect(values: Floats, step: int) -> Floats:
    if step != DAILY or len(values) < 28:
        return values
    detrended = values[3:-3] - sliding_window_view(values, 7).mean(axis=1)
    weekdays = np.arange(len(values)) % 7
    return values - (np.bincount(weekdays[3:-3], detrended) / np.bincount(weekdays[3:-3]))[weekdays]
