"""What happened in a pool's last year, from its counts alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np

from app.planning.bed_plan.months import split_months
from app.planning.bed_plan.queueing import compute_erlang_beds, estimate_offered_load
from app.planning.bed_plan.sizing import Target
from app.timeseries.series import Floats, Ordinals

LOOK_BACK_DAYS = 365
# A census this close to the beds on this fraction of nights is limited by them, unless it often
# exceeds them.
_NEAR_FULL_OCCUPANCY, _NEAR_FULL_FRACTION, _MAX_OVERFLOW_RATIO = 0.98, 0.05, 0.4


class PastPeriod(NamedTuple):
    """`nights_full` and `occupancy` cover the nights with staffed beds; None if there are none."""

    first_day: date
    night_count: int
    mean_patients: float
    beds_needed: int
    nights_with_beds: int
    nights_full: int | None
    occupancy: float | None


@dataclass(frozen=True)
class LookBack:
    year: PastPeriod
    months: Sequence[PastPeriod]
    is_constrained: bool
    """Whether the census was pressed against the beds, so that it understates demand."""
    erlang_beds: int | None
    """If constrained, the beds needed once patients who were turned away are allowed for."""


def compute_look_back(
    days: Ordinals, patients: Floats, census: Floats, beds: Floats, target: Target
) -> LookBack | None:
    """Return None if `patients` has no value. All arrays are by day, with NaN for gaps."""
    is_observed = np.isfinite(patients)
    if not is_observed.any():
        return None
    days = days[is_observed]
    patients, census, beds = (array[is_observed] for array in (patients, census, beds))
    patients = np.rint(patients).astype(int)

    def summarize_period(rows: slice) -> PastPeriod:
        has_beds = beds[rows] > 0
        counted, staffed = patients[rows][has_beds], beds[rows][has_beds]
        return PastPeriod(
            date.fromordinal(days[rows][0]),
            len(days[rows]),
            float(patients[rows].mean()),
            target.compute_beds(patients[rows]),
            len(staffed),
            int((counted >= staffed).sum()) if len(staffed) else None,
            float(counted.sum() / staffed.sum()) if len(staffed) else None,
        )

    has_beds = beds > 0
    near_full = int((census >= _NEAR_FULL_OCCUPANCY * beds)[has_beds].sum())
    is_constrained = (
        near_full > _NEAR_FULL_FRACTION * has_beds.sum()
        and int((census > beds)[has_beds].sum()) <= _MAX_OVERFLOW_RATIO * near_full
    )
    erlang_beds = None
    if is_constrained and (
        load := estimate_offered_load(round(beds[has_beds].mean()), float(census[has_beds].mean()))
    ):
        erlang_beds = (
            int(np.ceil(load / target.occupancy))
            if target.occupancy
            else compute_erlang_beds(load, target.full_fraction)
        )
    months = [summarize_period(rows) for rows in split_months(days).values()]
    return LookBack(summarize_period(slice(None)), months, bool(is_constrained), erlang_beds)
