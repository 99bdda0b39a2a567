"""Prepares a series for the long-range model: masks bad days and stabilises the variance."""

from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from app.core.errors import ModelFitError
from app.core.series_key import LEVEL_MEASURES
from app.forecasting.preprocessing.cleaning import detect_outliers
from app.timeseries.series import DAILY, Floats, Ordinals, Series

MIN_OBSERVED_DAYS = 28
MAX_HISTORY_DAYS = 5 * 364
PANDEMIC_START, PANDEMIC_END = date(2020, 3, 1).toordinal(), date(2022, 6, 30).toordinal()
# Anscombe's offset, with which the square root of a Poisson count has nearly constant variance.
_OFFSET = 3 / 8
_CLOSURE_FRACTION, _MIN_MEDIAN_FOR_CLOSURE = 0.2, 8


@dataclass(frozen=True, eq=False)
class TransformedHistory:
    """`values` are scaled square roots, on which 0.01 is about 1% of the recent mean count."""

    days: Ordinals
    values: Floats
    scale: float
    breaks: tuple[int, ...]

    def to_counts(self, values: Floats) -> Floats:
        return np.maximum(self.scale * (1 + values / 2).clip(0) ** 2 - _OFFSET, 0)

    @property
    def usable_day_count(self) -> int:
        """The number of observed days that inform the annual cycle."""
        return int((np.isfinite(self.values) & ~is_pandemic(self.days)).sum())


def is_pandemic(days: Ordinals) -> NDArray[np.bool_]:
    return (days >= PANDEMIC_START) & (days <= PANDEMIC_END)


def transform_history(series: Series, breaks: tuple[date, ...] = ()) -> TransformedHistory:
    """Raise ModelFitError unless `series` is daily with `MIN_OBSERVED_DAYS` observations."""
    if series.step != DAILY:
        raise ModelFitError("A long-range forecast needs daily counts, and these are weekly.")
    series = series.tail(MAX_HISTORY_DAYS)
    is_outlier = detect_outliers(series.values, DAILY, series.key.measure in LEVEL_MEASURES)
    counts = _mask_closures(np.where(is_outlier, np.nan, series.values).clip(0))
    observed = counts[np.isfinite(counts)]
    if len(observed) < MIN_OBSERVED_DAYS:
        raise ModelFitError(f"A long-range forecast needs {MIN_OBSERVED_DAYS} days of counts.")
    scale = float(observed[-364:].mean()) + _OFFSET
    values = 2 * (np.sqrt((counts + _OFFSET) / scale) - 1)
    return TransformedHistory(
        series.ordinals, values, scale, tuple(day.toordinal() for day in breaks)
    )


def _mask_closures(counts: Floats) -> Floats:
    """Replace near-empty days with NaN, unless they continue to the end of the series."""
    # By weekday, so that a five-day ward keeps its empty weekends.
    medians = np.zeros(len(counts))
    for offset in range(7):
        same_weekday = counts[offset::7]
        if np.isfinite(same_weekday).any():
            medians[offset::7] = np.nanmedian(same_weekday)
    is_empty = (counts < _CLOSURE_FRACTION * medians) & (medians >= _MIN_MEDIAN_FOR_CLOSURE)
    is_open = np.isfinite(counts) & ~is_empty & (medians >= _MIN_MEDIAN_FOR_CLOSURE)
    if is_open.any():
        is_empty[np.flatnonzero(is_open)[-1] :] = False
    return np.where(is_empty, np.nan, counts)
