"""What a ward expects for the rest of its day, and how that changes the hourly forecast."""

from datetime import datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from app.forecasting.intraday.forecast import HourlyForecast
from app.timeseries.hourly import HOUR, Integers, to_local_seconds
from app.timeseries.series import Floats

# Assumed probabilities that a reported discharge happens by midnight.
CONFIRMED_PROBABILITY, POSSIBLE_PROBABILITY = 0.95, 0.5
# After midnight the change decays with this time constant, as it mostly moves events between days.
DECAY_HOURS = 72.0
# Relative rates by local hour, assumed where a unit has no hourly flows of its own.
_HOURS = np.arange(24)
_DEFAULT_DEPARTURES = 0.02 + np.exp(-0.5 * ((_HOURS - 15) / 3) ** 2)
_DEFAULT_ARRIVALS = 0.5 + np.exp(-0.5 * ((_HOURS - 17) / 5) ** 2)


class WardReport(NamedTuple):
    """The three expectations cover `reported_at` to midnight. None leaves one to the model."""

    reported_at: datetime
    occupied: int
    confirmed_discharges: int | None = None
    possible_discharges: int | None = None
    expected_admissions: int | None = None

    @property
    def expected_discharges(self) -> float | None:
        if self.confirmed_discharges is None and self.possible_discharges is None:
            return None
        confirmed, possible = self.confirmed_discharges or 0, self.possible_discharges or 0
        return CONFIRMED_PROBABILITY * confirmed + POSSIBLE_PROBABILITY * possible

    def get_expiry(self, zone: str) -> int:
        """Return the Unix timestamp of the local midnight after the report."""
        next_day = self.reported_at.astimezone(ZoneInfo(zone)).date() + timedelta(1)
        return int(datetime.combine(next_day, time(0), ZoneInfo(zone)).timestamp())


class Flows(NamedTuple):
    """Expected patients in and out for each forecast hour. None where unknown."""

    arrivals: Floats | None = None
    departures: Floats | None = None


def apply_report(
    forecast: HourlyForecast,
    flows: Flows,
    report: WardReport,
    zone: str,
    counted: tuple[float | None, float | None] = (None, None),
    daily_flow: float = 0.0,
) -> tuple[HourlyForecast, Flows]:
    """Replace the expected flows until midnight with the report's, and shift the census to match.

    `counted` has the arrivals and departures recorded since the report, or None where there is no
    such feed. `daily_flow` is the usual number in and out per day, for a unit with no `flows`.
    """
    times, expiry = forecast.times, report.get_expiry(zone)
    is_today = times <= expiry
    reported = (report.expected_admissions, report.expected_discharges)
    if not is_today.any() or reported == (None, None):
        return forecast, flows
    # The hours since the report, and those since the last count, which may be later.
    elapsed_hours, gap_hours = (
        np.arange(forecast.origin, since + HOUR // 2, -HOUR, dtype=np.int64)
        for since in (report.reported_at.timestamp(), forecast.last_time)
    )
    updated, usual_totals, new_totals = [], [], []
    for rates, total, count, default in zip(
        flows, reported, counted, (_DEFAULT_ARRIVALS, _DEFAULT_DEPARTURES), strict=True
    ):
        pattern = _get_pattern(default, times, zone)
        elapsed, gap = (
            _get_pattern(default, hours, zone).sum() for hours in (elapsed_hours, gap_hours)
        )
        usual = daily_flow * pattern if rates is None else rates
        new, new_in_gap = usual.copy(), usual[:24].sum() * gap
        usual_totals.append(np.cumsum(usual) + new_in_gap)
        if total is not None:
            remaining_share = pattern[is_today].sum() + gap
            fraction = min(float(remaining_share / (pattern[is_today].sum() + elapsed)), 1.0)
            # Events that are overdue late in the day are unlikely to happen.
            remaining = (
                total * fraction if count is None else max(total - count, 0) * min(3 * fraction, 1)
            )
            new_in_gap = remaining * gap / remaining_share
            weights = (usual + 0.01 * pattern)[is_today]
            new[is_today] = (remaining - new_in_gap) * weights / weights.sum()
        updated.append(None if rates is None and total is None else new)
        new_totals.append(np.cumsum(new) + new_in_gap)
    # With both flows reported, the census follows from them alone.
    usual_change = (
        usual_totals[0] - usual_totals[1]
        if None in reported
        else forecast.median - forecast.last_value
    )
    shift = (new_totals[0] - new_totals[1] - usual_change)[is_today]
    later_shift = shift[-1] * np.exp((expiry - times[~is_today]) / HOUR / DECAY_HOURS)
    return forecast.shift_level(np.concatenate([shift, later_shift])), Flows(*updated)


def _get_pattern(rates_by_hour: Floats, times: Integers, zone: str) -> Floats:
    """Return each hour's fraction of a day's events."""
    return rates_by_hour[to_local_seconds(times, zone) // HOUR % 24] / rates_by_hour.sum()
