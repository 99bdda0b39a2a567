"""Calendar inputs of the hospital network. None of them identifies the year."""

from functools import cache

import numpy as np

from app.timeseries.calendar import (
    compute_days_from_new_year,
    compute_year_end_effect,
    is_holiday,
    to_weekdays,
)
from app.timeseries.series import Floats, Ordinals

HOLIDAY, YEAR_END, DAYS_FROM_NEW_YEAR, WEEKDAY = range(4)
# The value of `DAYS_FROM_NEW_YEAR` in countries where Christmas is not a public holiday.
_NO_CHRISTMAS = 183
_YEAR_END_CENTRES = np.array([-17, -12, -9, -7.5, -6, -4, -1, 2, 6, 12], np.float32)
_YEAR_END_WIDTHS = np.array([4, 2.5, 1.5, 1.2, 1.5, 2, 2, 2, 3, 5], np.float32)


def build_calendar(country: str | None, days: Ordinals) -> Floats:
    """Return (4, days), indexed by the constants above. Weekdays 5 and 6 are the local weekend."""
    has_christmas, weekday_shift = _get_country_conventions(country)
    return np.array(
        [
            is_holiday(country, days),
            compute_year_end_effect(days) * has_christmas,
            np.where(has_christmas, compute_days_from_new_year(days), _NO_CHRISTMAS),
            to_weekdays(days + weekday_shift),
        ],
        np.float32,
    )


def encode_year_end(days_from_new_year: Floats) -> Floats:
    """Append an axis of radial basis functions that cover mid-December to mid-January."""
    distances = (days_from_new_year[..., None] - _YEAR_END_CENTRES) / _YEAR_END_WIDTHS
    return np.exp(-np.minimum(distances**2, 30))


@cache
def _get_country_conventions(country: str | None) -> tuple[bool, int]:
    """Return whether 25 December is a holiday, and the days from the weekend's end to Sunday."""
    if country is None:
        return True, 0
    import holidays

    code, _, region = country.partition("-")
    calendar = holidays.country_holidays(code, subdiv=region or None, years=2025)
    return "2025-12-25" in calendar, 6 - max(calendar.weekend)
