"""HL7 v2 ADT messages, as movements. Folding them into stays needs those of earlier files too."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from app.core.errors import InputError
from app.core.series_key import SITE_SEPARATOR
from app.patients.movements import (
    ADMIT,
    CANCEL_ADMIT,
    CANCEL_DISCHARGE,
    CANCEL_TRANSFER,
    CONVERT,
    CORRECT_ADMIT,
    DECISION_TO_ADMIT,
    DISCHARGE,
    ED_ARRIVAL,
    ED_DEPARTURE,
    END_VISIT,
    SEEN,
    TRANSFER,
)
from app.patients.records import DEATH, TRAIT, Records
from app.patients.renumbering import MERGE_PATIENT, RENUMBER, RENUMBER_ACCOUNT
from app.sources.files import sites
from app.sources.files.column_roles import get_default_cohort
from app.sources.files.mapping import ColumnMapping
from app.sources.files.records import terms
from app.sources.files.records.hl7_messages import HEADER_PATTERN, Message, split_messages
from app.sources.files.records.stays import match_icu_units

__all__ = ["HEADER_PATTERN", "read_hl7"]

_CANCELLATIONS = {"A11": CANCEL_ADMIT, "A12": CANCEL_TRANSFER, "A13": CANCEL_DISCHARGE}
_MOVEMENT_EVENTS = {"A01", "A02", "A03", "A06", "A07", "A08", "A17", *_CANCELLATIONS}
_PATIENT_MERGES = {"A18", "A30", "A34", "A36", "A39", "A40", "A43", "A46", "A47", "A48"}
# In A44 and A45 one account or visit moves to another patient, and the two patients stay distinct.
_IDENTIFIER_EVENTS = {*_PATIENT_MERGES, "A35", "A41", "A42", "A44", "A45", "A49", "A50"}

type Row = dict[str, Any]


def read_hl7(text: str, name: str, mapping: ColumnMapping, notes: list[str]) -> Records:
    movements: list[Row] = []
    emergency_movements: list[Row] = []
    events: list[Row] = []
    seen, skipped_classes, unused_count = set(), set(), 0
    for message_number, segments in split_messages(text, name):
        try:
            message = Message(segments)
            # Senders repeat a message until it is acknowledged, sometimes with a new MSH-7.
            identity = (
                *(message.get_text("MSH", field) for field in (3, 4, 10)),
                segments.get("PV1"),
            )
            identity += (message.get_text("MSH", 9, 2), *map(segments.get, ("EVN", "PID", "MRG")))
            moves = [] if identity in seen else list(_read_movements(message, mapping))
            if identity not in seen:
                emergency_movements += _read_emergency_movements(message, mapping)
            if message.get_text("MSH", 10):
                seen.add(identity)
            movements += moves
            if moves and moves[-1]["action"] != END_VISIT:
                events += _read_events(message, moves[-1]["patient"] or moves[-1]["stay"])
            else:
                unused_count += 1
            if not moves and message.get_text("MSH", 9, 2) == "A01":
                skipped_classes.add(message.get_text("PV1", 2))
        except ValueError as error:
            raise InputError(f"{name}, message {message_number}: {error}.") from None
    if unused_count:
        notes.append(f"Messages that are repeats or move no inpatient: {unused_count:,}.")
    if uncounted_classes := sorted(
        kind[:10] for kind in skipped_classes if not terms.occupies_bed(kind, mapping.classes)
    ):
        notes.append(
            f"Admissions of the classes {', '.join(uncounted_classes[:10])} "
            f"are not counted. If they occupy "
            'beds, list them with the mapping "classes=I,B".'
        )
        if (
            not movements
            and len(seen) > 1
            and not all(map(terms.never_occupies_bed, uncounted_classes))
        ):
            raise InputError(f"{name} gives no counts. {notes[-1]}")
    if (
        mapping.site
        and len({move["sender"] for move in movements if move.get("facility") == ""}) > 1
    ):
        raise InputError(
            f"{name} comes from several facilities (MSH-4), whose wards would be mixed under one "
            'site. Give no site, and name each with the mapping "names.CODE=System / Hospital".'
        )
    table = Records(movements=pd.DataFrame(movements + emergency_movements)).movements
    table = table.assign(
        icu=match_icu_units(table["unit"], mapping),
        cohort=get_default_cohort(mapping),
        confirmed=mapping.long_stays == "count",
        expires=mapping.long_stays == "end",
    )
    return Records(movements=table, events=pd.DataFrame(events).drop_duplicates())


def _read_movements(message: Message, mapping: ColumnMapping) -> Iterator[Row]:
    event = message.get_text("MSH", 9, 2)
    if message.get_text("MSH", 9) != "ADT":
        return
    if event in _IDENTIFIER_EVENTS or event in ("A06", "A07"):
        yield from _read_identifier_changes(message, event, mapping)
    if event in _MOVEMENT_EVENTS:
        yield from _read_bed_movements(message, event, mapping)


def _read_emergency_movements(message: Message, mapping: ColumnMapping) -> list[Row]:
    """Return the steps of an emergency visit, from which boarders are counted."""
    event = message.get_text("MSH", 9, 2)
    visit = message.get_text("PV1", 19) or message.get_text("PID", 18)
    if message.get_text("MSH", 9) != "ADT" or not visit:
        return []
    is_emergency = terms.is_emergency_class(message.get_text("PV1", 2))
    is_inside, was_inside = (
        terms.is_emergency_unit(mapping.map_name(message.get_text("PV1", field)))
        for field in (3, 6)
    )
    if event in ("A01", "A04") and is_emergency:
        action = ED_ARRIVAL
    elif (event in ("A05", "A14") and (is_emergency or is_inside)) or (
        event in ("A01", "A06") and is_inside
    ):
        action = DECISION_TO_ADMIT
    elif (event in ("A03", "A11", "A27", "A38") and (is_emergency or is_inside)) or (
        not is_inside and (event == "A06" or (event in ("A01", "A02") and was_inside))
    ):
        action = ED_DEPARTURE
    else:
        return []
    return [_build_row(message, mapping, visit, action, message.get_event_time())]


def _build_row(
    message: Message, mapping: ColumnMapping, visit: str, action: str, time: datetime
) -> Row:
    """Return a movement whose times are all in UTC if `time` has an offset, and else as written."""
    # PV1-3 may name a facility in one message and none in the next, so a stay is its sender's.
    sender = _map_name(message.get_text("MSH", 4), mapping)
    times = {"time": time, "sent": message.get_time(("MSH", 7)) or message.get_event_time()}
    if action in (ADMIT, CONVERT) and (stated := message.get_time(("PV1", 44))):
        times["stated"] = stated
    return {
        "stay": f"{sender}|{visit}",
        "patient": terms.parse_patient_id(message.get_text("PID", 3)),
        "site": sites.resolve_path(mapping.site, "" if mapping.site else sender),
        "sender": sender,
        "action": action,
        "utc": bool(time.tzinfo),
    } | {name: _to_naive_time(value, time) for name, value in times.items()}


def _to_naive_time(time: datetime, reference: datetime) -> datetime:
    if reference.tzinfo:
        time = time.replace(tzinfo=time.tzinfo or reference.tzinfo).astimezone(UTC)
    return time.replace(tzinfo=None)


def _read_identifier_changes(message: Message, event: str, mapping: ColumnMapping) -> Iterator[Row]:
    """MRG holds the prior patient (MRG-1), account (MRG-3) and visit (MRG-5) numbers."""
    visit, prior_visit = message.get_text("PV1", 19), message.get_text("MRG", 5)
    account, prior_account = message.get_text("PID", 18), message.get_text("MRG", 3)
    time = message.get_event_time()
    prior_patient = terms.parse_patient_id(message.get_text("MRG", 1))
    if event in _PATIENT_MERGES and prior_patient:
        row = _build_row(message, mapping, f"patient|{prior_patient}", MERGE_PATIENT, time)
        if row["patient"] not in ("", prior_patient):
            yield row | {"prior": prior_patient}
    if prior_visit:
        action, prior, current = RENUMBER, prior_visit, visit or prior_visit
    elif prior_account and not visit:
        # Only a stay that has no visit number is keyed by its account.
        action = RENUMBER if event in ("A44", "A45") else RENUMBER_ACCOUNT
        prior, current = prior_account, account or prior_account
    elif event == "A50" and visit and account:
        action, prior, current = RENUMBER_ACCOUNT, account, visit
    elif event in ("A44", "A45") and visit:
        action, prior, current = RENUMBER, visit, visit
    else:
        return
    row = _build_row(message, mapping, current, action, time)
    yield row | {"prior": f"{row['sender']}|{prior}" if prior != current else ""}


def _read_bed_movements(message: Message, event: str, mapping: ColumnMapping) -> Iterator[Row]:
    patient_class = message.get_text("PV1", 2)
    in_bed = terms.occupies_bed(patient_class, mapping.classes)
    if event == "A01" and not patient_class:
        raise ValueError("PV1-2, the patient class, is empty")
    in_bed |= patient_class in ("", "U") or (event == "A06" and not mapping.classes)
    # An update may have made an inpatient an outpatient, who must still leave.
    ends_visit = event == "A03" and not in_bed and patient_class.upper() != "E"
    if not (in_bed or ends_visit or event in ("A07", "A11")):
        return
    visit = message.get_text("PV1", 19) or message.get_text("MRG", 5) or message.get_text("PID", 18)
    visit = visit or message.get_text("MRG", 3)
    if not visit and (event == "A08" or ends_visit):
        return
    if not visit:
        raise ValueError("PV1-19 and PID-18 are both empty, so it has no visit number")
    if ends_visit:
        time = message.get_event_time(("PV1", 45))
        yield _build_row(message, mapping, visit, END_VISIT, time) | {"patient": ""}
        return
    for action, action_time, field in _list_actions(message, event, stays_in_bed=in_bed):
        if action_time:
            row = _build_row(message, mapping, visit, action, action_time)
            field = field if message.get_text("PV1", field) else 3
            facility, ward = (
                _map_name(message.get_text("PV1", field, part), mapping) for part in (4, 1)
            )
            path = sites.resolve_path(row["site"], sites.join_path(facility, ward))
            unit = path.removeprefix(row["site"]).removeprefix(SITE_SEPARATOR)
            yield row | {"unit": unit, "facility": facility}


def _list_actions(
    message: Message, event: str, stays_in_bed: bool
) -> list[tuple[str, datetime | None, int]]:
    """Return (action, time, number of the PV1 field with the location) for each action."""
    admitted, discharged = ("PV1", 44), ("PV1", 45)
    match event:
        case "A01":
            return [(ADMIT, message.get_time(("EVN", 6), admitted) or message.get_event_time(), 3)]
        case "A06":
            return [(CONVERT, message.get_event_time(), 3)]
        case "A02" | "A17":
            return [(SEEN, message.get_time(admitted), 6), (TRANSFER, message.get_event_time(), 3)]
        case "A03":
            return [
                (SEEN, message.get_time(admitted), 3),
                (DISCHARGE, message.get_event_time(discharged), 3),
            ]
        case "A07":
            return [(TRANSFER if stays_in_bed else DISCHARGE, message.get_event_time(), 3)]
        case "A08":
            return [
                (CORRECT_ADMIT, message.get_time(admitted), 3),
                (DISCHARGE, message.get_time(discharged), 3),
            ]
    return [(_CANCELLATIONS[event], message.get_event_time(), 3)]


def _read_events(message: Message, patient: str) -> list[Row]:
    born = message.get_text("PID", 7)[:4]
    traits = {
        "female": terms.is_female(message.get_text("PID", 8)),
        "birth_year": float(born) if born.isdecimal() else None,
    }
    events: list[Row] = [
        {"patient": patient, "kind": TRAIT, "name": name, "value": value}
        for name, value in traits.items()
        if pd.notna(value)
    ]
    if died := message.get_time(("PID", 29)):
        events.append(
            {"patient": patient, "kind": DEATH}
            | {"time": _to_naive_time(died, died), "utc": bool(died.tzinfo)}
        )
    return events


def _map_name(text: str, mapping: ColumnMapping) -> str:
    try:
        return mapping.map_name(sites.validate_name(text))
    except ValueError as error:
        raise ValueError(f"a unit's or facility's name {error}") from None
