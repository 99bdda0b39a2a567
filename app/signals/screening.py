"""Which other series move with a target, and how far ahead of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from app.timeseries.series import DAILY, WEEKLY, Floats, Series

MAX_LAG = {DAILY: 14, WEEKLY: 4}
MIN_PAIRS = 10
MIN_CORRELATION = 0.3
# In standard errors, and high because the best of many lags is taken.
MIN_Z_SCORE = 3.2


@dataclass(frozen=True, eq=False)
class Covariate:
    """An active related series, at the lag of its strongest rank correlation with a target."""

    name: str
    values: Floats
    """On the target's days, shifted by `delay_steps` so that its newest value comes last."""
    delay_steps: int
    lag: int
    """Counted from the signal's own dates, so never less than `delay_steps`."""
    correlation: float


def screen_covariates(target: Series, related: Iterable[Series]) -> list[Covariate]:
    """Return `related` by the strength of their lagged Spearman correlation, strongest first.

    Stale and constant series are omitted. A delayed one is scored only at lags of at least its
    delay.
    """
    covariates = []
    for series in related:
        rows = build_lag_matrix(series, target)
        current = np.isfinite(rows[:, -1])
        delay_steps = int(current.argmax())
        if not current.any() or _is_frozen(rows[delay_steps]):
            continue
        profile = compute_correlations(rows[delay_steps:], target.values)
        if np.isfinite(profile).any():
            best_index = int(np.nanargmax(np.abs(profile)))
            name = series.key.measure
            covariates.append(
                Covariate(
                    name,
                    rows[delay_steps],
                    delay_steps,
                    delay_steps + best_index,
                    float(profile[best_index]),
                )
            )
    return sorted(covariates, key=lambda covariate: -abs(covariate.correlation))


def select_correlated_covariates(target: Series, related: Iterable[Series]) -> list[Covariate]:
    """Return the covariates that pass `MIN_CORRELATION` and `MIN_Z_SCORE`, strongest first."""
    return [
        covariate
        for covariate in screen_covariates(target, related)
        if (strength := abs(covariate.correlation)) >= MIN_CORRELATION
        and strength * np.sqrt(np.isfinite(covariate.values + target.values).sum()) >= MIN_Z_SCORE
    ]


def compute_freshness(signal: Series, target: Series) -> float:
    """Return a weight that falls from 1 for a current `signal` to 0 once it is too old to use."""
    age_days = (target.last_day - signal.last_day).days - (signal.step - 1)
    return float(np.clip(1 - age_days / (MAX_LAG[target.step] * target.step + 1), 0, 1))


def build_lag_matrix(signal: Series, target: Series) -> Floats:
    """A row for each lag from 0 to `MAX_LAG`: the signal that many steps before each target day."""
    max_lag = MAX_LAG[target.step]
    extended_target = replace(
        target,
        start=target.start - timedelta(max_lag * target.step),
        values=np.empty(max_lag + len(target.values)),
    )
    return sliding_window_view(signal.align_to(extended_target), len(target.values))[::-1]


def compute_correlations(
    rows: Floats, values: Floats, method: Literal["spearman", "pearson"] = "spearman"
) -> Floats:
    """Each row's correlation with `values` over the days both have; NaN where there is none."""
    paired = np.isfinite(rows) & np.isfinite(values)
    count = paired.sum(axis=1)
    sides = [rows, values[None]]
    if method == "spearman":
        sides = [_compute_ranks(side, paired) for side in sides]
    sides = [np.where(paired, side, 0) for side in sides]
    x, y = (paired * (side - (side.sum(axis=1) / count.clip(1))[:, None]) for side in sides)
    scale = np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1))
    usable = (count >= MIN_PAIRS) & (scale > 1e-12)
    return np.divide((x * y).sum(axis=1), scale, out=np.full(len(rows), np.nan), where=usable)


def _compute_ranks(rows: Floats, included: NDArray[np.bool_]) -> Floats:
    """Ranks among each row's included values, ties averaged. Counting saves a sort for each lag."""
    distinct, codes = np.unique(rows, return_inverse=True)
    cells = codes + len(distinct) * np.arange(len(included))[:, None]
    flat_counts = np.bincount(cells[included], minlength=len(included) * len(distinct))
    counts = flat_counts.reshape(len(included), -1)
    return (counts.cumsum(axis=1) - (counts - 1) / 2).ravel()[cells]


def _is_frozen(values: Floats) -> bool:
    """Whether the recent values are constant, which is treated like a stopped feed."""
    recent = values[-MAX_LAG[DAILY] - 1 :]
    return len(recent) > MIN_PAIRS and bool(np.nanmin(recent) == np.nanmax(recent))
