"""Joins a long-range fit to the outlook, and draws joint sample paths from it."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtri

from app.forecasting.forecast import NORMAL_SCORES
from app.forecasting.long_range.calendar_effects import build_linear_basis
from app.forecasting.long_range.model import LongRangeFit
from app.timeseries.series import Floats, Ordinals

PATH_COUNT = 500
_SEAM_DAYS, _SEAM_DECAY_DAYS = 7, 7
_CORRELATION_DAYS, _PRIOR_CORRELATION, _PRIOR_DAYS = 730, 0.2, 30
_MIN_LEVEL_CORRELATION = 0.1
_SCORES = ndtri((np.arange(PATH_COUNT) + 0.5) / PATH_COUNT)


def continue_outlook(
    days: Ordinals, quantiles: Floats, outlook_days: Ordinals, outlook_quantiles: Floats
) -> Floats:
    """Replace `quantiles` on `outlook_days`, then let the last week's difference decay."""
    _, rows, outlook_rows = np.intersect1d(days, outlook_days, return_indices=True)
    if not len(rows):
        return quantiles
    difference = (outlook_quantiles[outlook_rows] - quantiles[rows])[-_SEAM_DAYS:].mean(axis=0)
    days_after = days - days[rows[-1]]
    weights = np.exp(-days_after.clip(0) / _SEAM_DECAY_DAYS) * (days_after > 0)
    joined = np.sort((quantiles + weights[:, None] * difference).clip(0), axis=1)
    joined[rows] = outlook_quantiles[outlook_rows]
    return joined


def estimate_correlation(fits: Sequence[LongRangeFit]) -> float:
    """Return the mean correlation between the daily residuals of `fits`, from 0 to 0.95."""
    if len(fits) < 2:
        return _PRIOR_CORRELATION
    last_day = max(fit.history.days[-1] for fit in fits)
    scores = np.zeros((len(fits), _CORRELATION_DAYS))
    for row, fit in zip(scores, fits, strict=True):
        ages = last_day - fit.history.days
        row[ages[ages < _CORRELATION_DAYS]] = np.nan_to_num(
            fit.calendar.residuals[ages < _CORRELATION_DAYS]
        )
        row /= np.sqrt(row @ row / max(int(np.count_nonzero(row)), 1)) + 1e-9
    is_observed = scores != 0
    product_sum = (scores.sum(axis=0) ** 2 - (scores**2).sum(axis=0)).sum()
    pair_count = (is_observed.sum(axis=0) ** 2 - is_observed.sum(axis=0)).sum()
    mean = (product_sum + _PRIOR_DAYS * _PRIOR_CORRELATION) / (pair_count + _PRIOR_DAYS)
    return float(np.clip(mean, 0, 0.95))


def draw_paths(
    fit: LongRangeFit, days: Ordinals, quantiles: Floats, name: str, correlation: float
) -> Floats:
    """Return a row for each of `days`, distributed as that row of `quantiles`, by `PATH_COUNT`.

    Column n is the same future in every call with equal `days`: all series share the winter's
    severity, and share `correlation` of their other errors. `name` seeds the rest.
    """
    shared_rng, own_rng = np.random.default_rng(0), np.random.default_rng(crc32(name.encode()))

    def draw_normals(row_count: int, shared_fraction: float) -> Floats:
        shared, own = (
            rng.standard_normal((row_count, PATH_COUNT), np.float32)
            for rng in (shared_rng, own_rng)
        )
        return np.sqrt(shared_fraction) * shared + np.sqrt(1 - shared_fraction) * own

    week_days = np.arange(days[0], days[-1] + 7, 7)
    to_weeks = build_linear_basis(week_days, fit.level.days)
    covariance = to_weeks @ fit.level.covariance @ to_weeks.T
    winter_covariance = to_weeks @ fit.level.winter_covariance @ to_weeks.T
    level = _compute_square_root(winter_covariance) @ draw_normals(len(week_days), 1)
    level += _compute_square_root(covariance - winter_covariance) @ draw_normals(
        len(week_days), max(correlation, _MIN_LEVEL_CORRELATION)
    )
    autocorrelation = fit.calendar.autocorrelation
    innovations = draw_normals(len(days), correlation)
    innovations[1:] *= np.sqrt(1 - autocorrelation**2)
    noise = lfilter([np.sqrt(fit.level.noise_variance)], [1, -autocorrelation], innovations, axis=0)
    order = np.argsort(build_linear_basis(days, week_days) @ level + noise, axis=1)

    # Linear in normal scores, extrapolated in the tails.
    lower = (np.searchsorted(NORMAL_SCORES, _SCORES) - 1).clip(0, len(NORMAL_SCORES) - 2)
    fraction = (_SCORES - NORMAL_SCORES[lower]) / np.diff(NORMAL_SCORES)[lower]
    ordered = quantiles[:, lower] * (1 - fraction) + quantiles[:, lower + 1] * fraction
    paths = np.empty(order.shape, np.float32)
    np.put_along_axis(paths, order, ordered.clip(0), axis=1)
    return paths


def _compute_square_root(covariance: Floats) -> Floats:
    """The symmetric root, with which equal draws give similar paths for similar covariances."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    return (eigenvectors * np.sqrt(eigenvalues.clip(0))) @ eigenvectors.T
