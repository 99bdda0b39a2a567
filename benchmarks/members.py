"""Whether each optional model earns a place in the default line-up, on a sample of every panel.

python -m benchmarks.members [MODEL...] --weights 'build/without-{fold}'
"""

import argparse
import json
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import date

import numpy as np
import pandas as pd

from app.core.errors import ModelFitError
from app.forecasting.engine import ModelSet, backtest_series
from app.forecasting.evaluation.scores import score_cases, summarize_scores
from app.forecasting.models.registry import ENSEMBLE, OPTIONAL_MEMBERS, PATIENT_FOREST, build_model
from app.forecasting.preprocessing.cleaning import clean_snapshot
from app.settings.weights import read_weights_directory
from app.timeseries.snapshot import ForecastInputs
from benchmarks.experiments.common import DATA, build_inputs, read_rows

ORIGINS = 8


def sample_series() -> Iterator[tuple[str, ForecastInputs, list[date]]]:
    """Yield the fold, inputs and fortnightly origins of each daily panel's first and last site."""
    for panel in json.loads((DATA.parent / "bench" / "panels.json").read_text()).values():
        if panel["horizon"] != 14:
            continue
        rows = read_rows(panel["set"])
        rows = rows[rows["measure"].isin(panel["keep"])].replace({"measure": panel["rename"]})
        origins = list(pd.date_range(panel["start"], panel["end"], freq="14D").date[:ORIGINS])
        for site in dict.fromkeys([panel["sites"][0], panel["sites"][-1]]):
            yield panel["fold"], build_inputs(rows, panel["measure"], site), origins


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL")
    parser.add_argument("--weights", required=True, help="A folder for each {fold}.")
    arguments = parser.parse_args()
    names = arguments.models or [name for name in OPTIONAL_MEMBERS if name != PATIENT_FOREST]
    results = defaultdict(list)
    for fold, inputs, origins in sample_series():
        os.environ["WARDCAST_WEIGHTS"] = arguments.weights.format(fold=fold)
        actual = {inputs.target.key: inputs.target.to_latest_series()}
        default = backtest_series(
            inputs, origins, ModelSet.from_names(weights_directory=read_weights_directory())
        )
        without = summarize_scores(score_cases(default.forecasts, actual))
        for name in names:
            joined = backtest_series(
                inputs,
                origins,
                ModelSet.from_names([ENSEMBLE, name], weights_directory=read_weights_directory()),
                14,
                default.validation_cache,
            )
            scores = summarize_scores(score_cases(joined.forecasts, actual))
            if name in scores.index:
                alone = scores.loc[name, "wis"] / scores.loc[name, "flat_wis"]
                change = scores.loc[ENSEMBLE, "wis"] / without.loc[ENSEMBLE, "wis"]
                results[name].append(
                    (
                        alone,
                        change,
                        scores.loc[name, "in95"],
                        _measure_fit_seconds(name, inputs, origins[-1]),
                    )
                )

    print("| Model | Series | WIS over flat's | 95% band holds | Ensemble with it | CPU ms a fit |")
    print("|---|---|---|---|---|---|")
    for name, rows in results.items():
        alone, change, coverage, fit_seconds = np.array(rows, float).T
        alone, change = np.exp(np.log([alone, change]).mean(axis=1))
        cells = (
            f"{alone:.2f} | {coverage.mean():.0%} | {change:.3f} | "
            f"{1000 * np.nanmedian(fit_seconds):.0f}"
        )
        print(f"| `{name}` | {len(rows)} | {cells} |")


def _measure_fit_seconds(name: str, inputs: ForecastInputs, origin: date) -> float:
    snapshot, started = clean_snapshot(inputs.build_snapshot(origin))[0], time.process_time()
    try:
        build_model(name).predict(snapshot, 14)
    except ModelFitError:
        return np.nan
    return time.process_time() - started


if __name__ == "__main__":
    main()
