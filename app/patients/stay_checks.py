"""Checks stays against each other.

`start` and `end` are in seconds, and an open `end` is NEVER. `assumed_end` flags an `end` set here.
"""

import numpy as np
import pandas as pd

from app.patients.census_clock import DAY, NEVER

MIN_FINISHED_COUNT = 20
MAX_FINISHED_COUNT = 2_000
MIN_OVERDUE_DAYS = 14
OVERDUE_FACTOR = 2
# A patient number with more overlapping finished stays than this is a placeholder.
MAX_OVERLAP_COUNT = 4


def reconcile_patient_stays(spells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Give each patient one bed: end an open stay at the readmission, and join overlapping stays.

    `spells` has a unique index and integer `stay` codes.
    """
    patient_codes = pd.factorize(spells["patient"])[0]
    rows = spells[["stay", "start", "end"]].assign(patient=patient_codes)
    rows = rows[rows.groupby("patient")["stay"].transform("nunique") > 1]
    if rows.empty:
        return spells
    # Of repeated rows, one that has ended is the newer.
    rows = rows.sort_values(["start", "end"], ascending=[True, False])
    stays = rows.groupby("stay", as_index=False).agg(
        patient=("patient", "last"),
        start=("start", "first"),
        last_start=("start", "last"),
        last_end=("end", "last"),
    )
    finished_ends = rows[rows["end"] < NEVER].groupby("stay")["end"].max()
    is_open = stays["last_end"] == NEVER
    stays["end"] = stays["stay"].map(finished_ends).mask(is_open, NEVER).astype(np.int64)
    overlap_counts = _find_overlaps(stays[~is_open]).groupby(stays["patient"]).sum()
    stays = stays[~stays["patient"].isin(overlap_counts.index[overlap_counts > MAX_OVERLAP_COUNT])]

    readmissions = pd.merge_asof(
        stays.loc[stays["end"] == NEVER, ["stay", "patient", "last_start"]].sort_values(
            "last_start"
        ),
        stays[["patient", "start"]].sort_values("start"),
        left_on="last_start",
        right_on="start",
        by="patient",
        direction="forward",
        allow_exact_matches=False,
    ).dropna()
    if len(readmissions):
        notes.append(f"Open stays ended by the patient's next admission: {len(readmissions):,}.")
        ends = readmissions.set_index("stay")["start"]
        stays = stays.assign(end=stays["stay"].map(ends).fillna(stays["end"]).astype(np.int64))
        last_starts = spells["stay"].map(readmissions.set_index("stay")["last_start"])
        is_ended = (spells["end"] == NEVER) & (spells["start"] == last_starts)
        spells = spells.assign(
            end=spells["end"].mask(is_ended, spells["stay"].map(ends)).astype(np.int64),
            assumed_end=is_ended,
        )
    overlaps = _find_overlaps(stays)
    if overlaps.any():
        notes.append(
            f"Stays that overlap another of the same patient, and are counted with it as one: "
            f"{overlaps.sum():,}."
        )
        stay_ids = stays.loc[overlaps.index, "stay"]
        joined_ids = stay_ids.mask(overlaps).ffill().set_axis(stay_ids)
        spells = spells.assign(
            stay=spells["stay"].map(joined_ids).fillna(spells["stay"]).astype(np.int64)
        )
    return spells


def _find_overlaps(stays: pd.DataFrame) -> pd.Series:
    """Return whether each stay begins during an earlier one, in order of patient and start."""
    stays = stays.sort_values(["patient", "start", "end"])
    previous_end = stays.groupby("patient")["end"].cummax().groupby(stays["patient"]).shift()
    return stays["start"] < previous_end


def estimate_max_lengths(spells: pd.DataFrame, quantile: float = 0.99) -> pd.Series:
    """Return, for each spell, the `quantile` of the lengths of its unit's recent finished spells.

    It is NaN for a unit with fewer than `MIN_FINISHED_COUNT` of them.
    """
    is_finished = (spells["end"] < NEVER) & ~spells["assumed_end"]
    finished = spells.loc[is_finished, ["unit", "start", "end"]]
    finished = finished.nlargest(MAX_FINISHED_COUNT, "end", keep="all")
    lengths = (finished["end"] - finished["start"]).groupby(finished["unit"])
    max_lengths = lengths.quantile(quantile)[lengths.size() >= MIN_FINISHED_COUNT]
    return spells["unit"].map(max_lengths).astype(float)


def compute_overdue_ages(max_lengths: pd.Series, longest_lengths: pd.Series) -> pd.Series:
    """Return the age in seconds at which an open spell has probably lost its discharge.

    A unit's longest finished spell raises that age, but at most doubles it.
    """
    ages = (OVERDUE_FACTOR * max_lengths).clip(lower=MIN_OVERDUE_DAYS * DAY)
    return np.minimum(np.maximum(ages, longest_lengths), 2 * ages)


def end_overdue_spells(spells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """End each overdue open spell that `expires`, and report those that are still counted.

    A long-stay patient looks like a lost discharge, so none is dropped without the user's choice.
    """
    is_candidate = (spells["end"] == NEVER) & ~spells["confirmed"]
    if not is_candidate.any():
        return spells
    deadlines = spells["start"] + compute_overdue_ages(
        estimate_max_lengths(spells), estimate_max_lengths(spells, 1)
    )
    is_overdue = is_candidate & (deadlines < spells["start"].max())
    subject = "Stays open for over twice as long as 99% of their unit's finished stays"
    if kept_count := (is_overdue & ~spells["expires"]).sum():
        notes.append(
            f"{subject}: {kept_count:,}. They are counted as patients. If they have left, send "
            'their discharges, or send the stays again with the mapping "long_stays=end".'
        )
    is_overdue &= spells["expires"]
    if not is_overdue.any():
        return spells
    notes.append(f"{subject}, and no longer counted: {is_overdue.sum():,}.")
    return spells.assign(
        end=spells["end"].mask(is_overdue, deadlines).astype(np.int64),
        assumed_end=spells["assumed_end"] | is_overdue,
    )


def is_selected_by_discharge(starts: np.ndarray, ends: np.ndarray) -> bool:
    """Return whether finished stays were chosen by discharge date rather than by admission date.

    Chosen by admission, discharges continue for longer than a mean stay after the last admission.
    Chosen by discharge, they stop sooner. The test holds for a ward of any size.
    """
    return bool(ends.max() - starts.max() <= np.mean(ends - starts))
