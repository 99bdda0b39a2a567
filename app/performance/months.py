"""Occupancy, nights full, flows and stay figures by site and month."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import date
from typing import NamedTuple

import numpy as np

from app.core.series_key import get_parent_path, is_within
from app.forecasting.models.patient_forest.anonymity import MIN_GROUP_SIZE
from app.patients.census_clock import to_dates
from app.performance.site_days import SiteDays, get_full_mask, to_optional
from app.performance.stays import STAY_FIGURES, Ratio, StayFigures
from app.planning.flow import MIN_FLOW_DAYS
from app.timeseries.series import Floats


class SiteMonth(NamedTuple):
    site: str
    month: date
    nights_counted: int
    mean_census: float | None
    nights_with_beds: int
    occupancy: float | None
    nights_full: int | None
    admissions: float | None
    discharges: float | None
    length_of_stay: float | None
    is_stay_estimated: bool
    long_stay_patients: float | None
    discharged_before_noon: float | None
    suppressed: list[str]


def compute_site_months(
    sites: Mapping[str, SiteDays], stays: StayFigures, stay_hospitals: Collection[str]
) -> list[SiteMonth]:
    """Return a row for each site and month with a count. `sites` has parents first."""
    stays = _add_parent_figures(sites, stays)
    return [
        row
        for site, site_days in sites.items()
        for row in _iter_months(site_days, stays, is_within(site, stay_hospitals))
    ]


def _add_parent_figures(sites: Mapping[str, SiteDays], stays: StayFigures) -> StayFigures:
    """A total without stays of its own has each figure that all of its parts have."""
    stays, months = dict(stays), {month for _, month in stays}
    children = defaultdict(list)
    for site in reversed(list(sites)):
        children[get_parent_path(site)].append(site)
        for month in months if sites[site].is_total else ():
            parts = [stays.get((child, month), {}) for child in children[site]]
            if (site, month) in stays or not all(parts):
                continue
            stays[site, month] = {
                name: _add_ratios(name, [part[name] for part in parts])
                for name in STAY_FIGURES
                if all(name in part for part in parts)
            }
    return stays


def _add_ratios(name: str, ratios: list[Ratio]) -> Ratio:
    if name == "long_stay_patients":
        return Ratio(sum(numerator / denominator for numerator, denominator in ratios), 1)
    return Ratio(*np.sum(ratios, axis=0))


def _iter_months(site: SiteDays, stays: StayFigures, has_stays: bool) -> Iterator[SiteMonth]:
    months = to_dates(site.days).astype("datetime64[M]")
    table = np.array([site.census, site.beds, *map(site.get_counts, ("admissions", "discharges"))])
    for month in np.unique(months[np.isfinite(site.census)]):
        mask = (months == month) & np.isfinite(site.census)
        census, beds, admissions, discharges = table[:, mask]
        has_beds = np.isfinite(beds)
        bed_nights = beds[has_beds].sum()
        figures = {
            name: to_optional(numerator / denominator)
            for name, (numerator, denominator) in stays.get(
                (site.key.site, month.item()), {}
            ).items()
        }
        estimate = None if has_stays or figures else _estimate_stay(census, admissions)
        can_count_full = has_beds.any() and not site.is_weekly
        yield SiteMonth(
            site.key.site,
            month.item(),
            len(census),
            to_optional(census.mean()),
            int(has_beds.sum()),
            to_optional(census[has_beds].sum() / bed_nights, 4) if bed_nights else None,
            int(get_full_mask(census, beds).sum()) if can_count_full else None,
            None if site.is_weekly else to_optional(admissions.sum()),
            None if site.is_weekly else to_optional(discharges.sum()),
            figures.get("length_of_stay", estimate),
            estimate is not None,
            figures.get("long_stay_patients"),
            figures.get("discharged_before_noon"),
            [name for name, value in figures.items() if value is None],
        )


def _estimate_stay(census: Floats, admissions: Floats) -> float | None:
    """Return patient nights over admissions (Little's law)."""
    mask = np.isfinite(admissions)
    if mask.sum() < MIN_FLOW_DAYS or admissions[mask].sum() < MIN_GROUP_SIZE:
        return None
    return to_optional(float(census[mask].sum() / admissions[mask].sum()))
