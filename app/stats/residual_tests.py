"""Tests of a fitted system's residuals, a column for each series."""

import numpy as np
from scipy.special import chdtrc

from app.timeseries.series import Floats


def compute_autocovariances(residuals: Floats, max_lag: int) -> Floats:
    """[k, i, j] pairs series i with series j k steps earlier. Uncentred, as in R's vars."""
    row_count = len(residuals)
    return (
        np.array([residuals[k:].T @ residuals[: row_count - k] for k in range(max_lag + 1)])
        / row_count
    )


def compute_cross_correlations(residuals: Floats, max_lag: int) -> Floats:
    standardized = (residuals - residuals.mean(axis=0)) / residuals.std(axis=0)
    return compute_autocovariances(standardized, max_lag)


def run_portmanteau_test(residuals: Floats, max_lag: int, slope_count: int) -> tuple[float, float]:
    """Test all series jointly for serial correlation, given `slope_count` fitted coefficients."""
    contemporaneous, *lagged = compute_autocovariances(residuals, max_lag)
    inverse = np.linalg.inv(contemporaneous)
    statistic = len(residuals) * sum(np.trace(c.T @ inverse @ c @ inverse) for c in lagged)
    return float(statistic), float(chdtrc(max_lag * contemporaneous.size - slope_count, statistic))


def run_ljung_box_test(residuals: Floats, max_lag: int) -> tuple[Floats, Floats]:
    row_count = len(residuals)
    autocorrelations = np.diagonal(
        compute_cross_correlations(residuals, max_lag)[1:], axis1=1, axis2=2
    )
    statistics = (
        row_count
        * (row_count + 2)
        * (autocorrelations.T**2 / (row_count - np.arange(1, max_lag + 1))).sum(axis=1)
    )
    return statistics, chdtrc(max_lag, statistics)


def run_jarque_bera_test(residuals: Floats) -> tuple[Floats, Floats]:
    standardized = (residuals - residuals.mean(axis=0)) / residuals.std(axis=0)
    skew, excess_kurtosis = np.mean(standardized**3, axis=0), np.mean(standardized**4, axis=0) - 3
    statistics = len(residuals) * (skew**2 / 6 + excess_kurtosis**2 / 24)
    return statistics, chdtrc(2, statistics)


def run_joint_jarque_bera_test(residuals: Floats) -> tuple[float, float]:
    centred = residuals - residuals.mean(axis=0)
    independent = np.linalg.solve(np.linalg.cholesky(centred.T @ centred), centred.T).T
    statistic = float(run_jarque_bera_test(independent)[0].sum())
    return statistic, float(chdtrc(2 * residuals.shape[1], statistic))
