"""Parses `--horizon` and `--every`, which are in days, or in hours with the suffix `h`."""

import re
from dataclasses import dataclass
from datetime import datetime, time

import typer

from app.core.series_key import MAX_HORIZON_HOURS, MAX_LONG_RANGE_DAYS

MAX_INTERVAL_DAYS = 3650


@dataclass(frozen=True)
class Duration:
    count: int
    is_hourly: bool

    @property
    def hours(self) -> int:
        return self.count if self.is_hourly else 24 * self.count


def parse_horizon(text: str) -> Duration:
    return _parse_duration(text, "--horizon", MAX_LONG_RANGE_DAYS, MAX_HORIZON_HOURS)


def parse_interval(text: str) -> Duration:
    return _parse_duration(text, "--every", MAX_INTERVAL_DAYS, 24 * MAX_INTERVAL_DAYS)


def require_whole_days(*moments: datetime | None) -> None:
    if any(moment and moment.time() != time(0) for moment in moments):
        raise typer.BadParameter("A time of day needs a horizon in hours, such as --horizon 48h.")


def _parse_duration(text: str, option: str, max_days: int, max_hours: int) -> Duration:
    match = re.fullmatch(r"(\d{1,6})(h?)", text.strip().lower())
    if not match or not 1 <= int(match[1]) <= (max_hours if match[2] else max_days):
        message = f"Give 1 to {max_days} days, or 1h to {max_hours}h."
        raise typer.BadParameter(message, param_hint=option)
    return Duration(int(match[1]), bool(match[2]))
