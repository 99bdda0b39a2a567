"""Turns an assessment and the recorded options into an integer program, and back into changes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from app.core.errors import InputError
from app.core.series_key import SITE_SEPARATOR, SeriesKey, get_lineage
from app.forecasting.forecast import Forecast
from app.optimization.options import Option
from app.optimization.solver import Amounts, Program
from app.planning.actions import (
    compute_occupancy_changes,
    get_patient_limit,
    resolve_action,
    validate_action,
)
from app.planning.assessment import CapacityAssessment
from app.planning.changes import BED_ACTIONS, Change
from app.planning.flow import PatientFlow
from app.planning.risk import Risk

# An option holds one amount in each of at most this many periods, which keeps a plan steady.
MAX_PERIODS = 3
MAX_REBOOKING_DAYS = 3
# As a fraction of the lowest unit cost. It keeps free options from being used needlessly.
_TIE_BREAK = 1e-3


class Variable(NamedTuple):
    change: Change
    """With an amount of 1."""
    option: Option


@dataclass(frozen=True)
class Problem:
    program: Program
    variables: list[Variable]
    notes: list[str]
    """Why options were left out."""

    def to_changes(self, amounts: Amounts) -> list[Change]:
        """Join consecutive periods of equal amount, and sort by the first day."""
        changes: list[Change] = []
        for index in np.flatnonzero(amounts):
            change = self.variables[index].change._replace(amount=int(amounts[index]))
            last = changes[-1] if changes else None
            if (
                last
                and last.end
                and not change.delay_days
                and change == last._replace(start=last.end + timedelta(1), end=change.end)
            ):
                change = changes.pop()._replace(end=change.end)
            changes.append(change)
        return sorted(changes, key=lambda change: (change.start, change.site))


def reseed_forecast(forecast: Forecast) -> Forecast:
    """Return `forecast` with sample paths that are independent of its own."""
    assert forecast.path_metadata
    metadata = replace(forecast.path_metadata, seed=forecast.path_metadata.seed + 1)
    return replace(forecast, path_metadata=metadata)


def list_bed_pools(assessment: CapacityAssessment) -> list[Risk]:
    """Return the current pools, and the sites outside them that have their own staffed beds."""
    pooled_sites = {site for pool in assessment.pools for site in pool.members}
    unpooled = [
        risk
        for key, risk in assessment.risks.items()
        if key in assessment.plan.schedules and key.site not in pooled_sites
    ]
    return [
        risk
        for risk in (*assessment.pools, *unpooled)
        if risk.full and risk.days and not risk.historical
    ]


def list_units(assessment: CapacityAssessment, measure: str) -> list[Risk]:
    """Return the lowest sites that have their own staffed beds and a current forecast."""
    keys = [key for key in assessment.plan.schedules if key.measure == measure]
    keys = [key for key in keys if key in assessment.risks]
    ancestors = {site for key in keys for site in get_lineage(key.site)[1:]}
    risks = [assessment.risks[key] for key in keys if key.site not in ancestors]
    return [risk for risk in risks if risk.full and risk.days and not risk.historical]


def compute_needs(pool: Risk) -> NDArray[np.int32]:
    """Return the beds to add for `pool` not to be full, by day and sample path."""
    assert pool.full
    patients = pool.demand.patients[: len(pool.days)].astype(np.int32)
    beds = pool.full.level.astype(np.int32)[:, None]
    # A ward with no beds and no patients has not run out.
    return patients - beds + ((beds > 0) | (patients > 0))


def split_periods(needs: Sequence[float]) -> list[tuple[int, int]]:
    """Return the (first, last) indices of the periods over which a constant amount wastes least.

    The days before the first need are a period of their own.
    """
    if len(needs) <= MAX_PERIODS:
        return [(index, index) for index in range(len(needs))]
    first = next((index for index, need in enumerate(needs) if need > 0), 0)

    @cache
    def find_boundaries(start: int, count: int) -> tuple[float, tuple[int, ...]]:
        candidates: list[tuple[float, tuple[int, ...]]] = [
            (max(needs[start:]) * (len(needs) - start), (len(needs),))
        ]
        for stop in range(start + 1, len(needs)) if count > 1 else ():
            total, boundaries = find_boundaries(stop, count - 1)
            candidates.append(
                (max(needs[start:stop]) * (stop - start) + total, (stop, *boundaries))
            )
        return min(candidates, key=lambda candidate: (candidate[0], len(candidate[1])))

    boundaries = sorted({0, first, *find_boundaries(first, MAX_PERIODS)[1]})
    return [(start, stop - 1) for start, stop in pairwise(boundaries)]


class ProblemBuilder:
    """`assessment` covers every site of `options`. `committed` holds the adopted actions."""

    def __init__(
        self,
        assessment: CapacityAssessment,
        root: SeriesKey,
        last_day: date,
        flows: Mapping[str, PatientFlow],
        max_probability: float,
        committed: Sequence[Change] = (),
    ) -> None:
        self.assessment, self.root, self.flows = assessment, root, flows
        today = assessment.today
        self.days = [today + timedelta(offset) for offset in range((last_day - today).days + 1)]
        self.ordinals = np.array([day.toordinal() for day in self.days])
        self.units = {unit.key.site: unit for unit in list_units(assessment, root.measure)}
        self.pools = [pool.truncate_after(last_day) for pool in list_bed_pools(assessment)]
        self.pools = [pool for pool in self.pools if pool.days]
        self.max_probability, self.committed = max_probability, committed
        self.pool_indices: dict[str, list[int]] = defaultdict(list)
        for index, pool in enumerate(self.pools):
            for site in pool.members or [pool.key.site]:
                self.pool_indices[site].append(index)
        self.offsets = [np.array([(day - today).days for day in pool.days]) for pool in self.pools]
        self.first_rows = np.cumsum([0, *map(len, self.offsets)])
        self.needs = [compute_needs(pool) for pool in self.pools]
        self.own_pools = {
            index
            for site, indices in self.pool_indices.items()
            for index in indices
            if root.site in get_lineage(site)
        }
        # A pool outside the site that is over the limit by itself has nothing to offer.
        self.full_targets = {
            index
            for index, pool in enumerate(self.pools)
            if index not in self.own_pools and (pool.probability or 0) > max_probability
        }
        self.notes: list[str] = []
        self.limits: dict[tuple, float] = {}

    def build_problem(self, options: Sequence[Option]) -> Problem:
        variables: list[Variable] = []
        gains, usage, upper_bounds = _ColumnList(), _ColumnList(), []
        constraint_rows: dict[tuple, int] = {}
        for option in options:
            for change in self._generate_changes(option):
                limits = dict(self._generate_limits(option, change))
                if (upper_bound := min(limits.values())) < 1:
                    continue
                self.limits |= limits
                rows = [constraint_rows.setdefault(name, len(constraint_rows)) for name in limits]
                usage.append_column(np.array(rows), np.ones(len(rows)))
                gains.append_column(*self._compute_gains(change))
                variables.append(Variable(change, option))
                upper_bounds.append(int(upper_bound))
        unit_costs = np.array([variable.option.unit_cost or 0 for variable in variables], float)
        tie_break = _TIE_BREAK * min(unit_costs[unit_costs > 0], default=1)
        day_counts = [len(variable.change.list_days()) for variable in variables]
        usage_matrix = usage.to_matrix(len(constraint_rows))
        # A constraint on one variable is already in its upper bound.
        is_shared = np.diff(usage_matrix.indptr) > 1
        # Pools of other sites count only if an action can reach them.
        used_sites = {site for variable in variables for site in variable.change.sites}
        affected = self.own_pools.union(*map(self._find_pools, used_sites))
        is_affected = np.isin(np.arange(len(self.pools)), list(affected))
        is_affected = np.repeat(is_affected, np.diff(self.first_rows))
        program = Program(
            np.vstack(self.needs)[is_affected],
            gains.to_matrix(self.first_rows[-1])[is_affected],
            np.maximum(unit_costs, tie_break) * day_counts,
            np.array(upper_bounds, float),
            usage_matrix[is_shared],
            np.array([self.limits[name] for name in constraint_rows], float)[is_shared],
        )
        return Problem(program, variables, list(dict.fromkeys(self.notes)))

    def _find_pools(self, site: str) -> list[int]:
        return [index for path in get_lineage(site) for index in self.pool_indices.get(path, ())]

    def _list_units_within(self, site: str) -> list[str]:
        if site in self.units:
            return [site]
        return [unit for unit in self.units if site in get_lineage(unit)]

    def _list_targets(self, option: Option, site: str) -> list[str | None]:
        """A hospital as the target stands for its unit of the same name, or else its only one."""
        if not option.target:
            return [None]
        units = self._list_units_within(option.target)
        name = SITE_SEPARATOR + site.rpartition(SITE_SEPARATOR)[2]
        targets = units if len(units) == 1 else [unit for unit in units if unit.endswith(name)]
        if not targets:
            self.notes.append(
                f"{option.target} is not used as a target for {site}: it has no matching unit "
                "with staffed beds and a current forecast."
            )
        usable: list[str | None] = []
        for target in targets:
            unit, pools = self.units[target], self._find_pools(target)
            if unit.warnings:
                self.notes.append(f"{target} is not used as a target: its counts are in doubt.")
            elif self.full_targets.intersection(pools):
                self.notes.append(f"{target} is not used as a target: it may fill itself.")
            elif unit.days[-1] < min(self.units[site].days[-1], self.days[-1]):
                self.notes.append(f"{target} is not used as a target: its forecast ends early.")
            elif pools != self._find_pools(site):
                usable.append(target)
        return usable

    def _generate_changes(self, option: Option) -> Iterator[Change]:
        sites = self._list_units_within(max(option.site, self.root.site, key=len))
        if not sites:
            self.notes.append(
                f"The options of {option.site} are not used: it has no staffed beds of its own, "
                "or no current forecast."
            )
        for site in sites:
            for target in self._list_targets(option, site):
                first_day = self.days[0]
                delay_days = 1 if option.action == "move_electives" else None
                template = Change(
                    option.action, site, 1, first_day, first_day, option.stay_nights, None, target
                )._replace(delay_days=delay_days)
                key = self.root._replace(site=site)
                try:
                    validate_action(template, self.assessment.demands, self.assessment.plan, key)
                    resolve_action(template, self.flows.get(site, PatientFlow()))
                except InputError as error:
                    self.notes.append(f"{option.action} at {site} is not used. {error}")
                    continue
                latest = self.assessment.demands[key].latest
                assert latest
                first = option.lead_days
                if option.action not in BED_ACTIONS:
                    first = max(first, (latest.day - first_day).days + 1)
                if option.action == "move_electives":
                    yield from self._generate_moves(template, first)
                else:
                    yield from self._generate_periods(template, first)

    def _get_need_quantile(self, site: str, fraction: float) -> NDArray:
        """Return the highest need of the pools that hold `site`, by day. NaN without a forecast."""
        quantiles = np.full(len(self.days), np.nan)
        for index in self._find_pools(site):
            needs, offsets = self.needs[index], self.offsets[index]
            rank = int(fraction * (needs.shape[1] - 1))
            quantiles[offsets] = np.fmax(quantiles[offsets], np.partition(needs, rank)[:, rank])
        return quantiles

    def _generate_periods(self, template: Change, first: int) -> Iterator[Change]:
        needs = np.nan_to_num(self._get_need_quantile(template.site, 0.98)).clip(0)[first:]
        for start, end in split_periods(needs.tolist()):
            yield template._replace(start=self.days[first + start], end=self.days[first + end])

    def _generate_moves(self, template: Change, first: int) -> Iterator[Change]:
        """A case moves to one of the later operating days that have room without any action."""
        flow = self.flows.get(template.site, PatientFlow())
        if not flow.bookings and flow.electives is None:
            self.notes.append(
                f"move_electives at {template.site} is not used. It has no bookings and no "
                "counts of elective admissions."
            )
        room = -self._get_need_quantile(template.site, 1 - self.max_probability)
        operating = [self.days.index(day) for day in flow.list_operating_days(self.days)]
        for index in (i for i, day in enumerate(self.days) if flow.get_elective_cases(day)):
            later = [other for other in operating if other > index >= first and room[other] >= 1]
            for other in sorted(later, key=lambda other: -room[other])[:MAX_REBOOKING_DAYS]:
                self.limits["room", template.site, self.days[other]] = room[other]
                day = self.days[index]
                yield template._replace(start=day, end=day, delay_days=other - index)

    def _generate_limits(self, option: Option, change: Change) -> Iterator[tuple[tuple, float]]:
        """Yield the name and the limit of each constraint in which `change` counts."""
        key = self.root._replace(site=change.site)
        flow, demand = self.flows.get(change.site, PatientFlow()), self.assessment.demands[key]
        committed = [other for other in self.committed if is_covered_by(other, option)]
        days = change.list_days()
        for day in days:
            used = sum(other.amount for other in committed if day in other.list_days())
            yield (option, day), option.limit - used
            if (patient_limit := get_patient_limit(change.kind, flow, demand, day)) is not None:
                yield (change.kind, change.site, day), patient_limit
        if change.kind == "borrow_beds":
            lender = key._replace(site=change.target or "")
            beds = self.assessment.plan.get_beds(lender, np.array([d.toordinal() for d in days]))
            for day, bed_count in zip(days, np.nan_to_num(beds).tolist(), strict=True):
                yield ("lent", lender.site, day), bed_count
        if change.delay_days:
            name = ("room", change.site, days[0] + timedelta(change.delay_days))
            yield name, min(self.limits[name], option.limit)

    def _compute_gains(self, change: Change) -> tuple[NDArray, NDArray]:
        # A borrowed bed has the same effect as a patient diverted to the lender for one night.
        action = resolve_action(change, self.flows.get(change.site, PatientFlow()))
        rows, values = [], []
        for site, patients in compute_occupancy_changes(action, self.ordinals).items():
            for index in self._find_pools(site):
                rows.append(np.arange(self.first_rows[index], self.first_rows[index + 1]))
                values.append(-patients[self.offsets[index]])
        return np.concatenate([[], *rows]).astype(int), np.concatenate([[], *values])


def is_covered_by(change: Change, option: Option) -> bool:
    return (
        change.kind == option.action
        and option.site in get_lineage(change.site)
        and (not option.target or option.target in get_lineage(change.target or ""))
    )


class _ColumnList:
    def __init__(self) -> None:
        self.rows: list[NDArray] = []
        self.values: list[NDArray] = []

    def append_column(self, rows: NDArray, values: NDArray) -> None:
        self.rows.append(rows)
        self.values.append(values)

    def to_matrix(self, row_count: int) -> sparse.csr_array:
        columns = np.repeat(np.arange(len(self.rows)), [len(rows) for rows in self.rows])
        rows = np.concatenate([[], *self.rows]).astype(int)
        matrix = sparse.csr_array(
            (np.concatenate([[], *self.values]), (rows, columns)), shape=(row_count, len(self.rows))
        )
        matrix.eliminate_zeros()
        return matrix
