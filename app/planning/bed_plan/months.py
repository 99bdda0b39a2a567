"""Calendar months of a range of days."""

from datetime import date
from itertools import groupby

from app.timeseries.series import Ordinals


def split_months(days: Ordinals) -> dict[date, slice]:
    """Map the first day of each month to its rows in the ascending `days`."""
    months, start = {}, 0
    for month, group in groupby(date.fromordinal(day).replace(day=1) for day in days.tolist()):
        stop = start + len(list(group))
        months[month], start = slice(start, stop), stop
    return months


def format_month(month: date) -> str:
    return f"{month:%b %Y}"
