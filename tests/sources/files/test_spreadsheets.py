"""Layouts that bed offices keep, each of which could be read as something else."""

from datetime import date

import pytest

from app.core.errors import InputError
from app.patients.movements import get_current_stays
from app.sources.files import ColumnMapping, preview_file, read_files
from app.sources.files.ambiguity import AmbiguityError
from tests.sources.files.samples import make_workbook, read_sample, read_values, to_tuples

DAY = "2026-03-13"


def read_counts(text, **mapping):
    return {key[:2]: value for key, value in read_values(text, **mapping).items()}


def get_ambiguous_field(text, **mapping):
    with pytest.raises(AmbiguityError) as error:
        read_sample(text, **mapping)
    return error.value.question.field


@pytest.mark.parametrize(
    "header",
    [
        "Date,ICU Census,ICU Admits,Ward 4 Census,Ward 4 Admits",
        "Date,Census - ICU,Admissions (ICU),Census - Ward 4,Admissions (Ward 4)",
        "Date,ICU,,Ward 4,\n,Census,Admits,Census,Admits",
        ",Census,Admissions,Census,Admissions\nDate,ICU,ICU,Ward 4,Ward 4",
    ],
)
def test_a_header_may_name_both_ward_and_measure(header):
    assert read_counts(f"{header}\n{DAY},5,1,20,4\n") == {
        ("ICU", "census"): 5,
        ("ICU", "admissions"): 1,
        ("Ward 4", "census"): 20,
        ("Ward 4", "admissions"): 4,
    }


def test_some_wards_admissions_beside_the_hospitals_census_are_not_its_admissions():
    actual = read_counts(f"Date,Census,Medical admissions,Surgical admissions\n{DAY},90,5,2")
    assert {site for site, _ in actual} == {"Hospital"}


@pytest.mark.parametrize(
    "text",
    [
        f"Date,ICU,Ward 4,Total census\n{DAY},5,20,25",
        f"Date,ICU,Ward 4,Medicine total,Total\n{DAY},5,20,20,25",
        f"Ward,{DAY},2026-03-14\nICU,5,\nWard 4,20,\nTotal (all wards),25,\nNorth total,25,",
        make_workbook(
            **{
                name: [["Date", "Census"], [date(2026, 3, 13), count]]
                for name, count in {"Summary": 25, "ICU": 5, "Ward 4": 20}.items()
            }
        ),
    ],
    ids=range(4),
)
def test_totals_and_subtotals_are_never_counted_as_wards(text):
    actual = read_counts(text, site="North", measure="census", sheet="*units")
    assert actual == {("North / ICU", "census"): 5, ("North / Ward 4", "census"): 20}


def test_total_exceeding_its_units_is_ambiguous():
    text = f"Date,Unit,Census\n{DAY},ICU,5\n{DAY},Total Joint,20\n{DAY},Total,300"
    assert get_ambiguous_field(text) == "totals"
    assert list(read_counts(text, totals="ignore").values()) == [5, 20]
    assert read_counts(text, site="North", totals="keep")["North", "census"] == 300


@pytest.mark.parametrize(
    "text",
    [
        f"Date,Census,Staffed beds,ICU capacity\n{DAY},50,80,12",
        f"Date,Measure,Value\n{DAY},Census,50\n{DAY},Staffed beds,80\n{DAY},Staffed ICU beds,12",
        f",{DAY},2026-03-14\nCensus,50,\nStaffed beds,80,80\nICU staffed beds,12,12",
    ],
)
def test_staffed_beds_are_accepted_as_a_measure(text):
    parsed_file = read_sample(text)
    assert to_tuples(parsed_file.observations, "measure", "value") == [("census", 50)]
    assert set(to_tuples(parsed_file.capacity, "measure", "staffed_beds")) == {
        ("census", 80),
        ("icu", 12),
    }


@pytest.mark.parametrize(
    ("text", "field"),
    [
        (f"Date,Census,ICU Beds\n{DAY},50,12", "columns.ICU Beds"),
        (f"Date,Occupied\n{DAY},0.85\n2026-03-14,0.9\n2026-03-15,0.87", "columns.Occupied"),
        (f"Date,ICU,General,Total\n{DAY},5,20,25", "measure"),
        (f"CSN,Admitted,Discharged,Location\n1,{DAY},,4W", "columns.Location"),
        (f"CSN,Admitted,Discharged,Class\n1,{DAY},,Inpatient\n2,{DAY},,Observation", "classes"),
    ],
)
def test_column_with_two_meanings_is_ambiguous(text, field):
    assert get_ambiguous_field(text) == field


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"Report date,Census date,Census\n2026-03-20,{DAY},50", "could both be the date"),
        (f"Date,Unit,Census,Admits\n{DAY},A,50,3\nDate,Unit,Admits,Census\n", "second table"),
        (f"Date,Unit,Census,Admits\n{DAY},A,125,3\n2026-03-14,A,12", "row 3 stops in mid-line"),
        (f"Date,Census\n{DAY},50\n1900-01-01,0", "row 3.*ten years before"),
        (
            f"CSN,Admitted,Discharged,Ward\n1,{DAY},2026-03-18,A\n1,{DAY},2026-03-18,B",
            "row 3 puts a stay in a second unit",
        ),
    ],
)
def test_misleading_layouts_are_rejected(text, message):
    with pytest.raises(InputError, match=message):
        read_sample(text)


def test_adding_rows_counts_no_total_and_no_day_that_lacks_a_part():
    text = (
        f"Date,Ages,Census\n{DAY},adult,50\n{DAY},child,10\n2026-03-14,adult,\n2026-03-14,child,9"
    )
    assert list(read_values(text, repeats="sum").values()) == [60]
    with pytest.raises(InputError, match="would count twice"):
        read_sample(f"{text}\n{DAY},Total,60", repeats="sum")


def test_a_column_of_times_puts_a_days_rows_in_order():
    text = f"Date,Time,Census\n{DAY},23:00,50\n{DAY},07:00,40"
    assert list(read_values(text, repeats="last").values()) == [50]


def test_a_unit_of_measurement_is_no_ward():
    text = f"Date,Measure,Unit,Value\n{DAY},Census (midnight),patients,50"
    assert read_counts(text) == {("Hospital", "census"): 50}


@pytest.mark.parametrize(
    "day",
    ["13MAR2026:00:00:00", "13-MAR-26 12.00.00.000000 AM", "3/13/26 11:59 PM EDT", "w/e 13/3/26"],
)
def test_dates_as_reporting_tools_write_them(day):
    assert read_values(f'date,census\n{day},="5"') == {("Hospital", "census", DAY): 5}


@pytest.mark.parametrize(
    "placeholder", ["9999-12-31", "12/31/2999 00:00", "1900-01-01", "Still in"]
)
def test_a_placeholder_for_the_discharge_leaves_a_stay_open(placeholder):
    text = (
        f"CSN,Admit Date,Admit Time,Discharge "
        f"Date\n1,13/3/26,905,{placeholder}\n2,13/3/26,1430,14/3/26"
    )
    assert to_tuples(read_sample(text).records.stays, "start", "end") == [
        ("03-13 09:05", ""),
        ("03-13 14:30", "03-14 00:00"),
    ]


def test_the_last_spell_ends_at_the_discharge():
    text = f"CSN,Ward,Entered,Left,Discharged\n1,A,{DAY},2026-03-15,2026-03-18\n"
    stays = read_sample(f"{text}1,B,2026-03-15,,2026-03-18").records.stays
    assert to_tuples(stays, "unit", "end") == [("A", "03-15 00:00"), ("B", "03-18 00:00")]


def test_last_file_in_batch_decides_cancellation():
    def count_active_stays(*statuses):
        texts = (f"stay,admitted,discharged,status\n1,{DAY},,{status}" for status in statuses)
        ((_, parsed_file),) = read_files((text.encode(), "day.csv") for text in texts)
        return len(get_current_stays(parsed_file.records))

    assert (count_active_stays("planned", "in"), count_active_stays("in", "cancelled")) == (1, 0)


def test_stay_reclassified_as_non_inpatient_is_cancelled():
    text = f"CSN,Admitted,Discharged,Class\n1,{DAY},,Inpatient\n2,{DAY},,Observation"
    records = read_sample(text, classes="Inpatient").records
    assert (list(records.stays["stay"]), list(records.cancelled["stay"])) == (["1"], ["2"])


def test_a_preview_counts_stays_and_says_which_it_cannot():
    text = b"stay,unit,admitted,discharged\n1,4W,2150-03-13,2150-03-16"
    assert "begin in the future" in preview_file(text, "stays.csv").notes[-1]
    file_preview = preview_file(text, "stays.csv", ColumnMapping(shift_days=-50_000))
    census = [
        (series.site, series.count) for series in file_preview.series if series.measure == "census"
    ]
    assert census == [("Hospital", 4), ("Hospital / 4W", 4)]


def test_overdue_open_stay_adds_a_note():
    text = b"stay,admitted,discharged\n1,2025-03-13,\n2,2026-03-13,2026-03-14"
    assert "still open after 180 days in one unit: 1." in preview_file(text, "stays.csv").notes[-1]


@pytest.mark.parametrize("days", ["46094,46096.5", "20260313,20260315 12:00"])
def test_a_report_of_stays_with_numbers_for_dates_and_a_closing_total(days):
    stays = read_sample(
        f"CSN,Admitted,Discharged,Nights\n1,{days},2\nTotal stays,,,2"
    ).records.stays
    assert to_tuples(stays, "start", "end") == [("03-13 00:00", "03-15 12:00")]


def test_a_point_before_an_exponent_groups_no_thousands():
    assert list(read_values(f"date,census\n{DAY},1.211E+03").values()) == [1211]
