"""What FHIR's clinical resources say of a patient, as rows of the events table."""

from collections.abc import Callable, Iterator
from typing import Any

from app.patients.records import CODE, DEATH, MEASUREMENT, TEST, TRAIT, VENTILATION
from app.sources.files.records import terms
from app.sources.files.records.fhir_values import (
    Resource,
    iter_codes,
    parse_datetime,
    parse_reference_id,
    to_naive_datetime,
)
from app.sources.files.synonyms import to_slug

# The kind, name, value and time of an event.
type Event = tuple[str, str, float | None, str | None]

_VOID_STATUSES = (
    "entered-in-error",
    "cancelled",
    "not-done",
    "not-taken",
    "refuted",
    "preparation",
)
_BMI, _SMOKING = "39156-5", "72166-2"
# SNOMED CT.
_DETECTED = {"260373001": 1.0, "10828004": 1.0, "260415000": 0.0, "260385009": 0.0}
_EVER_SMOKED = {"266919005": 0.0} | dict.fromkeys(
    ("449868002", "428041000124106", "8517006", "77176002"), 1.0
)
_VENTILATION = {"40617009", "243147009", "408853006", "26763009"}


def extract_fhir_events(resource: Resource) -> Iterator[dict[str, Any]]:
    reader = READERS[resource["resourceType"]]
    states = [resource.get("status"), *iter_codes(resource.get("verificationStatus"))]
    patient = (
        resource["id"] if reader is _read_patient else parse_reference_id(resource.get("subject"))
    )
    if not patient or any(state in _VOID_STATUSES for state in states):
        return
    for kind, name, value, time_text in reader(resource):
        time = parse_datetime(time_text)
        utc = bool(time and time.tzinfo)
        # Without a time it would count as always known, which only birth and sex are.
        if time or (reader is _read_patient and kind == TRAIT):
            event = {"patient": str(patient), "kind": kind, "name": name, "value": value}
            yield event | {"time": to_naive_datetime(time, utc), "utc": utc}


def _read_patient(resource: Resource) -> Iterator[Event]:
    if resource.get("gender") in ("female", "male"):
        yield TRAIT, "female", terms.is_female(resource["gender"]), None
    if born := resource.get("birthDate"):
        yield TRAIT, "birth_year", float(int(born[:4])), None
    yield DEATH, "", None, resource.get("deceasedDateTime")


def _read_condition(resource: Resource) -> Iterator[Event]:
    recorded = resource.get("recordedDate") or resource.get("onsetDateTime")
    for code in iter_codes(resource.get("code"), system="icd-10"):
        yield CODE, code, None, recorded


def _read_medication(resource: Resource) -> Iterator[Event]:
    recorded = resource.get("authoredOn") or resource.get("dateAsserted")
    for code in iter_codes(resource.get("medicationCodeableConcept"), system="whocc.no/atc"):
        yield CODE, code, None, recorded or resource.get("effectiveDateTime")


def _read_observation(resource: Resource) -> Iterator[Event]:
    # A result is known when it is issued, not when its sample is taken.
    known_at = resource.get("issued") or resource.get("effectiveDateTime")
    for part in (resource, *resource.get("component", [])):
        loinc = next(iter_codes(part.get("code"), system="loinc.org"), "")
        answer = next(iter_codes(part.get("valueCodeableConcept"), system="snomed"), "")
        number = part.get("valueQuantity", {}).get("value")
        disease = terms.get_disease_by_test(loinc)
        if disease and answer in _DETECTED:
            yield TEST, disease, _DETECTED[answer], known_at
        elif loinc == _SMOKING and answer in _EVER_SMOKED:
            yield TRAIT, "smoker", _EVER_SMOKED[answer], known_at
        elif loinc == _BMI and number is not None:
            yield TRAIT, "bmi", float(number), known_at
        elif loinc and number is not None:
            yield MEASUREMENT, to_slug(loinc), float(number), known_at


def _read_procedure(resource: Resource) -> Iterator[Event]:
    if _VENTILATION.intersection(iter_codes(resource.get("code"), system="snomed")):
        period = resource.get("performedPeriod", {})
        yield VENTILATION, "", 1.0, period.get("start")
        yield VENTILATION, "", 0.0, period.get("end")


READERS: dict[str, Callable[[Resource], Iterator[Event]]] = {
    "Patient": _read_patient,
    "Condition": _read_condition,
    "MedicationRequest": _read_medication,
    "MedicationStatement": _read_medication,
    "Observation": _read_observation,
    "Procedure": _read_procedure,
}
