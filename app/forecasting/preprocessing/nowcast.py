"""Learns from past revisions how incomplete the newest counts are, and corrects them."""

from dataclasses import replace
from datetime import date

import numpy as np

from app.timeseries.series import DAILY, WEEKLY, History, Series

NEWEST_STEPS = {DAILY: 10, WEEKLY: 3}
TRAINING_STEPS = {DAILY: 56, WEEKLY: 26}
SETTLING_STEPS = {DAILY: 7, WEEKLY: 2}
# Counts as this many past days that were never revised.
PRIOR_STEPS = 1.0
MIN_NOTED_RATIO = 1.02


def apply_nowcast(series: Series, history: History, origin: date) -> tuple[Series, tuple[str, ...]]:
    """Each new value times the growth that earlier values showed after reaching its age."""
    step = series.step
    span = NEWEST_STEPS[step] + SETTLING_STEPS[step] + TRAINING_STEPS[step]
    recent = history.days > series.last_day.toordinal() - step * span
    days, known_on, reported = (
        history.days[recent],
        history.known_on[recent],
        history.values[recent],
    )
    if not (np.diff(days) == 0).any() or not (series.values[np.isfinite(series.values)] >= 0).all():
        return series, ()

    values = series.values.copy()
    for steps_back in range(min(NEWEST_STEPS[step], len(values))):
        day = series.last_day.toordinal() - step * steps_back
        known_at_age = (known_on - days <= origin.toordinal() - day) & np.isfinite(reported)
        known_at_age &= days <= day - step * SETTLING_STEPS[step]
        # Reversed, so that `unique` finds each day's last revision by that age.
        past_days, latest_indices = np.unique(days[known_at_age][::-1], return_index=True)
        early, final = reported[known_at_age][::-1][latest_indices], series.get_values_at(past_days)
        usable = final > 0
        if usable.sum() >= 3:
            values[-1 - steps_back] *= _estimate_revision_ratio(
                early[usable], final[usable], (day - past_days[usable]) / span / step
            )
    if values[-1] <= MIN_NOTED_RATIO * series.values[-1]:
        return replace(series, values=values), ()
    rise = values[-1] / series.values[-1] - 1
    note = f"Late reports usually add {rise:.0%} to the newest count. The forecast allows for that."
    return replace(series, values=values), (note,)


def _estimate_revision_ratio(early: np.ndarray, final: np.ndarray, age: np.ndarray) -> float:
    """Return a weighted ratio of `final` to `early`, winsorized to ignore one-off corrections."""
    ratios = np.log((final + 0.5) / (early.clip(0) + 0.5))
    ratios = ratios.clip(*np.quantile(ratios, [0.2, 0.8], method="nearest"))
    weights = np.sqrt(final) * np.exp(-2 * age)
    return float(np.exp(weights @ ratios / (weights.sum() + PRIOR_STEPS * weights.mean())))
