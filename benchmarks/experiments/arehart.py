"""Arehart et al. (2019). Their pertussis data is not public, so US influenza stands in."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
import statsmodels.api as sm

from app.core.errors import ModelFitError
from app.forecasting.evaluation.error_regression import regress_errors
from app.forecasting.forecast import MEDIAN
from app.forecasting.inspection.searches import METHOD_NAMES
from app.forecasting.models.registry import build_model
from app.forecasting.models.search_average import RegressionDesign
from app.stats.subset_regression import fit_subsets
from app.timeseries.snapshot import ForecastInputs
from benchmarks.experiments.common import (
    Peers,
    ResultRow,
    build_inputs,
    compute_ensemble_medians,
    compute_rmse,
    get_observed_after,
    read_rows,
)

LAST_TRAINED = date(2011, 1, 1)
WEEKS_LATE = 2
SYMPTOM_SEARCHES = "search_anosmia_ageusia"


def compute_figures(peers: Peers) -> Iterator[ResultRow]:
    inputs = build_inputs(read_rows("argo_flu_weekly"), "ili_percent")
    actual = get_observed_after(inputs, LAST_TRAINED, 52)
    # As in the paper, a year's searches are known and none of its counts.
    unreported = replace(inputs, target=inputs.target.filter_until(LAST_TRAINED))
    snapshot = unreported.build_snapshot(LAST_TRAINED + timedelta(weeks=52))
    design = build_model("search-average", {"transform": "none"}).build_design(snapshot, 0)
    for corrected in (False, True):
        subsets = fit_subsets(design.terms, design.outcome, corrected)
        for method, label in METHOD_NAMES.items():
            settings = {"method": method, "cochrane_orcutt": corrected, "transform": "none"}
            prediction = build_model("search-average", settings).predict(snapshot, 52)
            fit = (
                subsets.compute_weights(method)
                @ np.c_[subsets.adjusted_r_squared, subsets.durbin_watson]
            )
            yield ResultRow(
                f"{label}{', Cochrane-Orcutt' * corrected}: RMSE, adjusted R², Durbin-Watson",
                "1.98, 0.24" if corrected and method == "aic" else None,
                f"{compute_rmse(prediction.quantiles[:, MEDIAN], actual):.2f}, "
                f"{fit[0]:.2f}, {fit[1]:.2f}",
            )
    yield from _score_nowcasts(inputs, peers)
    yield _regress_site_errors()
    yield from _measure_speed(design)


def _score_nowcasts(inputs: ForecastInputs, peers: Peers) -> Iterator[ResultRow]:
    target = inputs.target
    late = replace(inputs, target=replace(target, known_on=target.days + 7 * WEEKS_LATE))
    origins = [LAST_TRAINED + timedelta(weeks=week) for week in range(1, 53)]
    actual, row = get_observed_after(inputs, LAST_TRAINED, 52), WEEKS_LATE - 1

    def compute_error(name: str) -> float:
        predictions = (
            build_model(name).predict(late.build_snapshot(origin), WEEKS_LATE) for origin in origins
        )
        return compute_rmse(
            np.array([prediction.quantiles[row, MEDIAN] for prediction in predictions]), actual
        )

    ensemble = None
    if peers.ensemble:
        ensemble = compute_rmse(
            np.array(compute_ensemble_medians(late, origins, 7))[:, row], actual
        )
    name = "RMSE of each week's nowcast, counts two weeks late"
    yield ResultRow(name, None, compute_error("search-average"), ensemble, digits=3)
    yield ResultRow("The same by the last count", None, compute_error("flat"), digits=3)


def _regress_site_errors() -> ResultRow:
    """Californian counties stand in for states: a fortnight's cases, read off symptom searches."""
    rows, origin = read_rows("california_counties"), date(2020, 11, 1)
    means = rows[rows["date"] <= str(origin)].groupby(["site", "measure"])["value"].mean().unstack()
    errors = {}
    for site in means[SYMPTOM_SEARCHES].dropna().index:
        inputs = build_inputs(rows, "cases", site)
        late = replace(inputs, target=inputs.target.filter_until(origin))
        with suppress(ModelFitError):
            prediction = build_model("search-average").predict(
                late.build_snapshot(origin + timedelta(14)), 14
            )
            errors[site] = compute_rmse(
                prediction.quantiles[:, MEDIAN], get_observed_after(inputs, origin, 14)
            )
    attributes = pd.DataFrame(
        {"beds": means["beds_total"], "positivity": means["cases"] / means["tests"]}
    )
    regression = regress_errors(pd.Series(errors), attributes)
    name = f"RMSE across {regression.site_count} sites on their attributes, adjusted R²"
    return ResultRow(name, 0.32, regression.adjusted_r_squared)


def _measure_speed(design: RegressionDesign) -> Iterator[ResultRow]:
    terms, outcome = design.terms, design.outcome
    cpu_times = [time.process_time()]
    subsets = fit_subsets(terms, outcome)
    cpu_times.append(time.process_time())
    fit_subsets(terms, outcome, cochrane_orcutt=True)
    cpu_times.append(time.process_time())
    with_constant = sm.add_constant(terms)
    looped = [
        sm.OLS(outcome, with_constant[:, np.r_[True, row]]).fit().bic for row in subsets.included
    ]
    vectorized, corrected, loop = np.diff([*cpu_times, time.process_time()])
    size = f"{len(looped):,} subsets on {len(outcome)} weeks"
    yield ResultRow(f"{size}, CPU seconds", None, vectorized, digits=3)
    yield ResultRow("With Cochrane-Orcutt, CPU seconds", None, corrected, digits=3)
    yield ResultRow("Times faster than a statsmodels loop", None, loop / vectorized, digits=0)
    yield ResultRow(
        "Largest difference in BIC from the loop", None, f"{np.abs(subsets.bic - looped).max():.0e}"
    )
