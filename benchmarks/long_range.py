"""Checks the bed plan against real trusts and queueing theory, and measures its speed.

python -m benchmarks.long_range trusts ../shared/data
python -m benchmarks.long_range queues
python -m benchmarks.long_range speed [PYTHON WITH STATSFORECAST]
"""

import heapq
import subprocess
import sys
import time
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import poisson

from app.core.series_key import SeriesKey
from app.forecasting.long_range.model import Location, fit_long_range, fit_sibling
from app.forecasting.long_range.paths import draw_paths
from app.planning.bed_plan.levers import apply_changes
from app.planning.bed_plan.look_back import compute_look_back
from app.planning.bed_plan.months import split_months
from app.planning.bed_plan.plan import build_bed_plan
from app.planning.bed_plan.queueing import compute_erlang_beds
from app.planning.bed_plan.sizing import Target
from app.planning.bed_plan.units import UnitDemand
from app.planning.capacity import Plan
from app.planning.changes import Change
from app.timeseries.archive import Archive
from app.timeseries.series import DAILY, Floats, Series

ENGLAND, TARGET = Location("GB-ENG", "north"), Target(0.05)
# After the shipped shape's training data; the last planned month is January 2020.
TRUST_ORIGINS = pd.date_range("2018-07-31", "2019-07-31", freq="3ME").date
_AUTO_ETS_PROGRAM = """
import sys, time, numpy as np
from statsforecast.models import AutoETS
values = np.array(sys.stdin.read().split(), float)
AutoETS(7).forecast(values, 366, level=[80])
start = time.process_time()
for _ in range(5):
    AutoETS(7).forecast(values, 366, level=[80, 95])
print((time.process_time() - start) / 5)
"""


def forecast_unit(series: Series, location: Location) -> UnitDemand:
    fit = fit_long_range(series, 367, location)
    paths = draw_paths(fit, fit.days, fit.quantiles, series.key.site, 0.2)
    return UnitDemand(series.key, series, series, frozenset(), fit.days, paths)


def score_trusts(data_directory: Path) -> None:
    """Plan the sixth month after each origin, each trust alone, for 5% of nights full."""
    rows = pd.read_csv(data_directory / "england_daily/observations.csv.gz", parse_dates=["date"])
    cases = []
    for history in Archive.from_rows(
        rows.assign(cohort="all", known_on=rows["date"])
    ).histories.values():
        actual = history.to_latest_series()
        for origin in TRUST_ORIGINS:
            known = history.filter_until(origin).to_latest_series()
            if not (
                actual
                and known
                and known.last_day == origin
                and np.isfinite(known.values[-365:]).sum() > 330
            ):
                continue
            unit = forecast_unit(known, ENGLAND)
            month = list(split_months(unit.days).values())[5]
            observed = actual.get_values_at(unit.days[month])
            last_year = known.values[-365:]
            planned = {
                "wardcast": TARGET.compute_beds(np.rint(unit.paths[month]).astype(int)),
                "last year's 95th percentile": TARGET.compute_beds(
                    last_year[np.isfinite(last_year)].astype(int)
                ),
            }
            cases += [
                (
                    method,
                    known.key.site,
                    count >= beds,
                    max(0.95 * (count - beds + 1), -0.05 * (count - beds + 1)),
                )
                for method, beds in planned.items()
                for count in observed[np.isfinite(observed)]
            ]
    table = pd.DataFrame(cases, columns=["method", "trust", "full", "pinball_loss"])
    print(f"{table.trust.nunique()} trusts, {len(table) // 2} nights")
    print(table.groupby("method")[["full", "pinball_loss"]].mean().round(3))


def simulate_queue(load: float, beds: float, seed: int, day_count: int = 1095) -> Series:
    """The nightly census with Poisson arrivals and lognormal stays; arrivals when full are lost."""
    rng, mean_stay, warm_up_days = np.random.default_rng(seed), 5, 100
    span = day_count + warm_up_days
    arrivals = np.sort(rng.uniform(0, span, rng.poisson(load / mean_stay * span)))
    departures = arrivals + rng.lognormal(np.log(mean_stay) - 0.32, 0.8, len(arrivals))
    occupied: list[float] = []
    is_admitted = np.zeros(len(arrivals), bool)
    for index, (arrival, departure) in enumerate(zip(arrivals, departures, strict=True)):
        while occupied and occupied[0] <= arrival:
            heapq.heappop(occupied)
        if len(occupied) < beds:
            heapq.heappush(occupied, departure)
            is_admitted[index] = True
    nights = np.arange(warm_up_days, span)
    census: Floats = arrivals[is_admitted].searchsorted(nights) - np.sort(
        departures[is_admitted]
    ).searchsorted(nights)
    return Series(
        SeriesKey(f"Unit {seed}", "all", "census"), date(2023, 9, 1), DAILY, census.astype(float)
    )


def compare_queues() -> None:
    print("load | Poisson beds, planned by run | Erlang beds, estimated by run from a full ward")
    for load in (5, 10, 30, 100, 300):
        planned, estimated = [], []
        for seed in range(5):
            unit = forecast_unit(simulate_queue(load, np.inf, seed), Location())
            plan = build_bed_plan(unit.key.site, [unit], Plan(), TARGET, None, None)
            planned.append(round(float(plan.total.beds_needed.mean()), 1))
            beds = compute_erlang_beds(load, 0.1)
            full = simulate_queue(load, beds, seed, 365)
            past = compute_look_back(
                full.ordinals, full.values, full.values, np.full(365, beds), TARGET
            )
            estimated.append(past and past.erlang_beds)
        print(
            load,
            "|",
            int(poisson.ppf(0.95, load)) + 1,
            planned,
            "|",
            compute_erlang_beds(load, 0.05),
            estimated,
        )


def measure_speed(peer_python: str | None) -> None:
    histories = [simulate_queue(30, np.inf, seed) for seed in range(30)]
    forecast_unit(histories[0], ENGLAND)
    timings = {}
    for name, function in {
        "quantiles": lambda series: fit_long_range(series, 366, ENGLAND),
        "a sibling's shape": lambda series: fit_sibling(series, ENGLAND),
        "quantiles and paths": lambda series: forecast_unit(series, ENGLAND),
    }.items():
        start = time.process_time()
        units = [function(series) for series in histories]
        timings[f"{name}, a series"] = (time.process_time() - start) / len(histories)
    start = time.process_time()
    changes = [
        Change("growth", unit.key.site, 5, date.fromordinal(unit.days[0]) + timedelta(9))
        for unit in units
    ]
    changed, plan, _ = apply_changes(units, Plan(), changes, {})
    build_bed_plan("All", changed, plan, TARGET, None, "north")
    timings["a changed lever, 30 units"] = time.process_time() - start
    if peer_python:
        values = " ".join(map(str, histories[0].values[-365:]))
        command = [peer_python, "-c", _AUTO_ETS_PROGRAM]
        timings["AutoETS, a series"] = float(
            subprocess.check_output(command, input=values, text=True)
        )
    for name, seconds in timings.items():
        print(f"{name}: {1000 * seconds:.0f} CPU ms")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["trusts", directory]:
            score_trusts(Path(directory))
        case ["queues"]:
            compare_queues()
        case ["speed", *peer]:
            measure_speed(peer[0] if peer else None)
        case _:
            sys.exit(__doc__)
