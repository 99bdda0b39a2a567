"""Daily planning against threshold rules, at equal cost.

    python -m benchmarks.closed_loop simulated [SEED ...]
    python -m benchmarks.closed_loop england OBSERVATIONS_FILE

Each morning a policy sees the counts through yesterday, and orders what is due at each option's
lead time. The rules are tuned on the first two years, on which the forecast is fitted too. The
forecast is a regression with resampled errors, since the ensemble is too slow to refit daily.
"""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import product

import numpy as np
import pandas as pd

from app.core.series_key import SeriesKey
from app.optimization.options import Option
from app.optimization.recommendations import PlanContext, recommend_plan
from app.planning.actions import ResolvedAction, apply_actions, resolve_action
from app.planning.assessment import assess_capacity
from app.planning.capacity import Plan
from app.planning.changes import Change
from app.planning.flow import PatientFlow
from app.simulation.demand import EMERGENCY_WEEK, simulate_drift
from benchmarks.action_plans import build_assessment

TRAINING_DAYS, TEST_DAYS, HISTORY_DAYS = 730, 120, 28
PLAN_DAYS, PATH_COUNT = 2, 1000
PROBABILITY_LIMITS = (0.5, 0.25, 0.1)
ENGLAND_TRUST_COUNT = 6
FIRST_DAY = date(2016, 11, 1)

type Orders = list[tuple[Option, int]]
type Policy = Callable[[np.ndarray, int], Orders]
"""From the census by unit and day, valid before the given day, to that day's orders."""


@dataclass(frozen=True)
class System:
    sites: list[str]
    census: np.ndarray
    """By unit and day, with no action."""
    beds: np.ndarray
    options: list[Option]
    stays: list[list[np.ndarray]] | None = None
    """By unit and day, the nights of each admission."""
    stay_nights: np.ndarray | None = None


def simulate_system(seed: int) -> System:
    """Two hospitals of two wards, with weekday patterns, drifting demand and beds near the peak."""
    rng, day_count = np.random.default_rng(seed), TRAINING_DAYS + TEST_DAYS + 30
    sites = [f"S / {hospital} / {ward}" for hospital in "NW" for ward in "AB"]
    stay_nights, sizes = rng.uniform(3, 7, 4), rng.uniform(25, 70, 4)
    weekdays = (FIRST_DAY.weekday() + np.arange(day_count)) % 7
    shared_drift = simulate_drift(rng, day_count, 0.06, 30)
    census, stays = np.zeros((4, day_count), int), []
    for unit in range(4):
        drift = shared_drift + simulate_drift(rng, day_count, 0.08, 20)
        rates = sizes[unit] / stay_nights[unit] * EMERGENCY_WEEK[weekdays] * np.exp(drift)
        stays.append([rng.geometric(1 / stay_nights[unit], n) for n in rng.poisson(rates)])
        for day, admitted in enumerate(stays[unit]):
            for nights in admitted:
                census[unit, day : day + nights] += 1
    options = [
        option
        for unit, site in enumerate(sites)
        for option in (
            Option(site, "borrow_beds", 8, 0, 90, sites[unit ^ 1]),
            Option(site, "open_beds", 15, 2, 350),
            Option(site, "expedite_discharges", 3, 0, 450),
            Option(site, "divert_admissions", 2, 1, 900, sites[unit ^ 2]),
        )
    ]
    beds = np.quantile(census[:, HISTORY_DAYS:TRAINING_DAYS], 0.85, axis=1).round()
    return System(sites, census, beds, options, stays, stay_nights)


def read_england_systems(path: str) -> Iterator[System]:
    """Core beds are the 75th percentile of the year before; 10% more can open in two days."""
    table = pd.read_csv(path, parse_dates=["date"]).pivot(
        index="date", columns="site", values="value"
    )
    table = table.reindex(pd.date_range(FIRST_DAY, periods=TRAINING_DAYS + TEST_DAYS + 30))
    table = table.loc[:, table.isna().mean() < 0.02].ffill().dropna(axis=1)
    for trust in np.random.default_rng(0).choice(table.columns, ENGLAND_TRUST_COUNT, replace=False):
        census = table[trust].to_numpy(int)[None]
        beds = np.quantile(census[:, TRAINING_DAYS - 365 : TRAINING_DAYS], 0.75, axis=1).round()
        yield System([trust], census, beds, [Option(trust, "open_beds", int(beds[0] / 10), 2, 350)])


def run_policy(system: System, policy: Policy, days: range) -> tuple[float, float]:
    """Return the cost and the patient-days without a bed."""
    census = system.census.copy()
    beds = np.repeat(system.beds[:, None], census.shape[1], axis=1)
    cost = 0.0
    for today in days:
        for option, amount in policy(census, today):
            day, unit = today + option.lead_days, system.sites.index(option.site)
            target = system.sites.index(option.target or option.site)
            cost += amount * (option.unit_cost or 0) * (day < days.stop)
            if option.action == "divert_admissions" and system.stays:
                for nights in system.stays[unit][day][:amount]:
                    census[unit, day : day + nights] -= 1
                    census[target, day : day + nights] += 1
            elif option.action == "expedite_discharges" and system.stays:
                admitted = len(system.stays[unit][day + 1])
                leaving = system.census[unit, day] + admitted - system.census[unit, day + 1]
                census[unit, day] -= min(amount, leaving)
            else:
                beds[unit, day] += amount
                beds[target, day] -= amount * (target != unit)
    return cost, float((census - beds)[:, days.start : days.stop].clip(0).sum())


def build_rule(
    system: System, threshold: float, size: float, option_count: int, is_proportional: bool
) -> Policy:
    """Above `threshold`, use `size` of the limit of each of a unit's `option_count` cheapest
    options, or in the proportional rule, order `2 * size` beds for each patient above it.
    """
    levels = dict(zip(system.sites, (threshold * system.beds).tolist(), strict=True))
    options = {
        site: [o for o in system.options if o.site == site][:option_count] for site in levels
    }

    def order_actions(census: np.ndarray, today: int) -> Orders:
        counts = census[:, today - 1].tolist()
        excess = {s: n - levels[s] for s, n in zip(system.sites, counts, strict=True)}
        orders = []
        for site in (site for site in system.sites if excess[site] > 0):
            remaining = math.ceil(2 * size * excess[site])
            for option in options[site]:
                amount = min(remaining, option.limit) if is_proportional else size * option.limit
                if option.target:
                    amount = min(amount, -excess[option.target])
                if (amount := round(amount)) > 0:
                    orders.append((option, amount))
                    remaining -= amount
        return orders

    return order_actions


class Planner:
    """Asks for a plan each day, and adopts the part of it that cannot wait."""

    def __init__(self, system: System, max_probability: float) -> None:
        self.system, self.max_probability = system, max_probability
        self.rng = np.random.default_rng(0)
        self.adopted: list[list[ResolvedAction]] = []
        origins = range(HISTORY_DAYS, TRAINING_DAYS - PLAN_DAYS)
        features = np.stack([self._build_features(system.census, day) for day in origins], axis=1)
        outcomes = np.stack([system.census[:, day : day + PLAN_DAYS + 1] for day in origins], 1)
        self.coefficients = np.linalg.pinv(features) @ outcomes
        self.errors = outcomes - features @ self.coefficients
        stays = [] if system.stay_nights is None else system.stay_nights
        self.flows = {
            site: PatientFlow(stay, None, census[:TRAINING_DAYS].mean() / stay)
            for site, stay, census in zip(system.sites, stays, system.census, strict=False)
        }
        beds = zip(system.sites, system.beds, strict=True)
        self.plan = Plan({SeriesKey(s, "all", "census"): [(date.min, int(n))] for s, n in beds})

    def order_actions(self, census: np.ndarray, today: int) -> Orders:
        day, system = FIRST_DAY + timedelta(today), self.system
        root = SeriesKey(system.sites[0].split(" / ")[0], "all", "census")
        expected = self._build_features(census, today)[:, None] @ self.coefficients
        last_counts = dict(zip(system.sites, census[:, today - 1].tolist(), strict=True))
        self.adopted = self.adopted[-7:]
        assessments = []
        for _ in ("scoring", "training"):
            errors = self.errors[:, self.rng.integers(self.errors.shape[1], size=PATH_COUNT)]
            paths = dict(zip(system.sites, (expected + errors).transpose(0, 2, 1), strict=True))
            base = build_assessment(paths, last_counts, self.plan, day)
            changed = apply_actions(base.demands, base.plan, root, self.adopted)
            assessments.append(assess_capacity(*changed, "all", day))
        context = PlanContext(
            assessments[0], root.site, day + timedelta(PLAN_DAYS), self.max_probability
        )
        committed = [action.change for actions in self.adopted for action in actions]
        context = replace(context, options=system.options, flows=self.flows, committed=committed)
        due: list[tuple[Option, Change]] = []
        for action in recommend_plan(context, assessments[1]).plan.actions:
            option, change = context.find_option(action.change), action.change
            if option and action.decide_by == day:
                due.append((option, change._replace(end=change.start)))
        self.adopted.append(
            [resolve_action(c, self.flows.get(c.site, PatientFlow())) for _, c in due]
        )
        return [(option, round(change.amount)) for option, change in due]

    @staticmethod
    def _build_features(census: np.ndarray, today: int) -> np.ndarray:
        means = [census[:, today - length : today].mean(axis=1) for length in (1, 2, 7, 28)]
        return np.c_[np.transpose(means), np.tile(np.eye(7)[today % 7], (len(census), 1))]


def compute_rule_frontier(system: System, is_proportional: bool) -> np.ndarray:
    """Return the test (cost, shortage) of the rules that are best at some price in training."""
    option_counts = range(1, len(system.options) // len(system.sites) + 1)
    thresholds = np.arange(0.8, 1.11, 0.02)
    settings = product(thresholds, (0.15, 0.3, 0.5, 0.75, 1), option_counts)
    rules = [build_rule(system, *setting, is_proportional) for setting in settings]
    training = np.array([run_policy(system, r, range(HISTORY_DAYS, TRAINING_DAYS)) for r in rules])
    best = {int(np.argmin(training @ [1, price])) for price in np.geomspace(50, 1e6, 80)}
    test_days = range(TRAINING_DAYS, TRAINING_DAYS + TEST_DAYS)
    policies = [lambda census, today: [], *(rules[index] for index in best)]
    points = np.array(sorted(run_policy(system, policy, test_days) for policy in policies))
    return np.c_[points[:, 0], np.minimum.accumulate(points[:, 1])]


def compare_policies(systems: Sequence[System]) -> None:
    test_days, rows = range(TRAINING_DAYS, TRAINING_DAYS + TEST_DAYS), []
    for index, system in enumerate(systems):
        frontiers = [compute_rule_frontier(system, flag) for flag in (False, True)]
        for limit in PROBABILITY_LIMITS:
            cost, shortage = run_policy(system, Planner(system, limit).order_actions, test_days)
            rule_shortages = [np.interp(cost, *frontier.T) for frontier in frontiers]
            rows.append((index, limit, cost, frontiers[0][0, 1], shortage, *rule_shortages))
    columns = ["system", "limit", "cost", "no_action", "plans", "threshold", "proportional"]
    table = pd.DataFrame(rows, columns=columns)
    totals = table.drop(columns="system").groupby("limit").sum()
    for rule in ("threshold", "proportional"):
        totals[f"avoided_against_{rule}"] = 1 - totals["plans"] / totals[rule]
    print("Patient-days without a bed, at the cost of the plans")
    print(table.round(1).to_string(index=False), totals.round(2).to_string(), sep="\n\n")


def main() -> None:
    if sys.argv[1] == "england":
        compare_policies(list(read_england_systems(sys.argv[2])))
    else:
        print("Simulated health systems. This is no evidence of savings in a real hospital.")
        compare_policies([simulate_system(int(seed)) for seed in sys.argv[2:] or "123"])


if __name__ == "__main__":
    main()
