"""A small trained model that weights the default members and scales the interval.

It is written once for numpy (forecasting) and jax.numpy (training).
"""

from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np

from app.core.errors import ModelFitError
from app.core.series_key import FLOW_MEASURES
from app.forecasting.forecast import LEVELS, MEDIAN, NORMAL_SCORES
from app.forecasting.model import Prediction
from app.forecasting.models.pretrained.layers import Array
from app.forecasting.models.registry import DEFAULT_MEMBERS
from app.forecasting.preprocessing.stability import (
    compute_level_variation,
    compute_stability_score,
    compute_surge_z_score,
)
from app.forecasting.preprocessing.winter_evidence import compute_winter_evidence
from app.forecasting.weights import COMBINATION_FILE, load_networks
from app.signals.screening import compute_freshness
from app.timeseries.calendar import compute_days_from_new_year, is_holiday
from app.timeseries.series import DAILY, WEEKLY, Floats, Series, interpolate_gaps
from app.timeseries.snapshot import Snapshot

HIDDEN_WIDTH = 24
# The gate is not told of holidays, on which `seasonal` knows a long series' own past best.
HOLIDAY_WEIGHT_FACTOR, MIN_HOLIDAY_HISTORY_DAYS = 20, 600
_SEASONAL = DEFAULT_MEMBERS.index("seasonal")
_LOWER, _UPPER = LEVELS.index(0.1), LEVELS.index(0.9)
# Maps four log factors (lower tail, lower centre, upper centre, upper tail) to the levels.
_WIDENING_BASIS = np.array(
    [np.interp(NORMAL_SCORES, [-2.33, -0.5, 0.5, 2.33], row) for row in np.eye(4)], np.float32
)


class GateInputs(NamedTuple):
    """The first axis has one entry per step ahead."""

    features: Floats
    quantiles: Floats
    """(steps, DEFAULT_MEMBERS, LEVELS)"""
    availability: Floats
    """(steps, DEFAULT_MEMBERS): 0 for a member that failed, below 1 if its signal is late."""


def blend_default_members(
    snapshot: Snapshot, members: Mapping[str, Prediction], weights_directory: Path | None
) -> tuple[Floats, dict[str, float]]:
    """Return the blended quantiles and each default member's mean weight."""
    inputs = build_gate_inputs(snapshot, members)
    inputs.availability[_find_known_holidays(snapshot, len(inputs.features)), _SEASONAL] *= (
        HOLIDAY_WEIGHT_FACTOR
    )
    try:
        networks = load_networks(weights_directory, COMBINATION_FILE)
    except ModelFitError:
        # A custom weights directory may hold only the networks.
        networks = load_networks(None, COMBINATION_FILE)
    blends, fractions = zip(*(run_gate(weights, inputs) for weights in networks), strict=True)
    mean_fractions = zip(DEFAULT_MEMBERS, np.mean(fractions, axis=(0, 1)).tolist(), strict=True)
    return np.sort(np.mean(blends, axis=0), axis=1).clip(0), {
        name: fraction for name, fraction in mean_fractions if name in members
    }


def build_gate_inputs(snapshot: Snapshot, members: Mapping[str, Prediction]) -> GateInputs:
    target = snapshot.target
    is_present = np.array([name in members for name in DEFAULT_MEMBERS])
    present = np.stack([members[name].quantiles for name in DEFAULT_MEMBERS if name in members], 1)
    steps = len(present)
    networks = [members[name].quantiles for name in ("pretrained", "hospital") if name in members]
    reference = np.mean(networks, axis=0) if networks else present.mean(axis=1)
    quantiles = np.repeat(reference[:, None], len(DEFAULT_MEMBERS), axis=1)
    quantiles[:, is_present] = present

    floor = 0.01 * reference[:, [MEDIAN]] + 0.01
    width = reference[:, [_UPPER]] - reference[:, [_LOWER]] + floor
    distances = np.abs(quantiles[..., MEDIAN] - reference[:, [MEDIAN]]) / width
    width_ratios = (quantiles[..., _UPPER] - quantiles[..., _LOWER] + floor) / width
    days_ahead = target.step * np.arange(1, steps + 1)
    features = np.column_stack(
        [
            np.tile(_describe_series(target), (steps, 1)),
            np.log(days_ahead.clip(max=35)) / 2 - 1,
            np.arcsinh(2 * (reference[:, [MEDIAN]] - target.values[-1]) / width).clip(-2, 2),
            np.log(width / (reference[:, [MEDIAN]] + 1)).clip(-3, 1) / 2 + 0.5,
            np.arcsinh(3 * distances).clip(max=2.5),
            np.log(width_ratios).clip(-1.5, 1.5),
        ]
    )
    availability = is_present * 1.0
    if "vecm" in members:
        # The networks discount a late signal themselves.
        signals = filter(None, map(snapshot.get_related_series, members["vecm"].inputs))
        freshness = min((compute_freshness(signal, target) for signal in signals), default=1)
        availability[DEFAULT_MEMBERS.index("vecm")] = max(freshness, 1e-3)
    return GateInputs(features, quantiles, np.tile(availability, (steps, 1)))


def get_gate_layer_shapes(inputs: GateInputs) -> dict[str, tuple[int, int]]:
    return {
        "hidden": (inputs.features.shape[1], HIDDEN_WIDTH),
        "output": (HIDDEN_WIDTH, len(DEFAULT_MEMBERS) + len(_WIDENING_BASIS)),
    }


def run_gate(
    weights: Mapping[str, Array], inputs: GateInputs, xp: ModuleType = np
) -> tuple[Array, Array]:
    """Return the blended quantiles (steps, LEVELS) and the weights (steps, DEFAULT_MEMBERS)."""
    hidden = xp.tanh(inputs.features @ weights["hidden.weight"] + weights["hidden.bias"])
    output = hidden @ weights["output.weight"] + weights["output.bias"]
    member_count = len(DEFAULT_MEMBERS)
    fractions = xp.exp(3 * output[:, :member_count]) * inputs.availability
    fractions = fractions / fractions.sum(axis=1, keepdims=True)
    blend = (fractions[..., None] * inputs.quantiles).sum(axis=1)
    median = blend[:, MEDIAN : MEDIAN + 1]
    widening = xp.exp(0.5 * xp.tanh(output[:, member_count:]) @ _WIDENING_BASIS)
    return median + widening * (blend - median), fractions


def _find_known_holidays(snapshot: Snapshot, steps: int) -> np.ndarray:
    """Return the indices of steps that are holidays, if the target is long enough to know them."""
    target = snapshot.target
    is_long = target.step == DAILY and len(target.values) >= MIN_HOLIDAY_HISTORY_DAYS
    days = target.get_future_ordinals(steps)
    return np.flatnonzero(is_holiday(snapshot.inputs.country, days) & is_long)


def _describe_series(target: Series) -> list[float | np.floating]:
    steps_per_week = 7 // target.step
    values = interpolate_gaps(target.values[-52 * steps_per_week :]).clip(0)
    recent = values[-12 * steps_per_week :]
    week_count = len(target.values) / steps_per_week
    surge = compute_surge_z_score(values, steps_per_week) if week_count >= 7 else 0
    days_from_new_year = compute_days_from_new_year(np.array([target.last_day.toordinal()]))[0]
    return [
        2 * compute_stability_score(target) - 1,
        np.log(min(compute_level_variation(target), 1.5) + 0.04) + 1.5,
        np.log(np.clip(week_count, 1, 104)) - 3,
        np.minimum(np.log1p(values[-4 * steps_per_week :].mean()), 7) / 2 - 2,
        np.arcsinh(np.clip(surge, -10, 10)) / 2,
        min(abs(surge), 6) / 3,
        np.log(np.minimum(recent.std() / (recent.mean() + 1), 1.5) + 0.01) / 2 + 1,
        np.log((recent.std() + 0.1) / (np.abs(np.diff(recent)).sum() / len(recent) + 0.1)),
        np.log((recent.std() + 0.1) / np.sqrt(recent.mean() + 1)).clip(-2, 2) / 2,
        target.step == WEEKLY,
        target.step == WEEKLY and compute_winter_evidence(target),
        target.key.measure in FLOW_MEASURES,
        -20 <= days_from_new_year <= 7,
    ]
