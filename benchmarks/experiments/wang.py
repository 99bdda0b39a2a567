"""Wang, Zhou and Chen (2021): US cases 30 days ahead. Iowa's weather stands in for theirs."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from app.forecasting.forecast import MEDIAN
from app.forecasting.models.registry import build_model
from benchmarks.experiments.common import (
    Peers,
    ResultRow,
    build_inputs,
    compute_ensemble_medians,
    compute_mape,
    get_observed_after,
    read_rows,
)

SIGNALS = ["deaths_cumulative", "recovered_cumulative"]
AS_PUBLISHED = {
    "signals": SIGNALS,
    "transforms": dict.fromkeys([*SIGNALS, "cases"], "none"),
    "lags": 8,
    "weekdays": "none",
    "damped": False,
}
LAST_DAY = date(2020, 11, 24)
# The paper's table 2: by origin, the first day ahead that it lists, and four weekly forecasts.
PUBLISHED_FORECASTS = {
    date(2020, 7, 2): (7, (64_116, 66_497, 66_129, 71_059)),
    date(2020, 8, 21): (4, (35_466, 30_940, 30_037, 32_092)),
    LAST_DAY: (7, (176_995, 185_548, 194_945, 208_196)),
}


def compute_figures(peers: Peers) -> Iterator[ResultRow]:
    inputs = build_inputs(read_rows("us_national_ctp"), "cases")
    signals = tuple(history for history in inputs.related if history.key.measure in SIGNALS)
    inputs, model = replace(inputs, related=signals), build_model("var", AS_PUBLISHED)
    for name, values in (
        model.fit(inputs.build_snapshot(LAST_DAY)).system.compute_lag_table().items()
    ):
        yield ResultRow(f"Lag order by {name.upper()}", None, values.argmin() + 1, digits=0)
    for origin, (first, published) in PUBLISHED_FORECASTS.items():
        days = slice(first - 1, first + 21, 7)
        actual = get_observed_after(inputs, origin, 30)[days]
        medians = model.predict(inputs.build_snapshot(origin), 30).quantiles[days, MEDIAN]
        ensemble = (
            compute_ensemble_medians(inputs, [origin], 30)[0][days] if peers.ensemble else None
        )
        yield ResultRow(
            f"MAPE on the four tabled days from {origin}, %",
            *(
                None if predicted is None else compute_mape(np.array(predicted), actual)
                for predicted in (published, medians, ensemble)
            ),
            digits=1,
        )
        damped = replace(model, damped=True).predict(inputs.build_snapshot(origin), 30)
        error = compute_mape(damped.quantiles[days, MEDIAN], actual)
        yield ResultRow("The same when damped, as by default, %", None, error, digits=1)
    name = f"Cases on 1 December ({actual[0]:,.0f} observed)"
    yield ResultRow(
        name, published[0], medians[0], None if ensemble is None else ensemble[0], digits=0
    )
    yield from _compare_with_weather(peers)


def _compare_with_weather(peers: Peers) -> Iterator[ResultRow]:
    rows = read_rows("ed_arrivals")
    site = rows.loc[rows["measure"] == "weather_temp_c", "site"].iloc[0]
    inputs = build_inputs(rows, "ed_visits", site)
    origins = [date(2016, 3, 1) + timedelta(30 * month) for month in range(24)]
    actual = np.array([get_observed_after(inputs, origin, 30) for origin in origins])

    def compute_error(name: str) -> float:
        predictions = (
            build_model(name).predict(inputs.build_snapshot(origin), 30) for origin in origins
        )
        return compute_mape(
            np.array([prediction.quantiles[:, MEDIAN] for prediction in predictions]), actual
        )

    ensemble = None
    if peers.ensemble:
        ensemble = compute_mape(np.array(compute_ensemble_medians(inputs, origins, 30)), actual)
    yield ResultRow(
        "Iowa ED visits, 30-day MAPE at 24 origins, VAR with temperature, %",
        None,
        compute_error("var"),
        ensemble,
    )
    yield ResultRow("The same by AR, without temperature, %", None, compute_error("ar"))
