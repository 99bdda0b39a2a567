"""One flat table with a row for each unit and day: counts, beds, risk, flows and nurses."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from app.core.series_key import BOARDERS, PEAK_CENSUS, SITE_SEPARATOR
from app.forecasting.forecast import Forecast
from app.patients.census_clock import to_dates
from app.performance.site_days import SiteDays
from app.planning.assessment import CapacityAssessment
from app.planning.risk import classify_risk
from app.planning.roster import DEFAULT_SHIFTS, ShiftRequirement
from app.planning.staffing import count_nurses, get_nurse_ratio
from app.timeseries.series import DAILY, Floats

FLOWS = ("admissions", "discharges")

type ShiftRoster = Mapping[str, Mapping[date, float]]
"""One site's nurses by shift and day."""


def build_unit_columns(
    site: SiteDays,
    assessment: CapacityAssessment,
    flow_forecasts: Mapping[str, Forecast],
    roster: ShiftRoster,
    shifts: Sequence[ShiftRequirement],
    has_nurses: bool,
) -> dict[str, Any]:
    """Return each column as an array with a value for each day, or as one value for all days."""
    parent, _, name = site.key.site.rpartition(SITE_SEPARATOR)
    columns = {
        "date": np.datetime_as_string(to_dates(site.days), "D"),
        "site": site.key.site,
        "parent": parent or None,
        "unit": name,
        "cohort": site.key.cohort,
        "is_total": site.is_total,
        "staffed_beds": site.beds,
        "census": site.census,
        "beds_free": site.beds - site.census,
        "occupancy": site.census / np.where(site.beds > 0, site.beds, np.nan),
        **{measure: site.get_counts(measure) for measure in (PEAK_CENSUS, BOARDERS, *FLOWS)},
    }
    for measure in FLOWS:
        forecast = flow_forecasts.get(measure)
        pairs: Iterable[tuple[date, float]] = ()
        if forecast and forecast.step == DAILY:
            pairs = zip(forecast.days, forecast.median.round(1), strict=True)
        future = ((day, value) for day, value in pairs if day >= assessment.today)
        columns[f"expected_{measure}"] = _align_values(site, future)
    nurses = _build_nurse_columns(site, assessment, roster, shifts)
    if not has_nurses:
        nurses = dict.fromkeys(nurses, np.full(len(site.days), np.nan))
    return columns | _build_risk_columns(site, assessment) | nurses


def _build_risk_columns(site: SiteDays, assessment: CapacityAssessment) -> dict[str, Any]:
    risk, pool = assessment.risks.get(site.key), assessment.find_pool(site.key)
    names = ("expected_low", "expected_patients", "expected_high", "probability_full")
    columns: dict[str, Any] = dict.fromkeys(names, np.full(len(site.days), np.nan))
    if risk and not risk.historical:
        for name, values in zip(names[:3], risk.range[:3], strict=True):
            columns[name] = _align_values(site, zip(risk.days, values, strict=True))
        if full := (pool or risk).full:
            pairs = zip((pool or risk).days, full.daily_probability, strict=True)
            columns["probability_full"] = _align_values(site, pairs)
    is_future = site.days >= assessment.today.toordinal()
    has_warnings = bool(risk and (pool or risk).warnings)
    # A total's status is no better than that of its worst unit or pool.
    parts = [(columns["probability_full"], has_warnings)]
    for part in risk.pools if risk else ():
        pairs = zip(part.days, part.full.daily_probability if part.full else (), strict=False)
        parts.append((_align_values(site, pairs), bool(part.warnings)))
    statuses = np.full(len(site.days), None)
    for index in np.flatnonzero(is_future):
        candidates = (
            classify_risk(None if np.isnan(values[index]) else values[index], is_doubtful)
            for values, is_doubtful in parts
        )
        statuses[index] = min(candidates, key=lambda status: status.rank).value
    return columns | {
        "status": statuses,
        "is_pooled": pool is not None,
        "has_warnings": is_future & has_warnings,
    }


def _build_nurse_columns(
    site: SiteDays,
    assessment: CapacityAssessment,
    roster: ShiftRoster,
    shifts: Sequence[ShiftRequirement],
) -> dict[str, Floats]:
    """Sum the day's shifts. A day with any shift unknown is unknown."""
    ratio = None if site.is_total else get_nurse_ratio(assessment.plan, site.key)
    past_needed = count_nurses(site.patients, ratio or np.nan)
    forecast_needed = _align_values(site, ((row.day, row.needed) for row in shifts))
    needed = np.where(site.days < assessment.today.toordinal(), past_needed, forecast_needed)
    rostered = np.array(
        [_align_values(site, roster.get(shift, {}).items()) for shift in roster or DEFAULT_SHIFTS]
    )
    return {
        "nurse_shifts_needed": needed * len(rostered),
        "nurse_shifts_rostered": rostered.sum(axis=0),
        "nurse_shifts_short": (needed - rostered).clip(0).sum(axis=0),
    }


def _align_values(site: SiteDays, pairs: Iterable[tuple[date, float | None]]) -> Floats:
    values = np.full(len(site.days), np.nan)
    for day, value in pairs:
        if 0 <= (index := site.get_index(day)) < len(values):
            values[index] = value
    return values
