"""An Encounter's patient class and its time in a bed."""

import re
from dataclasses import dataclass
from datetime import datetime

from app.sources.files.records import terms
from app.sources.files.records.fhir_locations import (
    FhirLocation,
    LocationEntry,
    parse_physical_type,
)
from app.sources.files.records.fhir_values import (
    Resource,
    iter_codes,
    parse_datetime,
    parse_reference_id,
    to_naive_datetime,
)
from app.sources.files.synonyms import to_slug

_ONGOING = ("arrived", "triaged", "in-progress", "onleave")
# Epic's `class` is the kind of contact. Emergency visits are admissions and discharges too.
_EPIC_CLASS_SYSTEM, _EPIC_ADMISSION, _EPIC_DISCHARGE = ".696784.13260", "3", "6"
# The systems in `type` that hold Epic's and Oracle's patient class, whose codes vary by hospital.
_PATIENT_CLASS_SYSTEMS = (".698084.10110", "/codeSet/71")
_INPATIENT_NAME = re.compile(r"(?!pre)(.*_)?inpatient(_.*)?|newborn|surgery_admit")


@dataclass(frozen=True, slots=True)
class Stay:
    patient: str
    provider: str
    cohort: str | None
    part_of: str
    utc: bool
    start: datetime
    end: datetime | None
    updated: datetime | None
    entries: list[LocationEntry]


class UndatedEncounterError(Exception):
    """An inpatient encounter with no start, or one that is over but has no end."""


def _get_epic_class(part: Resource) -> str | None:
    coding = part.get("class", {})
    return (
        str(coding.get("code")) if coding.get("system", "").endswith(_EPIC_CLASS_SYSTEM) else None
    )


def list_class_names(part: Resource) -> list[str]:
    """Return the codes and names of the patient class, the most telling first."""
    coding, epic_class = part.get("class", {}), _get_epic_class(part)
    code, display = str(coding.get("code", "")), coding.get("display", "")
    if terms.occupies_bed(code, []) or terms.never_occupies_bed(code):
        return [code]
    if epic_class not in (None, _EPIC_ADMISSION, _EPIC_DISCHARGE):
        return [display or code, code]
    vendor_names = [
        str(name)
        for concept in part.get("type", [])
        for item in concept.get("coding", [])
        if item.get("system", "").endswith(_PATIENT_CLASS_SYSTEMS)
        for name in (item.get("display") or concept.get("text"), item.get("code"))
        if name
    ]
    if epic_class and vendor_names:
        return vendor_names
    is_standard = code in ("OBSENC", "SS")
    names = [code] if is_standard else [*vendor_names, code, display]
    return list(filter(None, names)) or ["(none)"]


def _is_in_bed(part: Resource, classes: list[str]) -> bool:
    names = list_class_names(part)
    if any(terms.occupies_bed(name, classes) for name in names):
        return True
    uses_default = (
        not classes or terms.occupies_bed("IMP", classes) or _get_epic_class(part) in classes
    )
    return uses_default and any(_INPATIENT_NAME.fullmatch(to_slug(name)) for name in names)


def parse_stay(encounter: Resource, classes: list[str]) -> Stay | None:
    """None if the encounter never took a bed, or was cancelled."""
    is_in_bed = _is_in_bed(encounter, classes)
    history = [part for part in encounter.get("classHistory", []) if _is_in_bed(part, classes)]
    if terms.is_cancelled(encounter.get("status", "")) or not (history or is_in_bed):
        return None
    visits = [
        part
        for part in encounter.get("location", [])
        if part.get("status") not in ("planned", "reserved")
    ]
    periods = [part.get("period", {}) for part in (encounter, *history, *visits)]
    raw_spans = [
        (parse_datetime(period.get("start")), parse_datetime(period.get("end")))
        for period in periods
    ]
    utc = all(time.tzinfo for pair in raw_spans for time in pair if time)
    (start, end), *spans = [
        (to_naive_datetime(first, utc), to_naive_datetime(last, utc)) for first, last in raw_spans
    ]
    class_spans, location_spans = spans[: len(history)], spans[len(history) :]

    # The encounter itself may have begun in the emergency department.
    start = min((first for first, _ in class_spans if first), default=start)
    if not is_in_bed:
        end = max((last for _, last in class_spans if last), default=end)
    is_ongoing = encounter.get("status") in _ONGOING or (
        encounter.get("status") == "unknown" and _get_epic_class(encounter) == _EPIC_ADMISSION
    )
    if not end and not (is_ongoing and is_in_bed):
        end = max((last for _, last in spans if last), default=None)
        if not end:
            raise UndatedEncounterError
    if not start:
        raise UndatedEncounterError
    end = end and max(start, end)

    contained = {f"#{part.get('id')}": part for part in encounter.get("contained", [])}
    entries = [
        LocationEntry(_resolve_location(visit, contained), visit.get("status", ""), *span)
        for visit, span in zip(visits, location_spans, strict=True)
    ]
    updated = parse_datetime(encounter.get("meta", {}).get("lastUpdated"))
    reasons = map(terms.get_disease_by_code, iter_codes(*encounter.get("reasonCode", [])))
    return Stay(
        parse_reference_id(encounter.get("subject")),
        FhirLocation.from_reference(encounter.get("serviceProvider", {})).name,
        next(filter(None, reasons), None),
        parse_reference_id(encounter.get("partOf")),
        utc,
        start,
        end,
        to_naive_datetime(updated, utc),
        entries,
    )


def _resolve_location(entry: Resource, contained: dict[str, Resource]) -> FhirLocation:
    resource = contained.get(entry["location"].get("reference", ""))
    location = (
        FhirLocation.from_resource(resource)._replace(id="")
        if resource
        else FhirLocation.from_reference(entry["location"])
    )
    return location._replace(kind=location.kind or parse_physical_type(entry))
