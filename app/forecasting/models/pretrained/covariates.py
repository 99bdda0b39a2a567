"""Features of each covariate: its recent changes and its lead over the target."""

import numpy as np

from app.forecasting.models.pretrained.windows import (
    ROLES,
    SIGNAL,
    Scale,
    Windows,
    compute_finite_mean,
    compute_finite_rms,
    compute_trailing_mean,
    fill_forward,
)
from app.timeseries.series import Floats

MAX_STALE_DAYS = 14
LEAD_DAYS = (-7, 0, 3, 7, 14)
LAG_DAYS = (1, 2, 3, 5, 7, 10, 14, 21, 28, 42)


def extract_covariate_features(windows: Windows, target: Floats, scale: Scale) -> Floats:
    """Return (rows, covariates, features) from the target's weekly mean in the network's units."""
    values = windows.covariates.astype(np.float32)
    is_finite = np.isfinite(values)
    stale_steps = is_finite[..., ::-1].argmax(axis=-1)
    usable = (is_finite.sum(axis=-1) >= 2 * windows.steps_per_week) & (
        stale_steps * windows.step <= MAX_STALE_DAYS
    )
    row, slot = np.nonzero(usable)
    usable_features = _compute_features(
        values[row, slot],
        stale_steps[row, slot],
        windows.covariate_roles[row, slot],
        target[row, -values.shape[-1] :],
        Scale(*(part[row] for part in scale)),
        windows.step,
    )
    features = np.zeros((*usable.shape, usable_features.shape[1]), np.float32)
    features[row, slot] = usable_features
    return features


def _compute_features(
    values: Floats,
    stale_steps: np.ndarray,
    roles: np.ndarray,
    target: Floats,
    scale: Scale,
    step: int,
) -> Floats:
    steps_per_week, length = 7 // step, values.shape[1]
    is_reported = np.arange(length) < length - stale_steps[:, None]
    # A rare negative count is a correction; frequent ones mean a signal such as temperature.
    signed = (values < 0).sum(axis=1) > 0.05 * np.isfinite(values).sum(axis=1)
    values = fill_forward(np.where((values < 0) & ~signed[:, None], np.nan, values))
    values = np.where(is_reported, values, np.nan)
    centre = compute_finite_mean(values)[:, None]
    standardized = (values - centre) / (compute_finite_rms(values - centre)[:, None] + 1e-9)
    values = np.where(signed[:, None], np.exp(0.2 * standardized), values)

    is_count = (roles != SIGNAL)[:, None]
    offset = 0.03 * compute_finite_mean(values[:, -8 * steps_per_week :])[:, None] + np.where(
        is_count, 0.5, 1e-9
    )
    logs = np.log(values + offset)
    smooth = np.log(compute_trailing_mean(values, steps_per_week) + offset)
    growth = smooth[:, steps_per_week:] - smooth[:, :-steps_per_week]
    target_growth = (target[:, steps_per_week:] - target[:, :-steps_per_week]) * scale.spread
    growth_rms, target_growth_rms = (
        compute_finite_rms(growth) + 0.01,
        compute_finite_rms(target_growth) + 0.01,
    )
    correlations = np.column_stack(
        [
            compute_finite_mean(
                _multiply_lagged(growth, target_growth, days // step), 2 * steps_per_week
            )
            / growth_rms
            / target_growth_rms
            for days in LEAD_DAYS
        ]
    )

    def take_lagged(series: Floats, steps: np.ndarray) -> Floats:
        return np.take_along_axis(series, length - 1 - stale_steps[:, None] - steps, axis=1)

    lags = np.unique(np.maximum(np.array(LAG_DAYS) // step, 1))
    latest = take_lagged(smooth, np.array([0]))
    changes = (latest - take_lagged(smooth, lags)) / scale.spread
    newest = np.arange(min(steps_per_week, 3))
    week_on_week = (
        take_lagged(logs, newest) - take_lagged(logs, newest + steps_per_week)
    ) / scale.spread
    ratio = smooth - target * scale.spread
    ratio_now = take_lagged(ratio, np.array([0]))
    imbalance = [
        ratio_now[:, 0] - compute_finite_mean(ratio[:, -weeks * steps_per_week :])
        for weeks in (3, 6, 20)
    ]
    jitter = compute_finite_rms(
        np.diff(logs[:, steps_per_week:] - logs[:, :-steps_per_week], axis=1)[
            :, -8 * steps_per_week :
        ]
    )
    return np.column_stack(
        [
            np.ones(len(values)),
            np.eye(len(ROLES))[roles],
            signed,
            stale_steps * step / 7,
            np.isfinite(growth).mean(axis=1),
            2 * correlations,
            6 * (correlations[:, 3] - correlations[:, 0]),
            np.log(growth_rms / target_growth_rms).clip(-3, 3),
            np.log(jitter / growth_rms + 0.05),
            np.arcsinh(changes),
            np.arcsinh(changes * (target_growth_rms / growth_rms)[:, None])[:, ::2]
            * correlations[:, 3:4],
            np.arcsinh(week_on_week),
            np.arcsinh(np.column_stack(imbalance) / scale.spread),
            np.where(is_count, ratio_now - scale.anchor, 0) / 2,
        ]
    )


def _multiply_lagged(leader: Floats, follower: Floats, steps: int) -> Floats:
    """Products of the follower's values with the leader's from `steps` earlier."""
    if steps < 0:
        return _multiply_lagged(follower, leader, -steps)
    return leader[:, : leader.shape[1] - steps] * follower[:, steps:]
