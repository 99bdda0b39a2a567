"""Each site's demand for beds by the hour, with the reasons to doubt it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.core.series_key import BOARDERS, SITE_SEPARATOR, get_parent_path
from app.forecasting.intraday.forecast import HourlyForecast, sum_forecasts
from app.forecasting.intraday.model import SiteInputs, SiteModel, add_totals
from app.patients.hourly_counts import is_emergency_unit
from app.planning.ward_report import Flows, WardReport, apply_report
from app.timeseries.hourly import DAY, HOUR, Integers, Readings

LATE_SECONDS = 2 * HOUR
MIN_HISTORY_HOURS, MIN_READINGS = 7 * 24, 14
FROZEN_SECONDS, MIN_FROZEN_READINGS = DAY, 12
# Assumed where a unit has neither hourly nor daily flows.
DEFAULT_STAY_DAYS = 4


@dataclass(frozen=True, eq=False)
class HourlyDemand:
    census: HourlyForecast
    history: Readings
    """Recent census readings."""
    flows: Flows
    boarders: HourlyForecast | None = None
    """Patients waiting for a bed."""
    extra: HourlyForecast | None = None
    """The boarders that are not in `census`."""
    report: WardReport | None = None
    warnings: tuple[str, ...] = ()
    is_late: bool = False

    @cached_property
    def total(self) -> HourlyForecast:
        return sum_forecasts([self.census, self.extra]) if self.extra else self.census


def build_demand(
    inputs: SiteInputs,
    reports: Sequence[WardReport],
    now: int,
    daily_flow: float | None = None,
    has_boarders_in_census: bool = False,
) -> HourlyDemand | None:
    """Return None without a recent census reading or report. `reports` are oldest first."""
    parts = [inputs.readings["census"]] if "census" in inputs.readings else []
    if reports:
        times = [int(report.reported_at.timestamp()) for report in reports]
        parts.append(
            Readings(np.array(times), np.array([report.occupied for report in reports], float))
        )
    if not parts:
        return None
    history = Readings.merge_parts(parts).filter_until(now)
    model = SiteModel(replace(inputs, readings={**inputs.readings, "census": history}), now)
    if not (census := model.forecast_measure("census")):
        return None
    if flow := model.get_expected_flow():
        flows = Flows(flow.arrivals, flow.departures)
    else:
        flows = Flows(model.get_flow_means("admissions"), model.get_flow_means("discharges"))
    report = reports[-1] if reports and now < reports[-1].get_expiry(inputs.zone) else None
    if report:
        usual_flow = census.last_value / DEFAULT_STAY_DAYS if daily_flow is None else daily_flow
        counted = _count_flows_since(model, int(report.reported_at.timestamp()), census.last_time)
        census, flows = apply_report(census, flows, report, inputs.zone, counted, usual_flow)
    boarders = model.forecast_measure(BOARDERS)
    warnings = []
    if census.history_hours < MIN_HISTORY_HOURS or len(history.times) < MIN_READINGS:
        warnings.append("It has too few counts by time of day to know its daily pattern yet.")
    if _is_frozen(history):
        warnings.append("Its count has not changed for a day, so the feed may be stuck.")
    if BOARDERS in model.readings and (
        not boarders or is_feed_late(model.readings[BOARDERS].times, now)
    ):
        warnings.append("Its count of patients waiting is out of date.")
    is_included = has_boarders_in_census or is_emergency_unit(inputs.name)
    is_recent = history.times >= census.last_time - 8 * DAY
    return HourlyDemand(
        census,
        Readings(history.times[is_recent], history.values[is_recent]),
        flows,
        boarders,
        None if is_included else boarders,
        report,
        tuple(warnings),
    )


def is_feed_late(times: Integers, now: int) -> bool:
    """Whether a reading is over `LATE_SECONDS` overdue, judged by the same hours of the last week.

    So a feed of 08:00 and 14:00 is not late overnight, but is by 10:30. `times` is ascending.
    """
    last_time, due_time = int(times[-1]), now - LATE_SECONDS
    if due_time <= last_time + HOUR // 2:
        return False
    shifts = DAY * np.arange(1, 8)
    shifts = shifts[last_time - shifts >= times[0]]
    if now - last_time > DAY or len(shifts) < 2:
        return True
    counts = np.searchsorted(times, due_time - shifts, "right") - np.searchsorted(
        times, last_time + HOUR // 2 - shifts, "right"
    )
    return bool(np.mean(counts > 0) >= 0.5)


def add_demand_totals(
    demands: Mapping[str, HourlyDemand], expected_sites: Collection[str]
) -> dict[str, HourlyDemand]:
    """Add or replace the parents that are the sum of their children, as `add_totals` decides."""
    census = add_totals({site: demand.census for site, demand in demands.items()}, expected_sites)
    totals = dict(demands)
    children: dict[str, list[HourlyDemand]] = defaultdict(list)
    for site in sorted(census, key=lambda path: -path.count(SITE_SEPARATOR)):
        own = demands.get(site)
        if own is None or own.census is not census[site]:
            total = sum_demands(children[site], census[site])
            if own:
                total = replace(
                    total,
                    history=own.history,
                    flows=own.flows if own.flows.arrivals is not None else total.flows,
                    boarders=total.boarders or own.boarders,
                    extra=total.extra if total.boarders else own.extra,
                )
            totals[site] = total
        children[get_parent_path(site)].append(totals[site])
    return totals


def sum_demands(
    parts: Sequence[HourlyDemand], census: HourlyForecast | None = None
) -> HourlyDemand:
    """Add demands with one origin. `census` is their total census, if already computed."""
    boarders = [part.boarders for part in parts if part.boarders]
    extra = [part.extra for part in parts if part.extra]
    times = parts[0].history.times
    values = np.sum([part.history.get_values_at(times) for part in parts], axis=0)
    flows = (
        None if any(rates is None for rates in column) else np.sum(column, axis=0)
        for column in zip(*(part.flows for part in parts), strict=True)
    )
    has_warnings = any(part.warnings for part in parts)
    return HourlyDemand(
        census or sum_forecasts([part.census for part in parts]),
        Readings(times[~np.isnan(values)], values[~np.isnan(values)]),
        Flows(*flows),
        sum_forecasts(boarders) if boarders else None,
        sum_forecasts(extra) if extra else None,
        warnings=("Some of its units have late or doubtful counts.",) if has_warnings else (),
    )


def _count_flows_since(
    model: SiteModel, since: int, until: int
) -> tuple[float | None, float | None]:
    """Return the arrivals and departures recorded after `since`, or None where none can be."""
    if until <= since:
        return None, None
    if stays := model.inputs.stays:
        arrivals, departures = (
            float(np.sum((times > since) & (times <= until)))
            for times in (stays.starts, stays.ends)
        )
        return arrivals, departures

    def sum_readings(measure: str) -> float | None:
        readings = model.readings.get(measure)
        if readings is None or readings.times[-1] <= since:
            return None
        return float(readings.values @ np.clip((readings.times - since) / HOUR, 0, 1))

    return sum_readings("admissions"), sum_readings("discharges")


def _is_frozen(history: Readings) -> bool:
    """Whether a count that changed on each of the previous six days has been constant for one."""
    days = (history.times[-1] - history.times) // FROZEN_SECONDS
    last_day = history.values[days == 0]
    return (
        len(last_day) >= MIN_FROZEN_READINGS
        and np.ptp(last_day) == 0
        and all(len(set(history.values[days == day])) > 1 for day in range(2, 8))
    )
