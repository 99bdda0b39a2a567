"""Hypothesis tests of a series or a pair, each with an interpretation. Inputs have no gaps."""

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np
from statsmodels.tsa.stattools import adfuller, coint

from app.stats.ols import OlsRegression
from app.stats.var import build_lag_matrix
from app.timeseries.series import DAILY, WEEKLY, Floats

SIGNIFICANCE = 0.05
MIN_STEPS = 28
GRANGER_ORDERS = {DAILY: (2, 7, 14), WEEKLY: (1, 2, 4)}

Stationarity = Literal["stationary", "trend-stationary", "difference-stationary", "unclear"]

_INTERPRETATIONS: dict[Stationarity, str] = {
    "stationary": "Stationary: it keeps returning to one level.",
    "trend-stationary": "Trend-stationary: it keeps returning to a straight line.",
    "difference-stationary": "Difference-stationary: it wanders, and a shock stays for good.",
    "unclear": "Even its changes wander, as they do in a long smooth wave.",
}


@dataclass(frozen=True)
class UnitRoot:
    """p-values of the augmented Dickey-Fuller test; a small one rules out wandering."""

    kind: Stationarity
    reading: str
    p_level: float
    p_trend: float
    p_changes: float


@dataclass(frozen=True)
class Granger:
    """p-values that one's past changes add nothing to the other's own, with this many lags."""

    lags: int
    p_signal_leads: float
    p_target_leads: float


@dataclass(frozen=True)
class Cointegration:
    statistic: float
    p_value: float
    reading: str


@dataclass(frozen=True)
class Components:
    """Principal components of the standardised series, largest first."""

    names: list[str]
    shares: list[float]
    loadings: list[list[float]]
    reading: str


def is_testable(*columns: Floats) -> bool:
    """Long enough, and not a straight line but for a value or two."""
    return all(
        len(values) >= MIN_STEPS and (np.abs(np.diff(values, 2)) > 1e-9).sum() > MIN_STEPS / 2
        for values in columns
    )


def run_unit_root_test(values: Floats) -> UnitRoot:
    def compute_p_value(series: Floats, terms: str) -> float:
        return float(adfuller(series, _get_max_lag(series), terms, autolag="BIC")[1])

    with warnings.catch_warnings(action="ignore"):
        p_values = (
            compute_p_value(values, "c"),
            compute_p_value(values, "ct"),
            compute_p_value(np.diff(values), "c"),
        )
    kinds = zip(_INTERPRETATIONS, (*p_values, 0.0), strict=True)
    kind = next(kind for kind, p in kinds if p < SIGNIFICANCE)
    return UnitRoot(kind, _INTERPRETATIONS[kind], *p_values)


def run_granger_tests(signal: Floats, target: Floats, step: int) -> list[Granger]:
    """Test first differences with weekday terms, so that trend and seasonality imply no lead."""
    x, y = np.diff(signal), np.diff(target)
    period = 7 if step == DAILY else 1
    terms = np.eye(period)[np.arange(len(x)) % period]
    return [
        Granger(
            order,
            _compute_granger_p_value(x, y, terms, order),
            _compute_granger_p_value(y, x, terms, order),
        )
        for order in GRANGER_ORDERS[step]
        if len(x) > 5 * order + period
    ]


def interpret_granger_tests(tests: list[Granger]) -> str:
    limit = SIGNIFICANCE / max(len(tests), 1)
    leads = any(test.p_signal_leads < limit for test in tests)
    follows = any(test.p_target_leads < limit for test in tests)
    return {
        (True, False): "Its changes come before the count's, and not the other way round.",
        (True, True): "Each helps to predict the other, so something else may drive both.",
        (False, True): "It follows the count rather than leading it.",
        (False, False): "Neither one's changes predict the other's.",
    }[leads, follows]


def run_engle_granger_test(signal: Floats, target: Floats) -> Cointegration | None:
    """Return None when `signal` and `target` are almost collinear."""
    with warnings.catch_warnings(action="ignore"):
        statistic, p_value, _ = coint(target, signal, maxlag=_get_max_lag(target), autolag="bic")
    interpretation = "No sign of cointegration: the two can drift apart for good."
    if p_value < SIGNIFICANCE:
        interpretation = "Cointegrated: when the two drift apart they come back together."
        # A stationary target passes this test with any signal.
        if run_unit_root_test(target).kind == "stationary":
            interpretation = (
                "The count returns to its level by itself, so cointegration says nothing."
            )
    return (
        Cointegration(float(statistic), float(p_value), interpretation)
        if np.isfinite(statistic)
        else None
    )


def compute_principal_components(names: list[str], columns: Floats) -> Components:
    standardized = (columns - columns.mean(axis=0)) / columns.std(axis=0)
    _, singular_values, directions = np.linalg.svd(standardized, full_matrices=False)
    variance_ratios = singular_values**2 / np.sum(singular_values**2)
    directions *= np.where(directions[:, :1] < 0, -1, 1)
    component_count = int(np.searchsorted(variance_ratios.cumsum(), 0.85)) + 1
    interpretation = (
        f"{component_count} of {len(names)} components hold "
        f"{variance_ratios[:component_count].sum():.0%} of the variation. "
        "Series that point the same way say much the same thing."
    )
    return Components(names, variance_ratios.tolist(), directions.tolist(), interpretation)


def _get_max_lag(values: Floats) -> int:
    return min(len(values) // 8, 14)


def _compute_granger_p_value(cause: Floats, effect: Floats, terms: Floats, order: int) -> float:
    lags, outcome = range(1, order + 1), effect[order:]
    restricted_design = np.hstack([terms[order:], build_lag_matrix(effect[:, None], lags)])
    full_design = np.hstack([restricted_design, build_lag_matrix(cause[:, None], lags)])
    return OlsRegression(full_design, outcome).run_f_test(
        OlsRegression(restricted_design, outcome)
    )[1]
