"""García-Cremades et al. (2021): Spain's 14-day incidence in the paper's two test windows."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np

from app.forecasting.forecast import MEDIAN
from app.forecasting.models.registry import build_model
from app.timeseries.series import Floats, Series
from benchmarks.experiments.common import (
    Peers,
    ResultRow,
    build_inputs,
    compute_ensemble_medians,
    compute_mae,
    compute_rmse,
    get_observed_after,
    read_rows,
)

TARGET = "incidence_14d_per_100k"
FIRST_DAY = date(2020, 7, 20)
MOBILITY = ["mobility_retail", "mobility_parks", "mobility_transit"]
MODELS = {
    "AR(3)": ("ar", {"lags": 3}),
    "ARIMA(3,1,3)": ("arima", {"p": 3, "d": 1, "q": 3}),
    "LSTM": ("lstm", {}),
    "GRU": ("gru", {}),
    "Consensus, equation 4": ("consensus", {"rule": "equation-4"}),
    "Consensus, rule chosen": ("consensus", {}),
    "Mobility regression": ("mobility-regression", {"signals": MOBILITY, "switch": False}),
    "Mobility regression, with the switch": ("mobility-regression", {"signals": MOBILITY}),
}
# The origin, the days ahead, and the MAE, RMSE and R² that the paper's text gives.
WINDOWS = (
    (
        date(2020, 11, 29),
        5,
        {"ARIMA(3,1,3)": "3.90, 4.48, 0.99", "Consensus, equation 4": "3.55, 4.16, 0.99"},
    ),
    (
        date(2020, 12, 4),
        14,
        {"Consensus, equation 4": "5.49, 6.84, 0.62", "Mobility regression": "1.08"},
    ),
)


def compute_figures(peers: Peers) -> Iterator[ResultRow]:
    inputs = build_inputs(read_rows("spain_regions"), TARGET, "ES")
    # The target is a sum of the daily cases, which the paper's models are not given.
    mobility = tuple(
        history for history in inputs.related if history.key.measure.startswith("mobility")
    )
    inputs = replace(inputs, related=mobility)
    for origin, days, published in WINDOWS:
        actual, snapshot = get_observed_after(inputs, origin, days), inputs.build_snapshot(origin)
        as_paper = {"adjusted": False, "window": (origin - FIRST_DAY).days + 1}
        medians = {
            label: build_model(name, as_paper | settings)
            .predict(snapshot, days)
            .quantiles[:, MEDIAN]
            for label, (name, settings) in MODELS.items()
        }
        if peers.prophet:
            medians["Prophet"] = _run_prophet(
                peers.prophet, snapshot.target.tail(as_paper["window"]), days
            )
        ensemble = None
        if peers.ensemble:
            ensemble = _format_scores(compute_ensemble_medians(inputs, [origin], days)[0], actual)
        yield ResultRow(f"**{days} days from {origin}: MAE, RMSE, R²**", None, None, ensemble)
        for label, median in medians.items():
            yield ResultRow(label, published.get(label), _format_scores(median, actual))


def _format_scores(forecast: Floats, actual: Floats) -> str:
    r_squared = np.corrcoef(forecast, actual)[0, 1] ** 2
    return (
        f"{compute_mae(forecast, actual):.2f}, "
        f"{compute_rmse(forecast, actual):.2f}, {r_squared:.2f}"
    )


def _run_prophet(python: str, series: Series, days: int) -> Floats:
    request = {"start": str(series.start), "values": series.values.tolist(), "days": days}
    command = [python, "-P", Path(__file__).with_name("prophet_peer.py")]
    process = subprocess.run(
        command, input=json.dumps(request), capture_output=True, text=True, check=True
    )
    return np.array(json.loads(process.stdout))
