"""A network for all-cause counts of hospitals and wards. docs/model-card.md describes it."""

from dataclasses import dataclass

import numpy as np

from app.core.errors import ModelFitError
from app.core.series_key import FLOW_MEASURES
from app.forecasting.model import Prediction, PretrainedWeightsMixin
from app.forecasting.models.hospital.calendar import build_calendar
from app.forecasting.models.hospital.features import (
    MAX_STEPS,
    RECENT_DAYS,
    TARGET_DAYS,
    HospitalWindows,
    extract_hospital_features,
)
from app.forecasting.models.hospital.layers import run_hospital_network
from app.forecasting.weights import HOSPITAL_FILE, compute_weights_digest, load_networks
from app.timeseries.series import DAILY, Floats, Ordinals
from app.timeseries.snapshot import Snapshot

MIN_COUNTS = 7
PEERS = "rest of the hospital"
_OTHER_LEVELS = {"census": "icu", "icu": "census", "ventilated": "icu"}


@dataclass(frozen=True, repr=False)
class Hospital(PretrainedWeightsMixin):
    """A network trained on everyday hospital counts, with their weekends and holidays."""

    def predict(self, snapshot: Snapshot, steps: int) -> Prediction:
        target = snapshot.target
        if target.step != DAILY:
            raise ModelFitError("It forecasts only daily counts.")
        if np.isfinite(target.values[-RECENT_DAYS:]).sum() < MIN_COUNTS:
            raise ModelFitError(f"It needs at least {MIN_COUNTS} recent counts.")
        if steps > MAX_STEPS:
            raise ModelFitError(f"steps={steps} exceeds the trained horizon of {MAX_STEPS}.")
        days = target.last_day.toordinal() + np.arange(1 - TARGET_DAYS, MAX_STEPS + 2)
        names = get_covariate_names(target.key.measure)
        recent_days = days[TARGET_DAYS - RECENT_DAYS : TARGET_DAYS]
        covariates = np.array([_get_covariate(snapshot, name, recent_days) for name in names])
        features, scale = extract_hospital_features(
            HospitalWindows(
                target.get_values_at(days[:TARGET_DAYS]).clip(0).astype(np.float32)[None],
                np.array([target.key.measure not in FLOW_MEASURES]),
                covariates.clip(0).astype(np.float32)[None],
                build_calendar(snapshot.inputs.country, days)[None],
                np.arange(1, steps + 1)[None],
            )
        )
        networks = load_networks(self.weights_directory, HOSPITAL_FILE)
        quantiles = np.mean([run_hospital_network(weights, features)[0] for weights in networks], 0)
        is_used = np.isfinite(covariates[:, -7:]).any(axis=1)
        return Prediction(
            scale.centre + scale.spread * quantiles,
            tuple(name for name, used in zip(names, is_used, strict=True) if used),
        )

    def __repr__(self) -> str:
        """Include the weights' digest, so that other weights invalidate cached forecasts."""
        return f"Hospital({compute_weights_digest(self.weights_directory)})"


def get_covariate_names(measure: str) -> tuple[str, ...]:
    """Return the measure for each of `COVARIATE_SLOTS`, or "" where the slot is unused."""
    flows = ("admissions", "discharges") if measure == "census" else ("", "")
    return (*flows, _OTHER_LEVELS.get(measure, ""), "" if measure in FLOW_MEASURES else PEERS)


def _get_covariate(snapshot: Snapshot, name: str, days: Ordinals) -> Floats:
    """Return the daily values of `name`. A day on which any peer is missing has no peer total."""
    if name == PEERS:
        candidates = [history.to_latest_series() for history in snapshot.inputs.peers]
    else:
        candidates = [snapshot.get_related_series(name)]
    rows = [series.get_values_at(days) for series in candidates if series and series.step == DAILY]
    rows = [row for row in rows if np.isfinite(row[-7:]).any() and np.isfinite(row).sum() >= 7]
    return np.sum(rows, axis=0) if rows else np.full(len(days), np.nan)
