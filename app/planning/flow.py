"""Estimates of a unit's admissions, elective cases and lengths of stay."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.timeseries.calendar import to_weekdays
from app.timeseries.series import DAILY, Floats, Series

FLOW_DAYS, MIN_FLOW_DAYS = 56, 14
STAY_DAYS, MIN_STAY_COUNT = 182, 30


class PatientFlow(NamedTuple):
    """Estimates from a site's recent counts and stays. None where the data is insufficient."""

    stay_nights: float | None = None
    electives: Floats | None = None
    """The mean for each day of the week, Monday first."""
    admissions_per_day: float | None = None
    survival: Floats | None = None
    """From stored stays: the fraction of arrivals in a bed on their first night, second, ..."""
    elective_survival: Floats | None = None
    bookings: Mapping[date, int] | None = None
    """Elective cases on each day that has a list, with adopted moves applied."""

    def get_elective_cases(self, day: date) -> int | None:
        """Return the cases booked for `day`, or else the usual number on its weekday."""
        if self.bookings and day in self.bookings:
            return self.bookings[day]
        return None if self.electives is None else int(self.electives[day.weekday()])

    def list_operating_days(self, days: Sequence[date]) -> list[date]:
        """Return the days that can take more cases: those with at least half of a typical list."""
        cases = {day: self.get_elective_cases(day) or 0 for day in days}
        typical = np.quantile(list(cases.values()), 0.75)
        return [day for day in days if cases[day] >= max(typical / 2, 1)]


def estimate_flow(
    census: Series, admissions: Series | None, electives: Series | None, today: date
) -> PatientFlow:
    """The average stay is the census over the admissions of a day (Little's law)."""
    days = today.toordinal() - np.arange(FLOW_DAYS)
    stay, by_weekday, admissions_per_day = None, None, None
    if admissions and admissions.step == census.step == DAILY:
        pairs = np.array([census.get_values_at(days), admissions.get_values_at(days)])
        nights, admitted = pairs[:, np.isfinite(pairs).all(axis=0)]
        if len(nights) >= MIN_FLOW_DAYS and admitted.sum() >= MIN_FLOW_DAYS and nights.any():
            stay, admissions_per_day = float(nights.sum() / admitted.sum()), float(admitted.mean())
    if electives and electives.step == DAILY:
        counts = electives.get_values_at(days)
        is_observed = np.isfinite(counts)
        if is_observed.sum() >= MIN_FLOW_DAYS:
            weekday = to_weekdays(days[is_observed])
            day_counts = np.bincount(weekday, minlength=7).clip(1)
            by_weekday = np.bincount(weekday, counts[is_observed], minlength=7) / day_counts
    return PatientFlow(stay, by_weekday, admissions_per_day)


def estimate_survival(nights: NDArray[np.integer], has_ended: NDArray[np.bool_]) -> Floats | None:
    """Return the Kaplan-Meier estimate of P(stay > k nights), or None for too few ended stays.

    For a stay that has not ended, `nights` is the number so far.
    """
    if has_ended.sum() < MIN_STAY_COUNT:
        return None
    length = int(nights.max()) + 1
    ended = np.bincount(nights[has_ended], minlength=length)
    at_risk = np.bincount(nights, minlength=length)[::-1].cumsum()[::-1]
    return np.cumprod(1 - ended / at_risk)


def build_geometric_survival(stay_nights: float) -> Floats:
    """For a mean below one night, only that fraction of arrivals is in the census."""
    return min(stay_nights, 1) * get_retention_rate(stay_nights) ** np.arange(STAY_DAYS)


def get_retention_rate(stay_nights: float) -> float:
    return 1 - 1 / max(stay_nights, 1)


class StayEstimate(NamedTuple):
    survival: Floats
    description: str


def select_stay(
    flow: PatientFlow, entered_nights: float | None, is_elective: bool
) -> StayEstimate | None:
    """Return the most specific length of stay that is known."""
    if entered_nights:
        description = f"{entered_nights:g} nights on average, as entered"
        return StayEstimate(build_geometric_survival(entered_nights), description)
    if is_elective and flow.elective_survival is not None:
        description = f"{flow.elective_survival.sum():.1f} nights on average, from elective stays"
        return StayEstimate(flow.elective_survival, description)
    if flow.survival is not None:
        description = f"{flow.survival.sum():.1f} nights on average, from the unit's stays"
        return StayEstimate(flow.survival, description)
    if flow.stay_nights:
        description = f"{flow.stay_nights:.1f} nights, the average of all the unit's patients"
        return StayEstimate(build_geometric_survival(flow.stay_nights), description)
    return None
