"""Staffed beds over time, named thresholds, bed pools and nurse ratios."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple

import numpy as np

from app.core.series_key import ALL_PATIENTS, SITE_SEPARATOR, SeriesKey, get_lineage
from app.timeseries.series import Floats, Ordinals
from app.timeseries.site_lifecycle import EMPTY_LIFECYCLE, SiteLifecycle

STAFFED_BEDS = "Staffed beds"
MAX_BEDS = 1_000_000
MAX_THRESHOLD_NAME, MAX_THRESHOLD_PERCENT = 40, 300

type Schedule = Sequence[tuple[date, int | None]]
"""Staffed beds from each day until the next entry, in order. None means no figure."""


class Threshold(NamedTuple):
    """A warning level: a percentage of staffed beds, or a number of patients."""

    name: str
    percent: float | None = None
    patients: int | None = None


class Pool(NamedTuple):
    """Units whose beds are interchangeable."""

    name: str
    sites: tuple[str, ...]

    @property
    def common_ancestor(self) -> str:
        """The lowest common ancestor of `sites`, or "" if there is none."""
        common_ancestors = set.intersection(*(set(get_lineage(site)) for site in self.sites))
        return max(common_ancestors, key=len, default="")


@dataclass(frozen=True)
class Plan:
    """The capacity configuration that planners have entered."""

    schedules: Mapping[SeriesKey, Schedule] = field(default_factory=dict)
    thresholds: Mapping[tuple[str, str], Sequence[Threshold]] = field(default_factory=dict)
    """By site and measure."""
    pools: Sequence[Pool] = ()
    patients_per_nurse: Mapping[str, float] = field(default_factory=dict)
    timeline: SiteLifecycle = EMPTY_LIFECYCLE
    components: Mapping[SeriesKey, Sequence[SeriesKey]] = field(default_factory=dict)
    """For each total, the series that add up to it, and whose beds therefore do."""
    fallback_keys: frozenset[SeriesKey] = frozenset()
    """Cohort series that fall back to the bed schedule of all patients."""
    root_site: str = ""
    """The top site, if there is only one."""

    def format_site_label(self, site: str) -> str:
        return site.removeprefix(f"{self.root_site}{SITE_SEPARATOR}")

    def get_beds(self, key: SeriesKey, days: Ordinals) -> Floats:
        """Return beds by day, NaN where unset. A total is capped at the sum of its components."""
        beds = get_beds_by_day(self.schedules.get(key, ()), days)
        if parts := self.components.get(key):
            beds = np.fmin(beds, np.sum([self.get_beds(part, days) for part in parts], axis=0))
        if not self.timeline.list_boundaries(key.site):
            return beds
        opened = self.timeline.opened.get(key.site, date.min).toordinal()
        is_closed = self.timeline.get_closed_mask(key.site, days)
        return np.where(is_closed | ((days < opened) & np.isnan(beds)), 0, beds)

    def get_threshold_levels(self, key: SeriesKey, beds: Floats) -> dict[str, Floats]:
        """Each named threshold in patients."""
        return {
            name: np.ceil(beds * percent / 100 - 1e-9)
            if percent
            else np.full(len(beds), patients, float)
            for name, percent, patients in self.get_thresholds(key.site, key.measure)
        }

    def get_thresholds(self, site: str, measure: str) -> list[Threshold]:
        """A site without thresholds inherits the percentage thresholds of its nearest ancestor."""
        for ancestor in get_lineage(site):
            if site_thresholds := self.thresholds.get((ancestor, measure)):
                return [
                    threshold
                    for threshold in site_thresholds
                    if threshold.percent or ancestor == site
                ]
        return []

    def apply_to_series(self, series: Collection[SeriesKey]) -> Plan:
        """Where a site has only a cohort's series, use the site's all-patients schedule for it."""
        fallback_schedules = {
            key: self.schedules[all_patients_key]
            for key in series
            if (all_patients_key := key._replace(cohort=ALL_PATIENTS)) in self.schedules
            and all_patients_key not in series
            and key not in self.schedules
        }
        roots = {get_lineage(key.site)[-1] for key in series}
        return replace(
            self,
            schedules={**self.schedules, **fallback_schedules},
            fallback_keys=frozenset(fallback_schedules),
            root_site=roots.pop() if len(roots) == 1 else "",
        )


def get_beds_by_day(schedule: Schedule, days: Ordinals) -> Floats:
    starts = np.array([day.toordinal() for day, _ in schedule])
    return np.array([np.nan, *(beds for _, beds in schedule)], float)[
        starts.searchsorted(days, "right")
    ]


def get_beds_on_day(schedule: Schedule, day: date) -> int | None:
    return next((beds for start, beds in reversed(schedule) if start <= day), None)


def adjust_schedule(
    schedule: Schedule, bed_delta: int, start: date, stop: date | None = None
) -> Schedule:
    """Add `bed_delta` beds from `start` up to but excluding `stop`, with a minimum of zero."""
    days = sorted({start, *([stop] if stop else []), *(day for day, _ in schedule)})
    return [
        (day, None)
        if (beds := get_beds_on_day(schedule, day)) is None
        else (day, max(beds + bed_delta * (start <= day < (stop or date.max)), 0))
        for day in days
        if schedule and day >= schedule[0][0]
    ]
