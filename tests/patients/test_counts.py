from datetime import UTC, datetime, time

import pandas as pd
import pytest

from app.patients.census_clock import CensusClock
from app.patients.counts import count_stays
from app.patients.records import Records
from app.patients.stay_segments import is_icu
from tests.patients.builders import (
    HERO,
    count_by_day,
    make_events,
    make_random_stays,
    make_stays,
    parse_times,
    read_hero_records,
)
from tests.support.shared_data import needs_shared

TRANSFERRED = [
    ("a", "Ward", "2024-03-01 10:00", "2024-03-02 09:00"),
    ("a", "ICU", "2024-03-02 09:00", "2024-03-03 15:00"),
    ("a", "Ward", "2024-03-03 15:00", "2024-03-04 11:00"),
]


def make_new_york_lookup(census_time=time(0)):
    return lambda site: CensusClock("America/New_York", census_time)


def test_a_transfer_is_neither_an_admission_nor_a_discharge():
    records = Records(stays=make_stays(*TRANSFERRED))
    assert list(count_by_day(records, "admissions").values()) == [1, 0, 0, 0]
    assert list(count_by_day(records, "discharges").values()) == [0, 0, 0, 1]
    assert list(count_by_day(records, "census").values()) == [1, 1, 1, 0]
    assert list(count_by_day(records, "icu").values()) == [0, 1, 0, 0]
    assert list(count_by_day(records, "census", "North / Ward").values()) == [1, 0, 1, 0]
    assert max(count_by_day(records, "peak_census").values()) == 1


@pytest.mark.parametrize(
    "rows",
    [
        TRANSFERRED[::-1] + TRANSFERRED,
        [*TRANSFERRED, ("a", "Ward", "2024-03-03 15:00", None)],
        [("a", "Ward", "2024-03-01 10:00", "2024-03-04 11:00"), TRANSFERRED[1]],
        [("a", "Ward", "2024-03-01 10:00", None), *TRANSFERRED[1:]],
        [("a", "Ward", "2024-03-01 10:00", "2024-03-01 22:00"), *TRANSFERRED[1:]],
    ],
    ids=["repeated", "stale", "nested", "never closed", "in theatre"],
)
def test_irregular_rows_give_the_same_counts(rows):
    expected = count_stays(Records(stays=make_stays(*TRANSFERRED))).rows
    pd.testing.assert_frame_equal(count_stays(Records(stays=make_stays(*rows))).rows, expected)


def test_a_same_day_stay_is_admitted_and_peaks_but_is_in_no_census():
    records = Records(stays=make_stays(("a", "", "2024-03-01 08:00", "2024-03-01 17:00")))
    measures = ("admissions", "discharges", "peak_census", "census")
    assert [count_by_day(records, measure)["03-01"] for measure in measures] == [1, 1, 1, 0]


def test_a_day_is_counted_only_once_its_census_time_has_passed():
    records = Records(
        stays=make_stays(
            ("a", "", "2024-03-01 07:00", None), ("b", "", "2024-03-03 06:00", "2024-03-09")
        )
    )
    now = datetime(2024, 3, 3, 14, tzinfo=UTC)
    assert count_by_day(records, "census", get_clock=make_new_york_lookup(), now=now) == {
        "03-01": 1,
        "03-02": 1,
    }
    assert (
        count_by_day(records, "census", get_clock=make_new_york_lookup(time(8)), now=now)["03-03"]
        == 2
    )


@pytest.mark.parametrize(
    ("start", "day"),
    [
        ("2024-03-10 04:30", "03-09"),
        ("2024-03-11 04:30", "03-11"),
        ("2024-11-03 04:30", "11-03"),
        ("2024-11-04 04:30", "11-03"),
    ],
)
def test_midnight_follows_both_clock_changes(start, day):
    records = Records(stays=make_stays(("a", "", start, None), utc=True))
    assert count_by_day(records, "admissions", get_clock=make_new_york_lookup()) == {day: 1}


@pytest.mark.parametrize("ends", [("11-03 01:50", "11-03 01:10"), ("03-10 02:30", "03-10 03:10")])
def test_a_stay_in_the_repeated_or_skipped_hour_is_counted_once(ends):
    records = Records(stays=make_stays(("a", "", *(f"2024-{end}" for end in ends))))
    for measure, expected in (("admissions", 1), ("discharges", 1), ("census", 0)):
        assert list(count_by_day(records, measure, get_clock=make_new_york_lookup()).values()) == [
            expected
        ]


def test_ventilation_splits_spells_and_ends_with_the_stay():
    readmitted = ("b", "Ward", "2024-03-05 12:00", None)
    ventilation = make_events(
        ("p", "ventilation", "", "2024-03-01 20:00", 1),
        ("p", "ventilation", "", "2024-03-02 20:00", 0),
        ("p", "ventilation", "", "2024-03-03 10:00", 1),
    )
    records = Records(stays=make_stays(*TRANSFERRED, readmitted, patient="p"), events=ventilation)
    assert list(count_by_day(records, "ventilated").values()) == [1, 0, 1, 0, 0]
    assert list(count_by_day(records, "admissions").values()) == [1, 0, 0, 0, 1]


def test_an_extract_of_one_cohort_is_not_all_patients():
    rows = ("a", "", "2024-03-01", None), ("b", "", "2024-03-01", None)
    assert not count_by_day(Records(stays=make_stays(*rows, cohort="covid")), "census")
    mixed = Records(stays=make_stays(*rows, cohort=["covid", ""]))
    assert count_by_day(mixed, "census") == {"03-01": 2}
    assert count_by_day(mixed, "census", cohort="covid") == {"03-01": 1}


@pytest.mark.parametrize(
    "extract",
    [
        lambda t: t[t["start"].between("2024-02-01", "2024-04-01")],
        lambda t: t[t["end"].between("2024-02-01", "2024-04-01")],
        lambda t: t[(t["end"] > "2024-02-01") & (t["start"] < "2024-04-01 06:30")].assign(
            end=lambda t: t["end"].mask(t["end"] > "2024-04-01 06:30")
        ),
        lambda t: t[~t["start"].between("2024-02-10", "2024-03-10")],
    ],
    ids=["by admission", "by discharge", "all present", "a month missing"],
)
def test_extract_boundaries_do_not_bias_counts(extract):
    table = make_random_stays()
    for measure in ("census", "admissions"):
        expected = count_by_day(Records(stays=table), measure)
        actual = count_by_day(Records(stays=extract(table)), measure)
        assert len(actual) > 30
        assert all(abs(actual[day] - expected[day]) <= 3 for day in actual.keys() & expected)


@pytest.mark.parametrize("chosen_by", ["start", "end"])
@pytest.mark.parametrize("days", [0, 3, 5])
def test_a_short_extract_gives_no_census_that_lacks_patients(chosen_by, days):
    table, now = make_random_stays(), pd.Timestamp("2024-03-01 06:00")
    expected = count_by_day(Records(stays=table), "census")
    table = table[(table["start"] < now) & (table[chosen_by] > now - pd.Timedelta(days=days))]
    actual = count_by_day(
        Records(stays=table.assign(end=table["end"].mask(table["end"] > now))), "census"
    )
    assert all(actual[day] >= 0.9 * expected[day] for day in actual)
    assert actual or chosen_by == "start"


@pytest.mark.parametrize("seed", range(2))
def test_counts_match_brute_force(seed):
    table = make_random_stays(seed, days=40, daily_admissions=5)
    records, east = Records(stays=table), table[table["unit"] == "East"]

    def count_in_beds(timestamp):
        return ((east["start"] < timestamp) & (east["end"] >= timestamp)).sum()

    options = {"site": "North / East", "get_clock": lambda site: CensusClock(census_time=time(8))}
    peaks = count_by_day(records, "peak_census", **options)
    for day, census in count_by_day(records, "census", **options).items():
        census_time = pd.Timestamp(f"2024-{day} 08:00")
        before = census_time - pd.Timedelta(days=1)
        arrivals = east["start"][east["start"].between(before, census_time, "left")] + pd.Timedelta(
            "1s"
        )
        assert census == count_in_beds(census_time)
        assert peaks[day] == max(map(count_in_beds, [before, *arrivals]))


def test_shuffled_messages_give_the_same_counts():
    messages = [
        ("a", "admit", "Ward", "2024-03-01 10:00"),
        ("a", "transfer", "Annex", "2024-03-01 12:00"),
        ("a", "cancel_transfer", "Ward", "2024-03-01 12:05"),
        ("a", "transfer", "ICU", "2024-03-02 09:00"),
        ("a", "discharge", "ICU", "2024-03-02 10:00"),
        ("a", "cancel_discharge", "ICU", "2024-03-02 10:05"),
        ("a", "transfer", "Ward", "2024-03-03 15:00"),
        ("a", "discharge", "Ward", "2024-03-04 11:00"),
        ("b", "admit", "Ward", "2024-03-02 10:00"),
        ("b", "cancel_admit", "Ward", "2024-03-02 11:00"),
    ]
    table = pd.DataFrame(messages * 2, columns=["stay", "action", "unit", "time"])
    table = table.assign(time=parse_times(table["time"]), site="North").sample(
        frac=1, random_state=0
    )
    expected = count_stays(Records(stays=make_stays(*TRANSFERRED))).rows
    pd.testing.assert_frame_equal(count_stays(Records(movements=table)).rows, expected)


def test_icu_is_detected_by_name():
    assert all(map(is_icu, ["ICU", "MICU 2", "Medical Intensive Care Unit (MICU)", "icu3"]))
    assert not any(map(is_icu, ["Ward 5", "ICU step-down", "Curriculum", ""]))


@needs_shared
def test_real_stays_give_their_own_published_counts():
    published = pd.read_csv(HERO / "observations.csv.gz", parse_dates=["date"])
    published = published[published["measure"] != "emergency_admissions"]
    rows = count_stays(read_hero_records()).rows
    merged = published.merge(rows, how="left", on=["site", "measure", "date"])
    assert (merged["value_x"] == merged["value_y"]).all()
    assert rows["date"].max() == published["date"].max()
