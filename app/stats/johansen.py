"""Johansen's maximum-likelihood fit of a vector error correction model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from app.stats.var import Autoregression, build_lag_matrix, compute_qr_factor
from app.timeseries.series import Floats

Constant = Literal["inside", "outside"]
"""Inside the long-run relations it gives them a mean; outside, it lets the series drift too."""

# The trace test's 5% points for 1, 2, ... common trends: Osterwald-Lenum (1992), table 1*, and
# MacKinnon, Haug and Michelis (1999).
TRACE_CRITICAL_VALUES = {
    "inside": (9.24, 19.96, 34.91, 53.12, 76.07, 102.14),
    "outside": (3.84, 15.49, 29.80, 47.85, 69.82, 95.75),
}


@dataclass(frozen=True, eq=False)
class ErrorCorrectionFit:
    """Changes regressed on the long-run relations, the free terms and earlier changes."""

    beta: Floats
    """A column for each relation, led by an identity; with the constant inside, rho comes last."""
    design: Floats
    coefficients: Floats
    """A row for each column of `design`, so the first rows are alpha."""
    in_levels: Autoregression

    @property
    def rank(self) -> int:
        return self.beta.shape[1]

    @property
    def aic(self) -> float:
        """Counted as R's tsDyn does, without rho."""
        observation_count, series_count = self.in_levels.residuals.shape
        parameter_count = self.coefficients.size + self.rank * (series_count - self.rank)
        return float(
            observation_count * np.linalg.slogdet(self.in_levels.covariance)[1]
            + 2 * parameter_count
        )


class Johansen:
    """The reduced-rank regression, solved once for every rank. `terms` starts with the constant."""

    def __init__(
        self, levels: Floats, terms: Floats, lags: Sequence[int], constant: Constant
    ) -> None:
        self.lags, self.constant = lags, constant
        self.series_count = series_count = levels.shape[1]
        lagged_levels = build_lag_matrix(levels, lags)
        restricted_terms, unrestricted_terms = np.split(
            terms[max(lags) :], [int(constant == "inside")], axis=1
        )
        self._changes = levels[max(lags) :] - lagged_levels[:, :series_count]
        self._short_run = np.hstack(
            [unrestricted_terms, lagged_levels[:, :-series_count] - lagged_levels[:, series_count:]]
        )
        self._long_run = np.hstack([lagged_levels[:, :series_count], restricted_terms])

        short_run_count, long_run_count = self._short_run.shape[1], self._long_run.shape[1]
        factor = compute_qr_factor(self._short_run, self._long_run, self._changes)[
            short_run_count:, short_run_count:
        ]
        basis, _ = np.linalg.qr(factor[:, long_run_count:])
        directions, canonical, _ = np.linalg.svd(basis[:long_run_count], full_matrices=False)
        self._vectors = np.linalg.solve(factor[:long_run_count, :long_run_count], directions)
        likelihood_gains = -len(lagged_levels) * np.log1p(-(canonical**2))
        self.trace: Floats = np.r_[likelihood_gains[::-1].cumsum()[::-1], 0]
        """For each rank, twice the log-likelihood difference from full rank."""

    @property
    def critical_values(self) -> Floats:
        return np.array(TRACE_CRITICAL_VALUES[self.constant][: self.series_count][::-1])

    @property
    def rank(self) -> int:
        """The lowest rank that the trace test does not reject."""
        return int(np.argmax(self.trace <= np.r_[self.critical_values, 0]))

    def fit(self, rank: int) -> ErrorCorrectionFit:
        series_count, vectors = self.series_count, self._vectors[:, :rank]
        beta = vectors @ np.linalg.pinv(vectors[:rank])
        design = np.hstack([self._long_run @ beta, self._short_run])
        coefficients = np.linalg.lstsq(design, self._changes)[0]
        first_change = design.shape[1] - series_count * (len(self.lags) - 1)
        alpha, unrestricted_terms, gamma = np.split(coefficients, [rank, first_change])
        impact_matrix = beta @ alpha

        slopes = np.zeros((max(self.lags), series_count, series_count))
        slopes[0] = np.eye(series_count) + impact_matrix[:series_count]
        index = np.array(self.lags) - 1
        slopes[index[:-1]] += gamma.reshape(-1, series_count, series_count)
        slopes[index[1:]] -= gamma.reshape(-1, series_count, series_count)
        residuals = self._changes - design @ coefficients
        effects = np.vstack([impact_matrix[series_count:], unrestricted_terms])
        in_levels = Autoregression(slopes, effects, residuals, design.shape[1])
        return ErrorCorrectionFit(beta, design, coefficients, in_levels)


def run_no_trend_test(inside: Johansen, outside: Johansen, rank: int) -> tuple[float, float]:
    """The likelihood ratio for keeping the constant inside the relations, and its p-value."""
    ratio = max(float(inside.trace[rank] - outside.trace[rank]), 0.0)
    return ratio, float(
        chdtrc(inside.series_count - rank, ratio)
    ) if rank < inside.series_count else 1.0
