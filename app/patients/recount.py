"""Recounts a hospital's recent days and corrected periods, from the stays that reach into them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from app.patients.census_clock import NEVER
from app.patients.counts import Hospital, StayCounts, count_hospital
from app.patients.coverage import MAX_EDGE_DAYS, RATE_DAYS, Coverage
from app.patients.stay_checks import is_selected_by_discharge
from app.timeseries.archive import to_ordinals

# Covers any time zone, and a bed that is held over a gap between two spells.
MARGIN_DAYS = 2
# The first counted day of a period is estimated from stays admitted in this many days.
_SETTLING_DAYS = 3 * MAX_EDGE_DAYS
_COUNTED_COLUMNS = [
    *("stay", "patient", "unit", "cohort", "start"),
    *("utc", "icu", "ventilated", "emergency", "confirmed", "expires"),
]


class RecountScope(NamedTuple):
    """The days to recount, as ordinals."""

    first_day: int
    """Every day from this one on."""
    windows: Sequence[tuple[int, int]]
    """The first and last day of each earlier period, disjoint and in order."""
    window_patients: set[str]
    """The patients whose changes lie within `windows`."""


class RecountState(NamedTuple):
    """What a recount of recent days needs to know of the last count. Days are ordinals."""

    stable_from: int
    """A change before this day needs a full count."""
    last_day: int
    series: list[str]
    sample_patients: list[str]
    """The first patient of each unit, cohort and state, who determine which series exist."""
    assumed_ends: dict[str, int]
    """The first day on which a stay was assumed to end, by patient."""
    valid_through: int = 0
    """The last census day on which counting the same stays gives the same result."""

    def get_scope(self, changes: pd.DataFrame) -> RecountScope:
        """Return the days that `changes`, the result of `find_changes`, can affect."""
        first_day, windows, patients = self.last_day - MARGIN_DAYS, [], set()
        samples = set(self.sample_patients)
        for patient, start, end in changes.sort_values("last_day", ascending=False).itertuples():
            if patient in self.assumed_ends or patient in samples or end + MARGIN_DAYS >= first_day:
                start = min(start, self.assumed_ends.get(patient, NEVER))
                first_day = min(first_day, int(start) - MARGIN_DAYS)
            else:
                windows.append((int(start) - MARGIN_DAYS, int(end) + MARGIN_DAYS))
                patients.add(patient)
        merged: list[tuple[int, int]] = []
        for start, end in sorted(windows):
            if merged and start <= merged[-1][1] + 1:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            else:
                merged.append((start, end))
        while merged and merged[-1][1] >= first_day:
            first_day = min(first_day, merged.pop()[0])
        return RecountScope(first_day, merged, patients if merged else set())

    def is_stable(self, scope: RecountScope) -> bool:
        """Whether `scope` is too late to change the first counted day."""
        starts = (self.get_read_start(scope.first_day), *(start for start, _ in scope.windows))
        return min(starts) >= self.stable_from

    def get_read_start(self, first_day: int) -> int:
        """Return the day from which stays are needed to recount from `first_day`."""
        return min(first_day, self.last_day - MAX_EDGE_DAYS) - MARGIN_DAYS


def find_changes(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Return the `first_day` and `last_day` that differing spells can affect, by patient."""
    spells = pd.concat([old.assign(version=0), new.assign(version=1)], ignore_index=True)
    spells = spells.drop_duplicates([*_COUNTED_COLUMNS, "end", "version"])
    spells = spells[~spells.duplicated([*_COUNTED_COLUMNS, "end"], keep=False)]
    is_in_both = spells.groupby(_COUNTED_COLUMNS, dropna=False)["version"].transform("nunique") > 1
    times = {
        "first_day": spells["end"].where(is_in_both, spells["start"]),
        "last_day": spells["end"].mask(spells["end"] < spells["start"], spells["start"]),
    }
    days = {name: np.where(time.isna(), NEVER, to_ordinals(time)) for name, time in times.items()}
    changes = pd.DataFrame(days, spells["patient"]).groupby(level=0)
    return changes.agg({"first_day": "min", "last_day": "max"})


def build_state(
    hospital: Hospital, rows: pd.DataFrame, stable_from: int | None = None
) -> RecountState:
    """Describe the count that gave `rows`. `stable_from` is that of the last full count, if this
    was not one.
    """
    spells, days = hospital.spells, hospital.coverage.census
    if not len(days) or not _has_current_patients(spells):
        stable_from = NEVER
    elif stable_from is None:
        stable_from = int(days[np.diff(days, prepend=0) > 1].max()) + _SETTLING_DAYS
    assumed_ends = spells[spells["assumed_end"]].groupby("patient")["end_day"].min()
    return RecountState(
        stable_from,
        int(days.max(initial=0)),
        _list_series(rows),
        _list_sample_patients(spells),
        {str(patient): int(day) for patient, day in assumed_ends.items()},
    )


def count_recent_days(
    hospital: Hospital, state: RecountState, scope: RecountScope
) -> StayCounts | None:
    """Count the days of `scope`, or return None if only a full count gives the right result.

    `hospital` holds every stay of the sample patients, and of those present in the windows or
    since the read start.
    """
    first_day = scope.first_day
    spells, read_start = hospital.spells, state.get_read_start(first_day)
    admission_days = np.unique(spells.loc[spells["admits"], "first_day"])
    gaps = np.diff(admission_days[admission_days >= read_start], prepend=read_start)
    last_day = int(hospital.coverage.census.max(initial=0))
    is_continuous = len(gaps) > 0 and gaps.max() <= RATE_DAYS and last_day >= first_day
    if not is_continuous or not _has_current_patients(spells):
        return None
    periods = [np.arange(start, end + 1) for start, end in (*scope.windows, (first_day, last_day))]
    days = np.concatenate(periods)
    # A gap in admissions, a unit's opening day or an assumed end affects days outside the windows.
    if scope.windows and (
        not np.isin(days[days < first_day], admission_days).all()
        or _list_sample_patients(spells) != state.sample_patients
        or not scope.window_patients.isdisjoint(spells.loc[spells["assumed_end"], "patient"])
    ):
        return None
    counts = count_hospital(hospital._replace(coverage=Coverage(days, days, ())))
    return counts if _list_series(counts.rows) == state.series else None


def _list_sample_patients(spells: pd.DataFrame) -> list[str]:
    states = spells.assign(is_elective=spells["admits"] & (spells["emergency"] == 0))
    samples = states.sort_values("start", kind="stable").drop_duplicates(
        ["unit", "cohort", "icu", "ventilated", "is_elective"]
    )
    return sorted(set(samples["patient"]))


def _has_current_patients(spells: pd.DataFrame) -> bool:
    """An extract without them has a last counted day that depends on all of its stays."""
    starts, ends = spells["start"].to_numpy(), spells["end"].to_numpy()
    return bool((ends == NEVER).any()) or not (
        spells["closed_only"].any() or is_selected_by_discharge(starts, ends)
    )


def _list_series(rows: pd.DataFrame) -> list[str]:
    keys = rows[["site", "cohort", "measure"]].drop_duplicates().to_numpy()
    return sorted(map("\t".join, keys))
