"""The cached capacity assessment, shared by pages, the API, briefings and alerts.

Results are cached by partition, so a change recomputes only the site trees that it affects.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from threading import RLock
from weakref import WeakKeyDictionary
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, Engine

from app.core.series_key import ALL_PATIENTS, LEVEL_MEASURES, is_within
from app.planning.assessment import CapacityAssessment, assess_capacity
from app.planning.criteria import DEFAULT_CRITERIA, RiskCriteria
from app.planning.overview import Overview, build_overview
from app.planning.partitions import merge_assessments
from app.runtime.cache import VersionedCache
from app.services.planning.partitions import Partition, read_partitions
from app.settings import Settings
from app.store.db.connection import Database
from app.store.db.data_version import get_assessment_versions
from app.store.observations.series import SeriesRecord, list_series
from app.store.planning.plan import read_plan, read_timezones
from app.store.sites.sites import read_sites
from app.timeseries.series import Floats

MAX_CACHE_ENTRIES = 256
WARM_INTERVAL_SECONDS = 2

log = logging.getLogger(__name__)


def read_assessment(
    connection: Connection, settings: Settings, now: datetime, cohort: str = ALL_PATIENTS
) -> CapacityAssessment:
    with _lock:
        return _get_state(connection, settings, now).get_assessment(connection, cohort)


def read_training_assessment(
    connection: Connection,
    settings: Settings,
    now: datetime,
    cohort: str,
    sites: Collection[str] | None = None,
) -> CapacityAssessment:
    """Return the same assessment on independent sample paths, for the optimizer to fit.

    It covers at least the site trees of `sites` (None: every site).
    """
    with _lock:
        state = _get_state(connection, settings, now)
    parts = [
        partition.compute_assessment(connection, cohort, is_training=True)
        for partition in state.select_partitions(sites)
    ]
    return state.merge_parts(parts, cohort, DEFAULT_CRITERIA)


def read_overview(
    connection: Connection,
    settings: Settings,
    now: datetime,
    sites: Collection[str] | None = None,
    cohort: str | None = None,
    criteria: RiskCriteria = DEFAULT_CRITERIA,
) -> Overview:
    """Of `sites` and all under them (None: every site). The cohort defaults to the main one."""
    with _lock:
        state = _get_state(connection, settings, now)
        cohort = cohort or next(iter(state.list_cohorts(sites)), ALL_PATIENTS)
        return state.get_overview(
            connection, None if sites is None else frozenset(sites), cohort, criteria
        )


def read_cohorts(
    connection: Connection, settings: Settings, now: datetime, sites: Collection[str] | None = None
) -> list[str]:
    """Return the cohorts with bed occupancy series at `sites`, all patients first."""
    with _lock:
        return _get_state(connection, settings, now).list_cohorts(sites)


def read_series_without_beds(
    connection: Connection, settings: Settings, now: datetime
) -> list[SeriesRecord]:
    """The series to forecast at open sites that count no beds, such as an emergency department."""
    with _lock:
        return _get_state(connection, settings, now).series_without_beds


def warm_cache(database: Database, settings: Settings) -> None:
    """Poll for changes and precompute the overview. Never returns."""
    while True:
        started = time.monotonic()
        try:
            with database.read() as connection:
                read_overview(connection, settings, datetime.now(UTC))
        except Exception:
            log.warning("the overview could not be prepared", exc_info=True)
            time.sleep(60)
        # Sleep four times the elapsed time, which limits the duty cycle to 20%.
        time.sleep(max(WARM_INTERVAL_SECONDS, 4 * (time.monotonic() - started)))


class _AssessmentState:
    """Lazily computed results for one version of the counts, forecasts and plan."""

    def __init__(
        self,
        connection: Connection,
        settings: Settings,
        now: datetime,
        version: Hashable,
        old_partitions: Mapping[str, Partition],
    ) -> None:
        self.version, self.today = version, now.astimezone(settings.zone).date()
        self.series = [record for record in list_series(connection) if record.last_day]
        self.plan = read_plan(connection).apply_to_series({record.key for record in self.series})
        local_days = {
            path: now.astimezone(site.get_timezone(settings)).date()
            for path, site in read_sites(connection).items()
        }
        self.partitioning, partitions = read_partitions(
            connection, self.today, self.series, local_days, self.plan
        )
        self.partitions = {
            name: partition.reuse_results(old_partitions.get(name))
            for name, partition in partitions.items()
        }
        self.sites_by_cohort: dict[str, set[str]] = defaultdict(set)
        for record in self.series:
            if record.key.measure in LEVEL_MEASURES:
                self.sites_by_cohort[record.key.cohort].add(record.key.site)
        self.assessments: dict[str, CapacityAssessment] = {}
        self.overviews = VersionedCache[Overview](MAX_CACHE_ENTRIES)

    @cached_property
    def series_without_beds(self) -> list[SeriesRecord]:
        sites_with_beds = set().union(*self.sites_by_cohort.values())
        return [
            record
            for record in self.series
            if record.is_target
            and record.key.site not in sites_with_beds
            and not self.plan.timeline.is_closed(record.key.site, self.today)
        ]

    def list_cohorts(self, sites: Collection[str] | None) -> list[str]:
        cohorts = [
            cohort
            for cohort, cohort_sites in self.sites_by_cohort.items()
            if any(is_within(site, sites) for site in cohort_sites)
        ]
        return sorted(cohorts, key=lambda cohort: (cohort != ALL_PATIENTS, cohort))

    def select_partitions(self, sites: Collection[str] | None) -> list[Partition]:
        names = self.partitions.keys() if sites is None else map(self.partitioning.get_name, sites)
        return [self.partitions[name] for name in sorted(self.partitions.keys() & names)]

    def merge_parts(
        self, parts: Sequence[CapacityAssessment], cohort: str, criteria: RiskCriteria
    ) -> CapacityAssessment:
        empty = CapacityAssessment(self.today, cohort, self.plan, {}, {}, [])
        return merge_assessments(empty, parts, criteria)

    def get_assessment(self, connection: Connection, cohort: str) -> CapacityAssessment:
        if cohort not in self.sites_by_cohort:
            return assess_capacity({}, self.plan, cohort, self.today)
        if cohort not in self.assessments:
            parts = [
                partition.get_assessment(connection, cohort, DEFAULT_CRITERIA)
                for partition in self.partitions.values()
            ]
            self.assessments[cohort] = self.merge_parts(parts, cohort, DEFAULT_CRITERIA)
        return self.assessments[cohort]

    def get_overview(
        self,
        connection: Connection,
        sites: frozenset[str] | None,
        cohort: str,
        criteria: RiskCriteria,
    ) -> Overview:
        def compute_overview() -> Overview:
            if cohort not in self.sites_by_cohort:
                assessment = self.get_assessment(connection, cohort)
                return build_overview(assessment.apply_criteria(criteria), sites)
            parts = []
            previous: dict[tuple[tuple[str, ...], str], Floats] = {}
            for partition in self.select_partitions(sites):
                parts.append(partition.get_assessment(connection, cohort, criteria))
                previous.update(partition.get_previous_probabilities(connection, cohort))
            return build_overview(self.merge_parts(parts, cohort, criteria), sites, previous)

        return self.overviews.get_or_compute((sites, cohort, criteria), None, compute_overview)


_lock = RLock()
_states: WeakKeyDictionary[Engine, _AssessmentState] = WeakKeyDictionary()


def _get_state(connection: Connection, settings: Settings, now: datetime) -> _AssessmentState:
    zones = sorted({settings.timezone, *read_timezones(connection)})
    local_days = tuple(now.astimezone(ZoneInfo(zone)).date() for zone in zones)
    version = get_assessment_versions(connection), local_days
    state = _states.get(connection.engine)
    if state is None or state.version != version:
        old_partitions = state.partitions if state else {}
        state = _AssessmentState(connection, settings, now, version, old_partitions)
        _states[connection.engine] = state
    return state
