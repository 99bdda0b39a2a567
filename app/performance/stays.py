"""Length of stay, long-stay patients and discharges before noon, by unit and month.

No figure, and no difference between a hospital's and its units', covers fewer than
`MIN_GROUP_SIZE` patients. A month has figures only once it has ended, since the change from one
day to the next could describe one patient.
"""

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from app.core.series_key import SITE_SEPARATOR
from app.forecasting.models.patient_forest.anonymity import MIN_GROUP_SIZE
from app.patients.census_clock import NEVER, to_dates
from app.patients.counts import Hospital
from app.timeseries.series import Ordinals

LONG_STAY_NIGHTS = 21
STAY_FIGURES = ("length_of_stay", "long_stay_patients", "discharged_before_noon")


class Ratio(NamedTuple):
    """NaN in `numerator` marks a suppressed figure."""

    numerator: float
    denominator: float


type StayFigures = dict[tuple[str, date], dict[str, Ratio]]
"""By site and first day of the month, then by name in `STAY_FIGURES`."""

SUPPRESSED = Ratio(np.nan, 1)


def compute_stay_figures(hospital: Hospital, first_retained_day: int = 0) -> StayFigures:
    """Months that start before `first_retained_day` are excluded, as their stays are incomplete."""
    figures: StayFigures = {}
    spells, covered_days = hospital.spells, hospital.coverage.census
    if not len(covered_days):
        return figures
    spells = spells.assign(admitted=spells.groupby("visit")["first_day"].transform("min"))
    is_entry = spells["admits"] | (spells["unit"] != spells["unit"].shift())
    spells["entered"] = spells["first_day"].where(is_entry).ffill()
    spells["leaves_unit"] = is_entry.shift(-1, fill_value=True)
    ended = spells[spells["leaves_unit"] & (spells["end"] < NEVER) & ~spells["assumed_end"]]
    end_times = pd.to_datetime(ended["end"], unit="s", utc=True).dt.tz_convert(hospital.clock.zone)
    ended = ended.assign(
        is_before_noon=end_times.dt.hour < 12,
        # A discharge with a date alone is at midnight, and a bed list has no discharge times.
        has_time=(end_times.dt.hour + end_times.dt.minute > 0) & (ended["listing"] == ""),
    )
    long_stays = spells.assign(
        first_day=np.maximum(spells["first_day"], spells["admitted"] + LONG_STAY_NIGHTS - 1)
    )
    long_stays = long_stays[long_stays["first_day"] < long_stays["end_day"]]
    units = [unit for unit in spells["unit"].unique() if unit]
    months = to_dates(covered_days).astype("datetime64[M]")
    for month in np.unique(months):
        first_day, next_month = month.item(), (month + np.timedelta64(1, "M")).item()
        is_ended = next_month.toordinal() - 1 <= covered_days[-1]
        if not is_ended or first_day.toordinal() < first_retained_day:
            continue
        days = covered_days[months == month]
        departures = ended[ended["end_day"].isin(days)]
        ratios = {
            "length_of_stay": _compute_stay_lengths(departures),
            "long_stay_patients": _compute_long_stays(long_stays, days, units),
            "discharged_before_noon": _compute_noon_fractions(departures) if hospital.timed else {},
        }
        for unit in ("", *units):
            site = f"{hospital.site}{SITE_SEPARATOR}{unit}" if unit else hospital.site
            figures[site, first_day] = {
                name: by_unit[unit] for name, by_unit in ratios.items() if unit in by_unit
            }
    return figures


def _compute_stay_lengths(departures: pd.DataFrame) -> dict[str, Ratio]:
    """A unit's figure is the nights in that unit, and the hospital's the nights of whole stays."""
    discharges = departures[departures["discharges"]]
    unit_nights = departures["end_day"] - departures["entered"]
    ratios = _compute_means(departures.assign(value=unit_nights))
    ratios.pop("", None)
    if len(discharges):
        nights = (discharges["end_day"] - discharges["admitted"]).sum()
        is_small = discharges["patient"].nunique() < MIN_GROUP_SIZE
        ratios[""] = SUPPRESSED if is_small else Ratio(nights, len(discharges))
    return ratios


def _compute_noon_fractions(departures: pd.DataFrame) -> dict[str, Ratio]:
    discharges = departures[departures["discharges"] & departures["has_time"]]
    return _compute_means(discharges.assign(value=discharges["is_before_noon"]))


def _compute_long_stays(spells: pd.DataFrame, days: Ordinals, units: list[str]) -> dict[str, Ratio]:
    nights = np.searchsorted(days, spells["end_day"]) - np.searchsorted(days, spells["first_day"])
    totals = _compute_means(spells.assign(value=nights)[nights > 0])
    return {
        unit: Ratio(totals[unit].numerator if unit in totals else 0, len(days))
        for unit in ("", *units)
    }


def _compute_means(rows: pd.DataFrame) -> dict[str, Ratio]:
    """Return the mean of `value` by unit, and under "" for the hospital, with suppression."""
    if rows.empty:
        return {}
    values, patients = rows["value"].to_numpy(float), rows["patient"].to_numpy()
    indices = {str(unit): index for unit, index in rows.groupby("unit").indices.items()}
    hidden = _select_suppressed_units({unit: set(patients[i]) for unit, i in indices.items()})
    ratios = {
        unit: SUPPRESSED if unit in hidden else Ratio(values[index].sum(), len(index))
        for unit, index in indices.items()
    }
    is_small = len(set(patients)) < MIN_GROUP_SIZE
    return ratios | {"": SUPPRESSED if is_small else Ratio(values.sum(), len(values))}


def _select_suppressed_units(patients: Mapping[str, set[str]]) -> set[str]:
    """Return the small units, and the next smallest if the total would reveal them."""
    hidden = {unit for unit, ids in patients.items() if len(ids) < MIN_GROUP_SIZE or not unit}
    hidden_patient_count = len(set().union(*(patients[unit] for unit in hidden)))
    others = sorted(patients.keys() - hidden, key=lambda unit: (len(patients[unit]), unit))
    return hidden | set(others[:1]) if 0 < hidden_patient_count < MIN_GROUP_SIZE else hidden
