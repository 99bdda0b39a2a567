"""Rolling-origin validation: the members' forecasts from a fixed grid of past origins."""

import hashlib
from collections.abc import Mapping
from datetime import date, timedelta

import numpy as np

from app.core.errors import ModelFitError
from app.forecasting.ensemble.combination import ValidationFold
from app.forecasting.model import Model, predict_safely
from app.forecasting.preprocessing.cleaning import clean_snapshot
from app.timeseries.series import DAILY, WEEKLY, Floats
from app.timeseries.snapshot import Snapshot

GRID_WEEKDAY = 5  # Saturday, when weekly public counts close
GRID_WEEKS = 8
VALIDATION_STEPS = {DAILY: 14, WEEKLY: 4}
MIN_STEPS = 5

type ValidationCache = dict[str, Floats]
"""Members' forecasts at grid origins, keyed by a digest of the inputs and the model.

An empty array records that the member could not fit.
"""


def list_validation_origins(origin: date) -> list[date]:
    newest = origin - timedelta(days=(origin.weekday() - GRID_WEEKDAY - 1) % 7 + 1)
    return [newest - timedelta(weeks=weeks) for weeks in range(GRID_WEEKS)]


class RollingValidator:
    """Computes past forecasts or reads them from `cache`. `used_entries` is the next cache."""

    def __init__(self, members: Mapping[str, Model], cache: ValidationCache | None) -> None:
        self._members = members
        self._cache = cache or {}
        self.used_entries: ValidationCache = {}

    def build_folds(self, snapshot: Snapshot, cleaned: Snapshot) -> list[ValidationFold]:
        """Return folds forecast from data known at their origins, with outcomes from `cleaned`."""
        step, folds = cleaned.target.step, []
        last_break = max(snapshot.inputs.breaks, default=date.min)
        for origin in list_validation_origins(snapshot.origin):
            past_snapshot = snapshot.inputs.build_snapshot(origin) if origin >= last_break else None
            if (
                past_snapshot is None
                or past_snapshot.target.step != step
                or len(past_snapshot.target.values) < MIN_STEPS
            ):
                continue
            if (origin - past_snapshot.target.last_day).days <= 4 * 7:
                observed = cleaned.target.get_values_at(
                    past_snapshot.target.get_future_ordinals(VALIDATION_STEPS[step])
                )
                folds.append(
                    ValidationFold(
                        (snapshot.origin - origin).days / 7,
                        self._predict_members(past_snapshot),
                        observed,
                    )
                )
        return folds

    def _predict_members(self, past_snapshot: Snapshot) -> dict[str, Floats]:
        inputs_digest, cleaned, member_quantiles = (
            past_snapshot.inputs.compute_digest(past_snapshot.origin),
            None,
            {},
        )
        steps = VALIDATION_STEPS[past_snapshot.target.step]
        for name, model in self._members.items():
            key = hashlib.blake2b(inputs_digest + repr(model).encode(), digest_size=12).hexdigest()
            quantiles = self.used_entries.get(key, self._cache.get(key))
            if quantiles is None:
                cleaned = cleaned or clean_snapshot(past_snapshot)[0]
                dropped_steps = (
                    past_snapshot.target.last_day - cleaned.target.last_day
                ).days // past_snapshot.target.step
                try:
                    quantiles = predict_safely(model, cleaned, dropped_steps + steps).quantiles[
                        dropped_steps:
                    ]
                except ModelFitError:
                    quantiles = np.empty(0)
            # Single precision whether computed or cached, so that the cache changes no forecast.
            self.used_entries[key] = quantiles = quantiles.astype(np.float32)
            if quantiles.size:
                member_quantiles[name] = quantiles.astype(float)
        return member_quantiles
