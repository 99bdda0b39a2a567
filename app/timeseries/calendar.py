"""Public holidays and the year-end drop in activity."""

from datetime import date
from functools import cache

import numpy as np
from numpy.typing import NDArray

from app.timeseries.series import Floats, Ordinals

_EPOCH = date(1970, 1, 1).toordinal()


@cache
def _load_holidays(country: str | None, year: int) -> dict[date, str]:
    if country is None:
        return {date(year, 1, 1): "New Year's Day", date(year, 12, 25): "Christmas Day"}
    import holidays

    country_code, _, region = country.partition("-")
    return dict(holidays.country_holidays(country_code, subdiv=region or None, years=year))


def get_holiday_names(country: str | None, first_day: date, last_day: date) -> dict[date, str]:
    """Holidays in "US", "GB-ENG" and the like. With no country: Christmas and New Year."""
    return {
        day: name
        for year in range(first_day.year, last_day.year + 1)
        for day, name in sorted(_load_holidays(country, year).items())
        if first_day <= day <= last_day
    }


def is_holiday(country: str | None, ordinals: Ordinals) -> NDArray[np.bool_]:
    first, last = (date.fromordinal(int(day)) for day in (ordinals.min(), ordinals.max()))
    return np.isin(ordinals, [day.toordinal() for day in get_holiday_names(country, first, last)])


def to_weekdays(ordinals: Ordinals) -> Ordinals:
    """Monday is 0."""
    return (ordinals - 1) % 7


def compute_days_from_new_year(ordinals: Ordinals) -> Ordinals:
    """Signed days from the nearest 1 January."""
    days = (ordinals - _EPOCH).astype("datetime64[D]")
    return (days - (days + np.timedelta64(182, "D")).astype("datetime64[Y]")).astype(int)


def compute_year_end_effect(ordinals: Ordinals) -> Floats:
    """Return 0 for most of the year, rising to 1 at Christmas, when elective care nearly stops."""
    return np.interp(
        compute_days_from_new_year(ordinals), [-14, -8, -6, -3, 0, 6], [0, 1, 1, 0.6, 0.6, 0]
    )
