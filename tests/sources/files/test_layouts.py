from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pytest

from app.core.errors import InputError
from app.sources.files import ColumnMapping, preview_file, read_observations, read_table
from app.sources.files.ambiguity import AmbiguityError
from tests.sources.files.samples import make_workbook, read_sample, read_values, to_tuples

WARDS = {
    ("North / ICU", "census", "2026-03-13"): 5,
    ("North / ICU", "census", "2026-03-14"): 6,
    ("North / Ward 4", "census", "2026-03-13"): 20,
    ("North / Ward 4", "census", "2026-03-14"): 21,
}


@pytest.mark.parametrize(
    "text",
    [
        "date,site,measure,value\n2026-03-13,North / ICU,census,5\n2026-03-14,North / ICU,census,6"
        "\n2026-03-13,North / Ward 4,census,20\n2026-03-14,North / Ward 4,census,21",
        "Ward,Hospital,Day,Census Date,Occupied\nICU,North,Fri,13/3/26,5\nicu,North,Sat,14/3/26,6"
        "\nWard 4,North,Fri,13/3/26,20\nWard 4,North,Sat,14/3/26,21\nTotal,North,Sat,14/3/26,27",
        "Date,ICU,Ward 4,Total\n2026-03-13,5,20,25\n2026-03-14,6,21,27\nTotal,11,41,52",
        "Ward,13 Mar 2026,14 Mar 2026,Total\nICU,5,6,11\nWard 4,20,21,41\nTotal,25,27,52",
        ",ICU,Ward 4\nDate,Census,Census\n2026-03-13,5,20\n2026-03-14,6,21",
    ],
    ids=["long", "hospital and unit", "a column a ward", "days across", "two header rows"],
)
def test_every_layout_gives_the_same_values(text):
    assert read_values(text, site="North", measure="census") == WARDS


def test_ward_columns_beside_icu_are_not_read_as_signals():
    text = b"Date,ICU,Ward 4,Maternity\n2026-03-13,5,20,3"
    initial_preview = preview_file(text, "wards.csv")
    assert (initial_preview.ready, [question.field for question in initial_preview.questions]) == (
        False,
        ["measure"],
    )
    roles = {column.header: column.role for column in initial_preview.columns}
    resolved_preview = preview_file(
        text, "wards.csv", initial_preview.mapping.merge_fields(columns=roles, measure="census")
    )
    assert [series.site for series in resolved_preview.series] == ["ICU", "Maternity", "Ward 4"]


def test_a_preview_asks_when_nothing_can_be_forecast_and_its_mapping_takes_the_answer():
    text = b"date,Beds\n3/13/26,5\n3/14/26,6"
    initial_preview = preview_file(text, "beds.csv")
    assert initial_preview.ready and initial_preview.questions[0].field == "measure"
    assert initial_preview.columns[1].samples == ["5", "6"]
    saved = ColumnMapping.from_json(
        initial_preview.mapping.merge_fields(measure="census").model_dump_json()
    )
    # The saved mapping remembers the order of day and month for files that do not show it.
    later = read_values("date,Beds\n4/1/26,7", **saved.model_dump())
    assert later == {("Hospital", "census", "2026-04-01"): 7}


def test_saved_ward_mapping_includes_new_ward():
    actual = read_values(
        "Date,A,B\n2026-03-13,1,2", columns={"A": "ward"}, measure="census", site="N"
    )
    assert [site for site, _, _ in actual] == ["N / A", "N / B"]


def test_site_codes_and_vintages_are_kept():
    text = "date,site,measure,value,known_on\n2026-03-14,01,admissions,5,2026-03-18\n"
    text += "2026-03-14,01,admissions,7,2026-03-25\n2026-03-14,NA,admissions,1,"
    assert to_tuples(read_sample(text).observations, "site", "value", "known_on") == [
        ("01", 5, "03-18 00:00"),
        ("01", 7, "03-25 00:00"),
        ("NA", 1, ""),
    ]


def test_headers_may_name_a_cohort():
    rows = read_sample(
        "date,COVID-19 census,Admissions (flu),Testing\n2026-03-14,1,2,3"
    ).observations
    assert to_tuples(rows, "cohort", "measure") == [
        ("covid", "census"),
        ("flu", "admissions"),
        ("all", "testing"),
    ]


def test_gaps_stay_gaps_and_placeholders_never_become_counts(tmp_path):
    path = tmp_path / "gaps.csv"
    path.write_text(
        "date,census,cases\n2026-03-13,,-4\n2026-03-14,n/a,-999999\n2026-03-15,0,\n"
        "2026-03-16,-999999,\n2026-03-17,-2,\n2026-03-18,<5,"
    )
    assert to_tuples(read_observations([path]), "measure", "value") == [
        ("census", 0),
        ("cases", -4),
    ]


def test_a_mapping_adds_columns_and_shifts_one_measure():
    text = "date,adults,children,beds\n2026-03-14,5,1,9\n2026-03-15,4,,8\n2026-03-16,7,-999999,7"
    columns = {"adults": "+admissions", "children": "+admissions", "beds": "census"}
    actual = read_values(text, columns=columns, shift_days=-1, shifted=["admissions"])
    assert {key[1:]: value for key, value in actual.items() if value != 8} == {
        ("admissions", "2026-03-13"): 6,
        ("admissions", "2026-03-15"): -999999,
        ("census", "2026-03-14"): 9,
        ("census", "2026-03-16"): 7,
    }


def test_two_columns_for_one_measure_are_rejected():
    with pytest.raises(InputError, match="“Census” and “Inpatients” are both read as census"):
        read_sample("date,Census,Inpatients\n2026-03-14,5,6")


def test_hours_add_up_to_days_without_the_partial_last_one():
    hours = pd.date_range("2026-03-13", "2026-03-16 05:00", freq="h")
    text = "time,ED visits\n" + "".join(f"{hour},2\n" for hour in hours)
    assert len(read_sample(text).readings) == len(hours)
    assert list(read_values(text, repeats="sum").values()) == [48, 48, 48]


def test_conflict_error_names_the_distinguishing_column():
    text = "date,age group,census\n2026-03-14,adult,5\n2026-03-14,child,2\n2026-03-14,adult,5"
    with pytest.raises(AmbiguityError, match=r"row 2 and row 3.*differ in “age group”"):
        read_sample(text)
    with pytest.raises(AmbiguityError, match="5 and 5"):
        read_sample(text.replace("child,2", "child,5"))
    assert list(read_values(text, where={"Age Group": "Adult"}).values()) == [5]


def test_capacity_is_detected_and_changes_are_flagged():
    capacity_only = read_sample("from,site,measure,staffed_beds\n2026-03-01,North,ICU,12")
    assert (capacity_only.kind, to_tuples(capacity_only.capacity, "measure", "staffed_beds")) == (
        "capacity",
        [("icu", 12)],
    )
    mixed = read_sample("date,census,Staffed beds\n2026-03-13,5,9\n2026-03-14,6,9\n2026-03-15,6,8")
    assert len(mixed.observations) == 3
    changes = mixed.capacity.query("is_change")
    assert to_tuples(changes, "from", "staffed_beds") == [("03-13 00:00", 9), ("03-15 00:00", 8)]


def test_a_workbook_with_a_title_merged_cells_and_a_sheet_of_notes():
    rows = [["Bed state"], [], ["Hospital", "Unit", "Date", "Census"]]
    rows += [["North", "ICU", date(2026, 3, 13), 5], [None, "ICU", datetime(2026, 3, 14, 6), 6]]
    rows += [[None, "Ward 4", "13/03/2026", "20"], [None, "Ward 4", 46095, 21.0]]
    book = make_workbook(["A4:A7"], Notes=[["Owner", "Bed office"], ["Source", "EHR"]], Data=rows)
    assert read_values(book) == WARDS


def test_several_sheets_of_data_need_a_choice():
    def make_sheet(*counts):
        return [["Date", "Census"], [date(2026, 3, 13), counts[0]], [date(2026, 3, 14), counts[1]]]

    book = make_workbook(ICU=make_sheet(5, 6), **{"Ward 4": make_sheet(20, 21)})
    (question,) = preview_file(book, "wards.xlsx").questions
    assert [value for value, _ in question.choices] == ["*", "*units", "ICU", "Ward 4"]
    assert read_values(book, sheet="*units", site="North") == WARDS


def test_a_query_result_keeps_its_types():
    days = [date(2026, 3, 13), date(2026, 3, 14)]
    frame = pd.DataFrame({"day": days, "census": [Decimal("1.234"), None], "site": [7, 7]})
    assert to_tuples(read_table(frame, "query").observations, "site", "value") == [("7", 1.234)]
    assert read_table(frame[:0], "query").observations.empty


def test_mapping_options_are_merged_in_order(tmp_path):
    saved = tmp_path / "saved.json"
    saved.write_text('{"columns": {"a": "census"}, "shift_days": 2}')
    mapping = ColumnMapping.from_options([str(saved), "columns.b.c=icu", "shift_days=-1"])
    assert (mapping.columns, mapping.shift_days) == ({"a": "census", "b.c": "icu"}, -1)
    with pytest.raises(InputError, match="not a field=value pair"):
        ColumnMapping.from_lines([str(saved)])
    with pytest.raises(InputError, match="'date_order' is wrong"):
        ColumnMapping.from_lines(["date_order=dym"])
