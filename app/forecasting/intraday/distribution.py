"""Turns a fit's errors into quantiles and joint sample paths."""

from functools import cache

import numpy as np
from scipy.special import gammaln, ndtr

from app.forecasting.forecast import LEVELS, NORMAL_SCORES
from app.forecasting.intraday.forecast import PATH_COUNT
from app.forecasting.intraday.profile import WEEK_HOURS, get_recency_weights
from app.forecasting.intraday.regression import RegressionFit
from app.timeseries.hourly import HOUR, HourGrid
from app.timeseries.series import Floats

NOISE_HOURS = 16 * WEEK_HOURS
# The prior is an infinite-server queue with this mean stay, worth this many training origins.
PRIOR_STAY_HOURS, PRIOR_ORIGINS = 72.0, 10.0
VARIANCE_HALF_LIFE_HOURS = 8 * WEEK_HOURS
TAIL_WEIGHT = 0.015


def estimate_level_deviation(fit: RegressionFit, values: Floats, grid: HourGrid) -> Floats:
    """Return the standard deviation of a level by lead."""
    prior = (fit.mean + 1) * -np.expm1(-2 * grid.leads / PRIOR_STAY_HOURS)
    weights = _get_origin_weights(fit, grid, concentration=3)
    variance = (weights @ fit.errors**2 + PRIOR_ORIGINS * prior) / (weights.sum() + PRIOR_ORIGINS)
    # Interpolated hours have errors that are too small, so the prior is their lower bound.
    reading_counts = np.bincount(grid.hours[: grid.length], ~np.isnan(values), 24)
    is_interpolated = reading_counts[grid.hours[grid.length :]] < reading_counts.max() / 4
    return np.sqrt(np.where(is_interpolated, np.maximum(variance, prior), variance))


def estimate_flow_variance(fit: RegressionFit, grid: HourGrid) -> Floats:
    """Return the variance of a flow by lead: Poisson, plus the overdispersion of past errors."""
    weights = _get_origin_weights(fit, grid, concentration=0)
    excess = weights @ ((fit.errors * fit.past_scales) ** 2 - fit.past_means).sum(axis=1)
    dispersion = (excess + 1) / (weights @ (fit.past_means**2).sum(axis=1) + 50)
    return fit.mean + max(dispersion, 1e-3) * fit.mean**2


def draw_normal_scores(fit: RegressionFit, grid: HourGrid, is_flow: bool, seed: int) -> Floats:
    """Return standard normal scores by lead and path, correlated as past errors were.

    This is a Gaussian multiplier bootstrap. The multipliers depend only on the time of the training
    origin, so series that are forecast separately keep their cross-correlation.
    """
    distances = (grid.hours[fit.origins] - grid.hours[grid.length - 1] + 12) % 24 - 12
    is_used = (np.abs(distances) <= 2) & (fit.origins >= grid.length - NOISE_HOURS)
    errors = fit.errors[is_used].astype(np.float32)
    errors /= np.sqrt(np.mean(errors**2, axis=0) + 1e-9) if len(errors) else 1
    scores = errors.T @ _get_multipliers()[grid.times[fit.origins[is_used]] // HOUR % NOISE_HOURS]
    prior = np.random.default_rng(seed).standard_normal(scores.shape, np.float32)
    if not is_flow:
        prior = prior.cumsum(axis=0) / np.sqrt(grid.leads)[:, None]
    scores = scores + np.sqrt(PRIOR_ORIGINS) * prior
    return (scores - scores.mean(axis=1, keepdims=True)) / scores.std(axis=1, keepdims=True)


def build_level_distribution(
    mean: Floats, deviation: Floats, scores: Floats
) -> tuple[Floats, Floats]:
    """Return quantiles and paths, with slightly heavy tails and the skew of a count."""
    skew = np.minimum(deviation / (mean + 1), 0.5)[:, None] / 6

    def transform_scores(normal: Floats) -> Floats:
        shaped = normal * (1 + TAIL_WEIGHT * (normal**2 - 3)) + skew * (normal**2 - 1)
        return np.maximum(mean[:, None] + deviation[:, None] * shaped, 0)

    return transform_scores(NORMAL_SCORES), transform_scores(scores).astype(np.float32)


def build_flow_distribution(
    mean: Floats, variance: Floats, scores: Floats
) -> tuple[Floats, Floats]:
    """Return quantiles and paths of a negative binomial distribution."""
    mean = np.maximum(mean, 1e-4)[:, None]
    size = mean**2 / np.maximum(variance[:, None] - mean, 1e-3 * mean**2)
    limit = float(np.max(mean + 8 * np.sqrt(variance[:, None]))) + 5
    counts = np.arange(0, limit, max(limit // 2000, 1))
    log_mass = gammaln(counts + size) - gammaln(counts + 1) + counts * np.log(mean / (mean + size))
    cumulative = np.exp(log_mass - log_mass.max(axis=1, keepdims=True)).cumsum(axis=1)
    rows = cumulative[:, :-1] / cumulative[:, -1:]
    quantiles = [counts[row.searchsorted(LEVELS)] for row in rows]
    paths = [counts[row.searchsorted(draws)] for row, draws in zip(rows, ndtr(scores), strict=True)]
    return np.array(quantiles), np.array(paths, np.float32)


def _get_origin_weights(fit: RegressionFit, grid: HourGrid, concentration: float) -> Floats:
    angles = (grid.hours[fit.origins] - grid.hours[grid.length - 1]) * np.pi / 12
    recency = get_recency_weights(grid.length, VARIANCE_HALF_LIFE_HOURS)[fit.origins]
    return recency * np.exp(concentration * (np.cos(angles) - 1))


@cache
def _get_multipliers() -> Floats:
    return np.random.default_rng(0).standard_normal((NOISE_HOURS, PATH_COUNT), np.float32)
