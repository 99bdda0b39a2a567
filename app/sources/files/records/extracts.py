"""Judges from a whole table of stays which patients it holds, and asks where that is unclear."""

import numpy as np
import pandas as pd

from app.patients.census_clock import DAY, NEVER
from app.patients.movements import DISCHARGE, get_current_stays
from app.patients.records import INFERRED_SNAPSHOT, POSSIBLE_SNAPSHOT, SNAPSHOT, Records
from app.patients.stay_checks import (
    MIN_FINISHED_COUNT,
    compute_overdue_ages,
    estimate_max_lengths,
    is_selected_by_discharge,
    reconcile_patient_stays,
)
from app.sources.files.ambiguity import AmbiguityError
from app.sources.files.mapping import ColumnMapping, ScheduledMapping
from app.sources.files.records.rows import RecordReader

MIN_STAY_COUNT = 10
MAX_ADMISSIONS_SPAN = pd.Timedelta(hours=26)
MIN_SNAPSHOT_SPAN = pd.Timedelta(days=4)
# As a share of the oldest stay's age. It is 0.5 for all the admissions of a period.
MAX_SNAPSHOT_MEAN_AGE = 0.35
# The same for the upper quartile, which is 0.75 for all the admissions of a period.
MAX_SNAPSHOT_QUARTILE_AGE = 0.55
# Fewer long open stays than both of these may well be real patients.
MIN_BACKLOG_COUNT, MIN_BACKLOG_SHARE = 3, 0.2


def classify_extract(stays: pd.DataFrame, rows: RecordReader, notes: list[str]) -> pd.DataFrame:
    """Return `stays` with the columns that describe their extract."""
    if stays.empty:
        return stays
    has_latest_unit_only = not rows.has_roles("entered") and (
        not stays.duplicated(["site", "stay", "as_of"]).any()
    )
    stays = stays.assign(undated=has_latest_unit_only, confirmed=rows.mapping.long_stays == "count")
    if stays["end"].isna().all():
        listing = _classify_open_stays(stays, rows)
        if listing in (SNAPSHOT, INFERRED_SNAPSHOT):
            notes.append(
                "Read as a list of everyone in a bed: patients missing from it have left. For new "
                'admissions alone, use the mapping "open_stays=admissions".'
            )
            stays["confirmed"] = True
        stays["listing"] = listing
    else:
        stays = _reopen_stays_dated_at_extract(stays.assign(as_of=pd.NaT), notes)
        stays = _resolve_overdue_stays(stays, rows, notes)
        if stays["end"].notna().all() and stays["stay"].nunique() >= MIN_STAY_COUNT:
            bounds = stays.groupby(["site", "stay"]).agg({"start": "min", "end": "max"})
            stays["closed_only"] = is_selected_by_discharge(
                _to_seconds(bounds["start"]), _to_seconds(bounds["end"])
            )
    latest_starts = stays.groupby("site")["start"].transform("max")
    return stays.assign(
        as_of=stays["as_of"].astype(latest_starts.dtype).fillna(latest_starts),
        confirmed=stays["confirmed"] & stays["end"].isna(),
        expires=stays["end"].isna() & (rows.mapping.long_stays == "end"),
    )


def _to_seconds(times: pd.Series) -> np.ndarray:
    return np.where(times.isna(), NEVER, times.to_numpy("datetime64[s]").astype(np.int64))


def _classify_open_stays(stays: pd.DataFrame, rows: RecordReader) -> str:
    """Return the `listing` of a table without discharges: "" if it holds new admissions."""
    if answer := rows.mapping.open_stays:
        return SNAPSHOT if answer == "snapshot" else ""
    if (stays.groupby(["site", "stay"])["as_of"].nunique() > 1).any():
        return SNAPSHOT
    starts = stays.groupby(["site", "stay"])["start"].min()
    ages = starts.max() - starts
    has_discharge_column = rows.has_roles("discharged") or rows.has_roles("left")
    if ages.max() <= MAX_ADMISSIONS_SPAN and has_discharge_column:
        return ""
    if len(ages) >= MIN_STAY_COUNT and ages.max() >= MIN_SNAPSHOT_SPAN:
        # Most patients in a bed came recently. A few long stays among admissions must not decide.
        mean_age = (ages / ages.max()).mean()
        standard_error = (12 * len(ages)) ** -0.5
        is_spread = (
            MAX_ADMISSIONS_SPAN < ages.quantile(0.75) < MAX_SNAPSHOT_QUARTILE_AGE * ages.max()
        )
        if is_spread and mean_age < min(MAX_SNAPSHOT_MEAN_AGE, 0.5 - 3 * standard_error):
            return INFERRED_SNAPSHOT
    if has_discharge_column and isinstance(rows.mapping, ScheduledMapping):
        return POSSIBLE_SNAPSHOT
    lack = "no discharges" if has_discharge_column else "no “discharged” column"
    raise AmbiguityError(
        "open_stays",
        f"{rows.table.title} has {lack}. If some of its patients have left, add the times. "
        "Otherwise, which patients does it list?",
        {
            "snapshot": "Everyone now in a bed, so those missing have left",
            "admissions": "New admissions only, whose discharges come separately",
        },
    )


def _reopen_stays_dated_at_extract(stays: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Open the stays whose end is the time of the extract: the latest one, and widely shared."""
    if stays["end"].isna().any():
        return stays
    minutes = stays["end"].dt.floor("min")
    is_reopened = _find_shared_last_end(minutes)
    if not is_reopened.any():
        # Each hospital's part may have been extracted at a time of its own.
        is_reopened = minutes.groupby(stays["site"]).transform(_find_shared_last_end)
    if not is_reopened.any():
        return stays
    notes.append(
        f"Stays that all end at the time of the extract, and are read as patients still in "
        f"hospital: {is_reopened.sum():,}."
    )
    # The added second puts the extract after every event, even in a file of dates alone.
    as_of = (stays["end"] + pd.Timedelta(seconds=1)).where(is_reopened)
    return stays.assign(end=stays["end"].mask(is_reopened), as_of=as_of)


def _find_shared_last_end(ends: pd.Series) -> pd.Series:
    is_last = ends == ends.max()
    tie_counts = ends[~is_last].value_counts()
    if tie_counts.sum() < MIN_STAY_COUNT // 2:
        return is_last & False
    if tie_counts.mean() < 1.1:
        is_unusual = is_last.sum() > tie_counts.quantile(0.99)
    else:
        # Ends are dates or nominal times, so many are shared by chance.
        usual_count = tie_counts.mean()
        is_unusual = is_last.sum() > max(
            1.25 * tie_counts.quantile(0.99), usual_count + 3.5 * usual_count**0.5
        )
    return is_last & is_unusual


def check_feed_for_lost_discharges(records: Records, name: str, mapping: ColumnMapping) -> None:
    """Ask about the overdue open stays in HL7 or FHIR files."""
    finished_count = records.stays["end"].count() + (records.movements["action"] == DISCHARGE).sum()
    if mapping.long_stays is None and finished_count >= MIN_FINISHED_COUNT:
        stays = get_current_stays(records).reset_index(drop=True)
        lengths = _measure_open_stays(stays)
        _check_long_stays(
            lengths.assign(age=lengths["age"].mask(stays["confirmed"])), name, mapping
        )


def _resolve_overdue_stays(
    stays: pd.DataFrame, rows: RecordReader, notes: list[str]
) -> pd.DataFrame:
    """Ask about open stays far longer than their unit's finished ones, or apply the answer."""
    if rows.mapping.long_stays == "count" or stays["end"].notna().all():
        return stays
    lengths = _measure_open_stays(stays)
    if rows.mapping.long_stays is None:
        _check_long_stays(lengths, rows.table.title, rows.mapping)
        return stays
    if not _count_doubtful_stays(lengths):
        return stays
    is_long = lengths["age"] > lengths["max_length"].clip(lower=DAY)
    notes.append(
        f"Open stays ended at the length that 99% of their unit's finished stays reach at most: "
        f"{is_long.sum():,}."
    )
    assumed_ends = stays["start"] + pd.to_timedelta(lengths["max_length"].round(), unit="s")
    return stays.assign(end=stays["end"].mask(is_long, assumed_ends.astype(stays["end"].dtype)))


def _measure_open_stays(stays: pd.DataFrame) -> pd.DataFrame:
    """Return, in seconds, each open spell's `age` and its unit's `max_length` and `overdue_age`."""
    max_lengths, longest_lengths, ages = (pd.Series(np.nan, stays.index) for _ in range(3))
    for _, site_stays in stays.groupby("site"):
        spells = site_stays.assign(
            stay=pd.factorize(site_stays["stay"])[0],
            start=_to_seconds(site_stays["start"]),
            end=_to_seconds(site_stays["end"]),
            assumed_end=False,
        )
        is_last = spells["start"] == spells.groupby("stay")["start"].transform("max")
        spells = reconcile_patient_stays(spells, [])
        for lengths, quantile in ((max_lengths, 0.99), (longest_lengths, 1)):
            lengths[spells.index] = estimate_max_lengths(spells, quantile).fillna(
                estimate_max_lengths(spells.assign(unit=""), quantile)
            )
        is_open = is_last & (spells["end"] == NEVER)
        ages[spells.index] = (spells["start"].max() - spells["start"]).where(is_open)
    overdue_ages = compute_overdue_ages(max_lengths, longest_lengths)
    return pd.DataFrame({"age": ages, "max_length": max_lengths, "overdue_age": overdue_ages})


def _count_doubtful_stays(lengths: pd.DataFrame, is_scheduled: bool = False) -> int:
    """Return how many open stays raise a question. Only a backlog stops a scheduled pull."""
    ages = lengths["age"]
    backlog_count = max(MIN_BACKLOG_COUNT, MIN_BACKLOG_SHARE * ages.count())
    is_overdue = ages > lengths["overdue_age"]
    is_far = is_overdue | (ages > (1.25 * lengths["max_length"]).clip(lower=7 * DAY))
    if is_scheduled:
        is_doubtful = is_overdue.sum() >= backlog_count
    else:
        is_doubtful = is_overdue.any() or is_far.sum() >= backlog_count
    return int(is_far.sum()) if is_doubtful else 0


def _check_long_stays(lengths: pd.DataFrame, title: str, mapping: ColumnMapping) -> None:
    if count := _count_doubtful_stays(lengths, isinstance(mapping, ScheduledMapping)):
        raise AmbiguityError(
            "long_stays",
            f"{title}: {count:,} of {lengths['age'].count():,} open stays have lasted far longer "
            "than their unit's finished stays, so their discharges may be missing. Are these "
            "patients still in a bed?",
            {"count": "Yes, count them", "end": "No, they have left"},
        )
