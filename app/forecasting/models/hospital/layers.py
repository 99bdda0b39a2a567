"""The hospital network, written once for numpy (forecasting) and jax.numpy (training)."""

from collections.abc import Mapping
from types import ModuleType

import numpy as np

from app.forecasting.models.hospital.features import HospitalFeatures
from app.forecasting.models.pretrained.layers import KNOTS, KNOTS_TO_LEVELS, Array

WIDTH, STEP_WIDTH = 160, 56
_GAP_COUNT = len(KNOTS) - 1
# Sums the gaps outwards from the median, so that quantiles cannot cross.
_GAPS_TO_KNOTS = np.tril(np.ones((len(KNOTS), _GAP_COUNT), np.float32), -1).T
_GAPS_TO_KNOTS -= _GAPS_TO_KNOTS[:, [len(KNOTS) // 2]]
_GAPS_TO_LEVELS = (_GAPS_TO_KNOTS @ KNOTS_TO_LEVELS).astype(np.float32)


def get_hospital_layer_shapes(features: HospitalFeatures) -> dict[str, tuple[int, int]]:
    return {
        "summary": (features.summary.shape[-1], WIDTH),
        "up": (WIDTH, WIDTH),
        "down": (WIDTH, WIDTH),
        "context": (WIDTH, STEP_WIDTH),
        "step": (features.step_features.shape[-1], STEP_WIDTH),
        "mix": (STEP_WIDTH, STEP_WIDTH),
        "output": (STEP_WIDTH, 3 + _GAP_COUNT + features.paths.shape[-1]),
    }


def run_hospital_network(
    weights: Mapping[str, Array], features: HospitalFeatures, xp: ModuleType = np
) -> Array:
    """Return (rows, steps, LEVELS) in the units of `LinearScale`."""

    def apply_dense(name: str, inputs: Array) -> Array:
        return inputs @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    row_count, step_count, _ = features.paths.shape
    state = apply_dense("summary", features.summary)
    state = state + apply_dense("down", xp.maximum(apply_dense("up", xp.maximum(state, 0)), 0))
    hidden = apply_dense("context", state)[:, None] + apply_dense("step", features.step_features)
    hidden = xp.maximum(hidden, 0).reshape(row_count * step_count, -1)
    hidden = hidden + xp.maximum(apply_dense("mix", hidden), 0)
    output = apply_dense("output", hidden).reshape(row_count, step_count, -1)
    median = output[..., 0] + 0.3 * (output[..., 3 + _GAP_COUNT :] * features.paths).sum(axis=-1)
    gaps = xp.exp(4 * xp.tanh(output[..., 1 : 1 + _GAP_COUNT] / 4 - 0.15))
    quantiles = median[..., None] + gaps @ _GAPS_TO_LEVELS
    # A unit that is limited by its beds has extra probability at its highest recent count, so a
    # learned range above `ceiling` is compressed by a learned fraction.
    fraction = 0.5 + 0.5 * xp.tanh(output[..., 1 + _GAP_COUNT, None] - 0.5)
    extent = xp.exp(2 * xp.tanh(output[..., 2 + _GAP_COUNT, None] / 2))
    excess = xp.maximum(quantiles - features.ceiling[..., None], 0)
    return quantiles - fraction * xp.minimum(excess, extent)
