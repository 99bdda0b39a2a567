"""The level and annual cycle: a Gaussian process on weekly means.

Its components are short and medium mean-reverting departures, a random walk, a damped trend, the
annual cycle, and each winter's severity. Their sizes are averaged over a grid, weighted by
marginal likelihood.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.ndimage import median_filter

from app.forecasting.long_range.history import TransformedHistory, is_pandemic
from app.timeseries.series import Floats, Ordinals

YEAR_DAYS = 365.2425
HARMONIC_COUNT = 12
HARMONIC_ORDERS = np.tile(np.arange(1, HARMONIC_COUNT + 1), 2)
WINTER_PEAK_DAY = 20
"""Days after 1 January, in the northern hemisphere."""

_SHORT_DAYS, _MEDIUM_DAYS, _TREND_DAYS, _WINTER_DAYS = 21, 150, 4000, 45
# Standard deviations as multiples of the weekly noise.
_WHITE_NOISE, _MEDIUM_STD, _ANNUAL_WALK_STD = 0.8, 0.6, 1.4
# Standard deviations as fractions of the level.
_WINTER_STD, _PANDEMIC_STD = 0.01, 0.1
_MAX_DRIFT_SCALE = 0.04
_MIN_POSTERIOR_WEIGHT = 0.02


class ComponentSizes(NamedTuple):
    """`short` and `drift` scale with the weekly noise; `trend` and `cycle` with the level."""

    short: float
    drift: float
    trend: float
    cycle: float


type Grid = dict[ComponentSizes, float]
"""The prior weight of each candidate."""


def _build_grid(
    short: dict[float, float], drift_and_trend: dict[tuple[float, float], float]
) -> Grid:
    cycle = {0.007: 0.5, 0.025: 0.35, 0.09: 0.15}
    return {
        ComponentSizes(short_size, *pair, cycle_size): short[short_size]
        * drift_and_trend[pair]
        * cycle[cycle_size]
        for short_size, pair, cycle_size in product(short, drift_and_trend, cycle)
    }


FULL_GRID = _build_grid(
    {0.6: 0.5, 1.4: 0.5},
    {
        (0.1, 0.003): 0.2,
        (0.6, 0.005): 0.3,
        (1.4, 0.005): 0.3,
        (3.0, 0.01): 0.08,
        (0.6, 0.06): 0.06,
        (1.8, 0.08): 0.06,
    },
)
COARSE_GRID = _build_grid({1.0: 1}, {(0.8, 0.05): 0.7, (2.5, 0.07): 0.3})


@dataclass(frozen=True, eq=False)
class LevelFit:
    days: Floats
    """The middle of the last observed week and of each week ahead."""
    mean: Floats
    covariance: Floats
    """Includes `winter_covariance`, but not the noise."""
    winter_covariance: Floats
    noise_variance: float
    """Of a day around the level."""
    cycle: Floats
    """The annual cycle's Fourier coefficients."""


def build_harmonics(days: Floats | Ordinals) -> Floats:
    """Return the cosine columns, then the sine columns. The phase is zero on 1 January."""
    angles = 2 * np.pi * np.outer((days - 1) / YEAR_DAYS, np.arange(1, HARMONIC_COUNT + 1))
    return np.hstack([np.cos(angles), np.sin(angles)])


def fit_level(
    history: TransformedHistory,
    adjusted: Floats,
    step_count: int,
    reference: Floats,
    loading: tuple[float, float],
    is_southern: bool,
    grid: Grid = FULL_GRID,
) -> LevelFit:
    """`adjusted` is the history less its calendar effects.

    The annual cycle is shrunk towards a multiple of `reference`, with prior (mean, sd) `loading`.
    """
    past_days, means, day_counts, within_variance = _aggregate_weeks(history.days, adjusted)
    future_days = history.days[-1] - 3 + 7.0 * np.arange(step_count // 7 + 3)
    days, count = np.append(past_days, future_days), len(past_days)
    noise_std = _estimate_weekly_noise(past_days, means, within_variance)
    white_variance = (_WHITE_NOISE * noise_std) ** 2
    noise = np.diag(white_variance + within_variance * (7 / day_counts - 1) / 7)

    lags, years = abs(days[:, None] - days), (days - days[0]) / YEAR_DAYS
    harmonics = build_harmonics(days)
    shape = harmonics @ reference
    winter_std = _compute_winter_profile(days, is_southern) * np.hypot(
        _WINTER_STD, 0.2 * loading[0] * shape.max()
    )
    winter = np.outer(winter_std, winter_std) * np.exp(-0.5 * (lags / _WINTER_DAYS) ** 2)
    fixed = (
        1
        + loading[1] ** 2 * np.outer(shape, shape)
        + winter
        + _build_disruption_kernel(history, days, lags, means, noise_std)
    )
    cycle_variances = np.where(HARMONIC_ORDERS == 1, 1.3, 0.65) / HARMONIC_ORDERS**2
    # Counting noise is large in a small unit, but its drift is not larger in proportion.
    drift_variance = 1 / (noise_std**-2 + _MAX_DRIFT_SCALE**-2)
    # In the order of `ComponentSizes`. The trend is Matern 3/2, with a slope of 1 a year.
    components = np.array(
        [
            noise_std**2 * np.exp(-lags / _SHORT_DAYS),
            drift_variance
            * (
                _MEDIUM_STD**2 * np.exp(-lags / _MEDIUM_DAYS)
                + _ANNUAL_WALK_STD**2 * np.minimum.outer(years, years)
            ),
            (_TREND_DAYS / YEAR_DAYS) ** 2 * (1 + lags / _TREND_DAYS) * np.exp(-lags / _TREND_DAYS),
            (harmonics * cycle_variances) @ harmonics.T,
        ]
    )
    targets = means - loading[0] * shape[:count]

    past_fixed, past_components = (
        fixed[:count, :count] + noise,
        components[:, :count, :count].copy(),
    )
    factors, log_weights = [], np.log(list(grid.values()))
    for index, sizes in enumerate(grid):
        kernel = past_fixed + np.tensordot(np.square(sizes), past_components, 1)
        factors.append(cholesky(kernel, lower=True, check_finite=False))
        whitened = solve_triangular(factors[-1], targets, lower=True, check_finite=False)
        log_weights[index] -= whitened @ whitened / 2 + np.log(factors[-1].diagonal()).sum()
    weights = np.exp(log_weights - log_weights.max())
    weights[weights < _MIN_POSTERIOR_WEIGHT] = 0
    weights /= weights.sum()

    mean, second_moment = np.zeros(len(future_days)), np.zeros((len(future_days),) * 2)
    coefficients = loading[0] * reference
    for weight, sizes, factor in zip(weights, grid, factors, strict=True):
        if not weight:
            continue
        kernel = fixed[count:] + np.tensordot(np.square(sizes), components[:, count:], 1)
        alpha = cho_solve((factor, True), targets, check_finite=False)
        prediction = kernel[:, :count] @ alpha
        explained = solve_triangular(factor, kernel[:, :count].T, lower=True, check_finite=False)
        mean += weight * prediction
        second_moment += weight * (
            kernel[:, count:] - explained.T @ explained + np.outer(prediction, prediction)
        )
        coefficients = coefficients + weight * (
            sizes.cycle**2 * cycle_variances * (alpha @ harmonics[:count])
            + loading[1] ** 2 * reference * (alpha @ shape[:count])
        )
    return LevelFit(
        future_days,
        mean + loading[0] * shape[count:],
        second_moment - np.outer(mean, mean),
        winter[count:, count:],
        within_variance + white_variance,
        coefficients,
    )


def _aggregate_weeks(days: Ordinals, values: Floats) -> tuple[Floats, Floats, Floats, float]:
    """Return each observed week's middle day, mean and day count, and the variance within weeks."""
    padding = -len(values) % 7
    weeks: Floats = np.append(np.full(padding, np.nan), values).reshape(-1, 7)
    middles: Floats = days[0] - padding + 3 + 7.0 * np.arange(len(weeks))
    is_observed = np.isfinite(weeks).any(axis=1)
    weeks, middles = weeks[is_observed], middles[is_observed]
    day_counts = np.isfinite(weeks).sum(axis=1).astype(float)
    variances = np.nanvar(weeks[-78:], axis=1)
    variances = np.minimum(variances, 6 * np.quantile(variances, 0.75))
    return middles, np.nanmean(weeks, axis=1), day_counts, float(variances.mean())


def _estimate_weekly_noise(days: Floats, means: Floats, within_variance: float) -> float:
    """A robust standard deviation from week-to-week changes, shrunk towards the daily variation."""
    changes = abs(np.diff(means))
    is_regular = ~is_pandemic(days[1:].astype(int))
    changes = (changes[is_regular] if is_regular.sum() >= 26 else changes)[-104:]
    changes = np.minimum(changes, 4.5 * np.median(changes))
    prior_count = 4
    variance = (changes @ changes / 2 + prior_count * within_variance / 2) / (
        len(changes) + prior_count
    )
    return max(float(np.sqrt(variance)), 1e-3)


def _compute_winter_profile(days: Floats, is_southern: bool) -> Floats:
    """1 at the peak of winter, falling to about 0.1 three months either side."""
    phase = 2 * np.pi * (days - 1 - WINTER_PEAK_DAY) / YEAR_DAYS + np.pi * is_southern
    return np.exp(2.3 * (np.cos(phase) - 1))


def _build_disruption_kernel(
    history: TransformedHistory, days: Floats, lags: Floats, means: Floats, noise_std: float
) -> Floats:
    """Absorb the pandemic, marked breaks and abrupt level shifts, so that the cycle does not."""
    count = len(means)
    in_pandemic = is_pandemic(days.astype(int))
    # A forecast made during the pandemic cannot know when it ends.
    in_pandemic[count:] = in_pandemic[count - 1]
    kernel = _PANDEMIC_STD**2 * np.outer(in_pandemic, in_pandemic) * np.exp(-lags / 90)
    steps = [((days + 4 - day) / 7).clip(0, 1) for day in history.breaks]
    if in_pandemic[:count].any():
        steps.append(0.05 * (days > days[in_pandemic][-1]))
    smoothed = median_filter(means, 5, mode="mirror")
    jumps = abs(smoothed[2:] - smoothed[:-2])
    for index in np.flatnonzero(jumps > max(7 * noise_std, 0.1)):
        steps += [jumps[index] * (days > days[index + offset]) for offset in (0, 1)]
    return kernel + sum(np.outer(step, step) for step in steps)
