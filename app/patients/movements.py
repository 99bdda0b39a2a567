"""Folds admissions, transfers, discharges and cancellations, in any order, into stays."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, pairwise
from typing import Any

import pandas as pd

from app.patients.census_clock import CensusClock
from app.patients.records import Records
from app.patients.renumbering import (
    MERGE_PATIENT,
    RENUMBER,
    RENUMBER_ACCOUNT,
    resolve_patient_ids,
    resolve_stay_ids,
)

ADMIT, SEEN, TRANSFER, DISCHARGE = "admit", "seen", "transfer", "discharge"
CORRECT_ADMIT, CANCEL_ADMIT = "correct_admit", "cancel_admit"
CANCEL_TRANSFER, CANCEL_DISCHARGE = "cancel_transfer", "cancel_discharge"
# An admission during a visit that began earlier, as an outpatient's or an emergency.
CONVERT = "convert"
# The end of a visit whose patient was by then no inpatient. It counts only without a discharge.
END_VISIT = "end_visit"
# The steps of an emergency visit. They do not affect stays.
ED_ARRIVAL, DECISION_TO_ADMIT, ED_DEPARTURE = "ed_arrival", "decision_to_admit", "ed_departure"
type Message = dict[str, Any]
# Messages sent in the same second are taken in this order. Other actions do not affect stays.
ACTIONS = (
    MERGE_PATIENT,
    RENUMBER_ACCOUNT,
    RENUMBER,
    SEEN,
    ADMIT,
    CONVERT,
    CORRECT_ADMIT,
    TRANSFER,
    DISCHARGE,
    END_VISIT,
    CANCEL_DISCHARGE,
    CANCEL_TRANSFER,
    CANCEL_ADMIT,
)
_SAME_EVENT_TOLERANCE = pd.Timedelta(hours=1)
# An update this long after the last move shows that the patient is a long-stay one.
_CONFIRMATION_DELAY = pd.Timedelta(days=14)


def get_current_stays(
    records: Records, get_clock: Callable[[str], CensusClock] | None = None
) -> pd.DataFrame:
    """The stays table, with the stays that the movements describe and none that is cancelled."""
    stays = records.stays
    movements = records.movements[records.movements["action"].isin(ACTIONS)]
    if len(movements):
        movement_stays = Records(stays=pd.DataFrame(_iter_segments(movements, get_clock))).stays
        other_stays = stays[~stays["stay"].isin(movements["stay"])]
        stays = pd.concat([other_stays, movement_stays], ignore_index=True)
        stays["patient"] = resolve_patient_ids(stays["patient"], movements)
    return stays[~stays["stay"].isin(records.cancelled["stay"])]


def _align_time_zones(
    movements: pd.DataFrame, get_clock: Callable[[str], CensusClock] | None
) -> pd.DataFrame:
    """Convert UTC times to the site's wall clock in stays that have both kinds."""
    is_mixed = movements["utc"] & ~movements.groupby(["site", "stay"])["utc"].transform("all")
    for site, rows in movements[is_mixed].groupby("site"):
        zone = get_clock(site).zone if get_clock else "UTC"
        for name in ("time", "sent", "stated"):
            local_times = rows[name].dt.tz_localize("UTC").dt.tz_convert(zone)
            movements.loc[rows.index, name] = local_times.dt.tz_localize(None)
    return movements.assign(utc=movements["utc"] & ~is_mixed)


def _iter_segments(
    movements: pd.DataFrame, get_clock: Callable[[str], CensusClock] | None
) -> Iterator[Message]:
    movements = movements.assign(
        sent=movements["sent"].fillna(movements["time"]),
        rank=movements["action"].map(ACTIONS.index),
        original_stay=movements["stay"],
        stay=resolve_stay_ids(movements),
    )
    ordered = _align_time_zones(movements, get_clock).sort_values(
        ["site", "stay", "sent", "rank", "time"]
    )
    messages = ordered.drop_duplicates().to_dict("records")
    for _, group in groupby(messages, lambda message: (message["site"], message["stay"])):
        stay_messages = list(group)
        # A visit may be moved to another patient. A message without one has its stay's identifier.
        patients = [
            message["patient"]
            for message in stay_messages
            if message["patient"] != message["original_stay"]
        ]
        for segment in _fold_merged_visits(stay_messages):
            confirmed = pd.isna(segment["end"]) and any(
                message["confirmed"]
                or (
                    message["action"] == CORRECT_ADMIT
                    and message["sent"] - segment["start"] >= _CONFIRMATION_DELAY
                )
                for message in stay_messages
            )
            patient = patients[-1] if patients else segment["stay"]
            expires = pd.isna(segment["end"]) and any(
                message["expires"] for message in stay_messages
            )
            yield segment | {"patient": patient, "confirmed": confirmed, "expires": expires}


def _fold_merged_visits(messages: list[Message]) -> Iterator[Message]:
    """Fold apart visits that were each admitted and then merged. Later messages apply to those
    still open at the merge.
    """
    links = [index for index, message in enumerate(messages) if message["prior"]]
    merge_index = links[-1] if links else 0
    before, after = messages[:merge_index], messages[merge_index:]
    admitted_ids = {
        message["original_stay"] for message in before if message["action"] in (ADMIT, CONVERT)
    }
    if len(admitted_ids) < 2:
        yield from _fold_messages(messages)
        return
    is_applied = False
    for stay_id in sorted(admitted_ids, key=lambda stay_id: stay_id == messages[0]["stay"]):
        own_messages = [
            message
            for message in before
            if message["original_stay"] == stay_id or message["original_stay"] not in admitted_ids
        ]
        is_open = any(pd.isna(segment["end"]) for segment in _fold_messages(own_messages))
        applies = is_open or (stay_id == messages[0]["stay"] and not is_applied)
        is_applied |= applies
        yield from _fold_messages(own_messages + after if applies else own_messages)


def _fold_messages(messages: Iterable[Message]) -> Iterator[Message]:
    active_messages: dict[str, list[Message]] = defaultdict(list)
    for message in messages:
        action, time = message["action"], message["time"]
        action = ADMIT if action == CONVERT else action
        if action == ADMIT and any(
            discharge["time"] < time for discharge in active_messages[DISCHARGE][-1:]
        ):
            # Admitted again under the same number.
            yield from _iter_visit_segments(active_messages)
            active_messages.clear()
        if action == CANCEL_ADMIT:
            active_messages = defaultdict(list, {action: [message]})
        elif action == CORRECT_ADMIT:
            for kind in (ADMIT, SEEN):
                active_messages[kind] = [
                    _correct_admission(move, time) for move in active_messages[kind]
                ]
        elif action == CANCEL_DISCHARGE:
            _reopen_visit(active_messages, message)
        elif action == CANCEL_TRANSFER:
            cancelled_times = [move["time"] for move in active_messages[TRANSFER]]
            cancelled_times = [time] if time in cancelled_times else cancelled_times[-1:]
            active_messages[TRANSFER] = [
                move for move in active_messages[TRANSFER] if move["time"] not in cancelled_times
            ]
        else:
            active_messages[action].append(message)
    if active_messages[ADMIT] or not active_messages[CANCEL_ADMIT]:
        yield from _iter_visit_segments(active_messages)


def _correct_admission(admission: Message, stated: pd.Timestamp) -> Message:
    """Apply an update's visit start, unless it is unchanged or describes an earlier arrival."""
    time, previous = admission["time"], admission["stated"]
    if pd.isna(previous):
        applies = admission["action"] != CONVERT or stated >= time - _SAME_EVENT_TOLERANCE
    else:
        applies = stated != previous and (
            time - previous <= _SAME_EVENT_TOLERANCE or abs(stated - time) < abs(stated - previous)
        )
    return admission | {"time": stated, "stated": stated} if applies else admission


def _reopen_visit(active_messages: dict[str, list[Message]], message: Message) -> None:
    """Cancel the discharge, and move the patient if `message` names another unit."""
    ends = active_messages[DISCHARGE] + active_messages[END_VISIT]
    active_messages[DISCHARGE], active_messages[END_VISIT] = [], []
    moves = (active_messages[ADMIT][-1:] or active_messages[SEEN][:1]) + active_messages[TRANSFER]
    if moves and message["unit"]:
        last_move = max(reversed(moves), key=lambda move: move["time"])
        # `unit` starts with the facility only in messages that name it.
        if not f" / {last_move['unit']}".endswith(f" / {message['unit']}"):
            time = max(last_move["time"], ends[-1]["time"] if ends else message["time"])
            active_messages[TRANSFER].append(message | {"time": time})


def _iter_visit_segments(active_messages: dict[str, list[Message]]) -> Iterator[Message]:
    first_moves = active_messages[ADMIT][-1:] or active_messages[SEEN][:1]
    start_times = [move["time"] for move in first_moves + active_messages[TRANSFER]]
    ends = active_messages[DISCHARGE] or [
        move
        for move in active_messages[END_VISIT]
        if all(move["time"] > time for time in start_times)
    ]
    end = ends[-1]["time"] if ends else pd.NaT
    transfers = [move for move in active_messages[TRANSFER] if not move["time"] > end]
    moves = first_moves + sorted(transfers, key=lambda move: move["time"])
    for move, next_move in pairwise([*moves, {"time": end}]):
        yield move | {"start": move["time"], "end": next_move["time"]}
