"""The interface that every model implements."""

import logging
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from app.core.errors import ModelFitError
from app.forecasting.forecast import NORMAL_SCORES, Weight
from app.timeseries.series import Floats
from app.timeseries.snapshot import Snapshot

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's raw output; `predict_safely` sorts the quantiles and clips them at zero."""

    quantiles: Floats
    """A row for each step after the target's last value, a column for each of `LEVELS`."""
    inputs: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    weights: tuple[Weight, ...] = ()
    parts: Mapping[str, tuple[float, ...]] = field(default_factory=dict)


class Model(Protocol):
    """A stateless frozen dataclass whose fields are its settings."""

    def predict(self, snapshot: Snapshot, steps: int) -> Prediction:
        """Fit and forecast `steps` steps past the target's last value, or raise `ModelFitError`."""


class PretrainedWeightsMixin:
    """For models that run the pretrained network.

    `weights_directory` is not a dataclass field, because API clients can set a model's fields.
    """

    weights_directory: Path | None = None
    """None selects the weights shipped with the package."""

    def bind_weights(self, weights_directory: Path | None) -> Self:
        """Return a copy of this frozen model that reads `weights_directory`."""
        model = copy(self)
        object.__setattr__(model, "weights_directory", weights_directory)
        return model


def predict_safely(model: Model, snapshot: Snapshot, steps: int) -> Prediction:
    """Return sorted, non-negative quantiles. Any failure is raised as `ModelFitError`."""
    try:
        prediction = model.predict(snapshot, steps)
    except ModelFitError, MemoryError:
        raise
    except Exception as error:
        # An exception in one model must not prevent the series' other forecasts.
        log.exception("%s failed", type(model).__name__)
        raise ModelFitError(
            f"It stopped with an internal error ({type(error).__name__})."
        ) from error
    if not np.isfinite(prediction.quantiles).all():
        raise ModelFitError(f"{type(model).__name__} returned non-finite quantiles.")
    return replace(
        prediction, quantiles=np.sort(prediction.quantiles, axis=1).clip(0).astype(float)
    )


def compute_normal_quantiles(mean: Floats, std: Floats) -> Floats:
    return mean[:, None] + std[:, None] * NORMAL_SCORES
