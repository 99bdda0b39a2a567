"""HL7 and FHIR as interface engines and EHR vendors send them, one batch at a time."""

from datetime import UTC, datetime

import pytest

from app.core.errors import InputError
from app.patients.census_clock import CensusClock
from app.patients.pseudonyms import pseudonymize_records
from app.patients.record_merge import merge_batch
from app.patients.records import Records
from tests.patients.builders import count_by_day
from tests.sources.files.samples import (
    make_adt_message,
    make_encounter,
    make_location,
    make_location_entry,
    read_sample,
    to_ndjson,
    to_tuples,
)

RECEIVED = datetime(2026, 12, 5, 12, tzinfo=UTC)
ADMIT = make_adt_message("A01", "010800")
WHOLE_STAY = [("4W", "12-01 08:00", "12-03 10:00")]
EPIC_CLASS = "urn:oid:1.2.840.114350.1.72.1.7.7.10.696784.13260"


def load_batches(*texts):
    stored = Records()
    for text in texts:
        batch = pseudonymize_records(read_sample(text, site="North").records, b"key")
        stored = merge_batch(stored, batch, RECEIVED, CensusClock("America/New_York"))
    return stored


def load_spells(*texts):
    return to_tuples(load_batches(*texts).stays.sort_values("start"), "unit", "start", "end")


def add_merge_segment(message, fields):
    return message.replace("PV1|", f"MRG|{fields}\rPV1|")


def set_account(message, account):
    return message.replace("|F\r", f"|F{'|' * 10}{account}\r")


@pytest.mark.parametrize("event", ["A42", "A45", "A50"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_renumbered_visit_is_one_stay(event, step):
    change = add_merge_segment(make_adt_message(event, "011000", "V2"), "||||V1")
    assert (
        load_spells(*[ADMIT, change, make_adt_message("A03", "031000", "V2")][::step]) == WHOLE_STAY
    )


@pytest.mark.parametrize("event", ["A41", "A44", "A49"])
def test_a_stay_keyed_by_account_follows_its_new_account(event):
    admit, change, leave = (
        set_account(make_adt_message(kind, time, ""), account)
        for kind, time, account in (
            ("A01", "010800", "A"),
            (event, "011000", "B"),
            ("A03", "031000", "B"),
        )
    )
    assert load_spells(admit, add_merge_segment(change, "||A"), leave) == WHOLE_STAY


@pytest.mark.parametrize(
    ("event", "fields"), [("A42", "||||V1"), ("A40", "MRNV1"), ("A47", "MRNV1")]
)
def test_merged_duplicates_fill_one_bed(event, fields):
    records = load_batches(
        ADMIT,
        make_adt_message("A01", "020800", "V2"),
        add_merge_segment(make_adt_message(event, "031000", "V2"), fields),
        make_adt_message("A03", "041000", "V2"),
    )
    assert list(count_by_day(records, "census").values()) == [1, 1, 1, 0]


def test_a07_with_a_prior_account_ends_the_visit():
    change = add_merge_segment(make_adt_message("A07", "031000", kind="O"), "||A")
    assert load_spells(ADMIT, set_account(change, "B")) == WHOLE_STAY


@pytest.mark.parametrize("stated", [{44: "202612010100"}, {}])
def test_an_update_does_not_move_an_admission_back_to_the_arrival(stated):
    update = make_adt_message("A08", "021000", pv1={44: "202612010100"})
    assert load_spells(make_adt_message("A06", "010800", pv1=stated), update) == [
        ("4W", "12-01 08:00", "")
    ]


def test_a_cancelled_discharge_resumes_in_the_unit_it_names():
    cancel = make_adt_message("A13", "031000", unit="ICU", sent="031100")
    spells = load_spells(ADMIT, make_adt_message("A03", "031000"), cancel)
    assert spells == [*WHOLE_STAY, ("ICU", "12-03 10:00", "")]


def test_times_with_and_without_an_offset_agree():
    leave = make_adt_message("A03", "031000", sent="031000-0500")
    assert load_spells(ADMIT, leave) == WHOLE_STAY
    admit = make_adt_message("A01", "010800", sent="010800-0500")
    assert load_spells(admit, leave) == [("4W", "12-01 13:00", "12-03 15:00")]


def test_an_emergency_visit_records_its_steps_and_no_stay():
    records = load_batches(
        make_adt_message("A04", "010100", unit="ED", kind="E"),
        make_adt_message("A14", "010300", unit="ED", kind="E"),
        make_adt_message("A03", "010700", unit="ED", kind="E"),
    )
    assert list(records.movements["action"]) == ["ed_arrival", "decision_to_admit", "ed_departure"]
    assert records.stays.empty


def make_entry(name, first_day=None, last_day=None, **fields):
    times = (day and f"2026-12-0{day}T08:00:00Z" for day in (first_day, last_day))
    return make_location_entry(name, *times, **fields) | {"location": {"display": name}}


def make_stay(*entries, end=None, **fields):
    return to_ndjson(
        make_encounter(start="2026-12-01T08:00:00Z", end=end, location=list(entries), **fields)
    )


def make_epic_stay(id, patient_class, *entries):
    coding = {"system": "urn:oid:1.2.840.114350.1.13.5.2.7.10.698084.10110", "code": "1"}
    fields = {"class": {"system": EPIC_CLASS, "code": "3"}}
    return make_stay(
        *entries, id=id, type=[{"coding": [coding | {"display": patient_class}]}], **fields
    )


def test_epic_classes_and_undated_locations():
    bed = make_entry("W1-A", physicalType={"coding": [{"code": "bd"}]})
    emergency = make_epic_stay("e2", "Emergency", make_entry("ED"))
    text = make_epic_stay("e1", "Inpatient", make_entry("MICU", 1), make_entry("General"), bed)
    assert load_spells(text + emergency) == [("MICU", "12-01 08:00", "")]
    with pytest.raises(InputError, match=r"no counts.*Emergency \(1\)"):
        read_sample(emergency)


def test_a_vendors_physical_type_does_not_hide_the_standard_one():
    bed = make_location("bed", "A", "bd", "ward")
    bed["physicalType"]["coding"].insert(0, {"system": "https://ehr.example/222", "code": "7"})
    locations = to_ndjson(bed, make_location("ward", "4 West", ""))
    assert load_spells(make_stay(make_location_entry("bed")) + locations)[0][0] == "4 West"


@pytest.mark.parametrize("ward_end", [None, 6])
def test_the_ward_resumes_after_theatre_and_a_reserved_bed_is_empty(ward_end):
    entries = make_entry("Ward", 1, ward_end), make_entry("Theatre", 2, 3)
    text = make_stay(*entries, make_entry("ICU", 4, status="reserved"), end="2026-12-06T08:00:00Z")
    assert [spell[:2] for spell in load_spells(text)] == [
        ("Ward", "12-01 08:00"),
        ("Theatre", "12-02 08:00"),
        ("Ward", "12-03 08:00"),
    ]


def test_an_undated_transfer_starts_when_it_is_first_seen():
    moved = make_stay(make_entry("Ward"))
    ended = make_stay(make_entry("Ward"), end="2026-12-07T08:00:00Z")
    assert load_spells(make_stay(make_entry("ICU")), moved, moved, ended, ended) == [
        ("ICU", "12-01 08:00", "12-05 12:00"),
        ("Ward", "12-05 12:00", "12-07 08:00"),
    ]


def test_a_newborn_has_a_bed_of_its_own():
    baby = make_stay(make_entry("NICU", 1), id="baby", partOf={"reference": "Encounter/e1"})
    assert {spell[0] for spell in load_spells(make_stay(make_entry("Ward", 1)) + baby)} == {
        "Ward",
        "NICU",
    }
