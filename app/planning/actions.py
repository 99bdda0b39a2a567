"""The effect of actions on beds and patients, shared by what-ifs, the optimizer and adopted plans.

An action moves its patients' expected occupancy, so the effect is the same on every sample path.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from app.core import formatting
from app.core.errors import InputError
from app.core.series_key import SeriesKey, get_lineage
from app.planning.capacity import Plan
from app.planning.changes import (
    BED_ACTIONS,
    TRANSFER_ACTIONS,
    Change,
    adjust_beds,
    apply_effects,
)
from app.planning.demand import Demand
from app.planning.flow import PatientFlow, select_stay
from app.timeseries.series import DAILY, Floats, Ordinals

_ONE_NIGHT = np.ones(1)


class ResolvedAction(NamedTuple):
    """An action with both of its days set, and the length of stay of its patients."""

    change: Change
    survival: Floats = _ONE_NIGHT
    stay_description: str = ""


def resolve_action(change: Change, flow: PatientFlow) -> ResolvedAction:
    if change.kind not in ("divert_admissions", "move_electives"):
        return ResolvedAction(change)
    stay = select_stay(flow, change.stay_nights, is_elective=change.kind == "move_electives")
    if stay is None:
        raise InputError(
            f"The counts for {change.site} do not show how long its patients stay. "
            "Enter the average stay."
        )
    return ResolvedAction(change, *stay)


def get_patient_limit(kind: str, flow: PatientFlow, demand: Demand, day: date) -> int | None:
    """Return how many patients an action of `kind` can concern on `day`, or None if unknown."""
    if kind in BED_ACTIONS:
        return None
    if demand.latest and day <= demand.latest.day:
        return 0
    if kind == "move_electives":
        return flow.get_elective_cases(day)
    # In a steady state, discharges equal admissions.
    turnover = (
        demand.range.low.max() if flow.admissions_per_day is None else flow.admissions_per_day
    )
    return int(turnover)


def validate_action(
    change: Change, demands: Mapping[SeriesKey, Demand], plan: Plan, key: SeriesKey
) -> None:
    """Check one action on the series `key`. Raises InputError naming the fault."""
    if change.amount < 1 or change.amount != round(change.amount):
        raise InputError("The amount of an action is a whole number, 1 or more.")
    if (change.kind in TRANSFER_ACTIONS) != bool(change.target):
        raise InputError("Borrowing beds and diverting admissions need a target; no other does.")
    if (change.kind == "move_electives") != bool(change.delay_days):
        raise InputError("Moving electives needs the days of delay; no other action does.")
    if change.target and (
        change.site in get_lineage(change.target) or change.target in get_lineage(change.site)
    ):
        raise InputError(f"{change.site} and {change.target} overlap. Choose another target.")
    for site in change.sites:
        site_key = key._replace(site=site)
        if site_key not in demands or not demands[site_key].is_current:
            raise InputError(f"{site} has no current forecast.")
        if change.kind in BED_ACTIONS and site_key not in plan.schedules:
            raise InputError(
                f"No staffed beds are entered for {site} itself. Choose a unit that has them."
            )
        if change.kind not in BED_ACTIONS and (np.diff(demands[site_key].days) != DAILY).any():
            raise InputError("Weekly counts are too coarse for any change but one of beds.")
        if any(other.site != site for other in _list_parts_with_beds(plan, site_key)):
            raise InputError(f"{site} has several units. Choose one of them.")


def validate_totals(
    changes: Sequence[Change],
    demands: Mapping[SeriesKey, Demand],
    plan: Plan,
    root: SeriesKey,
    flows: Mapping[str, PatientFlow],
) -> None:
    """Check that `changes` together take no more beds or patients than exist on any day."""
    totals: dict[tuple[str, str, date], float] = defaultdict(float)
    for change in changes:
        for day in change.list_days() if change.kind != "open_beds" else ():
            site = change.target if change.kind == "borrow_beds" else change.site
            totals[change.kind, str(site), day] += change.amount
    for (kind, site, day), amount in totals.items():
        key = root._replace(site=site)
        limit: float | None
        if kind == "borrow_beds":
            limit, noun = plan.get_beds(key, np.array([day.toordinal()]))[0], "staffed bed"
        else:
            limit = get_patient_limit(kind, flows.get(site, PatientFlow()), demands[key], day)
            noun = _PATIENT_NOUNS[kind]
        if limit is not None and amount > limit:
            raise InputError(
                f"{site} has only {formatting.format_count(limit, noun)} on "
                f"{formatting.format_short_day(day)}, not {amount:g}."
            )


def compute_occupancy_changes(
    action: ResolvedAction, days: Ordinals, after_day: int = 0
) -> dict[str, Floats]:
    """Return the change in patients on `days` by site, from events later than `after_day`."""
    change = action.change
    assert change.start and change.end
    event_days = np.arange(change.start.toordinal(), change.end.toordinal() + 1)
    survival = np.r_[action.survival, 0]

    def compute_occupancy(arrival_days: Ordinals) -> Floats:
        lags = days[:, None] - arrival_days[arrival_days > after_day]
        return change.amount * (survival[lags.clip(0, len(survival) - 1)] * (lags >= 0)).sum(axis=1)

    removed = compute_occupancy(event_days)
    if change.target:
        return {change.site: -removed, change.target: removed}
    rebooked = compute_occupancy(event_days + change.delay_days) if change.delay_days else 0
    return {change.site: rebooked - removed}


def apply_actions(
    demands: Mapping[SeriesKey, Demand],
    plan: Plan,
    root: SeriesKey,
    action_plans: Iterable[Sequence[ResolvedAction]],
) -> tuple[dict[SeriesKey, Demand], Plan]:
    """Apply each of `action_plans` to the series of the cohort and measure of `root`."""
    effects: dict[SeriesKey, Floats] = {}
    for actions in action_plans:
        for action in actions:
            if action.change.kind in BED_ACTIONS:
                plan = adjust_beds(plan, _generate_bed_deltas(plan, root, action.change))
        for key, effect in _compute_remaining_effects(demands, root, actions).items():
            effects[key] = effects.get(key, 0) + np.rint(effect)[:, None]
    return apply_effects(demands, effects), plan


def describe_action(change: Change, plan: Plan) -> str:
    """Return an imperative sentence without its full stop."""
    assert change.start and change.end
    site, target = (plan.format_site_label(path or "") for path in (change.site, change.target))
    first, last = map(formatting.format_short_day, (change.start, change.end))
    is_one_day = change.start == change.end
    period = f"on {first}" if is_one_day else f"from {first} through {last}"
    rate = "" if is_one_day else " a day"
    if change.kind in BED_ACTIONS:
        beds = formatting.format_count(change.amount, "bed")
        if change.target:
            return f"Borrow {beds} from {target} for {site} {period}"
        return f"Open {beds} at {site} {period}"
    patients = formatting.format_count(change.amount, _PATIENT_NOUNS[change.kind]) + rate
    if change.kind == "divert_admissions":
        return f"Divert {patients} from {site} to {target} {period}"
    if change.kind == "expedite_discharges":
        return f"Bring {patients} forward by one day at {site} {period}"
    assert change.delay_days
    if is_one_day:
        new_day = date.fromordinal(change.start.toordinal() + change.delay_days)
        return f"Move {patients} at {site} from {first} to {formatting.format_short_day(new_day)}"
    delay = formatting.format_count(change.delay_days, "day")
    return f"Move {patients} at {site} {delay} later, {period}"


_PATIENT_NOUNS: dict[str, str] = {
    "divert_admissions": "admission",
    "move_electives": "elective case",
    "expedite_discharges": "discharge",
}


def _list_parts_with_beds(plan: Plan, key: SeriesKey) -> Iterator[SeriesKey]:
    for part in plan.components.get(key, ()):
        if part in plan.schedules:
            yield part
        yield from _list_parts_with_beds(plan, part)


def _generate_bed_deltas(
    plan: Plan, root: SeriesKey, change: Change
) -> Iterator[tuple[SeriesKey, int, date, date]]:
    assert change.start and change.end
    key, amount = root._replace(site=change.site), round(change.amount)
    if not change.target:
        yield key, amount, change.start, change.end
        return
    # The lender may have lost beds since the plan was adopted.
    lender, days = root._replace(site=change.target), change.list_days()
    available = np.nan_to_num(plan.get_beds(lender, np.array([day.toordinal() for day in days])))
    periods = [(amount, change.start, change.end)]
    if (available < amount).any():
        periods = [(min(amount, int(n)), day, day) for day, n in zip(days, available, strict=True)]
    for beds, start, end in periods:
        yield key, beds, start, end
        yield lender, -beds, start, end


def _compute_remaining_effects(
    demands: Mapping[SeriesKey, Demand], root: SeriesKey, actions: Sequence[ResolvedAction]
) -> dict[SeriesKey, Floats]:
    """Return the part of the effect of `actions` that the forecast does not contain yet.

    Events up to the last count are in the forecast's starting level. A forecast either lets that
    level decay, which leaves the later events' effect to add, or holds it, which leaves the change
    in the whole effect since the last count. The smaller of the two is never counted twice.
    """
    later: dict[SeriesKey, Floats] = {}
    growth: dict[SeriesKey, Floats] = {}
    for action in actions:
        for site in action.change.sites if action.change.kind not in BED_ACTIONS else ():
            demand = demands.get(key := root._replace(site=site))
            if not (demand and demand.is_current and demand.latest):
                continue
            last_day = demand.latest.day.toordinal()
            whole = compute_occupancy_changes(action, np.r_[last_day, demand.days])[site]
            growth[key] = growth.get(key, 0) + whole[1:] - whole[0]
            later[key] = (
                later.get(key, 0) + compute_occupancy_changes(action, demand.days, last_day)[site]
            )
    return {
        key: np.clip(growth[key], np.minimum(effect, 0), np.maximum(effect, 0))
        for key, effect in later.items()
    }
