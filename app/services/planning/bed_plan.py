"""The bed plan for a site, with and without a scenario, and its track record."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Engine

from app.core import formatting
from app.core.errors import InputError, ModelFitError
from app.core.series_key import SeriesKey, get_lineage
from app.forecasting.long_range.seasonal_shape import Hemisphere
from app.planning.bed_plan import messages
from app.planning.bed_plan.levers import apply_changes
from app.planning.bed_plan.plan import BedPlan, build_bed_plan
from app.planning.bed_plan.sizing import Costs, Target
from app.planning.bed_plan.track_record import (
    ORIGIN_AGES_DAYS,
    PastForecastScore,
    score_past_forecast,
)
from app.planning.bed_plan.units import UnitDemand
from app.planning.changes import Change
from app.runtime.cache import VersionedCache
from app.services.accounts.principal import Principal
from app.services.accounts.site_access import get_accessible_site
from app.services.planning.flows import read_flows
from app.services.planning.long_range import SiteDemand, UnitForecaster, read_site_demand
from app.settings import Settings
from app.store.db.data_version import get_assessment_versions
from app.store.observations.series import list_series

MAX_TRACK_RECORD_UNITS = 40
MAX_CACHED_RESULTS = 16

_caches: WeakKeyDictionary[Engine, VersionedCache[Any]] = WeakKeyDictionary()


@dataclass(frozen=True)
class BedPlanReport:
    key: SeriesKey
    plan: BedPlan
    units: Sequence[UnitDemand]
    hemisphere: Hemisphere
    changes: list[str]
    """A sentence for each change in the scenario."""
    warnings: list[str]
    assumptions: list[str]

    @property
    def today(self) -> date:
        return date.fromordinal(self.plan.days[0])

    @property
    def headline(self) -> str:
        return messages.build_headline(self.plan)


def list_plannable_sites(
    connection: Connection, principal: Principal, cohort: str, measure: str
) -> list[str]:
    """Return the accessible sites that have such counts, themselves or below them."""
    records = list_series(connection, None, cohort, measure)
    sites = {site for record in records if record.last_day for site in get_lineage(record.key.site)}
    return sorted(filter(principal.can_access_site, sites))


def build_report(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    now: datetime,
    key: SeriesKey,
    changes: Sequence[Change] = (),
    target: Target | None = None,
    costs: Costs | None = None,
) -> BedPlanReport:
    """Raise InputError if no unit of `key.site` can be forecast, or a change is invalid."""
    key, demand = _read_demand(connection, principal, settings, now, key)
    hemisphere = demand.location.hemisphere
    moves_patients = any(change.kind not in ("beds", "replay") for change in changes)
    flows = read_flows(connection, settings, now, key) if moves_patients else {}
    units, plan, descriptions = apply_changes(demand.units, demand.plan, changes, flows)
    build_plan = partial(
        build_bed_plan, key.site, units, plan, target or Target(), costs, hemisphere
    )
    # The version does not cover the flows that a scenario may read.
    bed_plan = (
        build_plan()
        if changes
        else _get_cached(connection, settings, now, (key, target, costs), build_plan)
    )
    return BedPlanReport(
        key,
        bed_plan,
        units,
        hemisphere,
        descriptions,
        [*demand.warnings, *messages.list_warnings(bed_plan, units, demand.excluded, plan)],
        messages.list_assumptions(bed_plan, units, plan, hemisphere),
    )


def compute_track_record(
    connection: Connection, principal: Principal, settings: Settings, now: datetime, key: SeriesKey
) -> list[PastForecastScore]:
    """Forecast each unit again from past quarters, with only what was known then, and score it."""
    key, demand = _read_demand(connection, principal, settings, now, key)
    if len(demand.units) > MAX_TRACK_RECORD_UNITS:
        raise InputError(f"A track record holds {MAX_TRACK_RECORD_UNITS} units. Choose a hospital.")
    return _get_cached(
        connection, settings, now, key, partial(_score_past_forecasts, connection, settings, demand)
    )


def _get_cached[Value](
    connection: Connection,
    settings: Settings,
    now: datetime,
    key: Hashable,
    compute: Callable[[], Value],
) -> Value:
    cache = _caches.setdefault(connection.engine, VersionedCache(MAX_CACHED_RESULTS))
    version = get_assessment_versions(connection), now.astimezone(settings.zone).date()
    return cache.get_or_compute(key, version, compute)


def _score_past_forecasts(
    connection: Connection, settings: Settings, demand: SiteDemand
) -> list[PastForecastScore]:
    last_day = max(unit.history.last_day for unit in demand.units)
    scores = []
    current = UnitForecaster(
        connection, settings, demand.plan, date.fromordinal(demand.units[0].days[0])
    )
    for age in ORIGIN_AGES_DAYS:
        origin = last_day - timedelta(age)
        forecaster = UnitForecaster(connection, settings, demand.plan, origin)
        for unit in demand.units:
            with suppress(ModelFitError):
                past, fit, _ = forecaster.fit_unit(unit.key)
                latest = current.read_history(unit.key)
                # A feed of peaks or boarders that began after `origin` changes what is counted.
                if past.includes in (latest.includes, frozenset()):
                    actual = latest.demand if past.includes else latest.census
                    scores.append(score_past_forecast(actual, origin, fit.days, fit.quantiles))
    return sorted(filter(None, scores))


def _read_demand(
    connection: Connection, principal: Principal, settings: Settings, now: datetime, key: SeriesKey
) -> tuple[SeriesKey, SiteDemand]:
    key = key._replace(site=get_accessible_site(connection, principal, key.site).path)
    demand = read_site_demand(connection, settings, now, key)
    if not demand.units:
        reason = next(
            iter(demand.excluded.values()),
            f"It has no open unit with counts of {formatting.format_measure(key.measure)}.",
        )
        raise InputError(f"There is no bed plan for {key.site}. {reason}")
    return key, demand
