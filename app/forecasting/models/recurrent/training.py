"""The network and its training loop, on Equinox and Optax."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from app.timeseries.series import Floats

BATCH_SIZE = 32
OPTIMIZER = optax.adamw(0.01, weight_decay=0.1)


class Network(eqx.Module):
    """Reads a window step by step, then gives every horizon at once from its last state."""

    cell: Any
    head: jax.Array

    def __call__(self, window: jax.Array) -> jax.Array:
        hidden = jnp.zeros(self.cell.hidden_size)
        has_cell_state = isinstance(self.cell, eqx.nn.LSTMCell)
        initial_state = (hidden, hidden) if has_cell_state else hidden
        state, _ = jax.lax.scan(
            lambda state, row: (self.cell(row, state), None), initial_state, window
        )
        return (state[0] if has_cell_state else state) @ self.head


def train_and_predict(
    cell: str, units: int, updates: int, windows: Floats, targets: Floats, example_count: int
) -> Floats:
    """Train on the first `example_count` windows, ignoring NaN targets, and predict for all
    windows.
    """
    batches = np.random.default_rng(0).integers(
        example_count, size=(updates, BATCH_SIZE), dtype=np.int32
    )
    rng = np.random.default_rng(1)
    shapes = eqx.filter_eval_shape(
        getattr(eqx.nn, f"{cell}Cell"), windows.shape[-1], units, key=jax.random.PRNGKey(0)
    )
    # NumPy draws the starting weights: compiling jax's generator would take longer than training.
    initial_cell = jax.tree.map(
        lambda leaf: np.float32(rng.uniform(-1, 1, leaf.shape) / units**0.5), shapes
    )
    network = Network(initial_cell, np.zeros((units, targets.shape[1]), np.float32))
    return np.asarray(
        _run_training(network, np.float32(windows), np.float32(targets), batches), float
    )


@jax.jit
def _run_training(
    network: Network, windows: jax.Array, targets: jax.Array, batches: jax.Array
) -> jax.Array:
    def compute_loss(network: Network, rows: jax.Array) -> jax.Array:
        errors = optax.huber_loss(jax.vmap(network)(windows[rows]), jnp.nan_to_num(targets[rows]))
        return jnp.mean(errors * jnp.isfinite(targets[rows]))

    def apply_update(carry: tuple[Network, Any], rows: jax.Array) -> tuple[Any, None]:
        network, state = carry
        parameter_updates, state = OPTIMIZER.update(
            jax.grad(compute_loss)(network, rows), state, network
        )
        return (eqx.apply_updates(network, parameter_updates), state), None

    (network, _), _ = jax.lax.scan(apply_update, (network, OPTIMIZER.init(network)), batches)
    return jax.vmap(network)(windows)
