"""A ridge regression for each hour ahead, on deviations from the hour-of-week profile."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from app.forecasting.intraday.profile import (
    WEEK_HOURS,
    compute_moving_average,
    estimate_level_profile,
    estimate_rates,
    get_recency_weights,
)
from app.timeseries.hourly import HourGrid, Integers
from app.timeseries.series import Floats

OWN_SPANS = (1, 3, 12, 48, 168)
COVARIATE_SPANS = (1, 4, 24, 96)
LEVEL_SPAN = 4 * WEEK_HOURS
# Ridge penalties, in training origins, for standardized features.
OWN_PENALTY, COVARIATE_PENALTY = 200.0, 1000.0
# The prior: a level's deviation decays with this time constant, and a flow's has no memory.
PRIOR_DECAY_HOURS = 45.0
HOUR_CONCENTRATION = 1.5
FLOW_PENALTY = 2.0
DENSE_HOURS = 16 * WEEK_HOURS


class Decomposition(NamedTuple):
    baseline: Floats
    """The profile at every step of the grid, future steps included."""
    level: Floats
    """The causal slow level at each past step, relative to `baseline`."""
    deviations: Floats
    """The past values minus `baseline` and `level`, with gaps interpolated."""
    scale: Floats
    """The unit of `level` and `deviations` at every step."""


class RegressionFit(NamedTuple):
    mean: Floats
    """By lead."""
    origins: Integers
    """The grid indices of the training origins."""
    errors: Floats
    """Leverage-corrected errors by training origin and lead, in units of `past_scales`."""
    past_means: Floats
    past_scales: Floats
    """The profile and the scale at the target of each error. Empty for a level."""


def decompose_series(values: Floats, grid: HourGrid, is_flow: bool) -> Decomposition:
    is_observed = ~np.isnan(values)
    steps = np.arange(grid.length)
    if is_flow:
        filled, weights = np.nan_to_num(values), is_observed.astype(float)
        baseline = estimate_rates(filled, weights, grid) + 1e-3
        scale = (baseline + 0.2 * baseline.mean()) / 1.2
        residuals = (filled - baseline[: grid.length]) / scale[: grid.length] * weights
    else:
        filled = np.interp(steps, steps[is_observed], values[is_observed])
        # Long gaps would flatten the profile, so only a day after each reading counts.
        last_observed = np.maximum.accumulate(np.where(is_observed, steps, -WEEK_HOURS))
        weights = (steps - last_observed < 24).astype(float)
        trend = _average_centered(filled, weights)
        recency = weights * get_recency_weights(grid.length)
        baseline = estimate_level_profile(filled - trend, recency, grid)
        scale = np.ones(len(baseline))
        residuals = filled - baseline[: grid.length]
    total_weights = compute_moving_average(weights, LEVEL_SPAN)
    level = compute_moving_average(residuals * weights, LEVEL_SPAN) / np.maximum(
        total_weights, 1e-9
    )
    return Decomposition(baseline, level, (residuals - level) * weights, scale)


def fit_regression(
    values: Floats,
    parts: Decomposition,
    covariates: Sequence[Decomposition],
    grid: HourGrid,
    is_flow: bool,
) -> RegressionFit:
    """Fit on past origins, weighted towards recent ones and the hour of day of `grid.origin`."""
    own = [compute_moving_average(parts.deviations, span) for span in OWN_SPANS]
    other = [
        compute_moving_average(covariate.deviations, span)
        for covariate in covariates
        for span in COVARIATE_SPANS
    ]
    features = np.array([*own, *other]).T
    is_observed = ~np.isnan(values)
    origins = np.flatnonzero(is_observed[: grid.length - grid.horizon])
    # Origins whose targets fall in a long gap have no errors to learn from.
    observed_counts = np.cumsum(is_observed)
    is_followed = observed_counts[origins + grid.horizon] > observed_counts[origins + 24]
    origins = origins[is_followed]
    # Neighbouring origins are nearly redundant, so a third of the older ones are used.
    is_old = origins < grid.length - DENSE_HOURS if len(origins) > DENSE_HOURS else origins < 0
    is_used = ~is_old | ((grid.length - 1 - origins) % 3 == 0)
    origins, multiplicities = origins[is_used], np.where(is_old[is_used], 3, 1)
    targets = sliding_window_view((parts.deviations + parts.level)[1:], grid.horizon)[origins]
    targets -= parts.level[origins, None]
    design = features[origins]

    prior = np.zeros((features.shape[1], grid.horizon))
    if is_flow:
        prior[len(OWN_SPANS) - 1] = 0.3
    else:
        prior[0] = np.exp(-((grid.leads / PRIOR_DECAY_HOURS) ** 0.8))
    angles = (grid.hours[origins] - grid.hours[grid.length - 1]) * np.pi / 12
    weights = multiplicities * np.exp(HOUR_CONCENTRATION * (np.cos(angles) - 1))
    weights *= get_recency_weights(grid.length, 52 * WEEK_HOURS)[origins]
    weighted = design * weights[:, None]
    gram = weighted.T @ design
    variances = np.diag(gram) / max(weights.sum(), 1e-9) + 1e-9
    penalties = np.repeat([OWN_PENALTY, COVARIATE_PENALTY], [len(own), len(other)]) * variances
    penalties *= FLOW_PENALTY if is_flow else 1
    moments = weighted.T @ targets - gram @ prior
    # Targets overlap more at longer leads, so their penalty is greater.
    factors = np.ones(grid.horizon) if is_flow else np.minimum(grid.leads / 12, 1)
    systems = gram + factors[:, None, None] * np.diag(penalties)
    coefficients = prior + np.linalg.solve(systems, moments.T[:, :, None])[:, :, 0].T

    scale = parts.scale[grid.length :]
    mean = parts.baseline[grid.length :] + scale * (parts.level[-1] + features[-1] @ coefficients)
    # The profile was fitted to these targets, so their errors are too small by its leverage.
    week_count = max(np.ptp(origins) / WEEK_HOURS, 1) if len(origins) else 1
    inflation = 1 + 1 / (week_count + 1)
    # Only recent origins describe the spread, which also bounds the cost of a long history.
    is_recent = origins >= grid.length - DENSE_HOURS
    steps = origins[is_recent, None] + grid.leads
    return RegressionFit(
        np.maximum(mean, 0),
        origins[is_recent],
        (targets[is_recent] - design[is_recent] @ coefficients) * inflation,
        *((parts.baseline[steps], parts.scale[steps]) if is_flow else (np.empty(0), np.empty(0))),
    )


def _average_centered(values: Floats, weights: Floats) -> Floats:
    """Return the weighted mean over the week around each step, shifted inwards at the ends."""
    starts = np.clip(np.arange(len(values)) - WEEK_HOURS // 2, 0, max(len(values) - WEEK_HOURS, 0))
    stops = np.minimum(starts + WEEK_HOURS, len(values))
    sums, counts = (
        np.concatenate([[0], np.cumsum(terms)]) for terms in (values * weights, weights)
    )
    return (sums[stops] - sums[starts]) / np.maximum(counts[stops] - counts[starts], 1e-9)
