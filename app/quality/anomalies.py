"""Detects valid but anomalous values, relative to the series' own noise. They are flagged, never
quarantined.
"""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from app.core.series_key import FORECAST_MEASURES
from app.timeseries.series import DAILY, Floats, Series

NOISE_STEPS = 56
MIN_NOISE_STEPS = 10
JUMP_MULTIPLE = 6.0
# A jump must also be large for the level, or a steady 900-bed hospital would be flagged for 20.
MIN_JUMP_FRACTION = 0.25
MIN_FROZEN_STEPS = 4
FROZEN_PROBABILITY_THRESHOLD = 1e-4
RUNNING_TOTAL_DAYS = 56
MIN_RUNNING_TOTAL_RISES = 20


class Oddity(StrEnum):
    JUMP = "jump"
    FROZEN = "frozen"
    RUNNING_TOTAL = "running_total"


@dataclass(frozen=True)
class Flag:
    kind: Oddity
    first: date
    last: date
    message: str


def find_flags(series: Series) -> list[Flag]:
    """Return the flags of `series`, oldest first."""
    flags = [
        *_detect_jumps(series),
        *_detect_frozen_runs(series),
        *filter(None, [detect_running_total(series)]),
    ]
    return sorted(flags, key=lambda flag: flag.last)


def find_frozen_start(series: Series) -> date | None:
    """Return the first day of an ongoing, statistically improbable run of repeated values."""
    ongoing = [flag.first for flag in _detect_frozen_runs(series) if flag.last == series.last_day]
    return ongoing[0] if ongoing else None


def detect_running_total(series: Series) -> Flag | None:
    """Flag a patient count that has not decreased for weeks, which is probably cumulative."""
    days, values = _drop_missing(series)
    decrease_indices = np.flatnonzero(np.diff(values) < 0)
    start = decrease_indices[-1] + 1 if len(decrease_indices) else 0
    increase_count = np.count_nonzero(np.diff(values[start:]))
    # A real wave can climb for a month, but then the series has usually fallen before.
    is_long_enough = start == 0 or days[-1] - days[start] >= RUNNING_TOTAL_DAYS * series.step
    is_count = series.key.measure in FORECAST_MEASURES
    if not (is_count and is_long_enough and increase_count >= MIN_RUNNING_TOTAL_RISES):
        return None
    message = (
        f"It has risen {increase_count} times and never fallen, "
        f"so it may be a running total instead of "
        "each day's count."
    )
    return Flag(Oddity.RUNNING_TOTAL, _to_date(days[start]), _to_date(days[-1]), message)


def _detect_jumps(series: Series) -> list[Flag]:
    days, values = _drop_missing(series)
    if len(values) <= MIN_NOISE_STEPS + 1:
        return []
    is_count = series.key.measure in FORECAST_MEASURES
    # The Anscombe transform makes a count's noise constant across levels, at about 0.5 or more.
    scaled = np.sqrt(values.clip(0) + 0.375) if is_count else values
    changes = np.abs(np.diff(scaled))
    windows = sliding_window_view(np.pad(changes, (NOISE_STEPS, 0), mode="wrap"), NOISE_STEPS)[:-1]
    upper_quartile = 3 * NOISE_STEPS // 4
    noise = np.partition(windows, upper_quartile)[:, upper_quartile] / 1.15
    threshold = JUMP_MULTIPLE * (noise.clip(0.3) if is_count else np.where(noise, noise, np.inf))
    # Scale the threshold by the square root of the gap length, as for a random walk.
    threshold = threshold * np.sqrt(np.diff(days) / series.step)
    is_jump = (changes > threshold) & (
        np.abs(np.diff(values)) > MIN_JUMP_FRACTION * np.abs(values[:-1])
    )

    change_by_day = dict(zip(days[1:].tolist(), np.diff(scaled).tolist(), strict=True))
    flags = []
    last_flagged_index = -1
    for index in (np.flatnonzero(is_jump) + 1).tolist():
        day = int(days[index])
        # Do not flag the reversal of a spike, or a change that recurs weekly.
        is_reversal = (
            last_flagged_index == index - 1
            and abs(scaled[index] - scaled[index - 2]) < threshold[index - 1]
        )
        adjacent_week_change = (
            change_by_day.get(day - 7, change_by_day.get(day + 7, 0)) if series.step == DAILY else 0
        )
        if not is_reversal and not 0.5 < adjacent_week_change / change_by_day[day] < 2:
            last_flagged_index = index
            message = (
                f"It {'rose' if values[index] > values[index - 1] else 'fell'} from "
                f"{values[index - 1]:,.7g} to {values[index]:,.7g}, far more than it usually moves."
            )
            flags.append(Flag(Oddity.JUMP, _to_date(day), _to_date(day), message))
    return flags


def _detect_frozen_runs(series: Series) -> list[Flag]:
    """Runs of zeros are not flagged: a cohort can be absent for months."""
    days, values = _drop_missing(series)
    has_changed = np.diff(values) != 0
    starts = np.r_[0, np.flatnonzero(has_changed) + 1]
    lengths = np.diff(starts, append=len(values))
    flags = []
    for start, length in np.c_[starts, lengths][lengths >= MIN_FROZEN_STEPS]:
        preceding_values = values[max(start - NOISE_STEPS, 0) : start + 1]
        if len(preceding_values) <= MIN_NOISE_STEPS or values[start] == 0:
            continue
        repeats = np.diff(preceding_values) == 0
        # Repeats of this value are more probable if it is small, or if the unit is often full.
        repeats_at_value = repeats[preceding_values[:-1] == values[start]]
        repeat_probability = max(
            (repeats.sum() + 1) / (len(repeats) + 2),
            repeats_at_value.sum() / (len(repeats_at_value) + 1),
        )
        if series.key.measure in FORECAST_MEASURES:
            repeat_probability = max(repeat_probability, 1 / np.sqrt(abs(values[start]) + 1))
        if repeat_probability ** (length - 1) < FROZEN_PROBABILITY_THRESHOLD:
            unit = "days" if series.step == DAILY else "weeks"
            message = f"It stayed at exactly {values[start]:,.7g} for {length} {unit}. "
            is_full = (
                values[start] >= preceding_values.max() and series.key.measure in FORECAST_MEASURES
            )
            message += f"The {'unit may be full, or the ' if is_full else ''}feed may be stuck."
            last = _to_date(days[start + length - 1])
            flags.append(Flag(Oddity.FROZEN, _to_date(days[start]), last, message))
    return flags


def _drop_missing(series: Series) -> tuple[np.ndarray, Floats]:
    is_finite = np.isfinite(series.values)
    return series.ordinals[is_finite], series.values[is_finite]


def _to_date(ordinal: int) -> date:
    return date.fromordinal(int(ordinal))
