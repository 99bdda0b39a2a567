"""Accuracy of the lab's signal evaluations and trend alerts, and the run time of its calls."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from app.forecasting.inspection.models import inspect_model
from app.forecasting.models.registry import build_model
from app.signals import backtest as signal_backtest
from app.signals.analysis import SignalAnalysis
from app.signals.backtest import Backtest
from app.signals.trend_alerts import TrendAlertDetector
from benchmarks.experiments.common import build_inputs, read_rows

SITES = 12


def score_evaluations_and_trend_alerts() -> None:
    rng, rows = np.random.default_rng(0), read_rows("california_counties")
    largest = rows[rows["measure"] == "census"].groupby("site")["value"].mean().nlargest(SITES)
    evaluation_counts: dict[str, Counter[str]] = {"cases": Counter(), "random walks": Counter()}
    rose: dict[str, list[bool]] = {"rising": [], "falling": [], "any day": []}
    for site in largest.index:
        inputs = build_inputs(rows, "census", site)
        census = inputs.target.to_latest_series()
        cases = next(history for history in inputs.related if history.key.measure == "cases")
        backtest = Backtest(inputs.target, census)
        evaluation_counts["cases"][backtest.evaluate_signal(cases).kind] += 1
        for _ in range(10):
            walk = replace(cases, values=rng.normal(size=len(cases.days)).cumsum())
            evaluation_counts["random walks"][backtest.evaluate_signal(walk).kind] += 1
        for today in (date(2020, 9, 1) + timedelta(weeks=week) for week in range(50)):
            now, later = census.get_values_at(today.toordinal() + np.array([0, 14]))
            alerts = TrendAlertDetector().detect_alerts(replace(inputs, related=(cases,)), today)
            for label in ("any day", *(alert.expected for alert in alerts)):
                rose[label].append(later > now)
    for name, counted in evaluation_counts.items():
        print(f"Verdicts on {name} in {SITES} Californian counties: {dict(counted)}")
    for label, outcomes in rose.items():
        print(f"Census higher 14 days later, {label}: {sum(outcomes)} of {len(outcomes)}")


def time_call(label: str, call: Callable[[], object]) -> None:
    call()
    signal_backtest._verdict_cache.clear()
    wall, cpu = time.perf_counter(), time.process_time()
    call()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    print(f"{label}: {1000 * cpu:.0f} ms of CPU, {1000 * wall:.0f} ms in all")


def time_lab_calls(name: str, measure: str, site: str | None) -> None:
    snapshot = build_inputs(read_rows(name), measure, site).build_snapshot(date(2021, 3, 1))
    signal = snapshot.related[0].key.measure
    print(f"\n{name}: {len(snapshot.target.values)} counts, {len(snapshot.related)} signals")
    time_call("All verdicts", lambda: SignalAnalysis(snapshot).build_survey())
    time_call("One signal's profile", lambda: SignalAnalysis(snapshot).build_profile(signal))
    for model in ("vecm", "search-average"):
        time_call(f"Inspecting {model}", lambda m=model: inspect_model(build_model(m), snapshot))


if __name__ == "__main__":
    score_evaluations_and_trend_alerts()
    time_lab_calls("atrium", "census", None)
    time_lab_calls("italy_regions", "census", "Lombardia")
    time_lab_calls("argo_flu_weekly", "ili_percent", None)
