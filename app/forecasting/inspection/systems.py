"""The tables that Turk et al. and Wang et al. print for a VECM and a VAR."""

from calendar import day_name
from datetime import date
from itertools import pairwise

import numpy as np

from app.core import formatting
from app.forecasting.inspection.residuals import build_residual_sections
from app.forecasting.inspection.section import SIGNIFICANCE, Cell, Section, zip_columns
from app.forecasting.models.multivariate import MultivariateSystem
from app.forecasting.models.var import FittedVar
from app.forecasting.models.vecm import FittedVecm
from app.signals.hypothesis_tests import is_testable, run_unit_root_test
from app.stats.johansen import Johansen, run_no_trend_test
from app.stats.ols import OlsRegression
from app.stats.var import Autoregression, build_lag_matrix
from app.timeseries.series import Floats

_WEEKDAYS = {
    "none": "no weekday terms",
    "dummies": "a term for each weekday",
    "stl": "the weekly rhythm taken out by STL",
    "lags-1-7": "lags 1 and 7 for the weekly rhythm",
}


def build_vecm_sections(fitted: FittedVecm) -> list[Section]:
    system, johansen, model = fitted.system, fitted.johansen, fitted.model
    width, lags = johansen.series_count, johansen.lags
    names = [f"Relation {number + 1} (alpha)" for number in range(model.rank)]
    names += _list_term_names(system)[johansen.constant == "inside" :]
    for lag, next_lag in pairwise(lags):
        span = f"lag {lag}" if next_lag == lag + 1 else f"lags {lag} to {next_lag - 1}"
        names += [f"Change in {label}, {span}" for label in system.labels]
    changes = np.diff(system.levels[:, -1])[max(lags) - 1 :]
    slope_count = width * (width * (len(lags) - 1) + model.rank)
    return [
        _build_signals_section(system),
        *_build_equation_sections(
            f"the change in {system.labels[-1]}", names, model.design, changes
        ),
        _build_lag_order_section(system, max(lags)),
        _build_trace_section(johansen, model.rank),
        _build_no_trend_section(fitted),
        *_build_cointegration_sections(fitted),
        _build_roots_section(model.in_levels, width - model.rank),
        *build_residual_sections(system.labels, model.in_levels.residuals, slope_count),
    ]


def build_var_sections(fitted: FittedVar) -> list[Section]:
    system, lags, model = fitted.system, fitted.lags, fitted.model
    labels, order = system.labels, max(lags)
    names = _list_term_names(system) + [f"{label}, lag {lag}" for lag in lags for label in labels]
    design = np.hstack([system.terms[order:], build_lag_matrix(system.levels, lags)])
    return [
        _build_signals_section(system),
        *_build_equation_sections(labels[-1], names, design, system.levels[order:, -1]),
        _build_lag_order_section(system, order),
        _build_trace_section(Johansen(system.levels, system.terms, lags, "outside"), len(labels)),
        _build_roots_section(model, 0),
        *build_residual_sections(labels, model.residuals, len(lags) * len(labels) ** 2),
    ]


def _list_term_names(system: MultivariateSystem) -> list[str]:
    return ["Constant", *day_name[:6]][: system.terms.shape[1]]


def _build_signals_section(system: MultivariateSystem) -> Section:
    target = system.target
    return Section(
        "Signals used",
        f"Fitted on {len(target.values)} counts from {formatting.format_day(target.start)} to "
        f"{formatting.format_day(target.last_day)}, with {_WEEKDAYS[system.weekdays]}.",
        ["Signal", "Spearman", "At lag", "Steps late"],
        [
            [label, covariate.correlation, covariate.lag, covariate.delay_steps]
            for label, covariate in zip(system.labels, system.covariates, strict=False)
        ],
    )


def _build_equation_sections(
    subject: str, names: list[str], design: Floats, outcome: Floats
) -> list[Section]:
    constant = np.array([name == "Constant" for name in names], bool)
    if constant.all():
        return []
    fit = OlsRegression(design, outcome)
    statistic, p_value = fit.run_f_test(OlsRegression(design[:, constant], outcome))
    significant_count = int((fit.p_values < SIGNIFICANCE).sum())
    return [
        Section(
            "Coefficients",
            f"In the equation for {subject}, {significant_count} "
            f"of {len(names)} clearly differ from zero.",
            ["Term", "Estimate", "Standard error", "t", "p"],
            zip_columns(names, fit.estimates, fit.standard_errors, fit.t_values, fit.p_values),
        ),
        Section(
            "F test",
            "Together the terms explain more than chance would."
            if p_value < SIGNIFICANCE
            else "Together the terms explain no more than chance would.",
            ["Degrees of freedom", "F", "p"],
            [[f"{(~constant).sum()} and {fit.degrees_of_freedom}", statistic, p_value]],
        ),
    ]


def _build_lag_order_section(system: MultivariateSystem, order: int) -> Section:
    table = {name.upper(): values for name, values in system.compute_lag_table().items()}
    choices = ", ".join(f"{name} {values.argmin() + 1}" for name, values in table.items())
    return Section(
        "Lag order",
        f"The lowest value wins: {choices}. The model looks back {order}.",
        ["Lags", *table],
        zip_columns(range(1, len(table["AIC"]) + 1), *table.values()),
    )


def _build_trace_section(johansen: Johansen, model_rank: int) -> Section:
    meaning = {
        0: "no long-run balance ties the series together",
        johansen.series_count: "each series keeps to a level of its own",
    }.get(johansen.rank, "the series keep a long-run balance")
    return Section(
        "Trace test",
        f"The test gives rank {johansen.rank}: {meaning}. The model uses rank {model_rank}.",
        ["Rank at most", "Statistic", "5% limit"],
        zip_columns(range(johansen.series_count), johansen.trace[:-1], johansen.critical_values),
    )


def _build_no_trend_section(fitted: FittedVecm) -> Section:
    system, lags, rank = fitted.system, fitted.johansen.lags, fitted.model.rank
    inside = Johansen(system.levels, system.terms, lags, "inside")
    outside = Johansen(system.levels, system.terms, lags, "outside")
    ratio, p_value = run_no_trend_test(inside, outside, rank)
    finding = "The series drift" if p_value < SIGNIFICANCE else "There is no sign of a steady drift"
    return Section(
        "No-trend test",
        f"{finding}. The constant is {fitted.johansen.constant} the long-run relations.",
        ["Figure", "Value"],
        [
            ["AIC, constant inside", inside.fit(rank).aic],
            ["AIC, constant outside", outside.fit(rank).aic],
            ["Likelihood ratio", ratio],
            ["p", p_value],
        ],
    )


def _build_cointegration_sections(fitted: FittedVecm) -> list[Section]:
    model = fitted.model
    if not model.rank:
        return []
    names = [f"Relation {number + 1}" for number in range(model.rank)]
    paths = model.design[:, : model.rank].T
    tests = [run_unit_root_test(path).p_level if is_testable(path) else None for path in paths]
    stationary_count = sum(p is not None and p < SIGNIFICANCE for p in tests)
    days = [date.fromordinal(day) for day in fitted.system.target.ordinals[-len(paths.T) - 1 : -1]]
    unit_roots: list[Cell] = ["Dickey-Fuller p", *tests]
    return [
        Section(
            "Long-run relations (beta)",
            f"All should be stationary; {stationary_count} of "
            f"{model.rank} pass the Dickey-Fuller test.",
            ["Term", *names],
            [
                *zip_columns(
                    [*fitted.system.labels, "Constant (rho)"][: len(model.beta)],
                    *model.beta.round(12).T,
                ),
                unit_roots,
            ],
        ),
        Section(
            "The relations over time",
            "Each should keep crossing its own average; a long stay on one side is a warning.",
            ["Day", *names],
            zip_columns(days, *paths),
            "lines",
        ),
    ]


def _build_roots_section(model: Autoregression, unit_roots: int) -> Section:
    roots = model.compute_roots()[:8]
    interpretation = "No root is above 1, so forecasts do not run away."
    if model.is_explosive:
        interpretation = "A root is above 1, so the fit is explosive and its forecast is held back."
    elif unit_roots:
        interpretation += f" The rank puts {unit_roots} at exactly 1."
    return Section(
        "Companion roots",
        interpretation,
        ["Largest", "Modulus"],
        zip_columns(range(1, len(roots) + 1), roots),
    )
