import pandas as pd
import pytest

from app.core.errors import InputError
from app.patients.census_clock import CensusClock
from app.patients.counts import count_stays
from app.sources.files import preview_file, read_files, read_inputs, read_observations, read_table
from tests.sources.files.samples import read_sample, to_tuples
from tests.support.shared_data import SHARED, needs_shared


def read_shared_records(pattern):
    ((_, parsed_file),) = read_files((path, path.name) for path in (SHARED / "data").glob(pattern))
    return parsed_file.records


def test_our_layout_with_a_transfer_and_an_open_stay():
    parsed_file = read_sample(
        "stay,patient,site,unit,admitted,discharged,age,sex,icu_days\n"
        "007,p1,North,CTU,2026-12-01 08:00,2026-12-02 09:00,71,F,3\n"
        "7,p1,North,Ward 4,2026-12-02 09:00,,71,F,3",
        icu_units=["ctu"],
    )
    stays = parsed_file.records.stays
    assert parsed_file.kind == "stays" and "icu_days" not in stays
    assert to_tuples(stays, "stay", "unit", "start", "end", "icu", "age", "female") == [
        ("7", "CTU", "12-01 08:00", "12-02 09:00", True, 71, 1),
        ("7", "Ward 4", "12-02 09:00", "", False, 71, 1),
    ]


def test_an_extract_with_its_own_headers_and_times_in_separate_columns():
    records = read_sample(
        "MRN,CSN,Admit Date,Admit Time,Discharge Date,Patient Class,Status\n"
        "m1,1,12/13/2026,8:30 PM,12/13/2026,Inpatient,done\n"
        "m2,2,12/01/2026,09:00,,Emergency,done\n"
        "m3,3,,,,Inpatient,Cancelled"
    ).records
    assert to_tuples(records.stays, "patient", "start", "end") == [
        ("m1", "12-13 20:30", "12-13 20:30")
    ]
    assert list(records.cancelled["stay"]) == ["3"]


@pytest.mark.parametrize(
    ("admitted", "discharged"),
    [
        ("2026-10-31T23:30-04:00", "2026-11-01T23:30-05:00"),
        ("2026-11-01T03:30Z", "2026-11-02T04:30Z"),
        ("2026-10-31 23:30", "2026-11-01 23:30"),
    ],
)
def test_a_stay_over_the_autumn_clock_change_is_one_night(admitted, discharged):
    text = f"stay,admitted,discharged\n1,{admitted},{discharged}\n2,2026-10-30,2026-11-05"
    rows = count_stays(read_sample(text).records, lambda _: CensusClock("America/New_York")).rows
    census = rows[rows["measure"] == "census"].set_index("date")["value"]
    assert list(census["2026-10-30":"2026-11-02"]) == [1, 2, 1, 1]


def test_file_of_counts_overrides_counts_from_stays(tmp_path):
    (tmp_path / "stays.csv").write_text("stay,admitted,discharged\n1,2026-12-01,2026-12-05")
    (tmp_path / "counts.csv").write_text("date,census\n2026-12-02,40")
    inputs = read_inputs(tmp_path.iterdir())
    rows, records = inputs.rows, inputs.records
    totals = rows.groupby("measure")["value"].sum()
    assert (totals["census"], totals["admissions"], len(records.stays)) == (40, 1, 1)


@pytest.mark.parametrize(
    "header", ["date,admitted,discharged", "Admit date,admissions,icu", "date,admissions,booked"]
)
def test_counts_under_headers_that_stays_also_have(header):
    assert len(read_sample(f"{header}\n2026-12-01,4,3").observations) == 2


def test_stays_under_unknown_headers_can_be_mapped_from_their_preview():
    text = b"Fall,Von,Bis,Alter\nA,2026-12-01,2026-12-03,70\nB,2026-12-02,2026-12-04,60"
    roles = {column.header: column.role for column in preview_file(text, "f.csv").columns}
    roles |= {"Fall": "stay", "Von": "admitted", "Bis": "discharged"}
    assert list(read_sample(text, columns=roles).records.stays["stay"]) == ["A", "B"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stay,admitted,discharged\nSECRET,2026-12-05,2026-12-01", "row 2.*before “admitted”"),
        ("stay,admitted,discharged\n1,2026-12-05,SECRET", "row 2, column “discharged”"),
        ("stay,admitted,discharged\n1.2346E+11,2026-12-05,", "rounded by a spreadsheet"),
        ("stay,admitted\nSECRET,2026-12-05", "no “discharged” column"),
        ("name,date,census\nSECRET,2026-12-05,SECRET", "row 2, column “census”"),
    ],
)
def test_errors_and_previews_show_nothing_of_a_patient(text, message):
    with pytest.raises(InputError, match=message):
        read_sample(text)
    assert "SECRET" not in preview_file(text.encode(), "stays.csv").model_dump_json()


def test_patients_codes_and_deaths():
    events = read_sample(
        "patient,birth year,sex,smoker,icd10,died\np1,1950,F,no,E11.9; I10,2026-12-20\np2,,,,,"
    ).records.events
    assert sorted(to_tuples(events.fillna({"value": -1}), "kind", "name", "value", "time")) == [
        ("code", "E11.9", -1, ""),
        ("code", "I10", -1, ""),
        ("death", "", -1, "12-20 00:00"),
        ("trait", "birth_year", 1950, ""),
        ("trait", "female", 1, ""),
        ("trait", "smoker", 0, ""),
    ]


def test_a_stays_diagnoses_are_unknown_until_it_ends():
    text = "stay,admitted,discharged,icd10\n1,2026-12-01,2026-12-04,I10\n2,2026-12-01,,E11"
    assert to_tuples(read_sample(text).records.events, "name", "time") == [("I10", "12-04 00:00")]


def test_tests_and_labs_from_a_query():
    results = {"Influenza A PCR": "Detected", "Influenza B PCR": "Negative", "CRP": "<5"}
    frame = pd.DataFrame({"test": list(results), "result": list(results.values())})
    frame = frame.assign(patient_id=7, result_time=pd.Timestamp("2026-12-01 09:00+01:00"))
    assert to_tuples(read_table(frame, "labs").records.events, "kind", "name", "value", "time") == [
        ("test", "flu", 0, "12-01 08:00"),
        ("measurement", "crp", 5, "12-01 08:00"),
        ("test", "flu", 1, "12-01 08:00"),
    ]


def test_vitals_ventilation_and_bookings():
    vitals = read_sample(
        "patient,time,Heart rate,phone\np,2026-12-01 09:00,88,5551234"
    ).records.events
    assert to_tuples(vitals, "name", "value") == [("heart_rate", 88)]
    spells = read_sample(
        "patient,intubated,extubated\np,2026-12-01 09:00,2026-12-02 10:00"
    ).records.events
    assert to_tuples(spells, "value", "time") == [(1, "12-01 09:00"), (0, "12-02 10:00")]
    booked = read_sample(
        "date,unit,booked\n2027-01-04,Ward 4,3\n2027-01-04,Ward 4,2"
    ).records.bookings
    assert to_tuples(booked, "unit", "booked") == [("Ward 4", 5)]


@needs_shared
def test_real_stays_match_published_counts():
    directory = SHARED / "data" / "hero_dmc_india"
    published = pd.read_csv(directory / "observations.csv.gz", parse_dates=["date"])
    merged = read_observations([directory / "stays.csv"]).merge(published, on=["date", "measure"])
    assert (merged["measure"] == "census").sum() == 700
    assert (merged["value_x"] == merged["value_y"]).all()


@needs_shared
def test_mimic_stays_run_from_admission_to_discharge_through_their_units():
    records = read_shared_records("mimic_iv_demo/*/*.csv")
    times = ["admittime", "dischtime"]
    path = SHARED / "data/mimic_iv_demo/hosp/admissions.csv"
    admissions = pd.read_csv(path, parse_dates=times, dtype={"hadm_id": str}).set_index("hadm_id")
    stays = records.stays.assign(length=records.stays["end"] - records.stays["start"])
    lengths = stays.groupby("stay")["length"].sum()
    assert lengths.to_dict() == (admissions["dischtime"] - admissions["admittime"]).to_dict()
    icu_stays = pd.read_csv(SHARED / "data/mimic_iv_demo/icu/icustays.csv", dtype=str)
    assert set(stays.loc[stays["icu"], "stay"]) == set(icu_stays["hadm_id"])
    assert set(records.events["kind"]) == {"trait", "code", "ventilation", "death"}


@needs_shared
def test_a_synthea_move_to_intensive_care_is_no_second_admission():
    stays = read_shared_records("synthea_csv_sample/*.csv").stays
    assert (len(stays), stays["icu"].sum()) == (354, 15)
    first_spells = stays.sort_values("start").drop_duplicates("stay")
    assert not first_spells["icu"].any()
    assert set(stays.loc[stays["icu"], "cohort"]) == {"covid"}
