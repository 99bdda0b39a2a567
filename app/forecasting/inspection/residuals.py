"""Residual diagnostics of a fitted system."""

import numpy as np

from app.forecasting.inspection.section import SIGNIFICANCE, Section, zip_columns
from app.stats import residual_tests
from app.timeseries.series import Floats

TESTED_LAGS = 16


def build_residual_sections(
    labels: list[str], residuals: Floats, slope_count: int
) -> list[Section]:
    """`slope_count` is the number of coefficients on lagged series, over all equations."""
    max_lag = min(max(TESTED_LAGS, slope_count // len(labels) ** 2 + 4), len(residuals) - 2)
    sections = [
        _build_normality_section(labels, residuals),
        *_build_correlation_sections(labels, residuals, max_lag),
    ]
    if max_lag * len(labels) ** 2 > slope_count:
        sections.insert(
            0, _build_serial_correlation_section(labels, residuals, max_lag, slope_count)
        )
    return sections


def _build_serial_correlation_section(
    labels: list[str], residuals: Floats, max_lag: int, slope_count: int
) -> Section:
    statistic, p_value = residual_tests.run_portmanteau_test(residuals, max_lag, slope_count)
    names = [f"Ljung-Box, {label}" for label in labels]
    return Section(
        "Serial correlation",
        f"Over {max_lag} lags, "
        + (
            "errors follow a pattern that the model has missed; try more lags or weekday terms."
            if p_value < SIGNIFICANCE
            else "the errors show no pattern left to use."
        ),
        ["Test", "Statistic", "p"],
        [
            ["Portmanteau, all series", statistic, p_value],
            *zip_columns(names, *residual_tests.run_ljung_box_test(residuals, max_lag)),
        ],
    )


def _build_normality_section(labels: list[str], residuals: Floats) -> Section:
    statistics, p_values = residual_tests.run_jarque_bera_test(residuals)
    return Section(
        "Normality",
        "The count's errors are not normal, so this model's outer bands are only a rough guide."
        if p_values[-1] < SIGNIFICANCE
        else "The count's errors look normal, as the cone assumes.",
        ["Jarque-Bera", "Statistic", "p"],
        [
            *zip_columns(labels, statistics, p_values),
            ["All series", *residual_tests.run_joint_jarque_bera_test(residuals)],
        ],
    )


def _build_correlation_sections(
    labels: list[str], residuals: Floats, max_lag: int
) -> list[Section]:
    table = residual_tests.compute_cross_correlations(residuals, max_lag)
    significance_bound = 1.96 / np.sqrt(len(residuals))

    def build_section(title: str, lags: np.ndarray, names: list[str], values: Floats) -> Section:
        column, row = np.unravel_index(np.abs(values * (lags != 0)).argmax(), values.shape)
        peak = values[column, row]
        interpretation = (
            f"Lag 0 aside, the largest is {peak:.2f}, for {names[column]} at lag {lags[row]}. "
            "One bar in twenty passes the dotted lines by chance."
            if abs(peak) > significance_bound
            else "Lag 0 aside, none stands out from chance."
        )
        return Section(
            title,
            interpretation,
            ["Lag", *names],
            zip_columns(lags, *values),
            "bars",
            float(significance_bound),
        )

    autocorrelations = np.diagonal(table[1:], axis1=1, axis2=2).T
    # At a positive lag the signal's error comes first.
    cross_correlations = np.vstack([table[:0:-1, :-1, -1], table[:, -1, :-1]]).T
    return [
        build_section(
            "Autocorrelation of errors (ACF)", np.arange(1, max_lag + 1), labels, autocorrelations
        ),
        build_section(
            "Signals' errors before the count's (CCF)",
            np.arange(-max_lag, max_lag + 1),
            labels[:-1],
            cross_correlations,
        ),
    ]
