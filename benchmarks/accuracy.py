"""Builds the fold weights and scores the ensemble with them on the public benchmark.

    python benchmarks/accuracy.py [weights] [panels] [signals] [wander] [weekly] [combination]

`weights` trains what build/ lacks. `panels` prints the benchmark's table and draws
build/accuracy.png. `signals` and `wander` measure what real and unrelated signals are worth.
`weekly` scores weekly COVID-19 counts. `combination` validates it by leaving out each data set.
"""

import argparse
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.signal import lfilter

ROOT = Path(__file__).resolve().parents[1]
SHARED, BUILD = ROOT.parent / "shared", ROOT / "build"
sys.path.append(str(SHARED / "bench"))
import bench  # noqa: E402

PANELS = {
    name: panel
    for name, panel in json.loads((SHARED / "bench" / "panels.json").read_text("utf-8")).items()
    if panel["kind"] in ("hospital", "all-cause", "epidemic", "weekly")
}
KINDS = {name: panel["kind"] for name, panel in PANELS.items()}
DATA = SHARED / "data"
WARDCAST = [sys.executable, "-m", "app"]
COMMAND = shlex.join(["env", f"WARDCAST_WEIGHTS={BUILD}/without-{{fold}}", *WARDCAST, "backtest"])
INTERNET = ("search_", "mobility_", "survey_", "doctor_visits_", "health_bot", "weather_")
COUNTS = ("census", "icu", "ventilated", "admissions", "discharges", "ed_visits")
SIGNAL_PANELS = ("atrium-census", "california-census", "italy-census", "us-census", "ed-visits")
WEEKLY_PANELS = ("california-census", "italy-census", "italy-icu", "us-census", "us-admissions")


def train_fold_weights() -> None:
    for fold in ("europe", "america"):
        if not (BUILD / f"without-{fold}" / "manifest.json").exists():
            options = ["--without", fold, "--output", str(BUILD / f"without-{fold}")]
            subprocess.run([*WARDCAST, "train", str(DATA), *options], check=True)
    # The later seasons are kept apart by time, so the shipped weights are that fold's.
    if not (BUILD / "without-later").exists():
        (BUILD / "without-later").symlink_to(
            ROOT / "app" / "forecasting" / "models" / "pretrained" / "weights"
        )


def run_backtest(
    panel: dict, rows: pd.DataFrame | None = None, model: str = "ensemble"
) -> pd.DataFrame:
    rows = bench.model_input(DATA, panel) if rows is None else rows
    return bench.backtest(argparse.Namespace(command=COMMAND, model=model), panel, rows)


def compute_relative_wis(
    predictions: pd.DataFrame, other: pd.DataFrame, cases: pd.DataFrame
) -> float:
    """The benchmark's figure: WIS over the other's, as a geometric mean over sites."""
    ratios = bench.site_scores(predictions, cases).wis / bench.site_scores(other, cases).wis
    return float(np.exp(np.log(ratios).mean()))


def score_panels() -> None:
    scores = [pd.read_csv(SHARED / "bench" / "peers.csv", dtype={"site": str})]
    scores[0] = scores[0][scores[0].panel.isin(PANELS)]
    for name, panel in PANELS.items():
        site_scores = bench.site_scores(run_backtest(panel), bench.cases(DATA, panel))
        scores.append(site_scores.reset_index().assign(panel=name, model="wardcast"))
    table = pd.concat(scores)
    bench.report(table, KINDS, "wardcast")
    plot_accuracy(table)


def score_signals() -> None:
    print("WIS with internet signals over WIS without them")
    for name in SIGNAL_PANELS:
        panel = PANELS[name]
        rows = bench.model_input(DATA, panel)
        offline = run_backtest(panel, rows[~rows.measure.str.startswith(INTERNET)])
        ratio = compute_relative_wis(run_backtest(panel), offline, bench.cases(DATA, panel))
        print(f"{name} {ratio:.3f}", flush=True)


def score_wandering_signal() -> None:
    rng = np.random.default_rng(0)
    print("WIS with an unrelated wandering signal over WIS with the counts alone")
    for name, panel in PANELS.items():
        if panel["kind"] == "weekly":
            continue
        rows = bench.model_input(DATA, panel)
        counts = rows[rows.measure.isin(COUNTS)]
        target = counts[counts.measure == panel["measure"]].sort_values(["site", "date"])
        walk = lfilter([0.03], [1, -0.99], rng.normal(size=len(target)))
        added = pd.concat([counts, target.assign(measure="wander", value=50 * np.exp(walk))])
        ratio = compute_relative_wis(
            run_backtest(panel, added), run_backtest(panel, counts), bench.cases(DATA, panel)
        )
        print(f"{name} {ratio:.3f}", flush=True)


def score_weekly_counts() -> None:
    """Score weekly sums 1 to 4 weeks ahead, and over the first two weeks, against `flat`."""
    for name in WEEKLY_PANELS:
        panel = PANELS[name]
        weeks = bench.model_input(DATA, panel).groupby(
            ["site", "measure", pd.Grouper(key="date", freq="W-SAT")]
        )
        rows = (7 * weeks.value.mean()[weeks.size() >= 5]).round().reset_index()
        start = pd.offsets.Week(weekday=5).rollforward(pd.Timestamp(panel["start"]))
        panel = panel | {"start": f"{start:%Y-%m-%d}", "every": 28, "horizon": 28}
        ours, flat = (run_backtest(panel, rows, model) for model in ("ensemble", "flat"))
        observed = rows[rows.measure == panel["measure"]].set_index(["site", "date"]).value
        index = ours.index.intersection(flat.index)
        cases = pd.DataFrame(
            {"observed": observed.reindex(index.droplevel(1)).to_numpy(), "at_origin": 0}, index
        ).dropna()
        keys = cases.index.to_frame()
        early = cases[(keys.target_end_date - keys.reference_date).dt.days <= 14]
        totals = bench.site_scores(ours, cases).sum()
        ratios = (f"{compute_relative_wis(ours, flat, part):.3f}" for part in (cases, early))
        print(name, *ratios, f"95% band {totals.in95 / totals.n:.1%}", flush=True)


def validate_combination() -> None:
    """Fit the gate without each data set in turn, and score it on that set."""
    from app.forecasting.engine import ModelSet
    from app.training import combination, config, pipeline

    run = pipeline.TrainingRun(DATA, BUILD, None)
    backtests = run.backtest_members(
        ModelSet.from_names().members, config.BACKTEST_SITES_PER_WEIGHT
    )
    for name, examples in backtests.items():
        others = [part for other, part in backtests.items() if other != name]
        weights = combination.fit_gate(combination.concatenate_examples(others), seed=0)
        print(name, combination.score_gate(weights, examples), flush=True)


def plot_accuracy(scores: pd.DataFrame) -> None:
    wis = scores.pivot(index=["panel", "site"], columns="model", values="wis")
    ratios = np.exp(np.log(wis.div(wis["flat"], axis=0)).groupby("panel").mean())
    ratios = ratios.drop(columns="flat").sort_values("wardcast", ascending=False)
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    best_peer = ratios.drop(columns="wardcast").min(axis=1)
    axes.plot(best_peer, ratios.index, "o", color="0.45", fillstyle="none", label="Best peer")
    axes.plot(ratios["wardcast"], ratios.index, "o", color="#0b5cad", label="Wardcast")
    axes.set(xlabel="WIS relative to flat (lower is better)")
    axes.legend()
    axes.grid(alpha=0.3)
    figure.savefig(BUILD / "accuracy.png", dpi=100)


if __name__ == "__main__":
    steps = {
        "weights": train_fold_weights,
        "panels": score_panels,
        "signals": score_signals,
        "wander": score_wandering_signal,
        "weekly": score_weekly_counts,
        "combination": validate_combination,
    }
    if unknown := set(sys.argv[1:]) - set(steps):
        sys.exit(f"There is no step {unknown.pop()!r}.\n{__doc__}")
    for step_name in sys.argv[1:] or steps:
        steps[step_name]()
