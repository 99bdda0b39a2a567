"""A table is checked against itself. All counts are simulated."""

import numpy as np
import pandas as pd
import pytest

from app.core.errors import InputError
from app.sources.files.ambiguity import AmbiguityError
from tests.sources.files.samples import make_workbook, read_sample

DAYS = pd.date_range("2025-03-03", periods=42).strftime("%Y-%m-%d")
WARDS = pd.DataFrame(
    np.random.default_rng(0).integers(18, 28, (42, 3)), DAYS, ["Oak", "Elm", "Ward 4"]
)
TOTAL = WARDS.sum(axis=1)


def read_frame(frame, **mapping):
    return read_sample(frame.to_csv(index_label="Date"), **{"site": "North"} | mapping)


def read_wards(frame, **mapping):
    return read_frame(frame, measure="census", **mapping)


def sum_by_day(parsed_file):
    return parsed_file.observations.groupby("date")["value"].sum().tolist()


def list_beds(parsed_file):
    return dict(parsed_file.capacity[["site", "staffed_beds"]].to_numpy())


def read_series(values, measure="census", **mapping):
    parsed_file = read_frame(pd.DataFrame({measure: values}, DAYS[: len(values)]), **mapping)
    return parsed_file.observations.sort_values("date")["value"].dropna().tolist()


@pytest.mark.parametrize(
    ("columns", "beds"),
    [
        ({"Total": TOTAL, "Beds available": 90 - TOTAL, "Occupancy %": TOTAL / 0.9}, None),
        ({"Beds available": 90, "% Occupancy": (TOTAL / 0.9).map("{:.0f}%".format)}, 90),
        ({"Beds": 90, "Empty beds": 90 - TOTAL, "Max": WARDS.max(axis=1)}, 90),
        ({"Yhteensä": TOTAL}, None),
        ({"Osasumma": WARDS["Oak"] + WARDS["Ward 4"], "Yhteensä": TOTAL}, None),
        ({"Razem": TOTAL, "Łóżka": 90, "Wolne": 90 - TOTAL, "Obłożenie": TOTAL / 0.9}, 90),
        ({"Obłożenie": (TOTAL / 0.9).round()}, None),
        ({"Obłożenie": (TOTAL / 0.9).map("{:.0f}%".format)}, None),
        ({"Oak free": 30 - WARDS["Oak"], "Elm available": 30 - WARDS["Elm"]}, None),
    ],
)
def test_derived_columns_are_not_wards(columns, beds):
    parsed_file = read_wards(WARDS.assign(**columns).round(1))
    assert sum_by_day(parsed_file) == TOTAL.tolist()
    assert list_beds(parsed_file) == ({"North": beds} if beds else {})


@pytest.mark.parametrize(
    ("frame", "name"),
    [
        (WARDS.assign(Łóżka=90), "Łóżka"),
        (WARDS.assign(Łóżka=88 + np.arange(42) % 3), "Łóżka"),
        (WARDS.assign(Wolne=90 - TOTAL), "Wolne"),
        (WARDS.assign(Razem=TOTAL)[:1], "Razem"),
        (WARDS.assign(Razem=TOTAL + np.arange(42) % 3), "Razem"),
        (WARDS.assign(**{"Oak łóżka": 30}), "Oak łóżka"),
        (WARDS.assign(Ash=20.25 + np.arange(42) % 4), "Ash"),
    ],
)
def test_doubtful_column_raises_a_question_that_can_be_answered(frame, name):
    with pytest.raises(AmbiguityError) as raised:
        read_wards(frame)
    assert raised.value.question.field == f"labels.{name}"
    assert sum_by_day(read_wards(frame, labels={name: "ignore"})) == TOTAL[: len(frame)].tolist()
    assert sum_by_day(read_wards(frame, labels={name: "unit"})) == frame.sum(axis=1).tolist()


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"Elm": 2 * TOTAL, "Oak": TOTAL, "Yew": 2 * TOTAL // 3}),
        pd.DataFrame({"Elm": TOTAL, "Oak": TOTAL + 1, "Yew": TOTAL - 1}),
        (WARDS // 9 + 30).assign(Ash=[32] * 38 + [31, 30, 29, 28]),
    ],
)
def test_wards_that_move_together_or_stay_full_are_kept(frame):
    assert sum_by_day(read_wards(frame)) == frame.sum(axis=1).tolist()


def test_a_bed_column_named_after_a_ward_is_its_capacity():
    parsed_file = read_wards(WARDS.assign(**{"Oak beds": 30, "Capacity Ward 4": 29}))
    assert sum_by_day(parsed_file) == TOTAL.tolist()
    assert list_beds(parsed_file) == {"North / Oak": 30, "North / Ward 4": 29}


@pytest.mark.parametrize(
    "columns",
    [
        {"Razem": TOTAL, "Inne": np.arange(42) % 9},
        {"Łóżka": 90 + np.arange(42) % 9, "Inne": 90 + np.arange(42) % 9 - TOTAL},
    ],
)
def test_doubtful_column_after_an_unnamed_total_raises_a_question(columns):
    with pytest.raises(AmbiguityError, match=r"labels\.Inne=ignore"):
        read_wards(WARDS.assign(**columns))
    parsed_file = read_wards(WARDS.assign(**columns), labels={"Inne": "ignore"})
    assert sum_by_day(parsed_file) == TOTAL.tolist()


def test_unlabelled_row_of_sums_is_dropped():
    frame = pd.concat([WARDS, WARDS.sum().to_frame("").T])
    assert sum_by_day(read_wards(frame)) == TOTAL.tolist()


def test_units_above_the_named_total_raise_a_question():
    frame = WARDS.assign(Total=TOTAL, Outliers=np.arange(42) % 5 + 1)
    with pytest.raises(AmbiguityError, match=r"labels\.NAME=ignore"):
        read_wards(frame)


def test_unnamed_total_among_site_cells_is_dropped():
    rows = WARDS.assign(Kaikki=TOTAL).melt(var_name="site", value_name="census", ignore_index=False)
    assert sum_by_day(read_frame(rows)) == TOTAL.tolist()


@pytest.mark.parametrize("seed", range(24))
def test_small_and_full_wards_are_read_unchanged(seed):
    rng = np.random.default_rng(seed)
    means = rng.choice([0.2, 1, 3, 6, 30], 5)
    frame = pd.DataFrame(
        rng.poisson(means, (42, 5)).clip(max=24), DAYS, ["SD", "Peak", "Max", "D", "E"]
    )
    frame["Weekday unit"] = np.where(np.arange(42) % 7 < 5, 20, 0)
    parsed_file = read_wards(frame)
    assert (len(parsed_file.observations), parsed_file.notes) == (frame.size, [])


@pytest.mark.parametrize("cell", ["33*", "3O", "closed"])
def test_mistyped_cell_in_a_one_day_file_is_reported(cell):
    with pytest.raises(InputError, match="row 2, column “Ward 4”"):
        read_wards(WARDS[:1].assign(**{"Ward 4": cell}))


def test_summary_footers_are_dropped_and_a_beds_row_is_capacity():
    rows = [["Date", *WARDS, "Total"], ["Beds", 28, 29, 30, 87]]
    rows += [[day, *map(int, values), int(sum(values))] for day, *values in WARDS.itertuples()]
    for label, statistic in {"Average": "mean", "Max": "max", "Keskiarvo": "mean"}.items():
        rows.append([label, *map(float, WARDS.assign(Total=TOTAL).agg(statistic).round(1))])
    parsed_file = read_sample(make_workbook(Sheet=rows), "a.xlsx", site="N", measure="census")
    assert sum_by_day(parsed_file) == TOTAL.tolist()
    assert list_beds(parsed_file) == {"N / Oak": 28, "N / Elm": 29, "N / Ward 4": 30}


def test_unknown_footer_is_rejected_until_skipped():
    frame = pd.concat([WARDS, pd.DataFrame([[1, 2, 3]], ["Target"], WARDS.columns)])
    with pytest.raises(InputError, match="skip_rows"):
        read_wards(frame)
    assert sum_by_day(read_wards(frame, skip_rows="Target")) == TOTAL.tolist()


@pytest.mark.parametrize(
    "header",
    [
        ",,2025-03-03,,2025-03-04,\nArea,Name,Beds,Occupied,Beds,Occupied",
        ",,2025-03-03,2025-03-03,2025-03-04,2025-03-04\nArea,Name,Beds,Census,Beds,Census",
        "Area,Hospital,2025-03-03,,2025-03-04,\n,,Staffed beds,Census,Staffed beds,Census",
    ],
)
def test_days_across_with_measures_below(header):
    parsed_file = read_sample(f"{header}\nEast,North,50,41,50,42\nEast,South,30,21,30,22\n")
    assert sum_by_day(parsed_file) == [62, 64]
    assert list_beds(parsed_file) == {"North": 50, "South": 30}


def test_days_across_with_measures_above():
    days = "2025-03-03,2025-03-04"
    parsed_file = read_sample(
        f",Census,,Staffed beds,\nHospital,{days},{days}\nNorth,41,42,50,50\n"
    )
    assert (sum_by_day(parsed_file), list_beds(parsed_file)) == ([41, 42], {"North": 50})


def test_days_across_with_beds_and_percent_rows():
    frame = WARDS.assign(**{"Staffed beds": 90, "Occupancy %": "80%"}).T
    parsed_file = read_sample(frame.to_csv(index_label="Ward"), site="N", measure="census")
    assert (sum_by_day(parsed_file), list_beds(parsed_file)) == (TOTAL.tolist(), {"N": 90})


def test_days_across_with_a_beds_column():
    text = "Ward,Beds,2025-03-03,2025-03-04\nOak,30,25,26\nElm,20,18,19\n"
    parsed_file = read_sample(text, measure="census")
    assert (sum_by_day(parsed_file), list_beds(parsed_file)) == ([43, 45], {"Oak": 30, "Elm": 20})


def test_days_across_keeps_a_parent_column_above_its_units():
    text = ",,2025-03-03,2025-03-04\nA,ICU,5,6\nA,Oak,20,21\nB,ICU,7,8\nB,Oak,9,12\nB,Elm,3,3\n"
    sites = set(read_sample(text, measure="census").observations["site"])
    assert sites == {"A / ICU", "A / Oak", "B / ICU", "B / Oak", "B / Elm"}


@pytest.mark.parametrize(
    ("header", "cells", "mapping"),
    [
        ("Occupancy", [90.5, 92.5, 95.5], {}),
        ("Occupancy", [90.5, 92.5, 95.5], {"columns": {"Occupancy": "census"}}),
        ("Occupancy", [0.905, 0.925, 0.955], {}),
        ("Occupancy", ["90.5%", "92.5%", "95.5%"], {}),
        ("% occupied", ["90.5%", "92.5%", "95.5%"], {}),
        ("Käyttöaste", [90.5, 92.5, 95.5], {"columns": {"Käyttöaste": "percent_occupancy"}}),
    ],
)
def test_percent_occupancy_is_multiplied_by_beds(header, cells, mapping):
    parsed_file = read_frame(pd.DataFrame({header: cells, "Capacity": 400}, DAYS[:3]), **mapping)
    assert sum_by_day(parsed_file) == [362, 370, 382]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("ICU occupancy %", [75, 90]),
        ("% ICU beds used", ["75%", "90%"]),
        ("ICU occupancy", [0.75, 0.9]),
    ],
)
def test_icu_percent_occupancy_is_multiplied_by_icu_beds(header, cells):
    frame = pd.DataFrame({"Census": 200, header: cells, "Staffed ICU beds": 20}, DAYS[:2])
    rows = read_frame(frame).observations
    assert rows.groupby("measure")["value"].agg(list).to_dict() == {
        "census": [200, 200],
        "icu": [15, 18],
    }


@pytest.mark.parametrize(
    "values", [[22, 24] * 5 + [0] * 8, [70, 74] * 5 + [0] * 32, [200, 204, 201, 202, 199, 0, 0] * 4]
)
def test_zeros_that_may_be_a_closure_raise_a_question(values):
    with pytest.raises(AmbiguityError, match="zeros=empty_days"):
        read_series(values)
    assert read_series(values, zeros="keep") == values
    assert read_series(values, zeros="empty_days") == list(filter(None, values))


def test_a_unit_that_starts_closing_at_weekends_keeps_its_zeros():
    frame = WARDS.assign(Ash=[60, 62] * 14 + [61, 60, 62, 59, 60, 0, 0] * 2)
    assert sum_by_day(read_wards(frame, labels={"Ash": "unit"})) == frame.sum(axis=1).tolist()
    assert len(read_wards(frame, labels={"Ash": "unit"}).observations) == frame.size


def test_whole_number_occupancy_raises_a_question():
    frame = pd.DataFrame({"Occupancy": [90, 92], "Beds": 400}, DAYS[:2])
    with pytest.raises(AmbiguityError, match="occupancy=percent"):
        read_frame(frame, columns={"Occupancy": "census"})
    assert sum_by_day(read_frame(frame, occupancy="percent")) == [360, 368]
    assert sum_by_day(read_frame(frame, occupancy="patients")) == [90, 92]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([200, 204] * 5 + [0] * 9, [200, 204] * 5),
        ([200, 204] * 5 + [0, 0, 201], [200, 204] * 5 + [201]),
        ([0] * 12 + [25, 27] * 9, [25, 27] * 9),
        ([0] * 12 + [3, 9, 16] + [25, 27] * 9, [3, 9, 16] + [25, 27] * 9),
    ],
)
def test_filler_zeros_are_dropped_unless_kept(values, expected):
    assert read_series(values) == expected
    assert read_series(values, zeros="keep") == values


@pytest.mark.parametrize(
    "values",
    [
        [22, 24] * 5 + [0] * 9 + [23],
        [22, 24] * 5 + [15, 8, 3, 0, 0],
        [0] * 9 + [round(1.2**day) for day in range(30)],
    ],
)
def test_closures_and_epidemics_keep_their_zeros(values):
    assert read_series(values) == values


@pytest.mark.parametrize("filler", [None, 0])
def test_daily_flow_that_turns_weekly_is_summed_into_weeks(filler):
    values = [20] * 21 + ([filler] * 6 + [147]) * 3
    assert read_series(values, "admissions") == [140] * 3 + [147] * 3
    assert read_series(values, "admissions", weekly_totals="spread") == [20] * 21 + [21] * 21


def test_weekly_totals_before_daily_counts_are_dropped():
    assert read_series(([None] * 6 + [147]) * 3 + [20] * 21, "admissions") == [20] * 21


def test_one_unit_that_turns_weekly_raises_a_question():
    frame = WARDS.assign(Oak=[20] * 21 + ([None] * 6 + [147]) * 3)
    with pytest.raises(AmbiguityError, match="weekly_totals=spread"):
        read_frame(frame, measure="admissions")


@pytest.mark.parametrize(("repeats", "expected"), [("mean", 51.5), ("max", 63), ("last", 63)])
def test_partial_last_day_is_dropped(repeats, expected):
    times = pd.date_range("2025-03-03", periods=55, freq="h")
    parsed_file = read_frame(pd.DataFrame({"census": 40 + times.hour}, times), repeats=repeats)
    assert sum_by_day(parsed_file) == [expected] * 2
