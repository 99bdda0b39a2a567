"""Monthly figures from counts, and from stays where a hospital has them."""

from datetime import date, datetime
from typing import NamedTuple
from weakref import WeakKeyDictionary

import pandas as pd
from sqlalchemy import Connection, Engine

from app.core.series_key import ALL_PATIENTS, get_lineage, is_within
from app.patients.counts import iter_hospitals
from app.patients.records import Records
from app.performance.months import SiteMonth, compute_site_months
from app.performance.stays import StayFigures, compute_stay_figures
from app.runtime.cache import VersionedCache
from app.services.ingestion.stay_counts import get_census_clock, get_first_retained_day
from app.services.performance.scope import Scope, read_site_days
from app.settings import Settings
from app.store.db.data_version import get_assessment_versions
from app.store.patients import records as record_store
from app.store.sites.sites import Site, read_sites

MAX_CACHED_HOSPITALS = 200

_caches: WeakKeyDictionary[Engine, VersionedCache[StayFigures]] = WeakKeyDictionary()


class MonthlyReport(NamedTuple):
    rows: list[SiteMonth]
    stay_hospitals: list[str]


def read_months(
    connection: Connection,
    settings: Settings,
    now: datetime,
    scope: Scope,
    month_count: int = 12,
    end: date | None = None,
) -> MonthlyReport:
    """Return `month_count` months through that of `end`, by default that of the last count."""
    last_month = pd.Period(end or scope.last_day, "M")
    first_day = (last_month - (month_count - 1)).start_time.date()
    sites = read_site_days(connection, scope, first_day, last_month.end_time.date())
    stay_sites = record_store.list_stay_sites(connection) if scope.measure == "census" else {}
    ancestors = {path for site in sites for path in get_lineage(site)}
    figures: StayFigures = {}
    hospitals = []
    for path, site in read_sites(connection).items():
        stay_site = stay_sites.get(site.id)
        if not (stay_site and path in ancestors):
            continue
        # One cohort only: the difference between two could describe one patient.
        if scope.cohort == ALL_PATIENTS or stay_site.cohorts == [scope.cohort]:
            hospitals.append(path)
            figures |= _read_stay_figures(connection, settings, now, site, stay_site)
    figures = {key: ratios for key, ratios in figures.items() if is_within(key[0], scope.roots)}
    return MonthlyReport(compute_site_months(sites, figures, hospitals), hospitals)


def _read_stay_figures(
    connection: Connection,
    settings: Settings,
    now: datetime,
    site: Site,
    stay_site: record_store.StaySite,
) -> StayFigures:
    clock, first_day = get_census_clock(site, settings), get_first_retained_day(stay_site)

    def compute_figures() -> StayFigures:
        records = Records(record_store.read_table(connection, "stays", site))
        hospital = next(iter_hospitals(records, lambda _: clock, now), None)
        return compute_stay_figures(hospital, first_day) if hospital else {}

    cache = _caches.setdefault(connection.engine, VersionedCache(MAX_CACHED_HOSPITALS))
    version = (get_assessment_versions(connection), clock, first_day, now.date())
    return cache.get_or_compute(site.path, version, compute_figures)
