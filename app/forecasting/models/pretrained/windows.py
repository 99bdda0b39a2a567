"""Batches of aligned histories, the input of both training and forecasting."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.core.series_key import FORECAST_MEASURES
from app.timeseries.series import DAILY, WEEKLY, Floats, Ordinals

ROLES = (*FORECAST_MEASURES, "signal")
SIGNAL = ROLES.index("signal")
TARGET_WEEKS, COVARIATE_WEEKS = 56, 20
# The longest horizon, plus the longest that counts may be late and a day held back.
STEPS_AHEAD = {DAILY: 50, WEEKLY: 10}


def get_role_index(measure: str) -> int:
    """Return the index of `measure` in `ROLES`. Any other measure is a generic signal."""
    return ROLES.index(measure) if measure in ROLES else SIGNAL


@dataclass(frozen=True, eq=False)
class Windows:
    """A row for each forecast. Every history ends on that row's `last_day`; gaps are NaN."""

    step: int
    last_day: Ordinals
    target: Floats
    """(rows, steps in TARGET_WEEKS)"""
    role: NDArray[np.integer]
    covariates: Floats
    """(rows, covariates, steps in COVARIATE_WEEKS); all NaN where a row has fewer."""
    covariate_roles: NDArray[np.integer]
    holidays: Floats
    """(rows, 2 + steps ahead): 1 on a holiday, from the step before the last day onwards."""

    @property
    def steps_per_week(self) -> int:
        return 7 // self.step


class Scale(NamedTuple):
    """Maps counts to the network's units: change in log count, over its usual weekly change."""

    offset: Floats
    anchor: Floats
    spread: Floats

    def encode_counts(self, counts: Floats) -> Floats:
        return (np.log(counts + self.offset) - self.anchor) / self.spread

    def decode_counts(self, changes: Floats) -> Floats:
        return np.exp(self.anchor + self.spread * changes) - self.offset


def compute_finite_mean(values: Floats | NDArray[np.bool_], prior_count: float = 1e-6) -> Floats:
    """Return the mean of finite values over the last axis, shrunk by `prior_count` zeros."""
    is_finite = np.isfinite(values)
    total = np.where(is_finite, values, 0).sum(axis=-1)
    return total / (is_finite.sum(axis=-1, dtype=np.float32) + prior_count)


def compute_finite_rms(values: Floats) -> Floats:
    return np.sqrt(compute_finite_mean(values * values))


def fill_forward(values: Floats) -> Floats:
    """Gaps along the last axis filled from the value before. Leading gaps stay."""
    positions = np.where(np.isfinite(values), np.arange(values.shape[-1], dtype=np.int16), 0)
    return np.take_along_axis(values, np.maximum.accumulate(positions, axis=-1), axis=-1)


def compute_trailing_mean(values: Floats, width: int) -> Floats:
    """The mean of each value and those just before it; NaN until there are `width` of them."""
    length = values.shape[-1]
    means = np.full_like(values, np.nan)
    means[..., width - 1 :] = sum(
        values[..., lag : length - width + 1 + lag] for lag in range(width)
    )
    return means / width
