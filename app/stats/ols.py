"""Ordinary least squares with t and F tests. Avoids statsmodels, which takes a second to import."""

import numpy as np
from scipy.special import fdtrc, stdtr

from app.timeseries.series import Floats


class OlsRegression:
    def __init__(self, design: Floats, outcome: Floats) -> None:
        self._pseudoinverse = np.linalg.pinv(design)
        self.estimates: Floats = self._pseudoinverse @ outcome
        self.residuals: Floats = outcome - design @ self.estimates
        self.degrees_of_freedom = len(design) - design.shape[1]
        # Never quite zero, so that a perfect fit still has a logarithm and a ratio.
        self.squared_error = float(self.residuals @ self.residuals) + 1e-18

    @property
    def standard_errors(self) -> Floats:
        return np.sqrt(
            self.squared_error / self.degrees_of_freedom * (self._pseudoinverse**2).sum(axis=1)
        )

    @property
    def t_values(self) -> Floats:
        return self.estimates / (self.standard_errors + 1e-18)

    @property
    def p_values(self) -> Floats:
        return 2 * stdtr(self.degrees_of_freedom, -np.abs(self.t_values))

    def run_f_test(self, restricted: OlsRegression) -> tuple[float, float]:
        """Return the F statistic and p-value for columns absent from `restricted` being zero."""
        restriction_count = restricted.degrees_of_freedom - self.degrees_of_freedom
        statistic = (
            max(restricted.squared_error / self.squared_error - 1, 0)
            * self.degrees_of_freedom
            / restriction_count
        )
        return statistic, float(fdtrc(restriction_count, self.degrees_of_freedom, statistic))
