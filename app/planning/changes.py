"""The changes that make up a scenario or an action plan, and how they alter beds and demand."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, timedelta
from typing import Literal, NamedTuple, get_args

import numpy as np

from app.core.series_key import SeriesKey, get_lineage, get_parent_path
from app.forecasting.hierarchy.sample_paths import get_bottom_up_key
from app.planning.capacity import Plan, adjust_schedule
from app.planning.demand import Demand, round_patients
from app.timeseries.series import Floats

ActionKind = Literal[
    "open_beds", "borrow_beds", "divert_admissions", "move_electives", "expedite_discharges"
]
LongRangeKind = Literal["growth", "stay_change", "service", "replay"]
ChangeKind = Literal["beds", "defer_electives", "surge", "shorten_stays", ActionKind, LongRangeKind]
ACTION_KINDS: tuple[ActionKind, ...] = get_args(ActionKind)
BED_ACTIONS = ("open_beds", "borrow_beds")
TRANSFER_ACTIONS = ("borrow_beds", "divert_admissions")


class Change(NamedTuple):
    """`amount` is in beds for `beds` (negative closes them), in units on each day for an action,
    and otherwise in per cent.
    """

    kind: ChangeKind
    site: str
    amount: float
    start: date | None = None
    end: date | None = None
    stay_nights: float | None = None
    """The average stay of the patients concerned, in place of what the data implies."""
    electives_per_weekday: float | None = None
    target: str | None = None
    """The lender of borrowed beds, or the receiver of diverted admissions."""
    delay_days: int | None = None
    """How many days later each moved or deferred elective case is rebooked."""

    @property
    def sites(self) -> tuple[str, ...]:
        return (self.site, self.target) if self.target else (self.site,)

    def list_days(self) -> list[date]:
        """Requires `start` and `end`."""
        assert self.start and self.end
        return [
            self.start + timedelta(offset) for offset in range((self.end - self.start).days + 1)
        ]


def adjust_beds(plan: Plan, deltas: Iterable[tuple[SeriesKey, int, date, date | None]]) -> Plan:
    """Apply each (key, bed delta, first day, last day) to the key and to its ancestors."""
    schedules = dict(plan.schedules)
    for key, bed_delta, start, end in deltas:
        for site in get_lineage(key.site):
            if (ancestor := key._replace(site=site)) in schedules:
                stop = end and end + timedelta(1)
                schedules[ancestor] = adjust_schedule(schedules[ancestor], bed_delta, start, stop)
    return replace(plan, schedules=schedules)


def apply_effects(
    demands: Mapping[SeriesKey, Demand], effects: Mapping[SeriesKey, Floats]
) -> dict[SeriesKey, Demand]:
    """Add each effect, in patients by day, to its series and to the totals above it."""
    changed = dict(demands)
    pending = dict(effects)
    for key in sorted(demands, key=get_bottom_up_key) if effects else ():
        if key not in pending:
            continue
        demand = demands[key]
        patients = (demand.patients + pending.pop(key)).clip(0)
        changed[key] = replace(demand, patients=round_patients(patients))
        total = key._replace(site=get_parent_path(key.site))
        if total in demands and demands[total].is_current:
            rows = np.searchsorted(demand.days, demands[total].days).clip(0, len(demand.days) - 1)
            pending[total] = pending.get(total, 0) + (patients - demand.patients)[rows]
    return changed
