"""Correlation of forecast errors across days, sites and measures.

Each sample path is a random linear combination of a simple forecast's recent errors, with the same
coefficients for every series. Past correlations carry over to the paths without any pairwise
computation.
"""

from functools import lru_cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from app.timeseries.series import DAILY, Floats, Series, interpolate_gaps

PATH_COUNT = 1000
SEED = 1
HISTORY_STEPS = 182
TREND_STEPS = 7
# A short history is filled out with this many steps' worth of changes, so correlated across sites.
PRIOR_STEPS, PRIOR_CORRELATION = 14, 0.3
MIN_STEPS_FOR_WEEKDAYS = 28
# In typical changes. One misreport or ward move must not set the correlations.
MAX_CHANGE = 4
# A real forecast also misjudges the level, on all its days at once.
PERSISTENT_ERROR_WEIGHT = 0.3
IMPLIED_WEIGHT = 0.7


def encode_recent_changes(series: Series) -> bytes:
    """Return the last `HISTORY_STEPS` changes, without weekday effects, scaled to one byte each."""
    differences = np.diff(np.sqrt(interpolate_gaps(series.values[-HISTORY_STEPS - 1 :]).clip(0)))
    if series.step == DAILY and len(differences) >= MIN_STEPS_FOR_WEEKDAYS:
        weekday = np.arange(len(differences)) % 7
        weekday_means = np.bincount(weekday, differences) / np.bincount(weekday)
        differences = differences - (weekday_means - weekday_means.mean())[weekday]
    rms = np.sqrt(np.mean(differences**2)) if len(differences) else 0
    changes = differences / rms if rms > 1e-9 else differences[:0]
    if missing_count := HISTORY_STEPS - len(changes):
        days = (
            series.last_day.toordinal() // series.step
            - len(changes)
            - np.arange(missing_count)[::-1]
        )
        shared_noise = np.random.default_rng(SEED).standard_normal(HISTORY_STEPS)[
            days % HISTORY_STEPS
        ]
        series_noise = np.random.default_rng(crc32(repr(series.key).encode())).standard_normal(
            missing_count
        )
        prior = (
            np.sqrt(PRIOR_CORRELATION) * shared_noise
            + np.sqrt(1 - PRIOR_CORRELATION) * series_noise
        )
        changes = np.r_[prior * np.sqrt(min(PRIOR_STEPS / missing_count, 1)), changes]
    return np.rint(changes.clip(-MAX_CHANGE, MAX_CHANGE) * 30).astype(np.int8).tobytes()


def compute_path_order(changes: bytes, seed: int, widths: Floats) -> NDArray[np.intp]:
    """For each step ahead, the paths from the lowest to the highest.

    `widths` are the widths of the forecast's interval, one per step.
    """
    steps = len(widths)
    errors = _compute_past_errors(np.frombuffer(changes, np.int8), steps)
    errors = errors / (np.linalg.norm(errors, axis=1, keepdims=True) + 1e-9)
    # A short history estimates the correlation across days poorly, so it is moved towards the one
    # that the forecast implies. Symmetric roots change the correlation across sites the least.
    observed = errors @ errors.T + 1e-4 * np.eye(steps)
    target = observed + IMPLIED_WEIGHT * (_compute_implied_correlation(widths) - observed)
    (values, target_values), (vectors, target_vectors) = np.linalg.eigh([observed, target])
    transform = (target_vectors * np.sqrt(target_values.clip(0))) @ target_vectors.T
    errors = transform @ (vectors / np.sqrt(values)) @ vectors.T @ errors
    return np.argsort(
        errors.astype(np.float32) @ _build_mixing_matrix(seed, len(changes))[steps:], axis=1
    )


def _compute_implied_correlation(widths: Floats) -> Floats:
    """Return the error correlation of an AR(1) process whose interval widens as `widths` do."""
    variances = widths.astype(float) ** 2 + 1e-9
    decay = np.sqrt(np.clip(1 - variances[0] / variances[:7][-5:].mean(), 0.02, 1))
    lags = np.subtract.outer(np.arange(len(widths)), np.arange(len(widths)))
    loadings = np.tril(decay ** np.abs(lags))
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
    loadings += PERSISTENT_ERROR_WEIGHT * loadings.mean(axis=0)
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
    return loadings @ loadings.T


def _compute_past_errors(changes: NDArray[np.int8], steps: int) -> Floats:
    """A row for each step ahead; a column for each start, from `steps` back to the oldest.

    Counting back from each series' own last count keeps a late site's errors on the same days as
    the others'.
    """
    level = np.cumsum(changes, dtype=float)
    starts = np.arange(len(level) - steps)[::-1]
    future_levels = level[starts + np.arange(1, steps + 1)[:, None]]
    predictors = np.c_[level[starts], level[(starts - TREND_STEPS).clip(0)]]
    future_levels, predictors = (
        future_levels - future_levels.mean(axis=1, keepdims=True),
        predictors - predictors.mean(axis=0),
    )
    return (
        future_levels
        - np.linalg.solve(predictors.T @ predictors + np.eye(2), predictors.T @ future_levels.T).T
        @ predictors.T
    )


@lru_cache(maxsize=4)
def _build_mixing_matrix(seed: int, length: int) -> NDArray[np.float32]:
    """Orthogonal rows, so that the paths carry the history's correlations and no others."""
    draws = np.random.default_rng(seed).standard_normal((PATH_COUNT, length))
    return np.ascontiguousarray(np.linalg.qr(draws - draws.mean(axis=0))[0].T, np.float32)
