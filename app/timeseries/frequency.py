"""Limits that depend on a series' step."""

from datetime import date

from app.timeseries.series import DAILY, WEEKLY

MAX_DAYS_LATE = {DAILY: 14, WEEKLY: 28}


def is_historical(last_day: date, step: int, today: date) -> bool:
    """Whether a series ended too long ago to be forecast from today."""
    return (today - last_day).days > MAX_DAYS_LATE[step]
