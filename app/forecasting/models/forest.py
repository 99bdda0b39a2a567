"""A random forest on recent changes and lagged signals."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from app.core.errors import ModelFitError
from app.forecasting.forecast import LEVELS, MEDIAN
from app.forecasting.model import Prediction
from app.forecasting.preprocessing.seasonality import (
    SeasonalAdjustment,
    compute_change,
    compute_ewma,
)
from app.signals.screening import Covariate, select_correlated_covariates
from app.timeseries.series import Floats, interpolate_gaps
from app.timeseries.snapshot import Snapshot

HISTORY_STEPS = 400
MIN_STEPS = 28
MAX_SIGNALS = 3
# The trees split on the change over these weeks ahead; other steps reuse their leaves.
SPLIT_WEEKS = (0.4, 1, 2)


@dataclass(frozen=True)
class Forest:
    """A random forest that finds past days like today and reports what followed them.

    It predicts change, never level, so it can go above anything it has seen. One small forest
    serves every step ahead, which keeps it within the nightly budget.
    """

    trees: Annotated[int, Field(ge=1, le=500, description="Number of trees")] = 12

    def predict(self, snapshot: Snapshot, steps: int) -> Prediction:
        from sklearn import config_context
        from sklearn.ensemble import RandomForestRegressor

        target = snapshot.target.tail(HISTORY_STEPS)
        if np.isfinite(target.values).sum() < MIN_STEPS:
            raise ModelFitError(f"It needs at least {MIN_STEPS} counts.")
        steps_per_week = 7 // target.step
        seasonality = SeasonalAdjustment.from_series(target, snapshot.inputs.country, steps)
        level, noise = seasonality.adjusted, seasonality.noise
        signals = select_correlated_covariates(target, snapshot.related)[:MAX_SIGNALS]
        features = np.column_stack(
            [
                *(
                    (compute_ewma(level, weeks * steps_per_week + 1) - level) / noise
                    for weeks in (0.5, 2, 8, 40)
                ),
                *(
                    compute_change(
                        compute_ewma(level, steps_per_week / 2 + 1), weeks * steps_per_week
                    )
                    / noise
                    for weeks in (1, 2)
                ),
                *(
                    column
                    for signal in signals
                    for column in _build_signal_features(signal, len(level), steps_per_week)
                ),
            ]
        ).astype(np.float32)

        def compute_scaled_changes(horizon: int) -> Floats:
            """Return changes over `horizon` steps, divided by the noise at their start."""
            scaled_changes = (level[horizon:] - level[:-horizon]) / noise[:-horizon]
            return scaled_changes.clip(
                -(limit := 3 * np.sqrt(max(horizon / steps_per_week, 1))), limit
            )

        split_steps = [int(np.ceil(weeks * steps_per_week)) for weeks in SPLIT_WEEKS]
        row_count = len(level) - split_steps[-1]
        outcomes = np.column_stack(
            [
                compute_scaled_changes(horizon)[:row_count] / np.sqrt(horizon)
                for horizon in split_steps
            ]
        )
        forest = RandomForestRegressor(
            self.trees, min_samples_leaf=max(4, row_count // 30), max_features=0.4, random_state=0
        )
        with config_context(assume_finite=True, skip_parameter_validation=True):
            forest.fit(features[:row_count], outcomes.clip(-3, 3))
        leaves = np.array([tree.tree_.apply(features) for tree in forest.estimators_])
        same_leaf = leaves[:, :-1] == leaves[:, -1:]
        weights = (same_leaf / same_leaf.sum(axis=1, keepdims=True)).mean(axis=0) + 0.1 / len(level)
        weights *= 0.5 ** (np.arange(len(weights))[::-1] / steps_per_week / 26)

        max_horizon = min(steps, len(level) // 2)
        quantiles = np.array(
            [
                _compute_weighted_quantiles(compute_scaled_changes(horizon), weights)
                for horizon in range(1, max_horizon + 1)
            ]
        )
        # Beyond `max_horizon`, the last interval widens like a random walk's.
        horizon = np.arange(1, steps + 1)
        quantiles = quantiles[np.minimum(horizon, max_horizon) - 1]
        median = quantiles[:, [MEDIAN]]
        # Overlapping weeks give few independent samples, so a short history shrinks the median
        # more.
        shrinkage = len(level) / (len(level) + 6 * np.maximum(horizon, steps_per_week)[:, None])
        widening = np.sqrt(
            np.maximum(horizon / max_horizon, 1)
            * (1 + 2 * np.maximum(horizon, steps_per_week) / len(level))
        )
        paths = level[-1] + noise[-1] * (
            shrinkage * median + widening[:, None] * (quantiles - median)
        )
        return Prediction(
            seasonality.restore_counts(paths), tuple(signal.name for signal in signals)
        )


def _build_signal_features(signal: Covariate, length: int, steps_per_week: int) -> list[Floats]:
    """The signal's weekly change now, and at the lag where it best matches the target."""
    values = interpolate_gaps(signal.values)
    stabilized = np.arcsinh(values / (0.2 * np.abs(values).mean()))
    growth = compute_change(compute_ewma(stabilized, steps_per_week + 1), steps_per_week)
    lag = max(signal.lag - signal.delay_steps - steps_per_week, steps_per_week // 2)
    return [growth, np.r_[np.zeros(lag), growth[: length - lag]]]


def _compute_weighted_quantiles(values: Floats, weights: Floats) -> Floats:
    order = np.argsort(values)
    ordered = weights[: len(values)][order]
    return np.interp(LEVELS, (np.cumsum(ordered) - ordered / 2) / ordered.sum(), values[order])
