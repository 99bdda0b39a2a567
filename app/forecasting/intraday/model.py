"""Forecasts the hourly series of one site, and adds units up to their hospitals."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from app.core.series_key import (
    HOSPITAL_COUNTS,
    MAX_HORIZON_HOURS,
    SITE_SEPARATOR,
    get_lineage,
    get_parent_path,
)
from app.forecasting.intraday import distribution
from app.forecasting.intraday.forecast import HourlyForecast, sum_forecasts
from app.forecasting.intraday.patient_flow import (
    ExpectedFlow,
    forecast_arrivals,
    project_counts,
    project_stays,
)
from app.forecasting.intraday.profile import WEEK_HOURS
from app.forecasting.intraday.regression import Decomposition, decompose_series, fit_regression
from app.patients.hourly_counts import UnitStays
from app.timeseries.hourly import (
    HOUR,
    HourGrid,
    Readings,
    floor_to_hour,
    get_grid,
    is_flow_measure,
)
from app.timeseries.series import Floats

HISTORY_HOURS = 52 * WEEK_HOURS
MAX_GAP_HOURS = 48
MAX_COVARIATES = 5
# Weights of the patient-flow projection; the regression has the rest.
STAYS_WEIGHT, COUNTS_WEIGHT = 0.7, 0.6
# A parent is the sum of its children if they hold at least this fraction of its own count.
MIN_CHILD_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class SiteInputs:
    name: str
    readings: Mapping[str, Readings]
    """By measure."""
    zone: str = "UTC"
    country: str | None = None
    stays: UnitStays | None = None


@dataclass(eq=False)
class SiteModel:
    """Uses only readings and stay events up to the Unix timestamp `now`."""

    inputs: SiteInputs
    now: int
    _values: dict[tuple[HourGrid, str], Floats] = field(default_factory=dict)
    _parts: dict[tuple[HourGrid, str], Decomposition] = field(default_factory=dict)
    _flows: dict[HourGrid, ExpectedFlow | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.origin = floor_to_hour(self.now, self.inputs.zone)
        self.readings = {
            measure: known
            for measure, readings in self.inputs.readings.items()
            if len((known := readings.filter_until(self.now)).times)
        }

    def forecast_measure(self, measure: str) -> HourlyForecast | None:
        """Return None without a reading in the last `MAX_GAP_HOURS`."""
        if not (grid := self._get_grid(measure)):
            return None
        readings, values = self.readings[measure], self._get_values(grid, measure)
        is_flow = is_flow_measure(measure)
        covariates = [
            self._get_decomposition(grid, name) for name in self._list_covariates(grid, measure)
        ]
        fit = fit_regression(
            values, self._get_decomposition(grid, measure), covariates, grid, is_flow
        )
        seed = zlib.crc32(f"{self.inputs.name}/{measure}".encode())
        scores = distribution.draw_normal_scores(fit, grid, is_flow, seed)
        if is_flow:
            if measure != "discharges":
                rota = forecast_arrivals(np.nan_to_num(values), 1.0 - np.isnan(values), grid)
                fit = fit._replace(mean=(fit.mean + rota) / 2)
            variance = distribution.estimate_flow_variance(fit, grid)
            quantiles, paths = distribution.build_flow_distribution(fit.mean, variance, scores)
        else:
            mean = self._blend_patient_flow(fit.mean, grid) if measure == "census" else fit.mean
            deviation = distribution.estimate_level_deviation(fit, values, grid)
            quantiles, paths = distribution.build_level_distribution(mean, deviation, scores)
        return HourlyForecast(
            self.origin,
            int(readings.times[-1]),
            float(readings.values[-1]),
            quantiles[-MAX_HORIZON_HOURS:],
            paths[-MAX_HORIZON_HOURS:],
            int(readings.times[-1] - readings.times[0]) // HOUR,
        )

    def get_expected_flow(self) -> ExpectedFlow | None:
        """Return future arrivals and departures, transfers included, if stays are known."""
        grid = self._get_grid("census")
        flow = grid and self._project_stays(grid)
        return ExpectedFlow._make(values[-MAX_HORIZON_HOURS:] for values in flow) if flow else None

    def get_flow_means(self, measure: str) -> Floats | None:
        """Return a flow's expected counts after the origin, at a fraction of a forecast's cost."""
        grid = self._get_grid(measure)
        if not (grid and self._is_dense(grid, measure)):
            return None
        parts = self._get_decomposition(grid, measure)
        return (parts.baseline + parts.scale * parts.level[-1]).clip(0)[-MAX_HORIZON_HOURS:]

    def _get_grid(self, measure: str) -> HourGrid | None:
        """Return the grid whose origin is the last reading, so that a gap is forecast too."""
        if measure not in self.readings:
            return None
        times = self.readings[measure].times
        gap = max((self.origin - int(times[-1]) + HOUR // 2) // HOUR, 0)
        if gap > MAX_GAP_HOURS:
            return None
        week_count = (self.origin - int(times[0])) // (WEEK_HOURS * HOUR) + 1
        length = min(max(week_count, 2) * WEEK_HOURS, HISTORY_HOURS)
        zone, country = self.inputs.zone, self.inputs.country
        return get_grid(self.origin - gap * HOUR, length, zone, country, MAX_HORIZON_HOURS + gap)

    def _get_values(self, grid: HourGrid, measure: str) -> Floats:
        if (grid, measure) not in self._values:
            readings = self.readings[measure].filter_until(grid.origin + HOUR - 1)
            self._values[grid, measure] = grid.align_readings(readings)
        return self._values[grid, measure]

    def _get_decomposition(self, grid: HourGrid, measure: str) -> Decomposition:
        if (grid, measure) not in self._parts:
            values = self._get_values(grid, measure)
            self._parts[grid, measure] = decompose_series(values, grid, is_flow_measure(measure))
        return self._parts[grid, measure]

    def _is_dense(self, grid: HourGrid, measure: str) -> bool:
        """Whether `measure` is current and has most hours of the last week."""
        if measure not in self.readings:
            return False
        is_missing = np.isnan(self._get_values(grid, measure))
        return bool(is_missing[-WEEK_HOURS:].mean() < 0.3 and not is_missing[-2:].all())

    def _list_covariates(self, grid: HourGrid, measure: str) -> list[str]:
        names = sorted(self.readings, key=lambda name: (name not in HOSPITAL_COUNTS, name))
        return [name for name in names if name != measure and self._is_dense(grid, name)][
            :MAX_COVARIATES
        ]

    def _project_stays(self, grid: HourGrid) -> ExpectedFlow | None:
        if grid not in self._flows:
            stays, last_time = self.inputs.stays, int(self.readings["census"].times[-1])
            self._flows[grid] = project_stays(stays, grid, last_time) if stays else None
        return self._flows[grid]

    def _blend_patient_flow(self, mean: Floats, grid: HourGrid) -> Floats:
        census = self._get_values(grid, "census")
        if flow := self._project_stays(grid):
            # Applied as a change, since a ward's own count can differ from its open stays.
            projected = census[-1] + np.cumsum(flow.arrivals - flow.departures)
            blended = mean + STAYS_WEIGHT * (projected - mean - flow.known_change)
            return np.maximum(blended + flow.known_change, 0)
        if self._is_dense(grid, "admissions") and self._is_dense(grid, "discharges"):
            arrivals, departures = (
                self._get_values(grid, name) for name in ("admissions", "discharges")
            )
            # Flows that omit transfers do not explain the census.
            changes, net_flows = np.diff(census), (arrivals - departures)[1:]
            if np.nansum(np.abs(changes - net_flows)) < 0.2 * np.nansum(np.abs(changes)):
                projected = project_counts(census, arrivals, departures, grid)
                return mean + COUNTS_WEIGHT * (projected - mean)
        return mean


def add_totals(
    forecasts: Mapping[str, HourlyForecast], expected_sites: Collection[str] = ()
) -> dict[str, HourlyForecast]:
    """Return `forecasts` of one measure by site, with each parent as the sum of its children.

    A parent keeps its own forecast, or has none, if one of `expected_sites` under it has none or if
    its children hold too little of its own count.
    """
    children = defaultdict(set)
    for site in {*forecasts, *expected_sites}:
        for path in get_lineage(site)[:-1]:
            children[get_parent_path(path)].add(path)
    totals = dict(forecasts)
    for parent in sorted(children, key=lambda path: -path.count(SITE_SEPARATOR)):
        if not children[parent] <= totals.keys():
            continue
        parts = [totals[child] for child in sorted(children[parent])]
        if len({part.origin for part in parts}) > 1:
            continue
        own, child_sum = totals.get(parent), sum(part.last_value for part in parts)
        if own is None:
            totals[parent] = sum_forecasts(parts)
        elif own.origin == parts[0].origin and child_sum >= MIN_CHILD_SHARE * own.last_value:
            is_simultaneous = all(part.last_time == own.last_time for part in parts)
            totals[parent] = sum_forecasts(
                parts, max(own.last_value - child_sum, 0) * is_simultaneous
            )
    return totals
