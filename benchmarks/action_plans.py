"""The optimizer against enumeration, and its speed. All data is simulated.

python -m benchmarks.action_plans [UNIT_COUNT ...]
"""

import sys
import threading
import time
from datetime import date, timedelta
from itertools import product

import numpy as np
from scipy import sparse

from app.core.series_key import SeriesKey
from app.optimization.options import Option
from app.optimization.recommendations import PlanContext, recommend_plan
from app.optimization.solver import Program, Solver
from app.planning.assessment import CapacityAssessment, assess_capacity
from app.planning.capacity import Plan
from app.planning.demand import DatedCount, Demand, pool_demands, round_patients
from app.planning.flow import PatientFlow

TODAY = date(2024, 1, 8)
TINY_CASE_COUNT = 200
UNITS_PER_HOSPITAL = 10


def build_tiny_program(rng: np.random.Generator) -> Program:
    """Two pools over two days: beds to open on each day, a loan, and a diversion with its stay."""
    gains = np.array([[1, 0, 1, 1], [0, 1, 1, 0.6], [0, 0, -1, -1], [0, 0, -1, -0.6]])
    means = np.r_[rng.uniform(-1, 4, 2), rng.uniform(-7, -3, 2)]
    needs = np.rint(means[:, None] + rng.normal(0, 1.5, (4, 30))).astype(np.int32)
    return Program(
        needs,
        sparse.csr_array(gains),
        rng.integers(1, 20, 4).astype(float),
        rng.integers(2, 5, 4).astype(float),
        sparse.csr_array([[0.0, 0, 1, 1]]),
        np.array([4.0]),
    )


def enumerate_optimum(program: Program, max_probability: float) -> float | None:
    """Return the lowest cost over all integer amounts, or None if none meets the limit."""
    amounts = np.array(list(product(*(range(int(bound) + 1) for bound in program.upper_bounds))))
    gains = np.rint(amounts @ program.gains.toarray().T)
    probability = (program.needs[None] > gains[:, :, None]).any(axis=1).mean(axis=1)
    is_allowed = (amounts @ program.usage.toarray().T <= program.limits).all(axis=1)
    costs = (amounts @ program.costs)[is_allowed & (probability <= max_probability + 1e-9)]
    return float(costs.min()) if len(costs) else None


def build_assessment(
    paths: dict[str, np.ndarray], last_counts: dict[str, float], plan: Plan, today: date
) -> CapacityAssessment:
    """`paths` are by unit, from `today`. Their totals are added."""
    demands, yesterday = {}, today - timedelta(1)
    for site, values in paths.items():
        days = today.toordinal() + np.arange(len(values))
        latest = DatedCount(last_counts[site], yesterday)
        demands[site] = Demand(days, round_patients(values.clip(0)), latest, today)
    totals = {
        " / ".join(s.split(" / ")[:depth]) for s in paths for depth in range(1, s.count("/") + 1)
    }
    for total in totals:
        demands[total] = pool_demands([demands[s] for s in paths if s.startswith(f"{total} / ")])
    by_key = {SeriesKey(site, "all", "census"): demand for site, demand in demands.items()}
    return assess_capacity(by_key, plan, "all", today)


def build_system(unit_count: int) -> tuple[PlanContext, CapacityAssessment]:
    """Units near full, each with all five options."""
    rng = np.random.default_rng(unit_count)
    sites = [
        f"S / H{i // UNITS_PER_HOSPITAL} / U{i % UNITS_PER_HOSPITAL}" for i in range(unit_count)
    ]
    levels = dict(zip(sites, rng.uniform(20, 60, unit_count), strict=True))
    growth = dict(zip(sites, rng.uniform(-0.1, 0.3, unit_count), strict=True))
    schedules = {
        SeriesKey(site, "all", "census"): [(date.min, round(level * 1.1 + 8))]
        for site, level in levels.items()
    }

    def sample_assessment() -> CapacityAssessment:
        shared = rng.normal(size=(15, 1000))
        paths = {
            site: level * (1 + growth[site] * np.arange(15)[:, None] / 14)
            + 0.16 * level**0.5 * (0.5 * shared + rng.normal(size=(15, 1000))).cumsum(axis=0)
            for site, level in levels.items()
        }
        return build_assessment(paths, levels, Plan(schedules), TODAY)

    options = [
        option
        for index, site in enumerate(sites)
        for option in (
            Option(site, "open_beds", 25, 2, 350),
            Option(site, "borrow_beds", 6, 0, 90, sites[index ^ 1]),
            Option(
                site,
                "divert_admissions",
                2,
                1,
                900,
                sites[(index - UNITS_PER_HOSPITAL - 1) % unit_count],
            ),
            Option(site, "move_electives", 3, 2, 250),
            Option(site, "expedite_discharges", 2, 0, 450),
        )
    ]
    week = np.array([3, 3, 3, 3, 2, 0, 0.0])
    flows = {site: PatientFlow(5, week, level / 5) for site, level in levels.items()}
    context = PlanContext(sample_assessment(), "S", TODAY + timedelta(14), 0.1, options, flows)
    return context, sample_assessment()


def measure_speed(unit_count: int) -> None:
    context, training = build_system(unit_count)
    results = []

    def run_solver() -> None:
        started = time.thread_time()
        results.extend([recommend_plan(context, training, timeout_seconds=300)])
        results.append(time.thread_time() - started)

    # The longest pause of another thread shows whether a solve blocks other requests.
    thread, longest_pause = threading.Thread(target=run_solver), 0.0
    thread.start()
    while thread.is_alive():
        started = time.monotonic()
        time.sleep(0.01)
        longest_pause = max(longest_pause, time.monotonic() - started)
    recommendation, seconds = results
    plan = recommendation.plan
    print(
        f"{unit_count} units: {seconds:.2f} CPU-seconds, longest pause {longest_pause:.2f} s; "
        f"{len(plan.actions)} actions, cost {plan.cost:,.0f}, probability "
        f"{plan.before.probability:.3f} to {plan.after.probability:.3f}, {plan.status}"
    )


def main() -> None:
    match_count = feasible_count = 0
    for seed in range(TINY_CASE_COUNT):
        program = build_tiny_program(np.random.default_rng(seed))
        solution, optimum = Solver(program, 60).find_solution(0.2), enumerate_optimum(program, 0.2)
        cost = program.costs @ solution.amounts if solution.is_feasible else None
        match_count += cost == optimum
        feasible_count += optimum is not None
    print(f"Tiny cases: {match_count} of {TINY_CASE_COUNT} match ({feasible_count} are feasible)")
    for unit_count in map(int, sys.argv[1:] or ("2", "30", "300")):
        measure_speed(unit_count)


if __name__ == "__main__":
    main()
