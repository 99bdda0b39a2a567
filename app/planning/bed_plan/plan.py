"""The bed plan: each pool's beds by month, in a mild, typical and bad winter."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import NamedTuple

import numpy as np

from app.core.series_key import SeriesKey, get_parent_path
from app.forecasting.long_range.seasonal_shape import Hemisphere
from app.planning.bed_plan.look_back import LOOK_BACK_DAYS, LookBack, compute_look_back
from app.planning.bed_plan.months import split_months
from app.planning.bed_plan.sizing import Budget, Costs, Target, choose_core_beds, compute_budget
from app.planning.bed_plan.units import UnitDemand, sum_histories
from app.planning.capacity import Plan
from app.timeseries.series import Floats, Ordinals

MONTH_COUNT = 12
PLANNED = "planned"
# Each case's range of sample paths, ranked by the whole site's demand over the winter.
WINTER_CASES = {"mild": (0, 0.2), "typical": (0.3, 0.7), "bad": (0.8, 1)}
_WINTER_MONTHS = {"north": (11, 12, 1, 2, 3), "south": (5, 6, 7, 8, 9)}

type PathSelection = Mapping[str, Sequence[Ordinals | None]]
"""By winter case, each month's path indices. None outside winter, where the cases agree."""


@dataclass(frozen=True, eq=False)
class MonthlyPlan:
    """Arrays are by month. A total adds up its pools, which do not share beds."""

    name: str
    sites: tuple[str, ...]
    expected_census: Floats
    beds: Mapping[str, Ordinals]
    """Needed, for `PLANNED` (over all winters) and for each of `WINTER_CASES`."""
    staffed_beds: Floats
    """The month's lowest; NaN if unset on any day."""
    core_beds: int
    escalation_beds: Mapping[str, Ordinals]
    budgets: Mapping[str, Budget]
    look_back: LookBack | None

    @property
    def beds_needed(self) -> Ordinals:
        return self.beds[PLANNED]

    @property
    def peak_index(self) -> int:
        return int(self.beds_needed.argmax())

    @property
    def safe_occupancy(self) -> float | None:
        """The average occupancy at which the target is met."""
        total = self.beds_needed.sum()
        return float(self.expected_census.sum() / total) if total else None


class PoolingSaving(NamedTuple):
    """Beds needed in the busiest month by the pools of `site`, apart and as one pool."""

    site: str
    separate_beds: int
    pooled_beds: int


@dataclass(frozen=True, eq=False)
class BedPlan:
    target: Target
    costs: Costs | None
    months: list[date]
    day_counts: Ordinals
    pools: list[MonthlyPlan]
    total: MonthlyPlan
    savings: list[PoolingSaving]
    days: Ordinals
    daily_range: Floats
    """Rows of the site's 10th, 50th and 90th percentile of patients on each of `days`."""


def build_bed_plan(
    site: str,
    units: Sequence[UnitDemand],
    plan: Plan,
    target: Target,
    costs: Costs | None,
    hemisphere: Hemisphere,
) -> BedPlan:
    """Plan the rest of this month and the eleven after it."""
    days = units[0].days
    months = dict(list(split_months(days).items())[:MONTH_COUNT])
    day_counts = np.array([rows.stop - rows.start for rows in months.values()])
    site_paths = sum((unit.paths for unit in units[1:]), units[0].paths)
    selection = _select_winter_paths(site_paths, months, hemisphere)
    last_count_day = max(unit.history.last_day for unit in units).toordinal()
    past_days = last_count_day - np.arange(LOOK_BACK_DAYS)[::-1]

    def compute_past(members: Sequence[UnitDemand]) -> LookBack | None:
        return compute_look_back(
            past_days,
            sum_histories([unit.history for unit in members], past_days),
            sum_histories([unit.census for unit in members], past_days),
            _sum_beds(plan, members, past_days),
            target,
        )

    def assemble_plan(
        name: str,
        members: Sequence[UnitDemand],
        parts: Sequence[tuple[Floats, dict[str, Ordinals], int]],
    ) -> MonthlyPlan:
        cases = (PLANNED, *WINTER_CASES)
        core_beds = sum(core for *_, core in parts)
        escalation = {
            case: np.sum([(beds[case] - core).clip(0) for _, beds, core in parts], axis=0)
            for case in cases
        }
        staffed = _sum_beds(plan, members, days)
        return MonthlyPlan(
            name,
            tuple(unit.key.site for unit in members),
            np.sum([expected for expected, *_ in parts], axis=0),
            {case: np.sum([beds[case] for _, beds, _ in parts], axis=0) for case in cases},
            np.array([staffed[rows].min() for rows in months.values()]),
            core_beds,
            escalation,
            {
                case: compute_budget(core_beds, escalation[case], day_counts, costs)
                for case in cases
            },
            compute_past(members),
        )

    pools, parts = [], []
    patients_by_hospital: dict[str, list[tuple[np.ndarray, Ordinals]]] = defaultdict(list)
    for name, members in _group_units(units, plan):
        patients = np.rint(sum((unit.paths for unit in members[1:]), members[0].paths)).astype(
            np.int32
        )
        beds = _size_months(patients, months, selection, target)
        expected = np.array([patients[rows].mean() for rows in months.values()])
        parts.append((expected, beds, choose_core_beds(beds[PLANNED], day_counts, costs)))
        pools.append(assemble_plan(name, members, parts[-1:]))
        patients_by_hospital[get_parent_path(members[0].key.site)].append((patients, beds[PLANNED]))
    savings = []
    for hospital, hospital_pools in patients_by_hospital.items():
        if len(hospital_pools) > 1:
            separate = np.sum([beds for _, beds in hospital_pools], axis=0)
            rows = list(months.values())[separate.argmax()]
            pooled = target.compute_beds(
                np.sum([paths[rows] for paths, _ in hospital_pools], axis=0)
            )
            savings.append(
                PoolingSaving(plan.format_site_label(hospital), int(separate.max()), pooled)
            )
    total = assemble_plan(plan.format_site_label(site), units, parts)
    daily_range = np.quantile(site_paths, [0.1, 0.5, 0.9], axis=1)
    return BedPlan(
        target, costs, list(months), day_counts, pools, total, savings, days, daily_range
    )


def _group_units(units: Sequence[UnitDemand], plan: Plan) -> list[tuple[str, list[UnitDemand]]]:
    """Return each bed pool that has several of `units`, then each other unit as its own pool."""
    remaining: dict[SeriesKey, UnitDemand] = {unit.key: unit for unit in units}
    groups = []
    for pool in plan.pools:
        keys = [key for key in remaining if key.site in pool.sites]
        if len(keys) > 1:
            groups.append((pool.name, [remaining.pop(key) for key in keys]))
    return groups + [(plan.format_site_label(key.site), [unit]) for key, unit in remaining.items()]


def _sum_beds(plan: Plan, units: Sequence[UnitDemand], days: Ordinals) -> Floats:
    return np.sum([plan.get_beds(unit.key, days) for unit in units], axis=0)


def _select_winter_paths(
    site_paths: Floats, months: Mapping[date, slice], hemisphere: Hemisphere
) -> PathSelection:
    """Rank paths for each winter in `months`, or for the whole year if `hemisphere` is None."""
    selection: dict[str, list[Ordinals | None]] = {case: [] for case in WINTER_CASES}
    for is_winter, group in groupby(
        months, lambda month: not hemisphere or month.month in _WINTER_MONTHS[hemisphere]
    ):
        rows = [months[month] for month in group]
        order = np.argsort(site_paths[rows[0].start : rows[-1].stop].mean(axis=0))
        for case, (low, high) in WINTER_CASES.items():
            indices = order[round(low * len(order)) : round(high * len(order))]
            selection[case] += [indices if is_winter else None] * len(rows)
    return selection


def _size_months(
    patients: np.ndarray, months: Mapping[date, slice], selection: PathSelection, target: Target
) -> dict[str, Ordinals]:
    planned = [target.compute_beds(patients[rows]) for rows in months.values()]
    by_case = [
        [
            beds if indices is None else target.compute_beds(patients[rows][:, indices])
            for beds, rows, indices in zip(planned, months.values(), selection[case], strict=True)
        ]
        for case in WINTER_CASES
    ]
    # Sampling error can reverse the cases in a pool that hardly follows the site's winter.
    return {
        PLANNED: np.array(planned),
        **dict(zip(WINTER_CASES, np.sort(by_case, axis=0), strict=True)),
    }
