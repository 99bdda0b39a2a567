"""Prepares a snapshot for the models: removes outliers, nowcasts, and rescales across breaks.

Only the models' inputs change. Stored and displayed values stay as reported.
"""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from app.core.series_key import DEFAULT_HORIZON_DAYS, FORECAST_MEASURES, LEVEL_MEASURES, PEAK_CENSUS
from app.forecasting.preprocessing.feed_repair import repair_feed_artifacts
from app.forecasting.preprocessing.holiday_detection import detect_country
from app.forecasting.preprocessing.nowcast import apply_nowcast
from app.timeseries.calendar import get_holiday_names
from app.timeseries.series import DAILY, Floats, Series, interpolate_gaps
from app.timeseries.snapshot import Snapshot

MAX_HISTORY_DAYS = 4 * 364
NOISE_STEPS = 28
NOISE_MULTIPLE = 5.0
# An outlier must also differ from its neighbours by these ratios.
LEVEL_DROP, FLOW_DROP, SPIKE = 0.7, 0.5, 2.5
BREAK_STEPS = 14


def clean_snapshot(snapshot: Snapshot) -> tuple[Snapshot, tuple[str, ...]]:
    """The snapshot that models fit on, and a sentence for each change that a reader should know."""
    inputs = snapshot.inputs
    target = snapshot.target.tail(MAX_HISTORY_DAYS // snapshot.target.step)
    target, notes = apply_nowcast(target, inputs.target, snapshot.origin)
    target, repair_notes = repair_feed_artifacts(target)
    notes += repair_notes
    for day in sorted(inputs.breaks):
        if target.start < day <= target.last_day:
            target = _rescale_before_break(target, day)
            notes += (f"The level restarts on {_format_date(day)}, when the unit changed.",)
    filtered = _remove_outliers(target)
    if filtered.last_day < target.last_day:
        notes += (
            f"The count of {snapshot.target.values[-1]:,.0f} on "
            f"{_format_date(target.last_day)} is far "
            "from the days before it and may be partial or mistyped. It is held back until the "
            "next count confirms it.",
        )
    if inputs.country is None and (country := detect_country(filtered)):
        inputs = replace(inputs, country=country)
        horizon_end = snapshot.origin + timedelta(DEFAULT_HORIZON_DAYS)
        if get_holiday_names(country, snapshot.origin, horizon_end):
            notes += (
                f"No country is set. Past counts dip on the public holidays of {country}, so the "
                "forecast allows for the coming one.",
            )
    histories = {history.key: history for history in inputs.related}
    related = []
    for series in snapshot.related:
        series = series.tail(MAX_HISTORY_DAYS // series.step)
        series, _ = apply_nowcast(series, histories[series.key], snapshot.origin)
        is_count = series.key.measure in FORECAST_MEASURES
        related.append(_remove_outliers(series) if is_count else series)
    return replace(snapshot, target=filtered, related=tuple(related), inputs=inputs), notes


def detect_outliers(values: Floats, step: int, is_level: bool) -> NDArray[np.bool_]:
    """Flag isolated values far outside the series' noise. A change lasting two steps is not
    flagged.
    """
    if len(values) < 8:
        return np.zeros(len(values), bool)
    filled = interpolate_gaps(values).clip(0)
    root = np.sqrt(filled + 0.375)
    changes = np.pad(np.abs(np.diff(root)), (NOISE_STEPS, 0), mode="median")
    quartile_index = 3 * NOISE_STEPS // 4
    typical = np.partition(sliding_window_view(changes, NOISE_STEPS), quartile_index)[
        :, quartile_index
    ]
    threshold = NOISE_MULTIPLE * np.maximum(typical / 1.15, 0.3 if is_level else 0.5)

    before, after = np.r_[filled[1], filled[:-1]], np.r_[filled[1:], filled[-2]]
    references = [before, after]
    if step == DAILY:
        # A ward that empties every Sunday is not misreporting.
        references += [np.r_[before[:lag], filled[:-lag]] for lag in (7, 14) if lag < len(filled)]
    low, high = np.min(references, axis=0), np.max(references, axis=0)
    dropped = filled < (LEVEL_DROP if is_level else FLOW_DROP) * low
    dropped &= np.sqrt(low + 0.375) - root > threshold
    spiked = (filled > SPIKE * high) & (root - np.sqrt(high + 0.375) > 2 * threshold)
    if step != DAILY:
        # An outbreak can triple in a week, so a rise in the newest week is never flagged.
        spiked[-1] = False
    return (dropped | spiked) & np.isfinite(values)


def _remove_outliers(series: Series) -> Series:
    is_outlier = detect_outliers(
        series.values, series.step, series.key.measure in (*LEVEL_MEASURES, PEAK_CENSUS)
    )
    is_outlier[0] = False
    values = np.where(is_outlier, np.nan, series.values)
    return replace(series, values=values[: np.flatnonzero(np.isfinite(values))[-1] + 1])


def _rescale_before_break(series: Series, day: date) -> Series:
    """Scale values before `day` to the level after it, which preserves their seasonality."""
    split = int(np.searchsorted(series.ordinals, day.toordinal()))
    filled = interpolate_gaps(series.values)
    after = filled[split : split + BREAK_STEPS].mean()
    before = filled[max(split - BREAK_STEPS, 0) : split].mean()
    if not before:
        return series.tail(len(filled) - split)
    scaled = np.round(series.values[:split] * after / before)
    return replace(series, values=np.r_[scaled, series.values[split:]])


def _format_date(day: date) -> str:
    return f"{day.day} {day:%b %Y}"
