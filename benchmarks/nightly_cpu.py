"""CPU time of a night's default line-up beside statsforecast's AutoARIMA, on the same series.

    python3 -m venv build/peer && build/peer/bin/pip install statsforecast==2.1.1
    python benchmarks/nightly_cpu.py build/peer/bin/python

The peer has its own environment because it needs an older pandas. Imports are not counted.
"""

import json
import subprocess
import sys
import time
from datetime import timedelta

import numpy as np
import pandas as pd
from accuracy import DATA, PANELS, bench
from threadpoolctl import threadpool_limits

from app.core.series_key import SeriesKey
from app.forecasting.engine import ModelSet, forecast_series
from app.forecasting.models.registry import COMPARISON_MODELS, ENSEMBLE
from app.settings.weights import read_weights_directory
from app.timeseries.archive import Archive
from app.timeseries.series import interpolate_gaps

NIGHTS = 7
PEER = """
import json, sys, time, numpy
from statsforecast.models import AutoARIMA
from threadpoolctl import threadpool_limits
histories = [numpy.array(values) for values in json.load(sys.stdin)]
with threadpool_limits(1):
    started = time.process_time()
    for values in histories:
        AutoARIMA(season_length=7, approximation=True).forecast(values, 14, level=[80, 95])
print((time.process_time() - started) / len(histories))
"""


def main(peer_python: str) -> None:
    model_set, first_runs, nights, histories = (
        ModelSet.from_names([ENSEMBLE, *COMPARISON_MODELS], None, read_weights_directory()),
        [],
        [],
        [],
    )
    for panel in (panel for panel in PANELS.values() if panel["kind"] in ("epidemic", "all-cause")):
        rows = bench.model_input(DATA, panel).assign(cohort="all", known_on=lambda rows: rows.date)
        archive, today = Archive.from_rows(rows), pd.Timestamp(panel["end"]).date()
        for site in panel["sites"][:2]:
            inputs = archive.build_inputs(SeriesKey(site, "all", panel["measure"]))
            validation_cache = None
            for night in range(NIGHTS, -1, -1):
                started = time.process_time()
                validation_cache = forecast_series(
                    inputs, today - timedelta(night), model_set, 14, validation_cache
                ).validation_cache
                (first_runs if night == NIGHTS else nights).append(time.process_time() - started)
            histories.append(
                interpolate_gaps(inputs.build_snapshot(today).target.values[-365:]).tolist()
            )
    output = subprocess.check_output(
        [peer_python, "-W", "ignore", "-c", PEER], input=json.dumps(histories), text=True
    )
    peer = float(output)
    print(f"{len(histories)} series; AutoARIMA {peer * 1000:.0f} ms a series")
    for label, seconds in (("a night", np.mean(nights)), ("a first run", np.mean(first_runs[1:]))):
        print(f"Wardcast, {label}: {seconds * 1000:.0f} ms, {seconds / peer:.2f} of the peer's")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with threadpool_limits(1):
        main(sys.argv[1])
