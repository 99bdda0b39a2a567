"""Nurses needed against the roster, for the staffing page, its workbook and the API."""

from collections.abc import Collection
from datetime import date, datetime, timedelta

from sqlalchemy import Connection

from app.core.series_key import ALL_PATIENTS, SeriesKey, get_lineage, is_within
from app.planning.demand import Demand
from app.planning.roster import StaffedUnit, StaffingReport, compute_shift_requirements
from app.planning.staffing import get_nurse_ratio, list_leaf_keys
from app.services.accounts.principal import Principal
from app.services.accounts.site_access import get_accessible_site
from app.services.planning.assessment import read_assessment, read_overview
from app.services.planning.long_range import MAX_UNITS, read_long_range_demands
from app.settings import Settings
from app.store.planning import rosters as roster_store

MAX_STAFFING_DAYS = 84
DEFAULT_COVER = 0.9


def read_staffing(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    now: datetime,
    site: str | None = None,
    day_count: int = 14,
    cover: float = DEFAULT_COVER,
) -> StaffingReport:
    """Return every unit's shifts for `day_count` days from today. Adopted plans are included."""
    sites = [get_accessible_site(connection, principal, site).path] if site else principal.sites
    cohort = read_overview(connection, settings, now, sites).cohort
    assessment = read_assessment(connection, settings, now, cohort)
    days = [assessment.today + timedelta(offset) for offset in range(day_count)]
    ratios = {
        key: get_nurse_ratio(assessment.plan, key)
        for key in list_leaf_keys(assessment, "census")
        if is_within(key.site, sites)
    }
    long_range: dict[SeriesKey, Demand] = {}
    extended = [
        key.site
        for key, ratio in ratios.items()
        if ratio and (demand := assessment.demands[key]).is_current
        if demand.days[-1] < days[-1].toordinal()
    ]
    # Units are read one at a time where a whole top site would have too many.
    roots = {get_lineage(path)[-1] for path in extended}
    is_whole = sites is None and len(ratios) <= MAX_UNITS
    for path in roots if is_whole else extended:
        long_range |= read_long_range_demands(connection, settings, now, path, cohort)
    units = [
        StaffedUnit(key.site, ratio, demand, long_range.get(key), change_day)
        for key, ratio in ratios.items()
        if (demand := assessment.demands[key]).latest
        for change_day in [assessment.plan.timeline.get_next_change(key.site, demand.latest.day)]
    ]
    roster = read_roster(connection, sites, days[0], days[-1])
    agency_rates = roster_store.read_agency_rates(connection)
    warnings = [warning.message for unit in units for warning in unit.demand.warnings]
    if cohort != ALL_PATIENTS:
        warnings.append(
            "Only one cohort of patients is counted, so other patients need nurses too."
        )
    return StaffingReport(
        days,
        cover,
        compute_shift_requirements(units, days, cover, roster, agency_rates),
        list(dict.fromkeys(warnings)),
        sorted(key.site for key, ratio in ratios.items() if not ratio),
        {path: cost for path, cost in agency_rates.items() if principal.can_access_site(path)},
    )


def read_roster(
    connection: Connection, sites: Collection[str] | None, first_day: date, last_day: date
) -> dict[tuple[str, date, str], float]:
    """Return the nurses rostered by site, day and shift within `sites`, past days included."""
    roster = roster_store.read_roster(connection, first_day, last_day)
    return {key: count for key, count in roster.items() if is_within(key[0], sites)}
