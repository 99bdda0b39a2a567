"""Fits a network to examples by gradient descent."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from app.forecasting.forecast import LEVELS
from app.forecasting.models.hospital.layers import get_hospital_layer_shapes, run_hospital_network
from app.forecasting.models.pretrained.layers import (
    KNOTS,
    Array,
    get_layer_shapes,
    run_forward_pass,
)
from app.timeseries.series import Floats
from app.training.hospital_examples import HospitalExamples
from app.training.sampling import Examples

BATCH_SIZE = 512
PEAK_LEARNING_RATE = 3e-3
WEIGHT_DECAY, HOSPITAL_WEIGHT_DECAY = 1.5, 0.3
# The outer knots stand for fewer of the 23 quantiles but decide whether the wide band holds.
KNOT_WEIGHTS = np.array([1.5, 1, 1, 1, 1, 1, 1.5], np.float32)
SMALL_INIT_LAYERS = ("median", "curves", "down", "trust", "output")


def fit_network(examples: Examples, updates: int, seed: int) -> dict[str, Floats]:
    shapes = get_layer_shapes(examples.features)
    return minimize_loss(_compute_pinball_loss, shapes, examples, updates, seed, WEIGHT_DECAY)


def fit_hospital_network(examples: HospitalExamples, updates: int, seed: int) -> dict[str, Floats]:
    shapes = get_hospital_layer_shapes(examples.features)
    return minimize_loss(
        _compute_hospital_loss, shapes, examples, updates, seed, HOSPITAL_WEIGHT_DECAY
    )


def minimize_loss(
    compute_loss: Callable[[Array, Any], Array],
    layer_shapes: Mapping[str, tuple[int, int]],
    examples: tuple,
    updates: int,
    seed: int,
    weight_decay: float,
    batch_size: int = BATCH_SIZE,
) -> dict[str, Floats]:
    """Run AdamW on random batches of `examples`, a tree of arrays that share their first axis."""
    rng = np.random.default_rng(seed)
    weights: dict[str, Floats] = {}
    for name, shape in layer_shapes.items():
        gain = 0.05 if name.startswith(SMALL_INIT_LAYERS) else 1
        weights[f"{name}.weight"] = rng.normal(0, gain / np.sqrt(shape[0]), shape).astype(
            np.float32
        )
        weights[f"{name}.bias"] = np.zeros(shape[1], np.float32)
    schedule = optax.warmup_cosine_decay_schedule(
        0, PEAK_LEARNING_RATE, updates // 20, updates, 1e-5
    )
    optimiser = optax.chain(
        optax.clip_by_global_norm(1.0), optax.adamw(schedule, weight_decay=weight_decay)
    )

    @jax.jit
    def apply_update(weights: Array, state: Array, batch: tuple) -> tuple[Array, Array]:
        batch = jax.tree.map(lambda part: part.astype(jnp.float32), batch)
        changes, state = optimiser.update(jax.grad(compute_loss)(weights, batch), state, weights)
        return optax.apply_updates(weights, changes), state

    state = optimiser.init(weights)
    arrays, structure = jax.tree.flatten(examples)
    for _ in range(updates):
        rows = rng.integers(len(arrays[0]), size=batch_size)
        batch = jax.tree.unflatten(structure, [array[rows] for array in arrays])
        weights, state = apply_update(weights, state, batch)
    return {name: np.asarray(values) for name, values in weights.items()}


def compute_level_loss(quantiles: Array, outcomes: Array) -> Array:
    """Return the pinball loss over `LEVELS`. The tails get more weight than in WIS, because they
    decide the probability of running out.
    """
    error, levels = outcomes[..., None] - quantiles, np.array(LEVELS, np.float32)
    level_weights = 0.2 / np.sqrt(levels * (1 - levels))
    return jnp.maximum(levels * error, (levels - 1) * error) @ level_weights


def _compute_hospital_loss(weights: Array, batch: HospitalExamples) -> Array:
    quantiles = run_hospital_network(weights, batch.features, jnp)
    pinball = compute_level_loss(quantiles, jnp.nan_to_num(batch.outcomes))
    # The last two sampled horizons are beyond 14 days.
    horizon_weights = np.array([1, 1, 1, 1, 1, 1, 0.4, 0.2], np.float32)
    return (pinball * jnp.isfinite(batch.outcomes) * horizon_weights).mean()


def _compute_pinball_loss(weights: Array, batch: Examples) -> Array:
    steps = batch.outcomes.shape[1]
    # Errors grow with distance, and the first fortnight or month is what people act on.
    horizon_weights = (
        1
        / (1 + (np.arange(steps) / (0.3 * steps)) ** 2)
        / np.sqrt(1 + 8 * np.arange(steps) / steps)
    )
    known = jnp.isfinite(batch.outcomes) * (horizon_weights / horizon_weights.sum()).astype(
        np.float32
    )
    error = jnp.nan_to_num(batch.outcomes)[:, None] - run_forward_pass(weights, batch.features, jnp)
    levels = np.array(KNOTS, np.float32)[:, None]
    pinball = jnp.maximum(levels * error, (levels - 1) * error) * KNOT_WEIGHTS[:, None]
    return (pinball * known[:, None]).sum() / len(error)
