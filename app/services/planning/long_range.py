"""Long-range sample paths of each unit, fitted on first use and cached until the data changes.

A fit takes tens of milliseconds, so there is no scheduled run and nothing is stored.
"""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import partial
from threading import RLock
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from sqlalchemy import Connection, Engine

from app.core import formatting
from app.core.errors import InputError, ModelFitError
from app.core.series_key import (
    ALL_PATIENTS,
    BOARDERS,
    PEAK_CENSUS,
    SeriesKey,
    get_lineage,
    get_parent_path,
)
from app.forecasting.forecast import LEVELS
from app.forecasting.long_range.model import Location, LongRangeFit, fit_long_range, fit_sibling
from app.forecasting.long_range.paths import continue_outlook, draw_paths, estimate_correlation
from app.planning.assessment import CapacityAssessment
from app.planning.bed_plan.units import (
    HORIZON_DAYS,
    UnitDemand,
    add_shared_boarders,
    add_supplement,
    mask_reduced_capacity,
)
from app.planning.capacity import Plan
from app.planning.data_warnings import WarningKind
from app.planning.demand import DatedCount, Demand, round_patients
from app.runtime.cache import VersionedCache
from app.services.planning.assessment import read_assessment
from app.settings import Settings
from app.settings.hemisphere import find_hemisphere
from app.store.db.data_version import get_assessment_versions
from app.store.observations.observations import read_histories
from app.store.observations.series import SeriesRecord, list_series
from app.store.sites.sites import Site, read_sites
from app.timeseries.frequency import is_historical
from app.timeseries.series import DAILY, Series

MAX_UNITS = 200
MAX_SIBLINGS = 40
_DOUBTFUL_COUNT_KINDS = (WarningKind.FALLEN, WarningKind.FROZEN, WarningKind.RUNNING_TOTAL)
# Units replace their parent when their counts add up to at least this fraction of its count.
_MIN_COVERED_FRACTION = 0.85


class UnitHistory(NamedTuple):
    census: Series
    demand: Series
    includes: frozenset[str]


@dataclass(frozen=True)
class SiteDemand:
    units: list[UnitDemand]
    excluded: dict[str, str]
    """The reason for each unit that has no forecast."""
    warnings: list[str]
    """About counts that look wrong."""
    plan: Plan
    location: Location


def read_site_demand(
    connection: Connection, settings: Settings, now: datetime, key: SeriesKey
) -> SiteDemand:
    """Forecast the units under `key.site`, or the site as a whole if only it has beds."""
    return _read_units(connection, settings, now, key, for_staffing=False)


def read_long_range_demands(
    connection: Connection,
    settings: Settings,
    now: datetime,
    site: str,
    cohort: str = ALL_PATIENTS,
    measure: str = "census",
) -> dict[SeriesKey, Demand]:
    """Return the demand of each unit under `site` with current counts. Checks no permissions."""
    key = SeriesKey(site, cohort, measure)
    return {
        unit.key: Demand(
            unit.days,
            round_patients(unit.paths),
            DatedCount(float(unit.census.values[-1]), unit.census.last_day),
            today,
            includes=unit.includes,
        )
        for unit in _read_units(connection, settings, now, key, for_staffing=True).units
        for today in [date.fromordinal(unit.days[0])]
        if not is_historical(unit.census.last_day, DAILY, today)
    }


def get_location(site: Site, settings: Settings) -> Location:
    country = site.country or settings.country
    return Location(country, find_hemisphere(country, site.get_timezone(settings).key))


class UnitForecaster:
    """Fits units on the counts that were known on `origin`, sharing shapes between siblings."""

    def __init__(
        self, connection: Connection, settings: Settings, plan: Plan, origin: date
    ) -> None:
        self._connection, self._settings, self._plan, self._origin = (
            connection,
            settings,
            plan,
            origin,
        )
        self._sites = read_sites(connection)
        self.records = {record.key: record for record in list_series(connection) if record.last_day}
        self._histories: dict[SeriesKey, UnitHistory | None] = {}
        self._siblings: dict[SeriesKey, dict[SeriesKey, LongRangeFit]] = {}

    def fit_unit(self, key: SeriesKey) -> tuple[UnitHistory, LongRangeFit, float]:
        """Return the history, the fit and the correlation with siblings. Raises ModelFitError."""
        siblings = self._fit_siblings(key._replace(site=get_parent_path(key.site)))
        history = self.read_history(key)
        gap_days = (self._origin - history.demand.last_day).days
        if gap_days > HORIZON_DAYS:
            raise ModelFitError(
                f"Its counts ended on {formatting.format_day(history.demand.last_day)}."
            )
        series, location, breaks = self._build_inputs(history)
        shapes = [fit.shape for other_key, fit in siblings.items() if other_key != key]
        fit = fit_long_range(series, gap_days + HORIZON_DAYS, location, breaks, shapes)
        return history, fit, estimate_correlation(list(siblings.values()))

    def read_history(self, key: SeriesKey) -> UnitHistory:
        self._load_histories([key])
        if history := self._histories[key]:
            return history
        raise ModelFitError("It has no counts before today.")

    def _fit_siblings(self, parent: SeriesKey) -> dict[SeriesKey, LongRangeFit]:
        if parent not in self._siblings:
            keys = [
                key
                for key in self.records
                if key._replace(site=get_parent_path(key.site)) == parent
            ]
            keys = keys[:MAX_SIBLINGS] if len(keys) > 1 else []
            self._load_histories(keys)
            self._siblings[parent] = fits = {}
            for key in keys:
                if history := self._histories[key]:
                    with suppress(ModelFitError):
                        fits[key] = fit_sibling(*self._build_inputs(history))
        return self._siblings[parent]

    def _build_inputs(self, history: UnitHistory) -> tuple[Series, Location, tuple[date, ...]]:
        series, site = history.demand, history.demand.key.site
        breaks = self._plan.timeline.breaks.get(site, ())
        return (
            mask_reduced_capacity(series, self._plan.get_beds(series.key, series.ordinals)),
            get_location(self._sites[site], self._settings),
            tuple(day for day in breaks if series.start < day <= series.last_day),
        )

    def _load_histories(self, keys: Collection[SeriesKey]) -> None:
        keys = [key for key in keys if key not in self._histories]
        records = [
            record
            for key in keys
            for measure in (key.measure, *(PEAK_CENSUS, BOARDERS) * (key.measure == "census"))
            if (record := self.records.get(key._replace(measure=measure)))
        ]
        last_day = self._origin - timedelta(1)
        loaded = {
            history.key: history.filter_until(last_day, self._origin).to_latest_series()
            for history in (read_histories(self._connection, records) if records else ())
        }
        for key in keys:
            census = loaded.get(key)
            self._histories[key] = UnitHistory(census, census, frozenset()) if census else None
            if key.measure != "census":
                continue
            for measure, subtract in ((PEAK_CENSUS, census), (BOARDERS, None)):
                history, supplement = (
                    self._histories[key],
                    loaded.get(key._replace(measure=measure)),
                )
                if (
                    history
                    and supplement
                    and (demand := add_supplement(history.demand, supplement, subtract))
                ):
                    self._histories[key] = UnitHistory(
                        history.census, demand, history.includes | {measure}
                    )


def select_units(
    records: Collection[SeriesRecord],
    plan: Plan,
    key: SeriesKey,
    today: date,
    for_staffing: bool,
) -> list[SeriesKey]:
    """Return the lowest open series under `key` that together count its patients.

    Unless `for_staffing`, a site is kept whole when it has beds and its units have none.
    """
    by_site = {
        record.key.site: record
        for record in records
        if record.key[1:] == key[1:] and key.site in get_lineage(record.key.site)
    }
    children = defaultdict(list)
    for site in sorted({ancestor for path in by_site for ancestor in get_lineage(path)}):
        children[get_parent_path(site)].append(site)

    def collect_records(site: str) -> list[SeriesRecord]:
        if all(
            plan.timeline.is_closed(site, day) for day in (today, today + timedelta(HORIZON_DAYS))
        ):
            return []
        parts = [record for child in children[site] for record in collect_records(child)]
        own = by_site.get(site)
        if own is None or not parts:
            return [own] if own else parts
        has_only_own_beds = own.key in plan.schedules and not any(
            part.key in plan.schedules for part in parts
        )
        covered = sum(part.last_value or 0 for part in parts)
        is_covered = own.is_sum or covered >= _MIN_COVERED_FRACTION * (own.last_value or 0)
        return parts if is_covered and (for_staffing or not has_only_own_beds) else [own]

    keys = [record.key for record in collect_records(key.site)]
    if len(keys) > MAX_UNITS:
        raise InputError(
            f"{key.site} has {len(keys)} units, and a plan holds {MAX_UNITS}. Choose a hospital."
        )
    return keys


_lock = RLock()
_caches: WeakKeyDictionary[Engine, VersionedCache[UnitDemand | str]] = WeakKeyDictionary()


def _read_units(
    connection: Connection, settings: Settings, now: datetime, key: SeriesKey, for_staffing: bool
) -> SiteDemand:
    version = get_assessment_versions(connection)
    assessment = read_assessment(connection, settings, now, key.cohort)
    plan, today = assessment.plan, assessment.today
    forecaster = UnitForecaster(connection, settings, plan, today)
    keys = select_units(forecaster.records.values(), plan, key, today, for_staffing)
    with _lock:
        cache = _caches.setdefault(connection.engine, VersionedCache(2 * MAX_UNITS))

        def get_demand(series_key: SeriesKey) -> UnitDemand | str:
            compute = partial(_forecast_unit, forecaster, assessment, series_key)
            return cache.get_or_compute(series_key, (version, today), compute)

        results = {unit_key: get_demand(unit_key) for unit_key in keys}
        units = [result for result in results.values() if not isinstance(result, str)]
        for index, unit in enumerate(() if for_staffing else units):
            if ward_keys := _list_wards_sharing_boarders(forecaster.records, unit.key):
                hospital_key = SeriesKey(get_parent_path(unit.key.site), key.cohort, BOARDERS)
                boarders = get_demand(hospital_key)
                wards = [ward for ward in map(get_demand, ward_keys) if not isinstance(ward, str)]
                if not isinstance(boarders, str):
                    units[index] = add_shared_boarders(unit, boarders, wards)
    excluded = {key.site: result for key, result in results.items() if isinstance(result, str)}
    warnings = [
        warning.message
        for unit in units
        if unit.key in assessment.demands
        for warning in assessment.demands[unit.key].warnings
        if warning.kind in _DOUBTFUL_COUNT_KINDS
    ]
    location = get_location(read_sites(connection)[key.site], settings)
    return SiteDemand(units, excluded, warnings, plan, location)


def _list_wards_sharing_boarders(records: Collection[SeriesKey], key: SeriesKey) -> list[SeriesKey]:
    """Return `key` and its siblings if only their parent counts boarders, else an empty list."""
    parent = get_parent_path(key.site)
    if key.measure != "census" or SeriesKey(parent, key.cohort, BOARDERS) not in records:
        return []
    wards = [
        other for other in records if other[1:] == key[1:] and get_parent_path(other.site) == parent
    ]
    return [] if any(ward._replace(measure=BOARDERS) in records for ward in wards) else wards


def _forecast_unit(
    forecaster: UnitForecaster, assessment: CapacityAssessment, key: SeriesKey
) -> UnitDemand | str:
    """Return the unit's demand, or the reason why it has none."""
    try:
        history, fit, correlation = forecaster.fit_unit(key)
    except ModelFitError as error:
        return str(error)
    days, quantiles = fit.days[-HORIZON_DAYS - 1 :], fit.quantiles[-HORIZON_DAYS - 1 :]
    outlook = assessment.demands.get(key)
    if outlook and outlook.is_current:
        outlook_quantiles = np.quantile(outlook.patients, LEVELS, axis=1).T
        quantiles = continue_outlook(days, quantiles, outlook.days, outlook_quantiles)
    paths = draw_paths(fit, days, quantiles, repr(key), correlation)
    return UnitDemand(key, history.census, history.demand, history.includes, days, paths, fit.notes)
