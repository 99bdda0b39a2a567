"""The network itself, written once for numpy (forecasting) and jax.numpy (training)."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
from scipy.special import ndtri

from app.forecasting.forecast import NORMAL_SCORES
from app.forecasting.models.pretrained.features import Features

KNOTS = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)
"""The quantile levels that the network gives; the others are interpolated."""
WIDTH, COVARIATE_WIDTH, BLOCKS = 144, 48, 2
# Knots, as fractions of the horizon, of the piecewise-linear path weights and spreads.
HORIZON_KNOTS = (0.0, 0.06, 0.14, 0.3, 0.6, 1.0)

_KNOT_SCORES = ndtri(np.array(KNOTS))
# Linear between knots on the normal scale, with slightly heavier tails beyond them.
KNOTS_TO_LEVELS = np.array(
    [np.interp(NORMAL_SCORES, _KNOT_SCORES, knot) for knot in np.eye(len(KNOTS))]
)
KNOTS_TO_LEVELS[[0, 1], 0] = KNOTS_TO_LEVELS[[-1, -2], -1] = 1.65, -0.65

type Array = Any


def get_layer_shapes(features: Features) -> dict[str, tuple[int, int]]:
    path_count = features.paths.shape[1]
    shapes = {
        "summary": (features.summary.shape[1], WIDTH),
        "context": (WIDTH, COVARIATE_WIDTH),
        "companion": (features.covariates.shape[2], COVARIATE_WIDTH),
        "opinion": (COVARIATE_WIDTH, COVARIATE_WIDTH),
        "trust": (COVARIATE_WIDTH, 1),
        "pooled": (COVARIATE_WIDTH, WIDTH),
        "median": (WIDTH, features.paths.shape[2]),
        "curves": (WIDTH, (1 + path_count + len(KNOTS) - 1) * len(HORIZON_KNOTS)),
    }
    for block in range(BLOCKS):
        shapes |= {f"up{block}": (WIDTH, WIDTH), f"down{block}": (WIDTH, WIDTH)}
    return shapes


def run_forward_pass(
    weights: Mapping[str, Array], features: Features, xp: ModuleType = np, freshness: Array = None
) -> Array:
    """(rows, KNOTS, steps ahead), in the units of `Scale`.

    `freshness` has a factor from 0 to 1 on the attention to each covariate.
    """

    def apply_dense(name: str, inputs: Array) -> Array:
        return inputs @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def apply_relu(inputs: Array) -> Array:
        return xp.maximum(inputs, 0)

    state = apply_dense("summary", features.summary)
    # Covariates share weights and are pooled, so their number, order and names do not matter. The
    # layer names are keys in the weights files.
    embeddings = apply_relu(
        apply_dense("companion", features.covariates)
        + apply_dense("context", apply_relu(state))[:, None]
    )
    attention = (
        xp.exp(4 * xp.tanh(apply_dense("trust", embeddings) / 4)) * features.covariates[..., :1]
    )
    if freshness is not None:
        attention = attention * freshness[:, None]
    pooled = (attention * apply_dense("opinion", embeddings)).sum(axis=1) / (
        1 + attention.sum(axis=1)
    )
    state = state + apply_dense("pooled", pooled)
    for block in range(BLOCKS):
        state = state + apply_dense(f"down{block}", apply_relu(apply_dense(f"up{block}", state)))

    row_count, path_count, steps = features.paths.shape
    positions = np.linspace(0, 1, steps)
    basis = np.array(
        [
            np.interp(positions, HORIZON_KNOTS, basis_row)
            for basis_row in np.eye(len(HORIZON_KNOTS))
        ],
        np.float32,
    )
    curves = apply_dense("curves", state).reshape(row_count, -1, len(HORIZON_KNOTS))
    drift, path_weights = curves[:, 0] @ basis, curves[:, 1 : 1 + path_count] @ basis
    median = (
        drift + 0.3 * apply_dense("median", state) + (path_weights * features.paths).sum(axis=1)
    )
    gaps = xp.exp(4 * xp.tanh(curves[:, 1 + path_count :] / 4 - 0.15))
    # Each knot lies beyond its inner neighbour, so quantiles cannot cross.
    half = len(KNOTS) // 2
    outward = np.zeros((len(KNOTS), 2 * half), np.float32)
    outward[:half, :half] = -np.triu(np.ones((half, half)))
    outward[half + 1 :, half:] = np.tril(np.ones((half, half)))
    return median[:, None] + xp.einsum("kg,rgb->rkb", outward, gaps) @ basis
