"""Applies a snapshot, a list of everyone in a bed at one time, to one hospital's stays."""

import numpy as np
import pandas as pd

from app.core.series_key import ALL_PATIENTS
from app.patients.records import INFERRED_SNAPSHOT, POSSIBLE_SNAPSHOT

# A unit that a list of several units omits has emptied if it held at most this many patients.
# A fuller one is taken to have a list of its own.
MAX_EMPTIED_UNIT_SIZE = 5
MIN_LISTED_SHARE = 0.5


def resolve_listing(stored: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` with the `listing` that the stored open stays of their units support.

    A file of new admissions or of changed stays must not discharge the patients that it omits.
    """
    listing = rows["listing"].iloc[0]
    present = stored[stored["end"].isna() & stored["unit"].isin(rows["unit"])]
    if listing == POSSIBLE_SNAPSHOT:
        is_listed = present["stay"].isin(rows["stay"])
        # The admissions of a rolling period omit only stays that began before it.
        omits_recent = (present.loc[~is_listed, "start"] > rows["start"].min()).any()
        is_snapshot = omits_recent and is_listed.mean() >= MIN_LISTED_SHARE
    elif listing == INFERRED_SNAPSHOT:
        is_snapshot = rows["stay"].nunique() >= MIN_LISTED_SHARE * present["stay"].nunique()
    else:
        return rows
    return rows.assign(
        listing=INFERRED_SNAPSHOT if is_snapshot else "", confirmed=rows["confirmed"] | is_snapshot
    )


def is_outdated(stored: pd.DataFrame, snapshot: pd.DataFrame) -> bool:
    """Return whether `snapshot` was taken before a list of its units that is already stored."""
    stored = stored[stored["unit"].isin(snapshot["unit"]) & (stored["listing"] != "")]
    is_open = stored["end"].isna()
    if not snapshot["as_of"].max() < stored.loc[is_open, "as_of"].max():
        return False
    # An undated list also seems older once its newest patient has left. It then lists nobody new.
    is_dated = snapshot["as_of"].max() > snapshot["start"].max()
    return is_dated or not snapshot["stay"].isin(stored.loc[is_open, "stay"]).all()


def end_missing_stays(
    stored: pd.DataFrame, snapshot: pd.DataFrame, received: pd.Timestamp
) -> pd.DataFrame:
    """Return `stored` with an end for each open spell that `snapshot` should list but does not.

    The times of leaving are unknown. They are spread over the list's new admissions, so that the
    census moves steadily from one list's size to the next.
    """
    is_open = stored["end"].isna()
    is_listed = stored["stay"].isin(snapshot["stay"])
    is_in_scope = stored["unit"].isin(snapshot["unit"])
    if snapshot["unit"].nunique() > 1:
        unit_sizes = (is_open & ~is_listed).groupby(stored["unit"]).transform("sum")
        is_in_scope |= unit_sizes <= MAX_EMPTIED_UNIT_SIZE
    # An extract of one cohort says nothing about the others.
    if snapshot["cohort"].nunique() == 1 and snapshot["cohort"].iloc[0] != ALL_PATIENTS:
        is_in_scope &= stored["cohort"].isin(snapshot["cohort"])
    is_candidate = is_open & is_in_scope
    list_time = snapshot["as_of"].max()
    previous_time = stored.loc[is_candidate, ["start", "as_of"]].max().max()
    if (snapshot["listing"] == INFERRED_SNAPSHOT).all() and (
        not (is_open & is_listed).any()
        and snapshot["start"].min() >= previous_time
        and snapshot["start"].min() - previous_time <= pd.Timedelta(days=3)
    ):
        # It begins where the stored stays end, as the next file of new admissions would.
        return stored
    if list_time > snapshot["start"].max():
        is_candidate &= stored["start"] <= list_time
    missing = stored[is_candidate & ~is_listed].sort_values(["start", "stay"])
    if missing.empty:
        return stored
    is_new = ~snapshot["stay"].isin(stored["stay"]) & (snapshot["start"] >= previous_time)
    times = np.sort(snapshot.loc[is_new, "start"].to_numpy())
    if not len(times):
        assumed_time = max(min(previous_time + pd.Timedelta(days=1), received), previous_time)
        times = np.array(
            [list_time if list_time > previous_time else assumed_time], "datetime64[s]"
        )
    indices = (np.arange(len(missing)) + 0.5) * len(times) // len(missing)
    stored = stored.copy()
    stored.loc[missing.index, "end"] = np.maximum(
        times[indices.astype(int)], missing["start"].to_numpy()
    )
    stored.loc[missing.index, "as_of"] = pd.NaT
    return stored
