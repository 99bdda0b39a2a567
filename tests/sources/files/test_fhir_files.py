import pytest

from app.core.errors import InputError
from app.sources.files import read_files
from tests.sources.files.samples import (
    make_encounter,
    make_location,
    make_location_entry,
    read_sample,
    to_ndjson,
    to_tuples,
)
from tests.support.shared_data import SHARED, needs_shared


def read_records(*resources):
    return read_sample(to_ndjson(*resources), "export.ndjson").records


def make_concept(system, code):
    return {"coding": [{"system": system, "code": code}]}


def test_beds_resolve_to_their_wards_and_the_emergency_hours_are_left_out():
    arrived, admitted, moved = (f"2026-12-01T{hour}:00:00Z" for hour in ("02", "08", "20"))
    history = [
        {"class": {"code": "EMER"}, "period": {"start": arrived, "end": admitted}},
        {"class": {"code": "IMP"}, "period": {"start": admitted}},
    ]
    locations = [
        make_location_entry("icu", moved),
        make_location_entry("ed", arrived, admitted),
        make_location_entry("bed", admitted, moved),
    ]
    locations.append(make_location_entry("ward", "2026-12-09T00:00:00Z", status="planned"))
    stays = read_records(
        make_encounter(start=arrived, classHistory=history, location=locations),
        make_location("bed", "Bed 1", "bd", "ward"),
        make_location("ward", "Ward 4", "wa", "north"),
        make_location("icu", "Blue", "wa", "north") | {"type": [make_concept("", "ICU")]},
        make_location("north", "North", "si"),
    ).stays
    assert to_tuples(stays, "site", "unit", "start", "end", "icu") == [
        ("North", "Ward 4", "12-01 08:00", "12-01 20:00", False),
        ("North", "Blue", "12-01 20:00", "", True),
    ]


def test_only_encounters_that_hold_a_bed_are_stays():
    deletion = {"request": {"method": "DELETE", "url": "Encounter/deleted"}}
    records = read_records(
        make_encounter("kept"),
        make_encounter(
            "part", partOf={"reference": "Encounter/kept"}, subject={"reference": "Patient/p-kept"}
        ),
        make_encounter("clinic", kind="AMB"),
        make_encounter("mistake", status="entered-in-error"),
        make_encounter("endless", status="finished"),
        {"resourceType": "Bundle", "entry": [deletion]},
    )
    assert list(records.stays["stay"]) == ["kept"]
    assert set(records.cancelled["stay"]) == {"part", "clinic", "mistake", "endless", "deleted"}


def test_the_newest_version_of_an_encounter_wins_in_any_order():
    newer = make_encounter(
        end="2026-12-03T10:00:00-05:00", meta={"lastUpdated": "2026-12-03T16:00:00Z"}
    )
    older = make_encounter(meta={"lastUpdated": "2026-12-01T16:00:00Z"})
    assert to_tuples(read_records(newer, older).stays, "end", "utc") == [("12-03 15:00", True)]


def test_clinical_resources_become_events_known_when_they_were_recorded():
    loinc, snomed, day = "http://loinc.org", "http://snomed.info/sct", "2026-12-02T10:00:00Z"
    result = {"resourceType": "Observation", "effectiveDateTime": "2026-12-01", "issued": day}
    diabetes = make_concept("http://hl7.org/fhir/sid/icd-10-cm", "E11.9")
    resources = [
        {"resourceType": "Condition", "code": diabetes, "recordedDate": day},
        {"resourceType": "Condition", "code": diabetes},
        result
        | {
            "code": make_concept(loinc, "94500-6"),
            "valueCodeableConcept": make_concept(snomed, "260415000"),
        },
        result | {"code": make_concept(loinc, "1988-5"), "valueQuantity": {"value": 40}},
        result
        | {
            "code": make_concept(loinc, "1988-5"),
            "valueQuantity": {"value": 9},
            "status": "entered-in-error",
        },
        {
            "resourceType": "Procedure",
            "code": make_concept(snomed, "40617009"),
            "performedPeriod": {"start": day},
        },
    ]
    patient = {"resourceType": "Patient", "id": "p", "gender": "male", "birthDate": "1950-03"}
    events = read_records(
        patient, *(resource | {"subject": {"reference": "Patient/p"}} for resource in resources)
    ).events
    assert to_tuples(events.fillna({"value": -1}), "kind", "name", "value", "time") == [
        ("trait", "female", 0, ""),
        ("trait", "birth_year", 1950, ""),
        ("code", "E11.9", -1, "12-02 10:00"),
        ("test", "covid", 0, "12-02 10:00"),
        ("measurement", "1988_5", 40, "12-02 10:00"),
        ("ventilation", "", 1, "12-02 10:00"),
    ]


@pytest.mark.parametrize(
    "second", [to_ndjson(make_encounter())[:-20], to_ndjson(make_encounter(start="Doe, Jane" * 2))]
)
def test_invalid_line_error_has_line_number_but_no_content(second):
    with pytest.raises(InputError, match="line 2 is") as error:
        read_sample(to_ndjson(make_encounter()) + second)
    assert "Doe" not in str(error.value)


@needs_shared
def test_recorded_exports():
    files = (SHARED / "data/fhir_bulk_sample").glob("*.ndjson")
    ((_, export),) = read_files((path, path.name) for path in files)
    assert export.records.stays["stay"].nunique() == 49
    example = SHARED / "formats/samples/fhir/encounter_emergency_to_inpatient.json"
    stays = read_sample(example.read_bytes()).records.stays
    assert to_tuples(stays, "unit", "start")[0] == ("Ward 1", "01-31 23:27")
