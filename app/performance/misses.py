"""Splits a census forecast's error into starting census, admissions and discharges."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from app.forecasting.forecast import LEVELS, Forecast
from app.performance.site_days import SiteDays
from app.timeseries.series import DAILY

# Backtests are weekly, so a day's forecast may be this much older than the lead asked for.
MAX_EXTRA_LEAD_DAYS = 6
TRANSFER_BASELINE_DAYS = 28
_LEVEL_WEIGHTS = np.diff([0, *np.convolve(LEVELS, [0.5, 0.5], "valid"), 1])


class IssuedForecast(NamedTuple):
    forecast: Forecast
    is_backtest: bool


class MissPart(NamedTuple):
    name: str
    """`starting_census`, `admissions`, `discharges`, `transfers` or `net_flow`."""
    expected: float
    actual: float

    @property
    def effect(self) -> float:
        """Its contribution to the actual census minus the forecast."""
        difference = self.actual - self.expected
        return 0.0 - difference if self.name == "discharges" else difference


class Miss(NamedTuple):
    site: str
    day: date
    origin: date
    last_data_day: date
    is_backtest: bool
    expected: float
    low: float
    high: float
    actual: float
    parts: list[MissPart]
    """Their effects add up to `error`."""
    has_counted_discharges: bool

    @property
    def error(self) -> float:
        return self.actual - self.expected


def select_forecasts(
    issued: Iterable[IssuedForecast], lead_days: int
) -> dict[date, IssuedForecast]:
    """Map each day to the latest daily forecast from at least `lead_days` before it."""
    selected = {}
    for item in sorted(issued, key=lambda item: item.forecast.origin):
        forecast = item.forecast
        last_day = forecast.last_data_day + timedelta(len(forecast.quantiles))
        for offset in range(MAX_EXTRA_LEAD_DAYS + 1) if forecast.step == DAILY else ():
            if (day := forecast.origin + timedelta(lead_days + offset)) <= last_day:
                selected[day] = item
    return selected


def explain_miss(
    site: SiteDays, day: date, issued: IssuedForecast, admission_forecasts: Sequence[Forecast]
) -> Miss | None:
    """Return None if `day` has no count. Expected values are rounded to whole patients.

    The expected discharges are those that the census forecast implies, given the other parts.
    """
    forecast = issued.forecast
    start, end = site.get_index(forecast.last_data_day), site.get_index(day)
    if np.isnan(actual := float(site.census[end])):
        return None
    row = end - start - 1
    low, high = (round(edge[row]) for edge in forecast.get_interval(80))
    expected, expected_start = round(forecast.median[row]), forecast.last_value
    is_start_counted = start >= 0 and np.isfinite(site.census[start])
    actual_start = float(site.census[start]) if is_start_counted else expected_start
    net_flow = MissPart("net_flow", expected - expected_start, actual - actual_start)
    parts = [MissPart("starting_census", expected_start, actual_start)]
    same_origin = next((f for f in admission_forecasts if f.origin == forecast.origin), None)
    admissions = same_origin and start >= 0 and _compare_admissions(site, start, end, same_origin)
    transfers = None
    if admissions:
        transfers = _compare_transfers(site, start, end, net_flow.actual - admissions.actual)
        inflows = [admissions, *([transfers] if transfers else [])]
        discharges = MissPart(
            "discharges",
            sum(part.expected for part in inflows) - net_flow.expected,
            sum(part.actual for part in inflows) - net_flow.actual,
        )
        parts += [admissions, discharges]
        if transfers and (transfers.expected or transfers.actual):
            parts.append(transfers)
    else:
        parts.append(net_flow)
    dates = (day, forecast.origin, forecast.last_data_day)
    figures = (expected, low, high, actual)
    return Miss(site.key.site, *dates, issued.is_backtest, *figures, parts, transfers is not None)


def _compare_admissions(
    site: SiteDays, start: int, end: int, forecast: Forecast
) -> MissPart | None:
    actual = site.get_counts("admissions")[start + 1 : end + 1]
    rows = np.arange(start, end) - site.get_index(forecast.last_data_day)
    if forecast.step != DAILY or rows[-1] >= len(forecast.quantiles) or np.isnan(actual).any():
        return None
    # Means add up over days, and medians do not. A negative row was already counted at the origin.
    means = (forecast.quantiles @ _LEVEL_WEIGHTS)[rows.clip(0)]
    expected = np.where(rows < 0, actual, means).sum()
    return MissPart("admissions", round(expected), float(actual.sum()))


def _compare_transfers(
    site: SiteDays, start: int, end: int, change_without_admissions: float
) -> MissPart | None:
    """Return the census change that neither flow explains, against its mean before the origin."""
    discharges = site.get_counts("discharges")
    if np.isnan(discharge_count := discharges[start + 1 : end + 1].sum()):
        return None
    daily = np.diff(site.census, prepend=np.nan) - site.get_counts("admissions") + discharges
    baseline = daily[max(start + 1 - TRANSFER_BASELINE_DAYS, 0) : start + 1]
    daily_mean = np.nanmean(baseline) if np.isfinite(baseline).any() else 0
    actual = float(change_without_admissions + discharge_count)
    return MissPart("transfers", round(daily_mean * (end - start)), actual)
