"""Recommends actions, and scores any list of actions with the what-if code."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from app.core import formatting
from app.core.errors import InputError
from app.core.series_key import SeriesKey, get_lineage, is_within
from app.optimization.options import Option, list_compatible_units, suggest_options
from app.optimization.problem import (
    ProblemBuilder,
    compute_needs,
    is_covered_by,
    list_bed_pools,
    list_units,
)
from app.optimization.solver import Amounts, Solution, Solver
from app.planning.actions import describe_action
from app.planning.assessment import CapacityAssessment
from app.planning.changes import Change
from app.planning.flow import PatientFlow
from app.planning.risk import Risk
from app.planning.scenario import ScenarioResult, select_scope, simulate_scenario

TIMEOUT_SECONDS = 20
# The previous recommendation stands unless a new one saves this fraction of its cost.
MIN_SAVING = 0.1
MAX_RETRIES, LARGE_PROBLEM_SIZE = 3, 200
MAX_POOLING_HINTS = 3

PlanStatus = Literal["not_needed", "within_limit", "above_limit", "unknown"]


class Outcome(NamedTuple):
    probability: float
    """That any affected pool is full on any day."""
    patient_days_short: float


class CostedAction(NamedTuple):
    change: Change
    description: str
    cost: float | None
    """None if no recorded option covers it."""
    decide_by: date
    warning: str = ""
    """How it departs from the recorded option."""
    exceeds_limit: bool = False


class PoolOutcome(NamedTuple):
    before: Risk
    after: Risk
    is_target: bool
    """Whether it lends beds or receives patients."""


@dataclass(frozen=True)
class PlanContext:
    """The inputs that scoring and optimization share."""

    assessment: CapacityAssessment
    site: str
    last_day: date
    max_probability: float
    options: Sequence[Option] = ()
    flows: Mapping[str, PatientFlow] = field(default_factory=dict)
    committed: Sequence[Change] = ()
    """Adopted actions. They are in `assessment`, and use up the limits of `options`."""
    accessible_sites: Collection[str] | None = None

    @property
    def root(self) -> SeriesKey:
        return SeriesKey(self.site, self.assessment.cohort, "census")

    def find_option(self, change: Change) -> Option | None:
        """Return the most specific option that covers `change`."""
        candidates = (o for site in get_lineage(change.site) for o in self._options_by_site[site])
        return next((option for option in candidates if is_covered_by(change, option)), None)

    @cached_property
    def _options_by_site(self) -> dict[str, list[Option]]:
        options_by_site = defaultdict(list)
        for option in sorted(self.options, key=lambda option: -len(option.target or "")):
            options_by_site[option.site].append(option)
        return options_by_site


@dataclass(frozen=True)
class ActionPlan:
    actions: list[CostedAction]
    before: Outcome
    after: Outcome
    status: PlanStatus
    pools: list[PoolOutcome]
    warnings: list[str]
    """Why the probabilities may be understated."""
    scenario: ScenarioResult
    last_day: date

    @property
    def changes(self) -> list[Change]:
        return [action.change for action in self.actions]

    @property
    def cost(self) -> float | None:
        costs = [action.cost for action in self.actions]
        return None if None in costs else sum(filter(None, costs))

    @property
    def decide_by(self) -> date | None:
        return min((action.decide_by for action in self.actions), default=None)


@dataclass(frozen=True)
class Recommendation:
    plan: ActionPlan
    alternatives: list[ActionPlan] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_suggestion: bool = False
    """No options are recorded, so the actions are spare beds for a planner to confirm."""
    is_optimal: bool = False
    timed_out: bool = False


def score_plan(context: PlanContext, changes: Sequence[Change]) -> ActionPlan:
    """Evaluate `changes` on the forecast's own sample paths, as a what-if does."""
    changes = [
        change._replace(stay_nights=option.stay_nights)
        if not change.stay_nights and (option := context.find_option(change))
        else change
        for change in changes
    ]
    scenario = simulate_scenario(
        context.assessment, context.site, "census", changes, context.flows, context.accessible_sites
    )
    changes = [action.change for action in scenario.actions]
    targets = {change.target for change in changes}
    pools = [
        PoolOutcome(
            before.truncate_after(context.last_day),
            after.truncate_after(context.last_day),
            not targets.isdisjoint(before.members or [before.key.site]),
        )
        for before, after in zip(
            list_bed_pools(scenario.base), list_bed_pools(scenario.changed), strict=True
        )
        if before.days[0] <= context.last_day
    ]
    if not pools:
        raise InputError(f"No staffed beds are entered for {context.site} on these days.")
    before = _compute_outcome([pool.before for pool in pools])
    after = _compute_outcome([pool.after for pool in pools])
    warnings = list(dict.fromkeys(_generate_warnings(context, scenario.base, pools)))
    status: PlanStatus = "within_limit" if changes else "not_needed"
    if after.probability > context.max_probability + 1e-9:
        status = "above_limit"
    elif warnings:
        status = "unknown"
    pools.sort(key=lambda pool: (-(pool.before.probability or 0), pool.before.name))
    actions = list(_generate_costed_actions(context, changes))
    last_day = max(pool.before.days[-1] for pool in pools)
    return ActionPlan(actions, before, after, status, pools, warnings, scenario, last_day)


def recommend_plan(
    context: PlanContext,
    training_assessment: CapacityAssessment,
    previous_changes: Sequence[Change] = (),
    with_alternatives: bool = False,
    timeout_seconds: float = TIMEOUT_SECONDS,
) -> Recommendation:
    """Optimize on `training_assessment`, the same forecasts with independent sample paths."""
    baseline = score_plan(context, [])
    if baseline.status != "above_limit":
        return Recommendation(baseline, is_optimal=True)
    options = context.options or _build_suggestions(context, baseline)
    sites = {context.site, *(option.target for option in options if option.target)}
    scope = select_scope(training_assessment, sites, "census", context.accessible_sites)
    builder = ProblemBuilder(
        scope,
        context.root,
        baseline.last_day,
        context.flows,
        context.max_probability,
        context.committed,
    )
    problem = builder.build_problem(options)
    solver = Solver(problem.program, timeout_seconds)

    limit = context.max_probability
    if len(problem.variables) > LARGE_PROBLEM_SIZE:
        # A retry is slow, so aim one standard error of the score below the limit.
        limit = max(limit - (limit * (1 - limit) / problem.program.needs.shape[1]) ** 0.5, 0)
    for _ in range(MAX_RETRIES + 1):
        solution = solver.simplify_solution(solver.find_solution(limit), limit)
        plan = score_plan(context, problem.to_changes(solution.amounts))
        if plan.status != "above_limit" or not solution.is_feasible or solver.timed_out:
            break
        if limit == 0:
            problem.notes.append(
                "So many units cannot be held under one limit with the sample paths available. "
                "Plan one hospital at a time."
            )
            break
        # The sampling error went against the plan: tighten the limit by the excess.
        excess = plan.after.probability - context.max_probability
        limit = max(problem.program.compute_probability(solution.amounts) - excess - 0.002, 0)
    is_optimal = solution.is_optimal and limit == context.max_probability
    if previous_plan := _rescore_previous_plan(context, previous_changes, plan):
        plan, is_optimal = previous_plan, is_optimal and previous_plan.changes == plan.changes

    alternatives = [baseline]
    if with_alternatives and context.options and solution.price:
        alternatives += [
            score_plan(context, problem.to_changes(amounts))
            for amounts in _generate_alternatives(solver, solution, plan)
        ]
    return Recommendation(
        plan,
        _select_alternatives(alternatives, plan) if with_alternatives else [],
        problem.notes,
        is_suggestion=not context.options and bool(plan.actions),
        is_optimal=is_optimal,
        timed_out=solver.timed_out,
    )


def describe_pooling(context: PlanContext, baseline: ActionPlan) -> Iterator[str]:
    """Yield a sentence for each of the worst units whose risk a shared pool would cut."""
    units = _list_unpooled_units(context)
    short_units = [pool.before for pool in baseline.pools if not pool.before.members]
    for short_unit in short_units[:MAX_POOLING_HINTS]:
        unit = next((unit for unit in units if unit.key == short_unit.key), None)
        partners = list_compatible_units(unit, units) if unit else []
        if not unit or not partners or (short_unit.probability or 0) <= context.max_probability:
            continue
        pool = context.assessment.assess_as_pool("", [unit.key, partners[0].key])
        before, after = (
            short_unit.probability or 0,
            pool.truncate_after(context.last_day).probability,
        )
        if after is not None and after <= 0.8 * before:
            yield (
                f"If {unit.label} and {partners[0].label} shared their beds, the chance that they "
                f"fill would be {formatting.format_percent(after)}, against "
                f"{formatting.format_percent(before)} for {unit.label} alone."
            )


def _compute_outcome(pools: Sequence[Risk]) -> Outcome:
    is_full = np.zeros(pools[0].demand.patients.shape[1], bool)
    total = 0.0
    nested: dict[str, float] = defaultdict(float)
    # A hospital with its own bed figure is short by at least the sum over its units.
    for pool in sorted(pools, key=lambda pool: (not pool.members, -len(pool.key.site))):
        needs = compute_needs(pool)
        is_full |= (needs > 0).any(axis=0)
        shortfall = float((needs - 1).clip(0).sum(axis=0).mean())
        additional = shortfall if pool.members else max(shortfall - nested[pool.key.site], 0)
        total += additional
        for site in get_lineage(pool.key.site):
            nested[site] += additional
    return Outcome(float(is_full.mean()), total)


def _generate_warnings(
    context: PlanContext, scope: CapacityAssessment, pools: Sequence[PoolOutcome]
) -> Iterator[str]:
    covered = {site for pool in pools for site in pool.before.members or [pool.before.key.site]}
    parents = {site for key in scope.risks for site in get_lineage(key.site)[1:]}
    for key, risk in scope.risks.items():
        yield from (warning.message for warning in risk.warnings)
        if context.assessment.find_pool(key) and not scope.find_pool(key):
            yield f"{risk.label} shares beds with a unit outside your sites, which is left out."
        if key.site not in parents and not is_within(key.site, covered):
            yield f"{risk.label} is left out: it has no staffed beds or no current forecast."


def _generate_costed_actions(
    context: PlanContext, changes: Sequence[Change]
) -> Iterator[CostedAction]:
    usage: dict[tuple[Option | None, date], float] = defaultdict(float)
    for change in (*context.committed, *changes):
        option = context.find_option(change)
        for day in change.list_days():
            usage[option, day] += change.amount
    for change in changes:
        days, option = change.list_days(), context.find_option(change)
        description = describe_action(change, context.assessment.plan)
        if option is None or option.unit_cost is None:
            yield CostedAction(change, description, None, days[0], "Not a recorded option.")
            continue
        decide_by, warning = days[0] - timedelta(option.lead_days), ""
        if decide_by < context.assessment.today:
            warning = f"It needs {formatting.format_count(option.lead_days, 'day')} of notice."
        if exceeds_limit := any(usage[option, day] > option.limit for day in days):
            warning = f"Above the recorded limit of {option.limit:,} a day."
        cost = option.unit_cost * change.amount * len(days)
        yield CostedAction(change, description, cost, decide_by, warning, exceeds_limit)


def _list_unpooled_units(context: PlanContext) -> list[Risk]:
    pooled_sites = {site for pool in context.assessment.plan.pools for site in pool.sites}
    return [unit for unit in _list_accessible_units(context) if unit.key.site not in pooled_sites]


def _list_accessible_units(context: PlanContext) -> list[Risk]:
    return [
        unit
        for unit in list_units(context.assessment, "census")
        if is_within(unit.key.site, context.accessible_sites)
    ]


def _build_suggestions(context: PlanContext, baseline: ActionPlan) -> list[Option]:
    short_sites = {
        site
        for pool in baseline.pools
        if pool.before.probability
        for site in pool.before.members or [pool.before.key.site]
    }
    units = _list_accessible_units(context)
    return list(suggest_options([unit for unit in units if unit.key.site in short_sites], units))


def _rescore_previous_plan(
    context: PlanContext, previous_changes: Sequence[Change], plan: ActionPlan
) -> ActionPlan | None:
    """Return the previous plan if it is still allowed, about as safe and about as cheap."""
    today = context.assessment.today
    changes = [change for change in previous_changes if change.end and change.end >= today]
    if not changes or not context.options or plan.cost is None:
        return None
    try:
        previous = score_plan(context, changes)
    except InputError:
        return None
    is_as_safe = previous.status != "above_limit" or (
        previous.after.probability <= plan.after.probability + 0.01
        and previous.after.patient_days_short <= (1 + MIN_SAVING) * plan.after.patient_days_short
    )
    is_allowed = not any(action.warning for action in previous.actions)
    is_as_cheap = previous.cost is not None and (1 - MIN_SAVING) * previous.cost <= plan.cost
    return previous if is_as_safe and is_allowed and is_as_cheap else None


def _generate_alternatives(
    solver: Solver, solution: Solution, plan: ActionPlan
) -> Iterator[Amounts]:
    """Yield two cheaper solutions, and a safer one if the limit was met."""
    after, reduction = plan.after.probability, plan.before.probability - plan.after.probability
    if reduction < 0.1:
        # The probability hardly moves, so the alternatives differ in patient-days short.
        yield from (solver.solve_at_price(solution.price / factor) for factor in (16, 4))
        return
    limits = [after + 0.45 * reduction, after + 0.15 * reduction]
    for limit in [*limits, after / 2] if solution.is_feasible else limits:
        if not solver.timed_out:
            yield solver.simplify_solution(
                solver.find_solution(limit, try_exact=False), limit
            ).amounts


def _select_alternatives(candidates: Sequence[ActionPlan], plan: ActionPlan) -> list[ActionPlan]:
    """Return the candidates that differ from `plan` and are safer than every cheaper one."""
    selected: list[ActionPlan] = []
    for candidate in sorted([plan, *candidates], key=lambda candidate: candidate.cost or 0):
        cheaper = selected[-1].after if selected else Outcome(np.inf, np.inf)
        if (
            candidate is plan
            or candidate.after.probability <= cheaper.probability - 0.02
            or candidate.after.patient_days_short <= 0.8 * cheaper.patient_days_short - 0.5
        ):
            selected.append(candidate)
    return [candidate for candidate in selected if candidate.changes != plan.changes]
