"""The inputs and cached results of each partition, which outlive changes to other partitions.

Results are computed from a partition's own inputs only, and are reused while those compare equal.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple

from sqlalchemy import Connection

from app.core.series_key import DEMAND_MEASURES, LEVEL_MEASURES, SeriesKey
from app.forecasting.forecast import Forecast
from app.forecasting.hierarchy.reconciliation import filter_active_forecasts
from app.optimization.adoption import EFFECTIVE_DAYS, AdoptedPlan, apply_adopted_plans
from app.optimization.problem import reseed_forecast
from app.planning.assessment import CapacityAssessment, assess_capacity
from app.planning.capacity import Plan
from app.planning.criteria import RiskCriteria
from app.planning.data_warnings import FeedState
from app.planning.demand import CompressedDemand, Demand, compute_demands
from app.planning.partitions import Partitioning
from app.planning.probability_changes import PreviousProbabilities, compute_previous_probabilities
from app.runtime.cache import VersionedCache
from app.store.db.data_version import get_site_versions
from app.store.forecasts.forecasts import StoredForecast, read_live_ensembles
from app.store.observations.observations import read_histories
from app.store.observations.series import SeriesRecord
from app.store.planning.adopted_plans import read_adopted_plans
from app.store.sites.unit_changes import read_merges
from app.timeseries.frequency import is_historical
from app.timeseries.site_lifecycle import SiteLifecycle, Transfer

# Enough history to distinguish a frozen feed or a running total from normal variation.
CHECKED_DAYS = 84
MAX_CACHED_CRITERIA = 4
_MEASURES = frozenset((*LEVEL_MEASURES, *DEMAND_MEASURES))


class DemandInputs(NamedTuple):
    """Everything that demand depends on. Stored counts and forecasts appear as their versions."""

    today: date
    series: Sequence[SeriesRecord]
    """`updated_at` changes with the counts, and `run_id` with the forecast."""
    local_days: Mapping[str, date]
    timeline: SiteLifecycle
    site_versions: Mapping[str, int]
    merges: Sequence[Transfer]


@dataclass
class Partition:
    inputs: DemandInputs
    plan: Plan
    adopted_plans: Sequence[AdoptedPlan]
    _demands: dict[tuple[str, bool], dict[SeriesKey, Demand]] = field(default_factory=dict)
    _assessments: dict[str, CapacityAssessment] = field(default_factory=dict)
    _previous_probabilities: dict[str, PreviousProbabilities] = field(default_factory=dict)
    _criteria_cache: VersionedCache[CapacityAssessment] = field(
        default_factory=lambda: VersionedCache(MAX_CACHED_CRITERIA)
    )

    def reuse_results(self, old: Partition | None) -> Partition:
        """Return `old` if no input differs, else `self` with any demand that is still valid."""
        if old is None or old.inputs != self.inputs:
            return self
        if old._get_plan_version() == self._get_plan_version():
            return old
        self._demands = old._demands
        return self

    def get_assessment(
        self, connection: Connection, cohort: str, criteria: RiskCriteria
    ) -> CapacityAssessment:
        if cohort not in self._assessments:
            self._assessments[cohort] = self.compute_assessment(connection, cohort)
        return self._criteria_cache.get_or_compute(
            (cohort, criteria), None, lambda: self._assessments[cohort].apply_criteria(criteria)
        )

    def get_previous_probabilities(
        self, connection: Connection, cohort: str
    ) -> PreviousProbabilities:
        """Requires an earlier call of `get_assessment` for `cohort`."""
        if cohort not in self._previous_probabilities:
            assessment = self._assessments[cohort]
            self._previous_probabilities[cohort] = compute_previous_probabilities(
                assessment, self._read_previous_demands(connection, assessment)
            )
        return self._previous_probabilities[cohort]

    def compute_assessment(
        self, connection: Connection, cohort: str, is_training: bool = False
    ) -> CapacityAssessment:
        """With `is_training`, the sample paths are independent of the reported ones."""
        if (cohort, is_training) not in self._demands:
            self._demands[cohort, is_training] = self._read_demands(connection, cohort, is_training)
        demands, plan = apply_adopted_plans(
            self._demands[cohort, is_training], self.plan, cohort, self.adopted_plans
        )
        return assess_capacity(demands, plan, cohort, self.inputs.today)

    def _get_plan_version(self) -> object:
        return self.plan, [
            [(item.change, item.resolved.survival.tolist()) for item in plan.actions]
            + [plan.cohort]
            for plan in self.adopted_plans
        ]

    def _select_series(self, cohort: str) -> list[SeriesRecord]:
        return [record for record in self.inputs.series if record.key.cohort == cohort]

    def _read_demands(
        self, connection: Connection, cohort: str, is_training: bool
    ) -> dict[SeriesKey, Demand]:
        records = self._select_series(cohort)
        issued = read_live_ensembles(connection, [record.id for record in records])
        forecasts = self._filter_usable_forecasts(issued)
        if is_training:
            forecasts = list(map(reseed_forecast, forecasts))
        feeds = {feed.counts.key: feed for feed in self._read_feeds(connection, records, issued)}
        demands = compute_demands(forecasts, feeds, self.inputs.today)
        return {key: CompressedDemand(**vars(demand)) for key, demand in demands.items()}

    def _read_previous_demands(
        self, connection: Connection, assessment: CapacityAssessment
    ) -> dict[SeriesKey, Demand]:
        """Return yesterday's demand, or nothing if no forecast has been issued today."""
        current = (demand for demand in assessment.demands.values() if demand.is_current)
        day = max((demand.origin for demand in current if demand.origin), default=date.min)
        if day < assessment.today:
            return {}
        series_ids = [record.id for record in self._select_series(assessment.cohort)]
        issued = read_live_ensembles(connection, series_ids, day - timedelta(1))
        return compute_demands(self._filter_usable_forecasts(issued), {}, assessment.today)

    def _filter_usable_forecasts(self, issued: Sequence[StoredForecast]) -> list[Forecast]:
        forecasts = [stored.forecast for stored in issued if stored.forecast.path_metadata]
        return filter_active_forecasts(forecasts, self.inputs.timeline)

    def _read_feeds(
        self,
        connection: Connection,
        records: Sequence[SeriesRecord],
        issued: Sequence[StoredForecast],
    ) -> Iterator[FeedState]:
        today, timeline = self.inputs.today, self.inputs.timeline
        issue_times = {stored.series_id: stored.issued_at for stored in issued}
        by_last_day = defaultdict(list)
        for record in records:
            if not record.is_sum:
                by_last_day[record.last_day or today].append(record)
        for last_day, batch in by_last_day.items():
            histories = read_histories(connection, batch, last_day - timedelta(CHECKED_DAYS))
            for record, history in zip(batch, histories, strict=True):
                counts, site = history.to_latest_series(), record.key.site
                if not counts or (
                    is_historical(counts.last_day, counts.step, today)
                    and timeline.is_closed(site, today)
                ):
                    continue
                issued_at = issue_times.get(record.id)
                changed = bool(issued_at and record.updated_at and record.updated_at > issued_at)
                last_break = timeline.get_last_break(site, counts.last_day)
                yield FeedState(counts, self.inputs.local_days[site], changed, last_break)


def read_partitions(
    connection: Connection,
    today: date,
    series: Sequence[SeriesRecord],
    local_days: Mapping[str, date],
    plan: Plan,
) -> tuple[Partitioning, dict[str, Partition]]:
    """Return the partitions by name, without any results."""
    adopted_plans = read_adopted_plans(connection, today - timedelta(EFFECTIVE_DAYS))
    merges = read_merges(connection)
    partitioning = Partitioning(
        [
            *(pool.sites for pool in plan.pools),
            *(adopted_plan.sites for adopted_plan in adopted_plans),
            *((merge.source, merge.target) for merge in merges),
        ]
    )
    split_series = partitioning.split_items(
        (record for record in series if record.key.measure in _MEASURES),
        lambda record: record.key.site,
    )
    split_days = partitioning.split_mapping(local_days)
    split_versions = partitioning.split_mapping(get_site_versions(connection))
    split_merges = partitioning.split_items(merges, lambda merge: merge.target)
    split_adopted = partitioning.split_items(adopted_plans, lambda adopted_plan: adopted_plan.site)
    names = sorted(
        split_series.keys() | {partitioning.get_name(key.site) for key in plan.schedules}
    )
    return partitioning, {
        name: Partition(
            DemandInputs(
                today,
                split_series[name],
                split_days[name],
                part.timeline,
                split_versions[name],
                split_merges[name],
            ),
            part,
            split_adopted[name],
        )
        for name, part in partitioning.split_plan(plan, names).items()
    }
