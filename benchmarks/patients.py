"""Measures the patient forest. docs/patients.md holds the figures.

python -m benchmarks.patients cohort|paper|hero|rambam
"""

import json
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from app.core.series_key import SeriesKey
from app.forecasting.engine import ModelSet, backtest_series
from app.forecasting.evaluation.scores import score_cases
from app.forecasting.models.patient_forest.auc import compute_auc
from app.forecasting.models.patient_forest.forests import Forest, fit_paper_forest
from app.forecasting.models.patient_forest.training import HORIZON, PanelClassifiers
from app.forecasting.models.registry import ENSEMBLE, PATIENT_FOREST
from app.patients.counts import count_stays
from app.patients.panel import OUTCOMES, Panel
from app.patients.panel_builder import PanelCache
from app.patients.records import TEST, TRAIT, Records
from app.settings.weights import read_weights_directory
from app.simulation.demand import compute_wave
from app.simulation.patients import (
    DEMOGRAPHIC_COLUMNS,
    MEASUREMENTS,
    Pathway,
    build_diagnosis_events,
    build_events,
    sample_patients,
    simulate_stays,
)
from app.sources.files import ColumnMapping, read_file
from benchmarks.experiments.common import DATA, build_inputs, read_rows

REFERENCE = "Counts-only ensemble"
FIRST_DAY = date(2020, 3, 3).toordinal()
PAPER_SAMPLE = 20_000


@contextmanager
def measure_time(label: str) -> Iterator[list[float]]:
    """Prints the time taken, and leaves the CPU seconds in the list."""
    wall, cpu, cpu_seconds = time.perf_counter(), time.process_time(), []
    yield cpu_seconds
    cpu_seconds.append(time.process_time() - cpu)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    wall = time.perf_counter() - wall
    print(f"{label}: {cpu_seconds[0]:.1f} s CPU, {wall:.1f} s wall, peak {peak:.2f} GB", flush=True)


def simulate_cohort(patients: int = 42_500) -> Records:
    """Positive tests in two waves over 450 days. The sickest are admitted; some test negative."""
    rng = np.random.default_rng(0)
    calendar = FIRST_DAY + np.arange(450)
    cases = (
        0.04
        + 0.35 * compute_wave(calendar, FIRST_DAY + 30, 7, 18)
        + compute_wave(calendar, FIRST_DAY + 290, 22, 25)
    )
    tested = rng.choice(calendar, patients, p=cases / cases.sum())
    people = sample_patients(rng, patients, "case")
    ill = (people["severity"] + rng.normal(0, 0.7, patients) > 1.35).to_numpy()
    cleared = ~ill & (rng.random(patients) < 0.14)
    pathway = Pathway(
        "Region",
        "Ward",
        6,
        0.07,
        cohort="covid",
        measured=tuple(MEASUREMENTS),
        measured_every_days=0.5,
    )
    admitted = people[ill].assign(severity=people["severity"] - 0.8)
    stays = simulate_stays(rng, admitted, tested[ill] + rng.integers(8, size=ill.sum()), pathway)
    events = [
        stays.events,
        build_diagnosis_events(people),
        people.melt("patient", list(DEMOGRAPHIC_COLUMNS), "name").dropna().assign(kind=TRAIT),
        build_events(people, TEST, "covid", tested + 0.0, 1),
        build_events(
            people[cleared], TEST, "covid", tested[cleared] + rng.uniform(10, 25, cleared.sum()), 0
        ),
    ]
    return replace(stays, events=pd.concat(events))


def build_cohort_panel(records: Records) -> Panel:
    return PanelCache(records).get_panel("Region", "covid")


def benchmark_cohort() -> None:
    """The whole refit on a simulated cohort of the paper's size."""
    records = simulate_cohort()
    with measure_time("Snapshots"):
        training = PanelClassifiers(build_cohort_panel(records))
        shape = training.features.shape
    patients = training.panel.episodes.patient.max() + 1
    print(f"Simulated: {patients:,} patients, {shape[0]:,} snapshots, {shape[1]} features")
    with measure_time(f"Refit of {len(OUTCOMES)} outcomes, {HORIZON} days ahead each"):
        for outcome in OUTCOMES:
            training.get_forest(outcome)


def benchmark_paper_forest() -> None:
    """Both forests on one sample of the simulated cohort's first 300 days, tested on the rest."""
    panel = build_cohort_panel(simulate_cohort())
    training = PanelClassifiers(panel.truncate_to_day(FIRST_DAY + 300))
    rng = np.random.default_rng(0)
    rows = np.sort(rng.choice(training.rows, PAPER_SAMPLE, replace=False))
    features = training.extractor.extract_features(training.panel, rows)
    later = np.flatnonzero(
        (panel.days.day > FIRST_DAY + 300) & (panel.days.day <= panel.last_day - HORIZON)
    )
    test_features = training.extractor.extract_features(panel, later)
    for outcome, ahead in (("icu", 5), ("ventilated", 10)):
        outcomes = training.panel.get_outcomes(outcome, rows, HORIZON)
        known = np.isfinite(outcomes[:, ahead - 1])
        with measure_time(f"{outcome}: ours, all {HORIZON} days") as forest_seconds:
            forest = Forest.fit(features, outcomes, training.panel.days.episode[rows])
        with measure_time(
            f"{outcome}: the paper's settings, day {ahead} alone"
        ) as reference_seconds:
            reference_forest = fit_paper_forest(features[known], outcomes[known, ahead - 1])
        labels = panel.get_outcomes(outcome, later, ahead)[:, -1] > 0
        auc = compute_auc(labels, forest.predict_probabilities(test_features)[:, ahead - 1])
        print(
            f"{np.nansum(outcomes[:, ahead - 1]):.0f} cases to learn from. "
            f"AUC {auc:.4f} "
            f"against "
            f"{compute_auc(labels, reference_forest.predict_proba(test_features)[:, 1]):.4f}; "
            f"{reference_seconds[0] * HORIZON / forest_seconds[0]:.0f} "
            f"times faster per outcome and day"
        )


def benchmark_hero() -> None:
    """Real stays. Set WARDCAST_WEIGHTS to the without-europe fold."""
    panel = json.loads((DATA.parent / "bench" / "panels.json").read_text())["hero-census"]
    directory, key = DATA / panel["set"], SeriesKey(panel["sites"][0], "all", "census")
    records = read_file(directory / "stays.csv", "stays.csv", ColumnMapping(site=key.site)).records
    published = read_rows(panel["set"])
    published = published[published["measure"].isin(panel["keep"])]
    both = published.merge(count_stays(records).rows, how="left", on=["measure", "date"])
    equal = both["value_x"] == both["value_y"]
    print(f"Counts equal to the set's own: {equal.sum()} of {len(equal)}")

    counts_only = build_inputs(published, key.measure)
    with_stays = replace(counts_only, patients=PanelCache(records).get_patients(key))
    days = list(pd.date_range(panel["start"], panel["end"]).date)[:: panel["every"]]
    uncorrected = ModelSet.from_names([PATIENT_FOREST], {PATIENT_FOREST: {"arrivals": False}})
    runs = [
        (
            counts_only,
            ModelSet.from_names(weights_directory=read_weights_directory()),
            {"flat": "Flat", ENSEMBLE: REFERENCE},
        ),
        (
            with_stays,
            ModelSet.from_names(weights_directory=read_weights_directory()),
            {ENSEMBLE: "Ensemble with stays", PATIENT_FOREST: "Patient forest alone"},
        ),
        (with_stays, uncorrected, {PATIENT_FOREST: "The paper's uncorrected sum"}),
    ]
    scored = {}
    for inputs, model_set, labels in runs:
        forecasts = backtest_series(inputs, days, model_set, panel["horizon"]).forecasts
        cases = score_cases(forecasts, {key: counts_only.target.to_latest_series()})
        scored |= {label: cases[cases["model"] == model] for model, label in labels.items()}
    _print_scores(scored)


def benchmark_rambam() -> None:
    """Real stays of twelve wards, at the origins of the `ward-census` panel."""
    panel = json.loads((DATA.parent / "bench" / "panels.json").read_text())["ward-census"]
    with TemporaryDirectory() as directory:
        path = Path(directory, "stays.csv")
        stays = pd.read_csv(DATA / panel["set"] / "stays.csv.gz")
        stays.drop(columns="ed_arrival").to_csv(path, index=False)
        records = read_file(path, path.name, ColumnMapping(site="Rambam")).records
    rows, panel_cache = read_rows(panel["set"]), PanelCache(records)
    rows["site"] = "Rambam / " + rows["site"]
    origins = pd.date_range(panel["start"], panel["end"], freq=f"{panel['every']}D").date
    labels = {ENSEMBLE: "Ensemble with stays", PATIENT_FOREST: "Patient forest alone"}
    scored = defaultdict(list)
    for site in rows["site"].unique():
        inputs = replace(build_inputs(rows, "census", site), country=panel["country"])
        key = inputs.target.key
        with_stays = replace(inputs, patients=panel_cache.get_patients(key))
        for run_inputs, run_labels in ((inputs, {ENSEMBLE: REFERENCE}), (with_stays, labels)):
            forecasts = backtest_series(run_inputs, origins, ModelSet.from_names()).forecasts
            cases = score_cases(forecasts, {key: inputs.target.to_latest_series()})
            for model, label in run_labels.items():
                scored[label].append(cases[cases["model"] == model])
    _print_scores({label: pd.concat(parts) for label, parts in scored.items()})


def _print_scores(scored: dict[str, pd.DataFrame]) -> None:
    reference = scored[REFERENCE]
    print(f"\n| {reference['origin'].nunique()} origins | WIS, days 1-3 | WIS, days 1-14 ", end="")
    print("| 80% band holds | Bias at 10 days |\n|---|---|---|---|---|")
    for label, cases in scored.items():
        early, whole = (
            _compute_mean_wis(cases, days) / _compute_mean_wis(reference, days) for days in (3, 14)
        )
        tenth = cases[cases["horizon"] == 10]
        bias = tenth["error"].sum() / tenth["observed"].sum()
        print(f"| {label} | {early:.3f} | {whole:.3f} | {cases['in80'].mean():.1%} | {bias:+.1%} |")


def _compute_mean_wis(cases: pd.DataFrame, days: int) -> float:
    return cases.loc[cases["horizon"] <= days, "wis"].mean()


if __name__ == "__main__":
    parts = {
        "cohort": benchmark_cohort,
        "paper": benchmark_paper_forest,
        "hero": benchmark_hero,
        "rambam": benchmark_rambam,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
