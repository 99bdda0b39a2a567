"""ARIMA by maximum likelihood, with the order chosen automatically unless set."""

import warnings
from dataclasses import dataclass
from itertools import product
from typing import Annotated

import numpy as np
from pydantic import Field
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.stattools import kpss

from app.core.errors import ModelFitError
from app.forecasting.models.univariate import Extrapolation, Univariate
from app.stats.ols import OlsRegression
from app.stats.windows import build_trailing_windows, compute_noise_weights
from app.timeseries.series import Floats

MAX_CHOSEN_ORDER = 3
MAX_DIFFERENCES = 2


@dataclass(frozen=True)
class Arima(Univariate):
    """Autoregression and moving averages of the count's changes."""

    p: Annotated[int | None, Field(ge=0, le=7, description="Autoregressive terms.")] = None
    d: Annotated[int | None, Field(ge=0, le=MAX_DIFFERENCES, description="Differences.")] = None
    q: Annotated[int | None, Field(ge=0, le=7, description="Moving-average terms.")] = None

    def extrapolate_values(self, values: Floats, steps: int) -> Extrapolation:
        centre, scale = values.mean(), np.diff(values).std() or 1.0
        standardized = (values - centre) / scale
        # statsmodels warns about adjusted starting values and p-values outside its tables.
        with warnings.catch_warnings(action="ignore"):
            d = _select_difference_order(standardized) if self.d is None else self.d
            p, q = self._select_orders(np.diff(standardized, d))
            try:
                model = ARIMA(standardized, order=(p, d, q), trend="n")
                fitted = model.fit(cov_type="none", method_kwargs={"maxiter": 300})
            except np.linalg.LinAlgError:
                raise ModelFitError(
                    f"ARIMA({p},{d},{q}) has no stable fit to these counts."
                ) from None

        kalman = fitted.filter_results
        readouts = [kalman.design[0, :, 0]]
        for _ in range(steps - 1):
            readouts.append(readouts[-1] @ kalman.transition[:, :, 0])
        paths = (np.array(readouts) @ kalman.predicted_state[:, 1:]).T
        responses = np.array(readouts) @ kalman.selection[:, 0, 0]
        residuals = fitted.resid[d:]
        variance = compute_noise_weights(len(residuals), p + q) @ residuals**2
        std = np.sqrt(variance * np.cumsum(responses**2))
        return Extrapolation(centre + scale * paths, scale * std, f"Fitted as ARIMA({p},{d},{q}).")

    def _select_orders(self, stationary: Floats) -> tuple[int, int]:
        """By BIC on Hannan and Rissanen's regressions, which cost far less than a fit for each."""
        p_values, q_values = (
            range(MAX_CHOSEN_ORDER + 1) if n is None else [n] for n in (self.p, self.q)
        )
        current = stationary[1:]
        lagged = build_trailing_windows(stationary, 12)[:-1, ::-1]
        long_order = min(12, len(current) // 4)
        shocks = np.r_[0, OlsRegression(lagged[:, :long_order], current).residuals]
        past_shocks = build_trailing_windows(shocks, 12)[:-1, ::-1]

        def compute_bic(orders: tuple[int, int]) -> float:
            design = np.hstack([lagged[:, : orders[0]], past_shocks[:, : orders[1]]])
            fit, row_count = (
                OlsRegression(design[long_order:], current[long_order:]),
                len(current) - long_order,
            )
            return row_count * np.log(fit.squared_error) + sum(orders) * np.log(row_count)

        return min(product(p_values, q_values), key=compute_bic)


def _select_difference_order(values: Floats) -> int:
    """Until the KPSS test accepts the series as stationary, as Hyndman and Khandakar do."""
    for order in range(MAX_DIFFERENCES):
        changes = np.diff(values, order)
        if np.ptp(changes) < 1e-9:
            continue
        if kpss(changes, nlags=int(3 * np.sqrt(len(changes)) / 13))[1] >= 0.05:
            return order
    return MAX_DIFFERENCES
