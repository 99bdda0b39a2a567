"""Capacity assessment of every unit, pool and total of one cohort."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial

import numpy as np

from app.core import formatting
from app.core.series_key import LEVEL_MEASURES, SeriesKey, get_lineage, get_parent_path, is_within
from app.forecasting.hierarchy.sample_paths import get_bottom_up_key
from app.planning.capacity import STAFFED_BEDS, Plan, Pool
from app.planning.criteria import DEFAULT_CRITERIA, RiskCriteria
from app.planning.data_warnings import DataQualityWarning, WarningKind, build_warning
from app.planning.demand import Demand, pool_demands
from app.planning.risk import (
    Risk,
    Shortfall,
    compute_exceedance,
    compute_shortfall,
    create_base_risk,
    summarize_shortfall,
)
from app.planning.shared_pools import restrict_pool
from app.timeseries.series import Floats


@dataclass(frozen=True, eq=False)
class CapacityAssessment:
    today: date
    cohort: str
    plan: Plan
    demands: Mapping[SeriesKey, Demand]
    risks: Mapping[SeriesKey, Risk]
    """Of every open site."""
    pools: Sequence[Risk]
    criteria: RiskCriteria = DEFAULT_CRITERIA

    def apply_criteria(self, criteria: RiskCriteria) -> CapacityAssessment:
        if criteria == self.criteria:
            return self
        apply_to_risk = partial(criteria.apply_to_risk, today=self.today)
        return replace(
            self,
            risks={key: apply_to_risk(risk) for key, risk in self.risks.items()},
            pools=list(map(apply_to_risk, self.pools)),
            criteria=criteria,
        )

    def find_pool(self, key: SeriesKey) -> Risk | None:
        """Return the pool whose beds `key` shares, or None."""
        pools = (pool for pool in self.pools if pool.key.measure == key.measure)
        return next((pool for pool in pools if key.site in pool.members), None)

    def get_capacity_levels(
        self, key: SeriesKey, first: date, last: date
    ) -> dict[str, dict[date, float]]:
        """Staffed beds, then each named threshold, on those days for which they are entered."""
        days = np.arange(first.toordinal(), last.toordinal() + 1)
        beds = self.plan.get_beds(key, days)
        return {
            name: {
                date.fromordinal(day): level
                for day, level in zip(days.tolist(), levels.tolist(), strict=True)
                if level == level
            }
            for name, levels in {
                STAFFED_BEDS: beds,
                **self.plan.get_threshold_levels(key, beds),
            }.items()
            if np.isfinite(levels).any()
        }

    def assess_as_pool(self, name: str, keys: Sequence[SeriesKey]) -> Risk:
        """Assess `keys`, which must have current forecasts, as if they shared their beds."""
        risk, _ = _Assessor(self.plan, self.demands, self.today).assess_group(name, keys)
        return self.criteria.apply_to_risk(risk, self.today)


def assess_capacity(
    demands: Mapping[SeriesKey, Demand], plan: Plan, cohort: str, today: date
) -> CapacityAssessment:
    plan = replace(plan, components=_find_components(demands, plan))
    demands = {**dict(_find_uncounted_demands(demands, plan, cohort, today)), **demands}
    assessor = _Assessor(plan, demands, today)
    pools = [
        (pool, keys)
        for pool in plan.pools
        for measure in LEVEL_MEASURES
        if (keys := assessor.select_pool_members(pool, cohort, measure))
    ]
    pooled_keys = {key for _, keys in pools for key in keys}
    pool_risks = [assessor.add_pool(pool, keys) for pool, keys in pools]
    risks = {}
    for key in sorted(demands, key=get_bottom_up_key):
        if plan.timeline.is_closed(key.site, today):
            assessor.add_closed(key)
        else:
            risks[key] = assessor.add_site(key, key in pooled_keys)
    return CapacityAssessment(today, cohort, plan, demands, risks, pool_risks)


class _Assessor:
    """Visits sites bottom-up, propagating each pool's shortfall and warnings to its ancestors."""

    def __init__(self, plan: Plan, demands: Mapping[SeriesKey, Demand], today: date) -> None:
        self.plan, self.demands, self.today = plan, demands, today
        self.day_count = 1 + max(
            (
                demand.days[-1] - today.toordinal()
                for demand in demands.values()
                if demand.is_current
            ),
            default=0,
        )
        self.pools: dict[SeriesKey, list[Risk]] = defaultdict(list)
        self.warnings: dict[SeriesKey, list[DataQualityWarning]] = defaultdict(list)
        self.shortfalls: dict[SeriesKey, np.ndarray] = {}
        # Of pools that extend beyond a site. They reach its ancestors directly, not through it.
        self.shared_shortfalls: dict[SeriesKey, np.ndarray] = {}

    def select_pool_members(self, pool: Pool, cohort: str, measure: str) -> list[SeriesKey]:
        """Return the members with beds and a current forecast. Others are assessed separately."""
        keys = [SeriesKey(site, cohort, measure) for site in pool.sites]
        keys = [key for key in keys if key in self.demands and self.demands[key].is_current]
        keys = [key for key in keys if self._get_current_beds(key) is not None]
        return keys if len(keys) > 1 else []

    def assess_group(self, name: str, keys: Sequence[SeriesKey]) -> tuple[Risk, Shortfall | None]:
        members = tuple(key.site for key in keys)
        demand = pool_demands([self.demands[key] for key in keys])
        beds = [self.plan.get_beds(key, demand.days) for key in keys]
        levels = [
            self.plan.get_threshold_levels(key, member_beds)
            for key, member_beds in zip(keys, beds, strict=True)
        ]
        shared_levels = {
            name: np.sum([member_levels[name] for member_levels in levels], axis=0)
            for name in levels[0]
            if all(name in member_levels for member_levels in levels)
        }
        risk = create_base_risk(
            keys[0]._replace(site=Pool(name, members).common_ancestor), name, name, demand
        )
        current_beds = [self._get_current_beds(key) for key in keys]
        warnings = [warning for key in keys for warning in self._find_plan_warnings(key)]
        risk = replace(
            risk,
            members=members,
            beds_now=None if None in current_beds else sum(filter(None, current_beds)),
            warnings=(*risk.warnings, *warnings),
        )
        return _evaluate_levels(risk, demand, np.sum(beds, axis=0), shared_levels)

    def add_pool(self, pool: Pool, keys: Sequence[SeriesKey]) -> Risk:
        risk, shortfall = self.assess_group(pool.name, keys)
        if shortfall:
            risk = replace(risk, shortfall=summarize_shortfall(shortfall))
            self._propagate_shortfall(risk, shortfall, risk.key)
        for site in get_lineage(risk.key.site):
            self.pools[risk.key._replace(site=site)].append(risk)
        ancestors = {site for member in risk.members for site in get_lineage(member)[1:]}
        for site in ancestors - set(get_lineage(risk.key.site)):
            total = risk.key._replace(site=site)
            self.pools[total].append(
                restrict_pool(risk, self.plan, partial(is_within, roots=[site]))
            )
            if shortfall:
                self._propagate_shortfall(risk, shortfall, total, is_shared=True)
        return risk

    def add_site(self, key: SeriesKey, is_pooled: bool) -> Risk:
        demand = self.demands[key]
        warnings = (*demand.warnings, *self._find_plan_warnings(key), *self.warnings.pop(key, ()))
        risk = replace(
            create_base_risk(key, key.site, self.plan.format_site_label(key.site), demand),
            beds_now=self._get_current_beds(key),
            warnings=warnings,
            pools=tuple(self.pools.pop(key, ())),
        )
        # Historical forecasts are compared with today's beds.
        days = np.full(len(demand.days), self.today.toordinal()) if demand.historical else None
        beds = self.plan.get_beds(key, demand.days if days is None else days)
        risk, shortfall = _evaluate_levels(
            risk, demand, beds, self.plan.get_threshold_levels(key, beds)
        )
        child_shortfall = self.shortfalls.pop(key, None)
        if child_shortfall is not None and demand.is_current:
            child_shortfall = child_shortfall[:, demand.days - self.today.toordinal()]
            shortfall = Shortfall(
                *(np.maximum(child_shortfall, shortfall) if shortfall else child_shortfall)
            )
        reported_shortfall = shortfall
        if (shared := self.shared_shortfalls.pop(key, None)) is not None and demand.is_current:
            shared = shared[:, demand.days - self.today.toordinal()]
            shared = shared if child_shortfall is None else shared + child_shortfall
            reported_shortfall = Shortfall(
                *(np.maximum(shared, shortfall) if shortfall else shared)
            )
        if reported_shortfall:
            risk = replace(risk, shortfall=summarize_shortfall(reported_shortfall))
        if not demand.is_aggregate and (change := self._get_next_change_day(key)) < date.max:
            risk = risk.truncate_after(change - timedelta(1))

        parent = key._replace(site=get_parent_path(key.site))
        self.warnings[parent].extend(warnings)
        if not is_pooled:
            if shortfall and demand.is_current:
                self._propagate_shortfall(risk, shortfall, parent)
            if key in self.plan.schedules:
                for site in get_lineage(key.site)[1:]:
                    self.pools[key._replace(site=site)].append(replace(risk, pools=()))
        return risk

    def add_closed(self, key: SeriesKey) -> None:
        warnings, latest = self.warnings.pop(key, []), self.demands[key].latest
        if latest and latest.value and self.plan.timeline.is_closed(key.site, latest.day):
            predicate = f"is closed but reported {formatting.format_count(latest.value, 'patient')}"
            warnings = [
                build_warning(
                    WarningKind.CLOSED,
                    key,
                    f"{predicate} for {formatting.format_short_day(latest.day)}",
                )
            ]
        self.warnings[key._replace(site=get_parent_path(key.site))].extend(warnings)

    def _propagate_shortfall(
        self, risk: Risk, shortfall: Shortfall, total: SeriesKey, is_shared: bool = False
    ) -> None:
        totals = self.shared_shortfalls if is_shared else self.shortfalls
        if total not in totals:
            totals[total] = np.zeros((2, self.day_count, shortfall.beds.shape[1]), np.int32)
        rows = [(day - self.today).days for day in risk.days]
        for accumulated, values in zip(totals[total], shortfall, strict=True):
            accumulated[rows] += values[: len(rows)]

    def _get_current_beds(self, key: SeriesKey) -> int | None:
        beds = self.plan.get_beds(key, np.array([self.today.toordinal()]))[0]
        return None if np.isnan(beds) else int(beds)

    def _get_next_change_day(self, key: SeriesKey) -> date:
        latest = self.demands[key].latest
        return self.plan.timeline.get_next_change(key.site, latest.day) if latest else date.max

    def _find_plan_warnings(self, key: SeriesKey) -> Iterator[DataQualityWarning]:
        demand, timeline = self.demands[key], self.plan.timeline
        if key in self.plan.fallback_keys:
            predicate = (
                f"counts only {formatting.format_cohort(key.cohort)} "
                f"patients, against all of its beds"
            )
            yield build_warning(WarningKind.COHORT_ONLY, key, predicate)
        change = self._get_next_change_day(key)
        restarts = change in timeline.breaks.get(key.site, ()) and not demand.is_aggregate
        if restarts and demand.is_current and change.toordinal() <= demand.days[-1]:
            predicate = (
                f"has no count from after its change on {formatting.format_short_day(change)}"
            )
            yield build_warning(WarningKind.CHANGED, key, predicate)


def _evaluate_levels(
    risk: Risk, demand: Demand, beds: Floats, levels: Mapping[str, Floats]
) -> tuple[Risk, Shortfall | None]:
    if not len(beds):
        return risk, None
    thresholds = {
        name: compute_exceedance(demand.patients, level)
        for name, level in levels.items()
        if np.isfinite(level).all()
    }
    if np.isnan(beds).any():
        return replace(risk, thresholds=thresholds), None
    full = compute_exceedance(demand.patients, beds)
    return replace(risk, full=full, thresholds=thresholds), compute_shortfall(demand.patients, beds)


def _find_components(
    demands: Mapping[SeriesKey, Demand], plan: Plan
) -> dict[SeriesKey, list[SeriesKey]]:
    """Map each total to the series whose beds it sums. A unit with no patients and no beds for a
    measure is excluded, so that it does not make the total unknown.
    """
    parts = defaultdict(list)
    for key in sorted(demands.keys() | plan.schedules.keys(), key=get_bottom_up_key):
        total_key = key._replace(site=get_parent_path(key.site))
        demand, total = demands.get(key), demands.get(total_key)
        if not (total and total.is_aggregate and total.latest):
            continue
        if demand and demand.latest:
            idle = not demand.latest.value and not demand.range.expected.any()
            belongs = key in plan.schedules or key in parts or not idle
        else:
            # The patients of a unit that is about to open are in the others' forecasts.
            belongs = plan.timeline.opened.get(key.site, date.min) > total.latest.day
        if belongs:
            parts[total_key].append(key)
    return dict(parts)


def _find_uncounted_demands(
    demands: Mapping[SeriesKey, Demand], plan: Plan, cohort: str, today: date
) -> Iterator[tuple[SeriesKey, Demand]]:
    """Yield unknown demand for series with beds but no counts, and for missing aggregates."""
    counted_within = {key._replace(site=site) for key in demands for site in get_lineage(key.site)}
    for key in counted_within - demands.keys():
        yield key, Demand.create_unknown(None, ())
    for key in plan.schedules:
        is_open = plan.timeline.opened.get(key.site, today) <= today
        if key.cohort == cohort and key not in counted_within and is_open:
            missing = build_warning(WarningKind.NO_COUNTS, key, "has staffed beds but no counts")
            yield key, Demand.create_unknown(None, [missing])
