"""Normalizes one hospital's stays into non-overlapping spells, each in one unit and one state."""

import re

import numpy as np
import pandas as pd

from app.patients.census_clock import DAY, NEVER, CensusClock
from app.patients.records import VENTILATION
from app.patients.stay_checks import end_overdue_spells, reconcile_patient_stays

_ICU_NAME = r"(?i)\b(?:[a-z]{0,2}icu|itu|intensive (?:care|therapy)|critical care)\d*\b"
_STEP_DOWN_NAME = r"(?i)step.?down|post.?icu|non.?icu"


def normalize_spells(
    stays: pd.DataFrame,
    events: pd.DataFrame,
    clock: CensusClock,
    now: int = NEVER - 1,
    notes: list[str] | None = None,
) -> pd.DataFrame:
    """Return the sorted spells as of `now`, with `start` and `end` as Unix timestamps.

    `visit` numbers each continuous period in hospital; `admits` and `discharges` flag its first and
    last spell. Corrections made to the stays are described in `notes`.
    """
    notes = [] if notes is None else notes
    start = clock.to_timestamps(stays["start"], stays["utc"])
    end = np.maximum(clock.to_timestamps(stays["end"], stays["utc"]), start)
    icu_units = [unit for unit in stays["unit"].unique() if is_icu(unit)]
    spells = stays.assign(
        stay=pd.factorize(stays["stay"])[0],
        start=start,
        end=end,
        assumed_end=False,
        icu=stays["icu"] | stays["unit"].isin(icu_units),
    )[start <= now].reset_index(drop=True)
    spells = _resolve_overlaps(reconcile_patient_stays(spells, notes)).reset_index(drop=True)
    spells = _split_by_ventilation(end_overdue_spells(spells, notes), events, clock, now)
    visit = spells["visit"].to_numpy()
    return spells.assign(
        end=spells["end"].mask(spells["end"] > now, NEVER),
        admits=np.diff(visit, prepend=-1) != 0,
        discharges=np.diff(visit, append=-1) != 0,
    )[spells["start"] <= now].reset_index(drop=True)


def is_icu(unit: str) -> bool:
    return bool(re.search(_ICU_NAME, unit)) and not re.search(_STEP_DOWN_NAME, unit)


def _resolve_overlaps(spells: pd.DataFrame) -> pd.DataFrame:
    # Of repeats, one that has ended is newer than one that has not.
    spells = spells.iloc[np.argsort(spells["end"].to_numpy() < NEVER, kind="stable")]
    spells = spells.drop_duplicates(["stay", "start", "unit", "icu", "ventilated"], keep="last")
    # Of rows that start together, an instant one comes first, then the one that encloses others.
    length = (spells["end"] - spells["start"]).to_numpy()
    spells = spells.iloc[np.lexsort((-length, length > 0, spells["start"], spells["stay"]))]
    stay, start, end = (spells[name].to_numpy() for name in ("stay", "start", "end"))
    next_start = np.where(np.diff(stay, append=-1) == 0, np.roll(start, -1), NEVER)
    end = np.where(end == NEVER, next_start, end)

    # When a nested row (such as days in ICU) ends, the enclosing row resumes.
    max_end = pd.Series(end).groupby(stay).cummax().to_numpy()
    enclosing = np.maximum.accumulate(np.where(end == max_end, np.arange(len(end)), 0))
    resumes = (end < max_end) & (end < next_start)
    # The bed is held over a short gap, as in theatre; after a whole day away it is a new visit.
    ends_visit = (next_start == NEVER) | (next_start - max_end >= DAY)
    until = np.where(ends_visit, max_end, next_start)
    spells = spells.assign(
        end=np.where(resumes, end, until), visit=np.cumsum(ends_visit) - ends_visit
    )
    resumed = spells.iloc[enclosing[resumes]].assign(start=end[resumes], end=until[resumes])
    return pd.concat([spells, resumed]).sort_values(["visit", "start"], kind="stable")


def _split_by_ventilation(
    spells: pd.DataFrame, events: pd.DataFrame, clock: CensusClock, now: int
) -> pd.DataFrame:
    """Splits spells where ventilation starts or stops. It never outlasts the visit."""
    switches = events[events["kind"] == VENTILATION]
    switches = switches.assign(at=clock.to_timestamps(switches["time"], switches["utc"]))
    switches = switches.loc[switches["at"] <= now, ["patient", "at", "value"]]
    if switches.empty or spells.empty:
        return spells
    switches = switches.sort_values(["at", "value"])
    by_start = spells.sort_values("start", kind="stable")
    split_spells = pd.merge_asof(switches, by_start, left_on="at", right_on="start", by="patient")
    split_spells = split_spells[
        (split_spells["at"] > split_spells["start"]) & (split_spells["at"] < split_spells["end"])
    ]
    split_spells = split_spells.assign(start=split_spells["at"])[spells.columns].astype(
        spells.dtypes
    )

    segments = pd.concat([spells, split_spells]).sort_values("start", kind="stable")
    segments = pd.merge_asof(segments, switches, left_on="start", right_on="at", by="patient")
    visits = segments.groupby("visit")["start"]
    # Ventilation may begin in the ambulance or the emergency department.
    is_ventilated = (segments["value"] > 0) & (segments["at"] > visits.transform("min") - DAY)
    return segments.assign(
        end=visits.shift(-1).fillna(segments["end"]).astype(np.int64),
        ventilated=segments["ventilated"] | is_ventilated,
    )[spells.columns].sort_values(["visit", "start"], kind="stable")
