"""Vector autoregression by least squares. A row is a day, a column a series, the target last."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.core.errors import ModelFitError
from app.stats.windows import compute_noise_weights
from app.timeseries.series import Floats

ANCHOR_HALF_LIFE = 7


@dataclass(frozen=True, eq=False)
class Autoregression:
    """y[t] = terms[t] @ effects + the sum over i of y[t - 1 - i] @ slopes[i], plus noise."""

    slopes: Floats
    effects: Floats
    residuals: Floats
    parameter_count: int
    """Coefficients estimated in each equation."""

    @property
    def covariance(self) -> Floats:
        return self.residuals.T @ self.residuals / len(self.residuals)

    def compute_roots(self) -> Floats:
        """Moduli of the companion matrix's eigenvalues, largest first. Above 1 is explosive."""
        order, series_count, _ = self.slopes.shape
        companion = np.eye(order * series_count, k=series_count)
        companion[:, :series_count] = self.slopes.reshape(-1, series_count)
        return np.sort(np.abs(np.linalg.eigvals(companion)))[::-1]

    @property
    def is_explosive(self) -> bool:
        return bool(self.compute_roots()[0] > 1 + 1e-6)

    def damp_roots(self, levels: Floats, terms: Floats) -> Autoregression:
        """Return a fit with all roots scaled to at most 1 and the effects of `terms` refitted."""
        if not self.is_explosive:
            return self
        order, series_count, _ = self.slopes.shape
        lags = np.arange(1, order + 1)
        slopes = self.slopes / (self.compute_roots()[0] ** lags)[:, None, None]
        remainder = levels[order:] - build_lag_matrix(levels, list(lags)) @ slopes.reshape(
            -1, series_count
        )
        effects = np.linalg.lstsq(terms[order:], remainder)[0]
        residuals = remainder - terms[order:] @ effects
        # Match the undamped fit's recent level, so that the forecast starts without a jump.
        recency = 0.5 ** (np.arange(len(remainder))[::-1] / ANCHOR_HALF_LIFE)
        effects[0] += np.average(residuals - self.residuals, axis=0, weights=recency)
        return Autoregression(slopes, effects, residuals, self.parameter_count)

    def forecast_target(self, levels: Floats, terms_ahead: Floats) -> tuple[Floats, Floats]:
        """The target's mean and standard deviation at each step after `levels`."""
        order, series_count, _ = self.slopes.shape
        steps = len(terms_ahead)
        # Row 0 carries the forecast; the rest carry a unit shock to each series.
        paths = np.zeros((1 + series_count, order + steps, series_count))
        paths[0, :order] = levels[-order:]
        paths[0, order:] = terms_ahead @ self.effects
        paths[1:, order] = np.eye(series_count)
        oldest_first = self.slopes[::-1].reshape(-1, series_count)
        for step in range(steps):
            recent = paths[:, step : step + order].reshape(1 + series_count, -1)
            paths[:, order + step] += recent @ oldest_first
        responses = paths[1:, order:, -1]
        variance = np.einsum("is,ij,js->s", responses, self._compute_recent_covariance(), responses)
        return paths[0, order:, -1], np.sqrt(variance.clip(0).cumsum())

    def _compute_recent_covariance(self) -> Floats:
        weights = compute_noise_weights(len(self.residuals), self.parameter_count)
        return (self.residuals.T * weights) @ self.residuals


def build_lag_matrix(levels: Floats, lags: Sequence[int]) -> Floats:
    """The series at each lag side by side, from the first day that has them all."""
    return np.hstack([levels[max(lags) - lag : len(levels) - lag] for lag in lags])


def compute_qr_factor(*blocks: Floats) -> Floats:
    """R of the blocks' QR decomposition, which holds every regression of later on earlier ones."""
    columns = np.hstack(blocks)
    if len(columns) < columns.shape[1]:
        raise ModelFitError("There is too little history for this many lags and series.")
    factor = np.asarray(np.linalg.qr(columns, mode="r"))
    if (np.abs(factor.diagonal()) <= 1e-7 * np.linalg.norm(columns, axis=0)).any():
        raise ModelFitError("One series is constant, or follows exactly from the others.")
    return factor


def fit_autoregression(levels: Floats, terms: Floats, lags: Sequence[int]) -> Autoregression:
    """`terms` are the constant and any weekday columns, a row for each row of `levels`."""
    series_count, order = levels.shape[1], max(lags)
    design = np.hstack([terms[order:], build_lag_matrix(levels, lags)])
    factor = compute_qr_factor(design, levels[order:])
    coefficients = np.linalg.solve(
        factor[:-series_count, :-series_count], factor[:-series_count, -series_count:]
    )
    effects, lagged = np.split(coefficients, [terms.shape[1]])
    slopes = np.zeros((order, series_count, series_count))
    slopes[np.array(lags) - 1] = lagged.reshape(-1, series_count, series_count)
    residuals = levels[order:] - design @ coefficients
    return Autoregression(slopes, effects, residuals, design.shape[1])


def compute_max_order(levels: Floats, terms: Floats, max_order: int) -> int:
    """Return the largest order, up to `max_order`, that leaves about four rows per coefficient."""
    row_count, series_count = levels.shape
    return int(np.clip((row_count - 4 * terms.shape[1]) // (4 * series_count + 1), 1, max_order))


def compute_lag_criteria(levels: Floats, terms: Floats, max_order: int) -> dict[str, Floats]:
    """Return AIC, HQ, SC and FPE for orders 1 to `max_order` on the same rows. Lower is better."""
    series_count, row_count = levels.shape[1], len(levels) - max_order
    factor = compute_qr_factor(
        terms[max_order:], build_lag_matrix(levels, range(1, max_order + 1)), levels[max_order:]
    )
    sizes = terms.shape[1] + series_count * np.arange(1, max_order + 1)
    unexplained = [factor[size:, -series_count:] for size in sizes]
    log_determinant = np.linalg.slogdet(
        np.array([remainder.T @ remainder for remainder in unexplained]) / row_count
    )[1]
    penalty = series_count * sizes / row_count
    return {
        "aic": log_determinant + 2 * penalty,
        "hq": log_determinant + 2 * np.log(np.log(row_count)) * penalty,
        "sc": log_determinant + np.log(row_count) * penalty,
        "fpe": np.exp(log_determinant)
        * ((row_count + sizes) / (row_count - sizes)) ** series_count,
    }
