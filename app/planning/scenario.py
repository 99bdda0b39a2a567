"""What-if scenarios: bed changes, deferred electives, shorter stays, surges and actions.

Each change transforms the base forecast's sample paths, so the two differ only by that change.
For surges and shorter stays, a fraction 1 / (average stay) of patients leave each night.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import get_args

import numpy as np

from app.core import formatting
from app.core.errors import InputError
from app.core.series_key import SeriesKey, get_lineage, is_within
from app.planning.actions import (
    ResolvedAction,
    apply_actions,
    describe_action,
    resolve_action,
    validate_action,
    validate_totals,
)
from app.planning.assessment import CapacityAssessment, assess_capacity
from app.planning.capacity import Plan
from app.planning.changes import (
    ACTION_KINDS,
    BED_ACTIONS,
    Change,
    ChangeKind,
    LongRangeKind,
    adjust_beds,
    apply_effects,
)
from app.planning.demand import Demand
from app.planning.flow import PatientFlow, get_retention_rate, select_stay
from app.planning.overview import list_site_risks
from app.planning.risk import Risk
from app.timeseries.calendar import to_weekdays
from app.timeseries.series import DAILY, Floats

MAX_NAMED_UNITS = 6

# In the order in which they are applied. Actions follow them.
CHANGE_KINDS: tuple[ChangeKind, ...] = ("beds", "defer_electives", "surge", "shorten_stays")
MAX_PERCENT = {"defer_electives": 100, "surge": 1000, "shorten_stays": 90}


class BeyondOutlookError(InputError):
    """A change that only the long-range bed plan can evaluate."""


@dataclass(frozen=True)
class ScenarioResult:
    base: CapacityAssessment
    changed: CapacityAssessment
    assumptions: list[str]
    actions: list[ResolvedAction] = field(default_factory=list)


def select_scope(
    assessment: CapacityAssessment,
    sites: Collection[str],
    measure: str,
    accessible_sites: Collection[str] | None = None,
) -> CapacityAssessment:
    """Assess `sites`, their descendants, and the accessible units that share a pool with them."""
    pools = [
        pool
        for pool in assessment.plan.pools
        if any(is_within(site, sites) for site in pool.sites)
        and all(is_within(site, accessible_sites) for site in pool.sites)
    ]
    roots = {*sites, *(site for pool in pools for site in pool.sites)}

    def select_series[Value](values: Mapping[SeriesKey, Value]) -> dict[SeriesKey, Value]:
        return {
            key: value
            for key, value in values.items()
            if key.measure == measure and is_within(key.site, roots)
        }

    plan = replace(assessment.plan, schedules=select_series(assessment.plan.schedules), pools=pools)
    demands = select_series(assessment.demands)
    return assess_capacity(demands, plan, assessment.cohort, assessment.today)


def simulate_scenario(
    assessment: CapacityAssessment,
    site: str,
    measure: str,
    changes: Sequence[Change],
    flows: Mapping[str, PatientFlow],
    accessible_sites: Collection[str] | None = None,
) -> ScenarioResult:
    """Assess `site`, its descendants and the targets of `changes`, with and without `changes`.

    Raises InputError naming any missing input.
    """
    root = SeriesKey(site, assessment.cohort, measure)
    if root not in assessment.risks or not assessment.demands[root].is_current:
        raise InputError(f"{site} has no current forecast of {formatting.format_measure(measure)}.")
    targets = {change.target for change in changes if change.target}
    base = select_scope(assessment, {site, *targets}, measure, accessible_sites)
    demands, plan = base.demands, base.plan
    last_day = date.fromordinal(demands[root].days[-1])
    if any(
        change.kind in get_args(LongRangeKind) or (change.start or date.min) > last_day
        for change in changes
    ):
        if any(change.kind in ACTION_KINDS for change in changes):
            end = formatting.format_day(last_day)
            raise InputError(f"Actions need days within the outlook, which ends on {end}.")
        raise BeyondOutlookError(
            f"The outlook ends on {formatting.format_day(last_day)}, and this change reaches "
            "beyond it. The bed plan (/bed-plan) answers for a year ahead."
        )
    assumptions: list[str] = []
    actions: list[ResolvedAction] = []
    for change in sorted(changes, key=_get_application_order):
        key = root._replace(site=change.site)
        if key not in base.risks or not demands[key].is_current:
            raise InputError(f"{change.site} is no part of {site} that has a current forecast.")
        change = _validate_change(change, assessment.today)
        if change.kind in ACTION_KINDS:
            change = _clamp_action_period(change, demands[key], last_day)
            validate_action(change, demands, plan, key)
            actions.append(resolve_action(change, flows.get(change.site, PatientFlow())))
            assumptions.append(_describe_resolved_action(actions[-1], plan))
        elif change.kind == "beds":
            plan = _apply_bed_change(plan, key, change, base.risks[key].beds_now)
            assumptions.append(_describe_change(change, plan))
        else:
            units = _select_affected_units(demands, key, change)
            effects, explanation = _compute_effects(demands, units, change, flows)
            demands = apply_effects(demands, effects)
            assumptions.append(f"{_describe_change(change, plan)} {explanation}")
    validate_totals([action.change for action in actions], demands, plan, root, flows)
    demands, plan = apply_actions(demands, plan, root, [actions])
    changed = assess_capacity(demands, plan, base.cohort, base.today) if changes else base
    return ScenarioResult(base, changed, assumptions, actions)


def list_scenario_risks(scope: CapacityAssessment, root: SeriesKey) -> list[Risk]:
    """Return the pools and units of `root`, worst first, then those of the transfers' targets."""
    other_sites = [
        key.site
        for key, demand in scope.demands.items()
        if demand.is_current and key in scope.risks and not is_within(key.site, [root.site])
    ]
    rows = (row for site in (root.site, *other_sites) for row in list_site_risks(scope, site))
    return list({(row.name, row.members): row for row in rows}.values())


def _get_application_order(change: Change) -> int:
    return CHANGE_KINDS.index(change.kind) if change.kind in CHANGE_KINDS else len(CHANGE_KINDS)


def _clamp_action_period(change: Change, demand: Demand, last_day: date) -> Change:
    """End `change` by `last_day`. An action on patients starts after the last count."""
    assert change.start and demand.latest
    end = min(change.end or last_day, last_day)
    is_counted = change.kind not in BED_ACTIONS and change.start <= demand.latest.day < end
    start = demand.latest.day + timedelta(1) if is_counted else change.start
    return change._replace(start=start, end=end)


def _describe_resolved_action(action: ResolvedAction, plan: Plan) -> str:
    stay = f" Each stays {action.stay_description}." if action.stay_description else ""
    return f"{describe_action(action.change, plan)}.{stay}"


def _validate_change(change: Change, today: date) -> Change:
    """Validate `change` and clamp its start to `today`, since past days are already observed."""
    start = max(change.start or today, today)
    if change.end and change.end < start:
        raise InputError(
            f"The change ends on {formatting.format_day(change.end)}, before it can begin."
        )
    if change.kind in ACTION_KINDS:
        return change._replace(start=start)
    if change.target or (change.delay_days and change.kind != "defer_electives"):
        raise InputError(f"A change of kind {change.kind} takes no target or delay_days.")
    if change.kind == "beds":
        if change.amount != round(change.amount) or not change.amount:
            raise InputError("Open or close a whole number of beds.")
    elif not 0 < change.amount <= MAX_PERCENT[change.kind]:
        kind_label = change.kind.replace("_", " ")
        raise InputError(f"For {kind_label}, give a percentage up to {MAX_PERCENT[change.kind]}.")
    return change._replace(start=start)


def _apply_bed_change(plan: Plan, key: SeriesKey, change: Change, beds_now: int | None) -> Plan:
    if key not in plan.schedules or beds_now is None:
        raise InputError(
            f"No staffed beds are entered for {key.site} itself. Choose a unit that has them."
        )
    assert change.start
    beds = plan.get_beds(key, np.array([change.start.toordinal()]))[0]
    if -change.amount > beds:
        raise InputError(
            f"{key.site} has only {formatting.format_count(beds, 'staffed bed')} to close."
        )
    return adjust_beds(plan, [(key, round(change.amount), change.start, change.end)])


def _select_affected_units(
    demands: Mapping[SeriesKey, Demand], key: SeriesKey, change: Change
) -> list[SeriesKey]:
    """The series that the change acts on directly. Sums follow from their parts."""
    units = [
        other
        for other, demand in demands.items()
        if key.site in get_lineage(other.site) and demand.is_current and not demand.is_aggregate
    ]
    if any((np.diff(demands[unit].days) != DAILY).any() for unit in units):
        raise InputError("Weekly counts are too coarse for any change but one of beds.")
    if change.electives_per_weekday is not None and units != [key]:
        raise InputError("Choose the one unit that those elective admissions go to.")
    return units


def _compute_effects(
    demands: Mapping[SeriesKey, Demand],
    units: Sequence[SeriesKey],
    change: Change,
    flows: Mapping[str, PatientFlow],
) -> tuple[dict[SeriesKey, Floats], str]:
    """Return the change in patients for each unit, and a sentence stating the inputs used."""
    if change.kind == "defer_electives":
        return _compute_deferral_effects(demands, units, change, flows)
    effects, stays, source = {}, {}, "the last eight weeks' counts"
    for unit in units:
        demand = demands[unit]
        flow = flows.get(unit.site, PatientFlow())
        stay = change.stay_nights or flow.stay_nights
        if not change.stay_nights and flow.survival is not None:
            stay, source = float(flow.survival.sum()), "recent stays"
        if stay:
            stays[unit.site] = f"{stay:.1f}"
            effects[unit] = _EFFECTS[change.kind](demand, change, stay)
        elif demand.range.expected.any():
            raise InputError(
                f"The counts for {unit.site} do not show how long its patients stay. "
                "Enter the average stay."
            )
    if change.stay_nights:
        return effects, f"The average stay is {change.stay_nights:g} nights, as entered."
    return effects, f"Average stays in nights, from {source}: {_format_site_values(stays)}."


def _compute_deferral_effects(
    demands: Mapping[SeriesKey, Demand],
    units: Sequence[SeriesKey],
    change: Change,
    flows: Mapping[str, PatientFlow],
) -> tuple[dict[SeriesKey, Floats], str]:
    if change.electives_per_weekday is None:
        unit_electives = ((unit, flows.get(unit.site, PatientFlow()).electives) for unit in units)
        weeks = {unit: week for unit, week in unit_electives if week is not None and week.any()}
        source = "from the last eight weeks' counts"
    else:
        weeks = {units[0]: change.electives_per_weekday * (np.arange(7) < 5)}
        source = "as entered"
    if not weeks:
        raise InputError(
            f"The counts for {change.site} show no elective admissions. "
            "Enter how many there are on a weekday."
        )
    effects, stays = {}, {}
    for unit, week in weeks.items():
        flow, days = flows.get(unit.site, PatientFlow()), demands[unit].days
        stay = select_stay(flow, change.stay_nights, is_elective=True)
        if not stay or (not change.stay_nights and flow.elective_survival is None):
            raise InputError("Enter how many nights an elective patient stays, on average.")
        is_active = _build_active_mask(demands[unit], change)
        deferred = change.amount / 100 * week[to_weekdays(days)] * is_active
        rebooked = np.r_[np.zeros(change.delay_days or len(days)), deferred][: len(days)]
        effects[unit] = np.convolve(rebooked - deferred, stay.survival)[: len(days), None]
        stays[unit.site] = stay.description
    totals = {unit.site: f"{week.sum():.0f}" for unit, week in weeks.items()}
    rebooking = "None is rebooked within these days."
    if change.delay_days:
        rebooking = f"Each is rebooked {formatting.format_count(change.delay_days, 'day')} later."
    stay_text = stays[next(iter(stays))] if change.stay_nights else _format_site_values(stays)
    return effects, (
        f"Elective admissions a week, {source}: {_format_site_values(totals)}. Each would stay "
        f"{stay_text}. {rebooking}"
    )


def _compute_surge_effect(demand: Demand, change: Change, stay: float) -> Floats:
    arrivals = demand.patients - get_retention_rate(stay) * _get_previous_census(demand)
    extra = change.amount / 100 * arrivals * _build_active_mask(demand, change)[:, None]
    return _accumulate_occupancy(extra, stay).clip(0)


def _compute_shorter_stay_effect(demand: Demand, change: Change, stay: float) -> Floats:
    shorter = stay * (1 - change.amount / 100)
    # For stays under one night, only a proportional fraction of arrivals is in the census.
    counted = min(shorter, 1) / min(stay, 1)
    before, active_mask = _get_previous_census(demand), _build_active_mask(demand, change)
    patients, last_night = np.empty(before.shape), before[0]
    for day, shortened in enumerate(active_mask):
        arrivals = demand.patients[day] - get_retention_rate(stay) * before[day]
        staying = get_retention_rate(shorter if shortened else stay) * last_night
        patients[day] = last_night = staying + arrivals * (counted if shortened else 1)
    return patients - demand.patients


_EFFECTS: dict[ChangeKind, Callable[[Demand, Change, float], Floats]] = {
    "surge": _compute_surge_effect,
    "shorten_stays": _compute_shorter_stay_effect,
}


def _accumulate_occupancy(arrivals: Floats, stay: float) -> Floats:
    """How many of each day's arrivals, and of those before, are in a bed that night."""
    staying = np.array(arrivals, float)
    for day in range(1, len(staying)):
        staying[day] += get_retention_rate(stay) * staying[day - 1]
    return staying


def _get_previous_census(demand: Demand) -> Floats:
    # The last count may be stale or exclude the peak and boarders, so the first day is repeated.
    return np.vstack([demand.patients[:1], demand.patients[:-1]]).astype(float)


def _build_active_mask(demand: Demand, change: Change) -> Floats:
    """Return 1 on unobserved days within the period of `change`, otherwise 0."""
    assert change.start and demand.latest
    first = max(change.start.toordinal(), demand.latest.day.toordinal() + 1)
    return ((demand.days >= first) & (demand.days <= (change.end or date.max).toordinal())) * 1.0


def _format_site_values(figures: Mapping[str, str]) -> str:
    if len(figures) == 1:
        return next(iter(figures.values()))
    named = [f"{site} {figure}" for site, figure in list(figures.items())[:MAX_NAMED_UNITS]]
    overflow_text = (
        [f"and {len(figures) - MAX_NAMED_UNITS} more"] if len(figures) > MAX_NAMED_UNITS else []
    )
    return "; ".join([*named, *overflow_text])


def _describe_change(change: Change, plan: Plan) -> str:
    assert change.start
    size = abs(change.amount)
    action = {
        "beds": (
            f"{'opens' if change.amount > 0 else 'closes'} {formatting.format_count(size, 'bed')}"
        ),
        "defer_electives": f"defers {size:g}% of elective admissions",
        "surge": f"admits {size:g}% more patients than forecast",
        "shorten_stays": f"shortens stays by {size:g}%",
    }[change.kind]
    until = f" through {formatting.format_short_day(change.end)}" if change.end else ""
    return (
        f"{plan.format_site_label(change.site)} {action} from "
        f"{formatting.format_short_day(change.start)}{until}."
    )
