"""Are the chances of running out, and the bands of totals, calibrated on real data?

    python benchmarks/accuracy.py weights
    python benchmarks/risk.py --plot build/reliability.png

Each panel's sites are put under one parent with no counts of its own, forecast by the default
ensemble over the panel's own dates, and reconciled as a refit would. See docs/risk.md.
"""

import argparse
import json
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from app.core.series_key import ALL_PATIENTS, LEVEL_MEASURES, SITE_SEPARATOR
from app.forecasting.engine import ModelSet, backtest_series
from app.forecasting.evaluation.scores import INTERVAL_PERCENTS, compute_wis
from app.forecasting.forecast import LEVELS, Forecast
from app.forecasting.hierarchy.reconciliation import reconcile_forecasts
from app.forecasting.hierarchy.sample_paths import generate_sample_paths
from app.forecasting.models.registry import ENSEMBLE
from app.planning.demand import SAFE_QUANTILE, compute_demands
from app.planning.risk import compute_exceedance
from app.settings.weights import read_weights_directory
from app.timeseries.aggregation import add_aggregates
from app.timeseries.archive import Archive
from app.timeseries.series import Floats, Series, interpolate_gaps

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
TOTAL = "Total"
HORIZON = 14
# Days between origins at most. Not fourteen, or every origin would share one weekday.
MAX_ORIGIN_INTERVAL_DAYS = 15
PAST_DAYS = 56
# Beds are set this many typical weekly changes above the last count.
MARGINS = (0, 0.5, 1, 2)
EVENTS = ("on a given day", "within 3 days", "within 14 days")
ENOUGH = "enough beds"


class Backtest(NamedTuple):
    panel: str
    kind: str
    archive: Archive
    forecasts: list[Forecast]
    """The ensemble's, for each site and for the sum of their counts."""


def load_bed_panels() -> dict[str, dict]:
    """The all-cause and epidemic panels that count patients in beds."""
    panels = json.loads((SHARED / "bench" / "panels.json").read_text())
    return {
        name: panel
        for name, panel in panels.items()
        if panel["measure"] in LEVEL_MEASURES and panel["kind"] in ("all-cause", "epidemic")
    }


def run_backtest(name: str) -> Backtest:
    panel = load_bed_panels()[name]
    os.environ["WARDCAST_WEIGHTS"] = str(ROOT / "build" / f"without-{panel['fold']}")
    rows = pd.read_csv(SHARED / "data" / panel["set"] / "observations.csv.gz", parse_dates=["date"])
    rows = rows[rows["site"].isin(panel["sites"]) & rows["measure"].isin(panel["keep"])]
    for site, days in panel.get("misreported", {}).items():
        rows = rows[~((rows["site"] == site) & rows["date"].isin(pd.to_datetime(days)))]
    rows = rows.assign(
        site=TOTAL + SITE_SEPARATOR + rows["site"],
        measure=rows["measure"].replace(panel["rename"]),
        cohort=ALL_PATIENTS,
        known_on=rows["date"],
    )
    assert Path(os.environ["WARDCAST_WEIGHTS"]).is_dir(), "Build the fold weights first."
    archive, model_set = (
        Archive.from_rows(rows),
        ModelSet.from_names(weights_directory=read_weights_directory()),
    )
    summed = add_aggregates(archive) if len(panel["sites"]) > 1 else archive
    origins = pd.date_range(
        panel["start"], panel["end"], freq=f"{min(panel['every'], MAX_ORIGIN_INTERVAL_DAYS)}D"
    ).date
    forecasts = [
        forecast
        for key in summed.histories
        if key.measure == panel["measure"]
        for forecast in backtest_series(
            summed.build_inputs(key), origins, model_set, HORIZON
        ).forecasts
        if forecast.model == ENSEMBLE
    ]
    return Backtest(name, panel["kind"], archive, forecasts)


def score_backtest(run: Backtest) -> tuple[list[dict], list[dict]]:
    """Rows for the chances of every site and total, and for the totals' bands."""
    actual = {key: h.to_latest_series() for key, h in add_aggregates(run.archive).histories.items()}
    by_origin = defaultdict(list)
    for forecast in run.forecasts:
        by_origin[forecast.origin].append(forecast)
    probabilities, bands = [], []
    for origin, forecasts in by_origin.items():
        sites = [forecast for forecast in forecasts if forecast.key.site != TOTAL]
        issued = reconcile_forecasts(sites, run.archive, origin)
        days = origin.toordinal() + np.arange(1, HORIZON + 1)
        for key, demand in compute_demands(issued, {}, origin).items():
            if key.site != TOTAL or len(sites) > 1:
                head = {"panel": run.panel, "kind": run.kind, "total": key.site == TOTAL}
                probabilities += [
                    head | row
                    for row in _build_probability_rows(
                        demand.select_days(days), actual[key], origin
                    )
                ]
        for direct in (forecast for forecast in forecasts if forecast.key.site == TOTAL):
            outcome = actual[direct.key].get_values_at(days)
            for method, quantiles in _compute_total_quantiles(issued, direct, days).items():
                head = {"panel": run.panel, "kind": run.kind, "method": method}
                bands += [head | row for row in _build_coverage_rows(quantiles, outcome)]
    return probabilities, bands


def _build_probability_rows(patients: np.ndarray, actual: Series, origin: date) -> Iterator[dict]:
    past = interpolate_gaps(
        actual.get_values_at(origin.toordinal() + np.arange(-PAST_DAYS - HORIZON, 1))
    )
    outcome = actual.get_values_at(origin.toordinal() + np.arange(1, HORIZON + 1))
    if not np.isfinite(outcome).all():
        return
    # Persistence with a spread: from the last count, any of the recent fortnights, either way up.
    windows = np.lib.stride_tricks.sliding_window_view(past, HORIZON + 1)
    moves = (windows[:, 1:] - windows[:, :1]).T
    persistence = past[-1] + np.c_[moves, -moves]
    weekly = max(np.sqrt(np.mean(moves[6] ** 2)), 1)
    needed = {
        name: np.quantile(paths.max(axis=0), SAFE_QUANTILE, method="inverted_cdf") // 1 + 1
        for name, paths in {"ours": patients, "persistence": persistence}.items()
    }
    yield {"event": ENOUGH} | {name: float(outcome.max() < beds) for name, beds in needed.items()}
    for margin in MARGINS:
        beds = np.full(HORIZON, max(np.ceil(past[-1] + margin * weekly), 1))
        unchanged = np.full((HORIZON, 1), past[-1])
        methods = {"ours": patients, "unchanged": unchanged, "persistence": persistence}
        exceedances = {name: compute_exceedance(paths, beds) for name, paths in methods.items()}
        exceedances["happened"] = compute_exceedance(outcome[:, None], beds)
        for day in range(HORIZON):
            yield {"event": EVENTS[0]} | {
                name: r.daily_probability[day] for name, r in exceedances.items()
            }
        for event, day in zip(EVENTS[1:], (2, HORIZON - 1), strict=True):
            yield {"event": event} | {
                name: r.cumulative_probability[day] for name, r in exceedances.items()
            }


def _compute_total_quantiles(
    issued: list[Forecast], direct: Forecast, days: np.ndarray
) -> dict[str, Floats]:
    paths = {
        forecast.key.site: site_paths.get_rows_at(days)
        for forecast, site_paths in generate_sample_paths(issued)
    }
    if TOTAL not in paths:
        return {}
    total, rng = paths.pop(TOTAL), np.random.default_rng(0)
    sums = {
        "joint paths": total,
        "independent sites": sum(rng.permuted(values, axis=1) for values in paths.values()),
        "added quantiles": sum(np.sort(values, axis=1) for values in paths.values()),
    }
    quantiles = {name: np.quantile(values, LEVELS, axis=1).T for name, values in sums.items()}
    return quantiles | {"forecast of the sum": direct.quantiles[direct.ahead]}


def _build_coverage_rows(quantiles: Floats, outcome: Floats) -> Iterator[dict]:
    for row, value in zip(quantiles, outcome, strict=True):
        if np.isfinite(value):
            edges = {band: LEVELS.index(round((100 - band) / 200, 3)) for band in INTERVAL_PERCENTS}
            coverage = {
                f"in{band}": row[low] <= value <= row[-1 - low] for band, low in edges.items()
            }
            yield coverage | {"wis": float(compute_wis(row, np.array(value)))}


def print_report(probabilities: pd.DataFrame, bands: pd.DataFrame) -> None:
    enough = probabilities[probabilities["event"] == ENOUGH]
    for column in ("kind", "panel"):
        print("\nShare of fortnights in which the beds for a 10% chance were enough")
        print(enough.groupby(column, sort=False)[["ours", "persistence"]].mean().round(2))

    probabilities = probabilities[probabilities["event"] != ENOUGH]
    methods = ["ours", "persistence", "unchanged"]
    brier = probabilities[methods].sub(probabilities["happened"], axis=0) ** 2
    brier = brier.assign(said=probabilities["ours"], happened=probabilities["happened"])
    for by in (["kind", "event"], ["total", "event"], ["panel", "event"]):
        groups = brier.groupby([probabilities[name] for name in by], sort=False)
        print("\nBrier score (lower is better), mean chance given, and share that happened")
        print(groups.mean().assign(n=groups.size()).round(3).to_string())
    print("\nShare that happened, by the chance given")
    table = compute_reliability(probabilities)
    print(table["happened"].unstack(["kind", "event"]).round(2).to_string())
    print(table["n"].unstack(["kind", "event"]).to_string())

    joint_wis = bands[bands["method"] == "joint paths"].groupby("panel")["wis"].mean()
    bands = bands.assign(wis=bands["wis"] / bands["panel"].map(joint_wis))
    for by in ("kind", "panel"):
        groups = bands.groupby([by, "method"], sort=False)
        print("\nTotals: share within each band, and WIS relative to joint paths")
        means = groups[[*(f"in{band}" for band in INTERVAL_PERCENTS), "wis"]].mean()
        print(means.assign(n=groups.size()).round(2).to_string())


def compute_reliability(probabilities: pd.DataFrame) -> pd.DataFrame:
    bins = pd.cut(probabilities["ours"], [-1, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 1]).rename("chance")
    groups = probabilities.groupby(["kind", "event", bins], observed=True)
    return groups[["ours", "happened"]].mean().assign(n=groups.size())


def plot_reliability(probabilities: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.9), layout="constrained")
    table = compute_reliability(probabilities)
    for axes, event in zip(figure.subplots(1, len(EVENTS), sharey=True), EVENTS, strict=True):
        axes.plot([0, 1], [0, 1], color="#84949e", linewidth=1)
        for kind, line_style in {"all-cause": "o-", "epidemic": "s--"}.items():
            points = table.loc[kind].loc[event]
            axes.plot(points["ours"], points["happened"], line_style, label=kind, markersize=5)
        axes.set(title=f"Full {event}", xlabel="Chance given", aspect=1)
    figure.axes[0].set_ylabel("Share that happened")
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("panels", nargs="*", default=list(load_bed_panels()))
    parser.add_argument("--plot", type=Path, help="Where to save the reliability plot.")
    options = parser.parse_args()
    started = time.perf_counter()
    scored = [score_backtest(run_backtest(name)) for name in options.panels]
    probabilities, bands = (
        pd.DataFrame([row for run in scored for row in run[index]]) for index in (0, 1)
    )
    print_report(probabilities, bands)
    if options.plot:
        plot_reliability(probabilities, options.plot)
    print(f"\n{time.perf_counter() - started:.0f} s, {time.process_time():.0f} CPU s")


if __name__ == "__main__":
    main()
