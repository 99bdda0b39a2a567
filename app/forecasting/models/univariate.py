"""The base class of models that use only the target series."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from app.forecasting.model import Prediction, compute_normal_quantiles
from app.forecasting.models.bounds import clip_quantiles, require_counts
from app.forecasting.preprocessing.seasonality import SeasonalAdjustment
from app.timeseries.series import Floats, Series, interpolate_gaps
from app.timeseries.snapshot import Snapshot

MIN_COUNTS = 28
MAX_WINDOW = 365

Adjusted = Annotated[
    bool, Field(description="Fit on a log scale, with the weekday and holiday rhythm taken out.")
]
Window = Annotated[
    int, Field(ge=MIN_COUNTS, le=MAX_WINDOW, description="How many recent days or weeks to fit on.")
]


class Extrapolation(NamedTuple):
    paths: Floats
    """Row i is what the fitted model expects after seeing values 0 to i."""
    std: Floats
    """The standard deviation around the last row."""
    summary: str


class UnivariateFit(NamedTuple):
    quantiles: Floats
    hindcasts: Floats
    """The median from each day of the fit, as counts. The model was trained on the outcomes."""
    summary: str


@dataclass(frozen=True)
class Univariate(ABC):
    adjusted: Adjusted = True
    window: Window = 180

    @abstractmethod
    def extrapolate_values(self, values: Floats, steps: int) -> Extrapolation: ...

    def predict(self, snapshot: Snapshot, steps: int) -> Prediction:
        fit = self.fit(snapshot.target, snapshot.inputs.country, steps)
        return Prediction(fit.quantiles, notes=(fit.summary,))

    def fit(self, series: Series, country: str | None, steps: int) -> UnivariateFit:
        target = series.tail(self.window)
        require_counts(target, MIN_COUNTS)
        counts = interpolate_gaps(target.values).clip(0)
        if not self.adjusted:
            paths, std, summary = self.extrapolate_values(counts, steps)
            return UnivariateFit(
                clip_quantiles(compute_normal_quantiles(paths[-1], std), target), paths, summary
            )
        seasonality = SeasonalAdjustment.from_series(target, country, steps)
        paths, std, summary = self.extrapolate_values(seasonality.adjusted, steps)
        # Keep a minimum variance even after a perfect in-sample fit.
        std = np.maximum(std, 0.1 * seasonality.noise[-1])
        quantiles = seasonality.restore_counts(compute_normal_quantiles(paths[-1], std))
        effects = np.r_[
            np.log(counts + seasonality.offset) - seasonality.adjusted, seasonality.future_effects
        ]
        hindcasts = np.exp(paths + sliding_window_view(effects[1:], steps)) - seasonality.offset
        return UnivariateFit(clip_quantiles(quantiles, target), hindcasts, summary)
