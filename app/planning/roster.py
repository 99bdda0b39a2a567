"""Nurses needed against nurses rostered, by unit, day and shift."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from app.core.errors import InputError
from app.core.series_key import get_lineage
from app.planning.demand import Demand, get_sorted_quantile
from app.planning.staffing import count_nurses, get_inherited_value

DEFAULT_SHIFTS = ("day", "night")
MAX_ROSTERED, MAX_SHIFT_NAME, MAX_SHIFTS = 10_000, 40, 12
_SHIFT_ORDER = ("early", "morning", "day", "long day", "afternoon", "late", "evening", "night")

type Roster = Mapping[tuple[str, date, str], float]
"""Nurses by site, day and shift."""


class RosterEntry(NamedTuple):
    site: str
    day: date
    shift: str
    rostered: float | None
    """None clears the shift."""


class ShiftRequirement(NamedTuple):
    site: str
    day: date
    shift: str
    expected: int | None
    """Nurses for the median number of patients. None without a ratio or a forecast."""
    needed: int | None
    """Nurses that suffice with the chosen probability."""
    rostered: float | None
    shift_cost: float | None
    is_long_range: bool = False
    has_warnings: bool = False

    @property
    def gap(self) -> float | None:
        """Negative for a surplus."""
        return None if self.needed is None or self.rostered is None else self.needed - self.rostered

    @property
    def agency_shifts(self) -> int | None:
        return None if self.gap is None else max(math.ceil(self.gap), 0)

    @property
    def agency_cost(self) -> float | None:
        if self.agency_shifts is None or self.shift_cost is None:
            return None
        return self.agency_shifts * self.shift_cost


class StaffingReport(NamedTuple):
    days: list[date]
    cover: float
    rows: list[ShiftRequirement]
    warnings: list[str]
    units_without_ratio: list[str]
    agency_rates: dict[str, float]


class StaffedUnit(NamedTuple):
    site: str
    patients_per_nurse: float | None
    demand: Demand
    long_range_demand: Demand | None = None
    change_day: date = date.max
    """From this day a closure, merge or split makes its forecast invalid."""


def normalize_shift(name: str) -> str:
    shift = " ".join(name.lower().split())
    if not (0 < len(shift) <= MAX_SHIFT_NAME and shift.isprintable()):
        raise InputError(f"needs a shift name of up to {MAX_SHIFT_NAME} characters")
    return shift


def sort_shifts(shifts: Iterable[str]) -> list[str]:
    ranks = {shift: rank for rank, shift in enumerate(_SHIFT_ORDER)}
    return sorted(set(shifts), key=lambda shift: (ranks.get(shift, len(ranks)), shift))


def compute_shift_requirements(
    units: Sequence[StaffedUnit],
    days: Sequence[date],
    cover: float,
    roster: Roster,
    agency_rates: Mapping[str, float],
) -> list[ShiftRequirement]:
    """Return a row for each day and shift of each rostered site, and of each unit outside those.

    A site that is rostered as a whole needs the sum of its units' nurses, path by path.
    """
    shifts: dict[str, set[str]] = defaultdict(set)
    for site, _, shift in roster:
        shifts[site].add(shift)
    groups: dict[str, list[StaffedUnit]] = defaultdict(list)
    for unit in units:
        groups[next((s for s in get_lineage(unit.site) if s in shifts), unit.site)].append(unit)
    ordinals = np.array([day.toordinal() for day in days])
    rows = []
    for site in sorted(groups.keys() | shifts.keys()):
        members = groups.get(site, [])
        near = _compute_nurses(members, [unit.demand for unit in members], ordinals, cover)
        far = _compute_nurses(members, [u.long_range_demand for u in members], ordinals, cover)
        has_warnings = any(unit.demand.warnings for unit in members)
        shift_cost = get_inherited_value(agency_rates, site)
        site_shifts = sort_shifts(shifts.get(site) or DEFAULT_SHIFTS)
        for day in days:
            expected, needed = near.get(day) or far.get(day) or (None, None)
            is_long_range = day not in near and day in far
            for shift in site_shifts:
                figures = (expected, needed, roster.get((site, day, shift)), shift_cost)
                rows.append(
                    ShiftRequirement(site, day, shift, *figures, is_long_range, has_warnings)
                )
    return rows


def _compute_nurses(
    units: Sequence[StaffedUnit], demands: Sequence[Demand | None], days: np.ndarray, cover: float
) -> dict[date, tuple[int, int]]:
    """Return the median and the `cover` quantile on those of `days` that every demand has."""
    inputs = [
        (demand, unit.patients_per_nurse)
        for unit, demand in zip(units, demands, strict=True)
        if demand and demand.is_current and unit.patients_per_nurse
    ]
    if not inputs or len(inputs) < len(units):
        return {}
    days = days[days < min(unit.change_day for unit in units).toordinal()]
    for demand, _ in inputs:
        days = np.intersect1d(days, demand.days)
    nurses = np.sum([count_nurses(d.select_days(days), ratio) for d, ratio in inputs], axis=0)
    nurses.sort(axis=1)
    quantiles = (get_sorted_quantile(nurses, level).astype(int).tolist() for level in (0.5, cover))
    return dict(zip(map(date.fromordinal, days), zip(*quantiles, strict=True), strict=True))
