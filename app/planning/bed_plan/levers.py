"""Applies a scenario's changes to long-range sample paths.

A change moves each day's mean and variance, and the paths are rescaled to match. Of the variance,
the Poisson part grows with the mean and the rest with its square.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter

from app.core import formatting
from app.core.errors import InputError
from app.core.series_key import SeriesKey, get_lineage
from app.planning.bed_plan.units import UnitDemand
from app.planning.capacity import Plan
from app.planning.changes import Change, adjust_beds
from app.planning.flow import PatientFlow
from app.timeseries.series import Floats, interpolate_gaps

# Sets only how quickly a change takes effect, where the counts give no average stay.
DEFAULT_STAY_NIGHTS = 5
MIN_REPLAY_DAYS, MAX_REPLAY_DAYS = 14, 366
_MIN_BASELINE_DAYS = 90
_AMOUNT_LIMITS = {
    "growth": (-50, 100),
    "stay_change": (-90, 200),
    "shorten_stays": (0, 90),
    "surge": (0, 1000),
    "defer_electives": (0, 100),
    "service": (-1000, 1000),
    "replay": (100, 100),
}
# A replay replaces the forecast, so it comes first; percentages do not apply to a new service.
_KIND_ORDER = {"replay": 0, "service": 2}


def apply_changes(
    units: Sequence[UnitDemand],
    plan: Plan,
    changes: Sequence[Change],
    flows: Mapping[str, PatientFlow],
) -> tuple[list[UnitDemand], Plan, list[str]]:
    """Return the changed units and plan, and a sentence for each change. Raises InputError."""
    changed = {unit.key: unit for unit in units}
    assumptions = []
    for change in sorted(changes, key=lambda change: _KIND_ORDER.get(change.kind, 1)):
        affected = [unit for unit in changed.values() if change.site in get_lineage(unit.key.site)]
        if not affected:
            raise InputError(f"{change.site} has no unit in this plan.")
        change = _validate_change(change, affected)
        label = plan.format_site_label(change.site)
        if change.kind == "beds":
            plan = _change_beds(plan, affected[0].key, change)
        for unit in affected if change.kind != "beds" else ():
            flow = flows.get(unit.key.site, PatientFlow())
            paths = (
                _replay_period(unit, change)
                if change.kind == "replay"
                else _change_demand(unit, change, flow)
            )
            changed[unit.key] = replace(unit, paths=paths)
        if (
            change.kind == "defer_electives"
            and not change.electives_per_weekday
            and not any(
                flows.get(unit.key.site, PatientFlow()).electives is not None for unit in affected
            )
        ):
            raise InputError(f"The counts for {label} show no elective admissions to defer.")
        assumptions.append(_describe_change(change, label))
    return list(changed.values()), plan, assumptions


def _validate_change(change: Change, affected: Sequence[UnitDemand]) -> Change:
    today, last_day = (date.fromordinal(day) for day in affected[0].days[[0, -1]])
    if change.kind == "beds":
        if not change.amount or change.amount != round(change.amount):
            raise InputError("Open or close a whole number of beds.")
    elif change.kind not in _AMOUNT_LIMITS:
        raise InputError(
            f"The bed plan cannot apply a change of kind {change.kind}. Use a what-if."
        )
    else:
        low, high = _AMOUNT_LIMITS[change.kind]
        if not change.amount or not low <= change.amount <= high:
            expected = low if low == high else f"a number from {low} to {high}, other than 0"
            raise InputError(f"For {change.kind.replace('_', ' ')}, the amount must be {expected}.")
    if change.kind == "replay":
        if not (change.start and change.end and change.end < today):
            raise InputError("Give the first and last day of the past period to replay.")
        if not MIN_REPLAY_DAYS <= (change.end - change.start).days + 1 <= MAX_REPLAY_DAYS:
            raise InputError(f"Replay a period of {MIN_REPLAY_DAYS} to {MAX_REPLAY_DAYS} days.")
        return change
    start = max(change.start or today, today)
    if start > last_day:
        raise InputError(
            f"The change starts after {formatting.format_day(last_day)}, the plan's last day."
        )
    if change.end and change.end < start:
        raise InputError(
            f"The change ends on {formatting.format_day(change.end)}, before it can begin."
        )
    if change.kind in ("service", "defer_electives") and not change.stay_nights:
        raise InputError("Enter how many nights those patients stay, on average.")
    if (change.kind in ("service", "beds") or change.electives_per_weekday) and len(affected) > 1:
        raise InputError("Choose the one unit that those beds or admissions belong to.")
    return change._replace(start=start)


def _change_beds(plan: Plan, key: SeriesKey, change: Change) -> Plan:
    assert change.start
    beds = plan.get_beds(key, np.array([change.start.toordinal()]))[0]
    if key not in plan.schedules or np.isnan(beds):
        raise InputError(f"No staffed beds are entered for {key.site}.")
    if -change.amount > beds:
        raise InputError(
            f"{key.site} has only {formatting.format_count(beds, 'staffed bed')} to close."
        )
    return adjust_beds(plan, [(key, round(change.amount), change.start, change.end)])


def _change_demand(unit: UnitDemand, change: Change, flow: PatientFlow) -> Floats:
    assert change.start
    stay = change.stay_nights or flow.stay_nights or DEFAULT_STAY_NIGHTS
    is_active = (unit.days >= change.start.toordinal()) & (
        unit.days <= (change.end or date.max).toordinal()
    )
    mean, variance = unit.paths.mean(axis=1), unit.paths.var(axis=1)
    fraction = change.amount / 100
    if change.kind == "growth":
        # Growth stops at the last day, and the level that it reached remains.
        effect = (1 + fraction) ** (is_active.cumsum() / 365) - 1
    elif change.kind == "service":
        effect = is_active * change.amount * stay
    elif change.kind == "defer_electives":
        counted = 0 if flow.electives is None else flow.electives.mean()
        effect = (
            is_active * -fraction * stay * (5 / 7 * (change.electives_per_weekday or 0) or counted)
        )
    else:
        effect = is_active * (-fraction if change.kind == "shorten_stays" else fraction)
    # The census approaches its new level at the rate at which patients leave.
    turnover = 1 / max(stay, 1)
    effect = lfilter([turnover], [1, turnover - 1], effect)
    if change.kind == "service" and change.amount > 0:
        rng = np.random.default_rng(change.start.toordinal())
        return unit.paths + rng.poisson(effect[:, None], unit.paths.shape).astype(np.float32)
    if change.kind in ("service", "defer_electives"):
        effect = effect / np.maximum(mean, 1e-6)
    factor, poisson_variance = (1 + effect).clip(0), np.minimum(variance, mean)
    new_variance = factor * poisson_variance + factor**2 * (variance - poisson_variance)
    return _rescale_paths(unit.paths, factor * mean, new_variance)


def _replay_period(unit: UnitDemand, change: Change) -> Floats:
    """Repeat the period on the same dates of the coming year, scaled to the last year's level."""
    assert change.start and change.end
    past_days = np.arange(change.start.toordinal(), change.end.toordinal() + 1)
    past = unit.history.get_values_at(past_days)
    # The year before the period, or failing that the year after it.
    baselines = [
        values[np.isfinite(values)]
        for days in (past_days[0] - 1 - np.arange(365), past_days[-1] + 1 + np.arange(365))
        for values in [unit.history.get_values_at(days)]
    ]
    baseline = max(baselines, key=lambda values: min(len(values), 330))
    if np.isfinite(past).mean() < 0.8 or len(baseline) < _MIN_BASELINE_DAYS:
        raise InputError(
            f"{unit.key.site} has too few counts in and around that period to replay it. They "
            f"start on {formatting.format_day(unit.history.start)}."
        )
    scale = float(np.nanmedian(unit.history.values[-365:])) / max(float(np.median(baseline)), 1)
    if not np.median(baseline):
        scale = 1
    filled = interpolate_gaps(past)
    smoothed = uniform_filter1d(filled, 7, mode="nearest")
    index_by_date = {
        date.fromordinal(int(day)).strftime("%m-%d"): index for index, day in enumerate(past_days)
    }
    if "02-28" in index_by_date:
        index_by_date.setdefault("02-29", index_by_date["02-28"])
    indices = np.array(
        [index_by_date.get(date.fromordinal(day).strftime("%m-%d"), -1) for day in unit.days]
    )
    # The period fixes how the weeks vary, but not the coming year's level.
    variance = scale * np.var(filled - smoothed) + unit.paths.mean(axis=0).var()
    replayed = _rescale_paths(
        unit.paths, scale * smoothed[indices], np.full(len(indices), variance)
    )
    return np.where(indices[:, None] >= 0, replayed, unit.paths)


def _rescale_paths(paths: Floats, mean: Floats, variance: Floats) -> Floats:
    deviations = paths - paths.mean(axis=1, keepdims=True)
    ratio = np.sqrt(variance / np.maximum(paths.var(axis=1), 1e-9)).astype(np.float32)
    return (mean.astype(np.float32)[:, None] + ratio[:, None] * deviations).clip(0)


def _describe_change(change: Change, label: str) -> str:
    assert change.start
    size, is_rise = f"{abs(change.amount):g}", change.amount > 0
    period = f"from {formatting.format_day(change.start)}"
    period += f" through {formatting.format_day(change.end)}" if change.end else ""
    stay = f"staying {change.stay_nights or 0:g} nights on average"
    action = {
        "growth": f"admissions {'grow' if is_rise else 'fall'} by a further {size}% a year "
        f"{period}",
        "stay_change": f"stays are {size}% {'longer' if is_rise else 'shorter'} {period}",
        "shorten_stays": f"stays are {size}% shorter {period}",
        "surge": f"admissions are {size}% above the forecast {period}",
        "defer_electives": f"{size}% of elective admissions, {stay}, are deferred {period}",
        "service": f"a service of {size} admissions a day, {stay}, "
        f"{'runs' if is_rise else 'is closed'} {period}",
        "beds": f"{formatting.format_count(abs(change.amount), 'bed')} "
        f"{'opened' if is_rise else 'closed'} {period}",
        "replay": f"the period {period} recurs on the same dates, scaled to the last year's level",
    }[change.kind]
    return f"{label}: {action}."
