"""Autoregression, the first of García-Cremades et al.'s four models."""

from dataclasses import dataclass

import numpy as np

from app.forecasting.models.multivariate import Lags
from app.forecasting.models.univariate import Extrapolation, Univariate
from app.stats.var import compute_lag_criteria, compute_max_order, fit_autoregression
from app.stats.windows import build_trailing_windows
from app.timeseries.series import Floats

MAX_ORDER = 14


@dataclass(frozen=True)
class Ar(Univariate):
    """The count regressed on its own recent values."""

    lags: Lags = None

    def extrapolate_values(self, values: Floats, steps: int) -> Extrapolation:
        levels, constant = values[:, None], np.ones((len(values), 1))
        order = self.lags
        if order is None:
            max_order = compute_max_order(levels, constant, MAX_ORDER)
            order = 1 + int(compute_lag_criteria(levels, constant, max_order)["aic"].argmin())
        model = fit_autoregression(levels, constant, range(1, order + 1)).damp_roots(
            levels, constant
        )
        _, std = model.forecast_target(levels, np.ones((steps, 1)))

        paths = np.hstack([build_trailing_windows(values, order), np.empty((len(values), steps))])
        oldest_first = model.slopes[::-1, 0, 0]
        for step in range(steps):
            paths[:, order + step] = paths[:, step : step + order] @ oldest_first + model.effects[0]
        return Extrapolation(paths[:, order:], std, f"Fitted as AR({order}).")
