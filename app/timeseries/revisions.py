"""Assigns `known_on` dates to incoming revisions and merges them with a stored history."""

from datetime import date

import numpy as np
from numpy.typing import NDArray

from app.core.errors import InputError
from app.core.series_key import HOSPITAL_COUNTS
from app.timeseries.series import Floats, History, Ordinals

# The `known_on` of a row whose source gave none.
UNDATED = -1
_ORDINAL_LIMIT = date.max.toordinal() + 1


def select_rows(history: History, index: np.ndarray) -> History:
    return History(history.key, history.days[index], history.known_on[index], history.values[index])


def assign_known_dates(incoming: History, today: date, is_first_load: bool) -> History:
    """Return the validated rows, sorted and deduplicated, with every `known_on` filled in."""
    validate_dates(incoming, today)
    days = incoming.days
    known_on = resolve_known_dates(days, incoming.known_on, today.toordinal(), is_first_load)
    return deduplicate_rows(History(incoming.key, days, known_on, incoming.values))


def validate_dates(incoming: History, today: date) -> None:
    # One day of tolerance allows a source to use a time zone ahead of the site's.
    limit = today.toordinal() + 1
    if (max_known_on := int(incoming.known_on.max())) > limit:
        raise InputError(f"known_on cannot lie in the future: {date.fromordinal(max_known_on)}.")
    last_day = int(incoming.days[np.isfinite(incoming.values)].max(initial=0))
    if last_day > limit and incoming.key.measure in HOSPITAL_COUNTS:
        raise InputError(
            f"{', '.join(incoming.key)} has a count for {date.fromordinal(last_day)}, which has "
            "not come yet. Correct the date, or leave that day blank."
        )


def resolve_known_dates(
    days: Ordinals, known_on: Ordinals, arrival: int, is_first_load: bool
) -> Ordinals:
    """Replace each UNDATED with the row's own day on a first load, and with `arrival` otherwise."""
    is_undated = known_on == UNDATED
    # An undated row that accompanies dated revisions of the same day is the first report.
    is_first_report = is_first_load | np.isin(days, days[~is_undated])
    default_known_on = np.where(is_first_report, days, arrival)
    return np.minimum(np.where(is_undated, default_known_on, known_on), arrival)


def deduplicate_rows(rows: History) -> History:
    """Sort by day and `known_on`. Of rows that share both, keep only the last."""
    rows = select_rows(rows, np.lexsort((rows.known_on, rows.days)))
    is_last = (np.diff(rows.days, append=0) != 0) | (np.diff(rows.known_on, append=0) != 0)
    return select_rows(rows, is_last)


def is_same_value(first: Floats, second: Floats | float) -> NDArray[np.bool_]:
    return (first == second) | (np.isnan(first) & np.isnan(second))


def look_up_values(history: History, days: Ordinals, known_by: Ordinals) -> Floats:
    """Return the value of each of `days` as of its `known_by`, or NaN where there is none."""
    stored_keys = history.days * _ORDINAL_LIMIT + history.known_on
    index = np.searchsorted(stored_keys, days * _ORDINAL_LIMIT + known_by, "right")
    is_found = np.append(0, history.days)[index] == days
    return np.where(is_found, np.append(np.nan, history.values)[index], np.nan)


def merge_revisions(
    stored: History, incoming: History
) -> tuple[History, NDArray[np.bool_], NDArray[np.bool_]]:
    """Return the sorted union and two masks over it, `is_new` and `is_revision`.

    `is_new` marks the incoming rows that change their day's value. `is_revision` marks the rows
    that follow another row of the same day.
    """
    days = np.concatenate([stored.days, incoming.days])
    known_on = np.concatenate([stored.known_on, incoming.known_on])
    values = np.concatenate([stored.values, incoming.values])
    order = np.lexsort((known_on, days))
    merged = select_rows(History(stored.key, days, known_on, values), order)
    is_revision = np.diff(merged.days, prepend=0) == 0
    previous = np.where(is_revision, np.roll(merged.values, 1), np.nan)
    is_unchanged = is_same_value(merged.values, previous)
    return merged, (order >= len(stored.days)) & ~is_unchanged, is_revision


def find_first_difference(old: History, new: History) -> date | None:
    """Return the first day whose revisions differ, or None if the histories are equal."""
    length = min(len(old.days), len(new.days))
    old_rows, new_rows = (
        np.array([history.days, history.known_on, history.values])[:, :length]
        for history in (old, new)
    )
    differs = ((old_rows != new_rows) & ~(np.isnan(old_rows) & np.isnan(new_rows))).any(axis=0)
    index = int(np.argmax(np.append(differs, True)))
    days = [history.days[index] for history in (old, new) if index < len(history.days)]
    return date.fromordinal(min(days)) if days else None
