"""The sites that a performance request covers, and their counts and beds."""

from collections.abc import Collection, Sequence
from datetime import date, datetime
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from app.core.errors import InputError
from app.core.series_key import (
    ALL_PATIENTS,
    DEMAND_MEASURES,
    LEVEL_MEASURES,
    SeriesKey,
    is_within,
)
from app.performance.site_days import SiteDays, build_site_days
from app.planning.actions import apply_actions
from app.planning.capacity import Plan
from app.planning.changes import BED_ACTIONS
from app.services.accounts.principal import Principal
from app.services.accounts.site_access import get_accessible_site
from app.settings import Settings
from app.store.observations.observations import read_histories
from app.store.observations.series import SeriesRecord, list_series, list_series_within
from app.store.planning.adopted_plans import read_adopted_plans
from app.store.planning.plan import read_plan
from app.timeseries.series import DAILY

MAX_SITE_DAYS = 1_000_000
MAX_RANGE_DAYS = 3660
_CENSUS_MEASURES = ("census", "admissions", "discharges", *DEMAND_MEASURES)


class Scope(NamedTuple):
    """Built by `resolve_scope`, which applies the caller's site limits."""

    roots: tuple[str, ...] | None
    cohort: str
    measure: str
    records: Sequence[SeriesRecord]
    plan: Plan
    """Without adopted plans."""
    today: date

    @property
    def sites(self) -> list[str]:
        return [record.key.site for record in self.records if record.key.measure == self.measure]

    @property
    def last_day(self) -> date:
        """The last day with a count, or today if there is none."""
        days = (record.last_day for record in self.records if record.key.measure == self.measure)
        return max(filter(None, days), default=self.today)

    def select_sites(self, sites: Collection[str]) -> Scope:
        return self._replace(records=[r for r in self.records if r.key.site in sites])


def resolve_scope(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    now: datetime,
    site: str | None = None,
    cohort: str | None = None,
    measure: str | None = None,
) -> Scope:
    """Cover `site` and the sites under it. `cohort` and `measure` default to the main ones."""
    path = site and get_accessible_site(connection, principal, site).path
    roots = (path,) if path else principal.sites
    records = list_series_within(connection, path) if path else list_series(connection)
    records = [r for r in records if r.last_day and is_within(r.key.site, roots)]
    plan = read_plan(connection).apply_to_series({record.key for record in records})
    levels = [record.key for record in records if record.key.measure in LEVEL_MEASURES]
    cohort = cohort or min(
        (key.cohort for key in levels),
        key=lambda name: (name != ALL_PATIENTS, name),
        default=ALL_PATIENTS,
    )
    measure = measure or min(
        (key.measure for key in levels if key.cohort == cohort),
        key=LEVEL_MEASURES.index,
        default="census",
    )
    measures = _CENSUS_MEASURES if measure == "census" else (measure,)
    records = [
        record
        for record in records
        if record.key.cohort == cohort and record.key.measure in measures
        if record.is_target or record.key.measure not in DEMAND_MEASURES
    ]
    return Scope(roots, cohort, measure, records, plan, now.astimezone(settings.zone).date())


def read_site_days(
    connection: Connection, scope: Scope, start: date, end: date, with_adopted_beds: bool = True
) -> dict[str, SiteDays]:
    """Return the counts and beds from `start` through `end`, parents first."""
    check_day_range(scope, start, end)
    plan = _add_adopted_beds(connection, scope, start) if with_adopted_beds else scope.plan
    return build_site_days(
        read_histories(connection, scope.records, start, end),
        {record.key for record in scope.records if record.step != DAILY},
        scope.measure,
        plan,
        np.arange(start.toordinal(), end.toordinal() + 1),
    )


def check_day_range(scope: Scope, start: date, end: date) -> None:
    day_count = (end - start).days + 1
    if not 1 <= day_count <= MAX_RANGE_DAYS:
        raise InputError(
            f"`end` ({end}) must be on or after `start` ({start}), and within ten years of it."
        )
    if (row_count := day_count * len(scope.sites)) > MAX_SITE_DAYS:
        raise InputError(
            f"That is {row_count:,} site-days, and the limit is {MAX_SITE_DAYS:,}. "
            "Name a `site` or ask for fewer days."
        )


def _add_adopted_beds(connection: Connection, scope: Scope, since: date) -> Plan:
    bed_actions = [
        [action.resolved for action in adopted.actions if action.change.kind in BED_ACTIONS]
        for adopted in read_adopted_plans(connection, since)
        if adopted.cohort == scope.cohort
    ]
    return apply_actions({}, scope.plan, SeriesKey("", scope.cohort, "census"), bed_actions)[1]
