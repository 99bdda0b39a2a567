"""Turk et al. (2021), on the authors' own data, through the product's VECM and its inspection."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from app.forecasting.forecast import MEDIAN
from app.forecasting.inspection.models import inspect_model
from app.forecasting.model import Model
from app.forecasting.models.registry import build_model
from app.signals.changepoints import find_changepoints
from app.signals.screening import screen_covariates
from app.timeseries.series import Floats
from app.timeseries.snapshot import ForecastInputs, Snapshot
from benchmarks.experiments.common import (
    Peers,
    ResultRow,
    build_inputs,
    compute_ensemble_medians,
    compute_mape,
    get_observed_after,
    read_rows,
)

TESTING, BOT = "search_testing", "health_bot"
AS_PUBLISHED = {
    "signals": [TESTING, BOT],
    "transforms": {TESTING: "sqrt", BOT: "log", "census": "none"},
    "lags": 2,
    "rank": 2,
    "constant": "inside",
    "weekdays": "none",
}
LAST_DAY = date(2020, 8, 1)
ORIGINS = [date(2020, 4, 29) + timedelta(days) for days in range(88)]
AUGUST = np.array([211, 232, 249, 232, 227, 216, 229, 221, 215, 215, 207, 200, 192, 198])


def compute_figures(peers: Peers) -> Iterator[ResultRow]:
    inputs = build_inputs(read_rows("atrium"), "census")
    snapshot = inputs.build_snapshot(LAST_DAY)
    yield from _compare_screening(snapshot)
    yield from _compare_fit(snapshot)
    yield from _compare_accuracy(inputs, peers)


def _compare_screening(snapshot: Snapshot) -> Iterator[ResultRow]:
    # The authors counted no patients from 21 February until the first was admitted.
    target, start = snapshot.target, date(2020, 2, 21)
    padded = replace(
        target, start=start, values=np.pad(target.values, ((target.start - start).days, 0))
    )
    covariates = {
        covariate.name: covariate for covariate in screen_covariates(padded, snapshot.related)
    }
    for name, correlation, lag in ((TESTING, 0.819, 0), (BOT, 0.865, 4)):
        yield ResultRow(f"Spearman, {name}", correlation, covariates[name].correlation, digits=3)
        yield ResultRow(f"Its lag, {name}", lag, covariates[name].lag, digits=0)
    for name, scale, published in ((TESTING, np.sqrt, "06-21"), (BOT, np.log, "05-28, 07-04")):
        series = snapshot.get_related_series(name).tail(108)
        ends = (
            series.start + timedelta(end - 1)
            for end in find_changepoints(scale(series.values), 7)[:-1]
        )
        yield ResultRow(
            f"Changepoints, {name}", published, ", ".join(f"{day:%m-%d}" for day in ends)
        )


def _compare_fit(snapshot: Snapshot) -> Iterator[ResultRow]:
    sections = inspect_model(build_model("vecm", AS_PUBLISHED), snapshot)
    tables = {section.title: {row[0]: row[1:] for row in section.rows} for section in sections}
    for term, estimate, error in (
        ("Change in census, lag 1", 0.0424, 0.0931),
        (f"Change in log({BOT}), lag 1", -3.8514, 2.5773),
        (f"Change in sqrt({TESTING}), lag 1", -1.3412, 0.8382),
        ("Relation 1 (alpha)", 1.6559, 0.7837),
        ("Relation 2 (alpha)", 4.3317, 2.1967),
    ):
        yield ResultRow(term, estimate, tables["Coefficients"][term][0], digits=4)
        yield ResultRow(f"{term}: standard error", error, tables["Coefficients"][term][1], digits=4)
    relations = tables["Long-run relations (beta)"]
    for index, (beta, rho) in enumerate(((-0.0257, -1.9911), (-0.0131, -2.9994))):
        yield ResultRow(f"Beta {index + 1}", beta, relations["census"][index], digits=4)
        yield ResultRow(f"Rho {index + 1}", rho, relations["Constant (rho)"][index], digits=4)
    for rank, (statistic, limit) in tables["Trace test"].items():
        yield ResultRow(f"Trace statistic, rank at most {rank}", None, statistic)
        yield ResultRow(f"Its 5% limit, rank at most {rank}", None, limit)
    tested = build_model("vecm", AS_PUBLISHED | {"rank": None, "constant": None}).fit(snapshot)
    yield ResultRow("Rank by the trace test", 2, tested.model.rank, digits=0)
    yield ResultRow("Constant, by the no-trend test", "inside", tested.johansen.constant)
    trend = tables["No-trend test"]
    for name, published in (("AIC, constant inside", 212.598), ("AIC, constant outside", 217.592)):
        yield ResultRow(name, published, trend[name][0], digits=3)
    yield ResultRow("No-trend test, p", 0.32, trend["p"][0])
    statistic, p_value = tables["F test"]["5 and 101"]
    yield ResultRow("F on 5 and 101 degrees of freedom", 3.393, statistic, digits=3)
    yield ResultRow("F test, p", 0.0071, p_value, digits=4)
    portmanteau = tables["Serial correlation"]["Portmanteau, all series"]
    yield ResultRow("Portmanteau, p", 0.0035, portmanteau[1], digits=4)
    yield ResultRow(
        f"Jarque-Bera of {BOT}, p", 0.0001, tables["Normality"][f"log({BOT})"][1], digits=4
    )


def _compare_accuracy(inputs: ForecastInputs, peers: Peers) -> Iterator[ResultRow]:
    def predict_median(model: Model, origin: date, days: int) -> Floats:
        return model.predict(inputs.build_snapshot(origin), days).quantiles[:, MEDIAN]

    def compute_mape_percentiles(medians: list[Floats]) -> list[float]:
        pairs = zip(medians, ORIGINS, strict=True)
        errors = [
            compute_mape(predicted, get_observed_after(inputs, origin, 7))
            for predicted, origin in pairs
        ]
        return np.percentile(errors, [50, 95]).tolist()

    def backtest_model(name: str, settings: dict | None = None) -> list[float]:
        return compute_mape_percentiles(
            [predict_median(build_model(name, settings), origin, 7) for origin in ORIGINS]
        )

    august, middle, tail = None, None, None
    if peers.ensemble:
        august = compute_mape(compute_ensemble_medians(inputs, [LAST_DAY], 14)[0], AUGUST)
        middle, tail = compute_mape_percentiles(compute_ensemble_medians(inputs, ORIGINS, 7))
    published = build_model("vecm", AS_PUBLISHED)
    yield ResultRow(
        "14-day MAPE from 1 August, %",
        6.4,
        compute_mape(predict_median(published, LAST_DAY, 14), AUGUST),
        august,
    )
    percentiles = backtest_model("vecm", AS_PUBLISHED)
    yield ResultRow("7-day MAPE over 88 origins, median, %", 10.5, percentiles[0], middle)
    yield ResultRow("7-day MAPE over 88 origins, 95th percentile, %", 32.9, percentiles[1], tail)
    yield ResultRow("Median of the last value carried forward, %", None, backtest_model("flat")[0])
    yield ResultRow("Median with every choice automatic, %", None, backtest_model("vecm")[0])
    yield ResultRow(
        "Median of automatic ARIMA, %", 8.3, backtest_model("arima", {"adjusted": False})[0]
    )
