"""A regression on every subset of some terms, all solved at once from their cross-products."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from app.timeseries.series import Floats

Method = Literal["aic", "bic", "all", "top"]
"""The best model by AIC or BIC, or the average of all or of the top ones by their probability."""

# A top model is at least a twentieth as probable as the best: Madigan and Raftery's window.
TOP_ODDS = 20
MAX_RHO = 0.99
MAX_ITERATIONS = 100


@dataclass(frozen=True, eq=False)
class SubsetRegressions:
    """A row for each model: y = slopes @ x + u, where u[t] = drift + rho * u[t - 1] + noise."""

    included: NDArray[np.bool_]
    slopes: Floats
    drift: Floats
    rho: Floats
    squared_error: Floats
    durbin_watson: Floats
    total_sum_of_squares: Floats
    """What `squared_error` would be with no terms, at the same rho."""
    observation_count: int
    corrected: bool

    @property
    def parameter_counts(self) -> NDArray[np.integer]:
        return self.included.sum(axis=1) + 1 + self.corrected

    @property
    def aic(self) -> Floats:
        return self._deviance + 2 * self.parameter_counts

    @property
    def bic(self) -> Floats:
        return self._deviance + np.log(self.observation_count) * self.parameter_counts

    @property
    def adjusted_r_squared(self) -> Floats:
        degrees_of_freedom = self.observation_count - self.included.sum(axis=1) - 1
        return (
            1
            - self.squared_error
            / self.total_sum_of_squares
            * (self.observation_count - 1)
            / degrees_of_freedom
        )

    @property
    def _deviance(self) -> Floats:
        return self.observation_count * (
            1 + np.log(2 * np.pi * self.squared_error / self.observation_count)
        )

    def compute_weights(self, method: Method) -> Floats:
        score = self.aic if method == "aic" else self.bic
        odds = np.exp((score.min() - score) / 2)
        if method == "top":
            odds[odds < 1 / TOP_ODDS] = 0
        elif method != "all":
            odds = np.asarray(np.arange(len(score)) == score.argmin(), float)
        return odds / odds.sum()

    def compute_forecasts(
        self, last_terms: Floats, last_value: float, terms_ahead: Floats
    ) -> Floats:
        """Each model's forecasts, which carry rho times the last residual forward."""
        paths = self.slopes @ terms_ahead.T
        residual = last_value - self.slopes @ last_terms
        for step in range(len(terms_ahead)):
            residual = self.drift + self.rho * residual
            paths[:, step] += residual
        return paths


def fit_subsets(terms: Floats, outcome: Floats, cochrane_orcutt: bool = False) -> SubsetRegressions:
    """Every non-empty subset of the columns of `terms`, which must be linearly independent."""
    term_count = terms.shape[1]
    included = (np.arange(1, 2**term_count)[:, None] >> np.arange(term_count)) & 1 == 1
    table = np.column_stack([terms, outcome])
    current, previous = (
        (table[1:], table[:-1]) if cochrane_orcutt else (table, np.zeros_like(table))
    )
    means = current.mean(axis=0), previous.mean(axis=0)
    current, previous = current - means[0], previous - means[1]
    moments = _compute_moments(current, previous)

    slopes, rho = np.zeros(included.shape), np.zeros(len(included))
    sizes = included.sum(axis=1)
    for size in range(1, term_count + 1):
        models = np.flatnonzero(sizes == size)
        columns = np.nonzero(included[models])[1].reshape(-1, size)
        index = np.column_stack([columns, np.full(len(models), term_count)])
        subset_moments = moments[:, index[:, :, None], index[:, None, :]]
        if cochrane_orcutt:
            rho[models] = _estimate_rho(subset_moments)
        slopes[models[:, None], columns] = _solve_slopes(subset_moments, rho[models])

    # A residual is `contrast` times a row of the table.
    contrast = np.column_stack([-slopes, np.ones(len(slopes))])
    powers = np.array([np.ones_like(rho), -rho, rho**2])

    def compute_sum_of_squares(cross_products: Floats) -> Floats:
        return (powers * ((contrast @ cross_products) * contrast).sum(axis=2)).sum(axis=0)

    total = moments[:, -1, -1] @ powers
    squared_error = np.maximum(compute_sum_of_squares(moments), 1e-12 * total)
    squared_differences = compute_sum_of_squares(
        _compute_moments(np.diff(current, axis=0), np.diff(previous, axis=0))
    )
    drift = contrast @ means[0] - rho * (contrast @ means[1])
    return SubsetRegressions(
        included=included,
        slopes=slopes,
        drift=drift,
        rho=rho,
        squared_error=squared_error,
        durbin_watson=squared_differences / squared_error,
        total_sum_of_squares=total,
        observation_count=len(current),
        corrected=cochrane_orcutt,
    )


def _compute_moments(current: Floats, previous: Floats) -> Floats:
    """A, B and C such that the cross-products of `now - rho * before` are A - rho B + rho² C."""
    return np.array(
        [current.T @ current, current.T @ previous + previous.T @ current, previous.T @ previous]
    )


def _solve_slopes(moments: Floats, rho: Floats) -> Floats:
    rho = rho[:, None, None]
    gram = moments[0] - rho * (moments[1] - rho * moments[2])
    return np.linalg.solve(gram[:, :-1, :-1], gram[:, :-1, -1:])[..., 0]


def _estimate_rho(moments: Floats) -> Floats:
    """Run the Cochrane-Orcutt iteration for each model until its rho converges."""
    rho = np.zeros(moments.shape[1])
    active_indices = np.arange(len(rho))
    for _ in range(MAX_ITERATIONS):
        contrast = np.column_stack(
            [-_solve_slopes(moments, rho[active_indices]), np.ones(len(active_indices))]
        )
        cross, lagged = np.einsum("kmij,mi,mj->km", moments[1:], contrast, contrast)
        updated = (cross / 2 / lagged.clip(1e-12)).clip(-MAX_RHO, MAX_RHO)
        unconverged = np.abs(updated - rho[active_indices]) > 1e-7
        rho[active_indices] = updated
        if not unconverged.all():
            active_indices, moments = active_indices[unconverged], moments[:, unconverged]
        if not len(active_indices):
            break
    return rho
