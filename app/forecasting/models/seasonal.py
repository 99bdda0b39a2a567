"""Weekday and holiday effects around a damped trend that reverts to the long-run level."""

from dataclasses import dataclass

import numpy as np

from app.core.errors import ModelFitError
from app.forecasting.model import Prediction, compute_normal_quantiles
from app.forecasting.preprocessing.seasonality import SeasonalAdjustment, compute_ewma
from app.timeseries.snapshot import Snapshot

MIN_STEPS = 10
HISTORY_WEEKS = 160
PRIOR_WEEKS = 4.0
LEVEL_WEEKS = (0.6, 2.5, 30)


@dataclass(frozen=True)
class Seasonal:
    """The weekday and holiday rhythm around a trend that fades towards the long-run level.

    For each step ahead, a ridge regression of the change on the distance from the short-,
    medium- and long-run level.
    """

    def predict(self, snapshot: Snapshot, steps: int) -> Prediction:
        steps_per_week = 7 // snapshot.target.step
        target = snapshot.target.tail(HISTORY_WEEKS * steps_per_week)
        if np.isfinite(target.values).sum() < MIN_STEPS:
            raise ModelFitError(f"It needs at least {MIN_STEPS} counts.")
        seasonality = SeasonalAdjustment.from_series(target, snapshot.inputs.country, steps)
        level, noise = seasonality.adjusted, seasonality.noise
        short, medium, long = (
            compute_ewma(level, weeks * steps_per_week + 1) for weeks in LEVEL_WEEKS
        )
        level_gaps = (
            np.column_stack([short - level, medium - short, long - medium]) / noise[:, None]
        )
        # Downweight a distant long-run level, which indicates a structural change such as closed
        # beds.
        level_gaps[:, 2] /= 1 + (level_gaps[:, 2] / 2.5) ** 4

        row_count, horizons = len(level), np.arange(1, steps + 1)
        future_indices = np.arange(row_count)[:, None] + horizons
        is_observed = (future_indices < row_count) & np.isfinite(target.values)[
            future_indices.clip(max=row_count - 1)
        ]
        # A row for each past day, in units of that day's noise, and a column for each step ahead.
        changes = (level[future_indices.clip(max=row_count - 1)] - level[:, None]) / noise[:, None]
        age = np.arange(row_count)[::-1, None] / steps_per_week
        weights = is_observed * 0.5 ** (age / 78) / np.maximum(np.abs(changes) / 3, 1)

        # With little history, the prior gives mild reversion to each level.
        prior = np.column_stack(
            [np.full(steps, 0.5), np.outer(np.tanh(horizons / steps_per_week), [0.2, 0.1])]
        )
        penalty = (
            PRIOR_WEEKS
            * (steps_per_week + horizons[:, None] / 2)
            * (np.mean(level_gaps**2, axis=0) + 0.01)
        )
        gram = (weights.T[:, None] * level_gaps.T) @ level_gaps + penalty[..., None] * np.eye(3)
        moments = (weights * changes).T @ level_gaps + penalty * prior
        fitted = level_gaps @ np.linalg.solve(gram, moments[..., None])[..., 0].T

        recency = weights * 0.5 ** (age / 39)
        squared_errors = (recency * (changes - fitted) ** 2).sum(axis=0)
        variance = (squared_errors + 2 * horizons) / (recency.sum(axis=0) + 2 * steps_per_week)
        # In-sample errors underestimate the variance when there are few independent weeks.
        variance *= 1 + 2 * np.maximum(horizons, steps_per_week) / row_count
        quantiles = compute_normal_quantiles(fitted[-1], np.sqrt(variance))
        return Prediction(seasonality.restore_counts(level[-1] + noise[-1] * quantiles))
