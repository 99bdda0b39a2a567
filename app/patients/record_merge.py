"""Merges an incoming batch of records into the stored records."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pandas as pd

from app.core.errors import InputError
from app.patients.bed_lists import end_missing_stays, is_outdated, resolve_listing
from app.patients.census_clock import CensusClock
from app.patients.movements import get_current_stays
from app.patients.records import VENTILATION, Records

MIN_REUSED_ID_COUNT = 20


def merge_batch(stored: Records, batch: Records, received: datetime, clock: CensusClock) -> Records:
    """Return one hospital's stays and movements after `batch`, which arrived at `received`.

    `stored` may be a subset. It must hold the stays and movements of the batch's stay IDs and of
    those linked to them (`renumbering.find_linked_stays`),
    every movement with a `prior`, the stays of merged patients and, if the
    batch has a `listing`, every open stay.
    """
    local_time = pd.Timestamp(received).tz_convert(ZoneInfo(clock.zone))
    movements = pd.concat([stored.movements, batch.movements], ignore_index=True).drop_duplicates()
    stays = apply_extracts(stored.stays, batch.stays, local_time.floor("s"))
    merged = Records(stays, movements, cancelled=batch.cancelled)
    return Records(get_current_stays(merged, lambda _: clock), movements)


def apply_extracts(
    stored: pd.DataFrame, incoming: pd.DataFrame, received: pd.Timestamp
) -> pd.DataFrame:
    """Merge one hospital's `incoming` stays: its bed lists in order of time, then the other rows.

    `received` is in the hospital's time zone.
    """
    is_listed = incoming["listing"] != ""
    for _, snapshot in incoming[is_listed].groupby("as_of"):
        if is_outdated(stored, snapshot):
            continue
        rows = resolve_listing(stored, snapshot)
        if (rows["listing"] != "").all():
            stored = end_missing_stays(stored, rows, received.tz_localize(None))
        stored = merge_stays(stored, _date_transfers(stored, rows, received))
    if is_listed.all():
        return stored
    return merge_stays(stored, _date_transfers(stored, incoming[~is_listed], received))


def _date_transfers(
    stored: pd.DataFrame, incoming: pd.DataFrame, received: pd.Timestamp
) -> pd.DataFrame:
    """Turn each `undated` row of a stored stay into that stay's latest spell.

    A change of unit is dated when it was first seen, so earlier nights stay where they were.
    """
    incoming = incoming.reset_index(drop=True)
    rows = incoming[incoming["undated"] & ~incoming["stay"].duplicated(keep=False)]
    spells = stored[stored["stay"].isin(rows["stay"])].sort_values("start", kind="stable")
    rows = rows[rows["stay"].isin(spells["stay"])]
    seen = incoming["as_of"]
    # A finished spell needs no `as_of`, and is then stored the same by every extract.
    incoming = incoming.assign(as_of=seen.where(incoming["end"].isna()))
    if rows.empty:
        return incoming
    first, last = (
        spells.drop_duplicates("stay", keep=keep)
        .set_index("stay")
        .loc[rows["stay"]]
        .set_axis(rows.index)
        for keep in ("first", "last")
    )
    arrival = pd.Series(received.tz_localize(None), rows.index).mask(
        rows["utc"], received.tz_convert("UTC").tz_localize(None)
    )
    seen = seen[rows.index].fillna(arrival)
    is_same_admission = rows["start"] <= first["start"]
    # Another unit in an extract of the same time, or for a finished stay, is a correction.
    is_transfer = (
        is_same_admission
        & (rows["unit"] != last["unit"])
        & last["end"].isna()
        & ~(seen <= last["as_of"])
    )
    has_history = (
        (is_same_admission | (rows["unit"] == last["unit"]))
        & (last["start"] > first["start"])
        & (rows["start"] < last["start"])
        & ~(rows["end"] < last["start"])
    )
    moved_at = pd.concat([seen, rows["end"]], axis=1).min(axis=1)
    moved_at = moved_at.clip(lower=last["start"] + pd.Timedelta(seconds=1))
    starts = rows["start"].mask(has_history, last["start"]).mask(is_transfer, moved_at)
    incoming.loc[rows.index, "start"] = starts.astype(incoming["start"].dtype)
    previous_spells = last.assign(stay=rows["stay"], end=moved_at, as_of=pd.NaT)[is_transfer]
    return pd.concat([Records(previous_spells).stays, incoming], ignore_index=True)


def merge_stays(stored: pd.DataFrame, incoming: pd.DataFrame) -> pd.DataFrame:
    """A stay's new rows replace its old ones from their first moment on.

    So a feed may send either the whole stay again or only its latest spell.
    """
    first_spells = incoming.sort_values("start").drop_duplicates("stay").set_index("stay")
    since, unit = (
        first_spells[name].reindex(stored["stay"]).set_axis(stored.index)
        for name in ("start", "unit")
    )
    corrected = (stored["unit"] == unit) & ~(stored["end"] <= since)
    replaced = (stored["start"] >= since) | corrected
    return pd.concat([stored[~replaced], incoming], ignore_index=True)


def validate_batch(stored_records: Records, batch: Records) -> None:
    """Raise InputError if most stay IDs recur with dates disjoint from the stored ones."""
    stored = stored_records.stays[stored_records.stays["stay"].isin(batch.stays["stay"])]
    since = (
        batch.stays.groupby("stay")["start"].min().reindex(stored["stay"]).set_axis(stored.index)
    )
    tolerance = pd.Timedelta(days=2)
    is_disjoint = pd.DataFrame(
        {"before": since < stored["start"] - tolerance, "after": since > stored["end"] + tolerance}
    )
    is_reused = is_disjoint.groupby(stored["stay"]).all().any(axis=1)
    if is_reused.sum() >= MIN_REUSED_ID_COUNT and is_reused.mean() > 0.5:
        raise InputError(
            f"{is_reused.sum():,} stays have the identifiers of "
            f"stays already loaded, but other dates. "
            "Give each stay an identifier that no other extract uses, not a row number."
        )


def merge_events(stored: pd.DataFrame, incoming: pd.DataFrame) -> pd.DataFrame:
    """A later value for the same patient, name and time is a correction."""
    events = pd.concat([stored, incoming], ignore_index=True)
    # Ventilation can stop and start again in the same minute.
    switch = events["value"].where(events["kind"] == VENTILATION)
    keys = events[["patient", "kind", "name", "time"]].assign(switch=switch)
    return events[~keys.duplicated(keep="last")]


def merge_bookings(stored: pd.DataFrame, incoming: pd.DataFrame) -> pd.DataFrame:
    """Keep every version of a booking count, so that backtests see the value known at the time."""
    keys = ["site", "unit", "date", "known_on"]
    bookings = pd.concat([stored, incoming]).drop_duplicates(keys, keep="last").sort_values(keys)
    bookings = bookings.reset_index(drop=True)
    return bookings[bookings.groupby(keys[:3])["booked"].diff() != 0]
