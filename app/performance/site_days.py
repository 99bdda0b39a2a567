"""Each site's counts and staffed beds on a range of days."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from app.core.series_key import (
    BOARDERS,
    DEMAND_MEASURES,
    PEAK_CENSUS,
    SITE_SEPARATOR,
    SeriesKey,
    get_parent_path,
)
from app.planning.capacity import Plan
from app.timeseries.series import Floats, History, Ordinals

# A site is the sum of its units on a day when the two counts differ by at most this fraction.
SUM_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class SiteDays:
    """Every array has a value for each of `days`, which are consecutive. NaN means unknown."""

    key: SeriesKey
    days: Ordinals
    counts: Mapping[str, Floats]
    """By measure. Only `key.measure` may be weekly."""
    beds: Floats
    is_weekly: bool = False
    is_total: bool = False
    """Whether it is the sum of its units on most days."""

    @property
    def census(self) -> Floats:
        return self.get_counts(self.key.measure)

    @property
    def patients(self) -> Floats:
        """Demand as the outlook defines it, with the peak and boarders if the site counts them."""
        return self.compute_patients(
            [name for name in DEMAND_MEASURES if np.isfinite(self.get_counts(name)).any()]
        )

    def get_counts(self, measure: str) -> Floats:
        return self.counts.get(measure, np.full(len(self.days), np.nan))

    def compute_patients(self, includes: Collection[str]) -> Floats:
        patients = self.census
        if PEAK_CENSUS in includes:
            patients = np.maximum(patients, self.get_counts(PEAK_CENSUS))
        return patients + self.get_counts(BOARDERS) if BOARDERS in includes else patients

    def get_index(self, day: date) -> int:
        return day.toordinal() - int(self.days[0])


def get_full_mask(patients: Floats, beds: Floats) -> NDArray[np.bool_]:
    """False where either is NaN. A unit with no beds and no patients is not full."""
    return patients >= np.maximum(beds, 1)


def to_optional(value: float, digits: int = 3) -> float | None:
    return round(float(value), digits) if np.isfinite(value) else None


def build_site_days(
    histories: Iterable[History],
    weekly_keys: Collection[SeriesKey],
    measure: str,
    plan: Plan,
    days: Ordinals,
) -> dict[str, SiteDays]:
    """Return each site that has `measure`, parents first. `histories` are of one cohort."""
    counts: dict[str, dict[str, Floats]] = defaultdict(dict)
    keys = []
    for history in histories:
        if history.key.measure == measure:
            keys.append(history.key)
        elif history.key in weekly_keys:
            continue
        is_latest = np.diff(history.days, append=0) != 0
        values = np.full(len(days), np.nan)
        values[history.days[is_latest] - days[0]] = history.values[is_latest]
        counts[history.key.site][history.key.measure] = values
    children: dict[str, list[SiteDays]] = defaultdict(list)
    by_site = {}
    for key in sorted(keys, key=lambda key: key.site.split(SITE_SEPARATOR), reverse=True):
        beds, is_total = plan.get_beds(key, days), False
        if units := children[key.site]:
            beds, is_total = _limit_total_beds(counts[key.site][measure], beds, units)
        site_days = SiteDays(key, days, counts[key.site], beds, key in weekly_keys, is_total)
        by_site[key.site] = site_days
        children[get_parent_path(key.site)].append(site_days)
    return dict(reversed(by_site.items()))


def _limit_total_beds(census: Floats, beds: Floats, units: list[SiteDays]) -> tuple[Floats, bool]:
    """Cap `beds` at the sum of the units' beds, on days when the units account for `census`."""
    unit_census = np.array([unit.census for unit in units])
    unit_beds = np.array([unit.beds for unit in units])
    is_excluded = np.isnan(unit_census) | ((unit_census == 0) & np.isnan(unit_beds))
    is_sum = np.abs(np.nansum(unit_census, axis=0) - census) <= SUM_TOLERANCE * census
    is_sum &= ~is_excluded.all(axis=0)
    is_total = bool(2 * is_sum.sum() > np.isfinite(census).sum())
    if is_total:
        # On a day without a count, such as a future one, only idle units are excluded.
        is_idle = ~(unit_census > 0).any(axis=1, keepdims=True) & np.isnan(unit_beds)
        is_excluded = np.where(np.isnan(census), is_idle, is_excluded)
        is_sum |= np.isnan(census) & ~is_excluded.all(axis=0)
    summed_beds = np.where(is_excluded, 0, unit_beds).sum(axis=0)
    return np.where(is_sum, np.fmin(beds, summed_beds), beds), is_total
