"""Small recurrent networks, trained afresh on each series. Only `training` needs jax."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from app.core.errors import ModelFitError
from app.forecasting.models.univariate import MAX_WINDOW, Extrapolation, Univariate
from app.stats.windows import build_future_windows, build_trailing_windows, compute_noise_weights
from app.timeseries.series import Floats

LOOKBACK = 14
# Shapes are padded to these sizes, so that jax compiles once for all series and horizons.
OUTPUT_STEPS = 49
MIN_ERRORS = 7


@dataclass(frozen=True)
class Recurrent(Univariate):
    cell: ClassVar[Literal["LSTM", "GRU"]]

    units: Annotated[int, Field(ge=2, le=64, description="The size of the hidden state.")] = 12
    updates: Annotated[int, Field(ge=10, le=2000, description="Steps of training.")] = 80

    def extrapolate_values(self, values: Floats, steps: int) -> Extrapolation:
        try:
            from app.forecasting.models.recurrent.training import train_and_predict
        except ImportError:
            raise ModelFitError(
                "It needs the neural extra: pip install 'wardcast[neural]'."
            ) from None

        # The network predicts changes, not levels, so it can extrapolate beyond the training range.
        scale = float(np.diff(values).std()) or 1.0
        windows = build_trailing_windows(values, LOOKBACK + 1) / scale
        distance = (windows[:, 1:] - windows[:, -1:]) / np.sqrt(LOOKBACK)
        inputs = np.stack([np.diff(windows), distance], axis=-1)
        step_scales = scale * np.sqrt(np.arange(1, max(OUTPUT_STEPS, steps) + 1))
        changes = (build_future_windows(values, len(step_scales)) - values[:, None]) / step_scales

        padding = MAX_WINDOW - len(values)
        predicted = train_and_predict(
            self.cell,
            self.units,
            self.updates,
            np.pad(inputs, ((0, padding), (0, 0), (0, 0))),
            np.pad(changes, ((0, padding), (0, 0))),
            len(values) - 1,
        )[: len(values)]
        paths = values[:, None] + (predicted * step_scales)[:, :steps]
        # Training errors are optimistic, so average them with the errors of a no-change forecast.
        variance = _compute_recent_mean(((changes - predicted) ** 2 + changes**2)[:, :steps] / 2)
        summary = f"Trained {self.cell} cells with {self.units} units on {len(values)} counts."
        return Extrapolation(paths, np.sqrt(variance) * step_scales[:steps], summary)


def _compute_recent_mean(squares: Floats) -> Floats:
    """By column; one with too few values takes the figure of the column before."""
    means = [1.0]
    for column in squares.T:
        finite_values = column[np.isfinite(column)]
        means.append(
            compute_noise_weights(len(finite_values), 2) @ finite_values
            if len(finite_values) >= MIN_ERRORS
            else means[-1]
        )
    return np.array(means[1:])
