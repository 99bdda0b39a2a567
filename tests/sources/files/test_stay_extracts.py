"""Tables of stays, judged as a whole and checked against each other."""

from datetime import UTC, datetime

import pandas as pd
import pytest

from app.core.series_key import SITE_SEPARATOR
from app.patients.census_clock import CensusClock
from app.patients.counts import count_stays
from app.patients.record_merge import merge_batch
from app.patients.records import Records
from app.sources.files import ColumnMapping, preview_file, read_file
from app.sources.files.ambiguity import AmbiguityError
from app.sources.files.mapping import ScheduledMapping
from tests.patients.builders import count_by_day, make_random_stays, make_stays
from tests.sources.files.samples import make_adt_message, read_sample, to_tuples
from tests.support.shared_data import SHARED, needs_shared

EXTRACT_TIME = pd.Timestamp("2024-04-01 06:30")


def read_extract(stays, **mapping):
    table = stays.rename(columns={"start": "admitted", "end": "discharged"})
    return read_sample(table.to_csv(index=False), **mapping).records


def select_present(stays, time):
    return stays[(stays["start"] <= time) & (stays["end"] > time)].assign(end=pd.NaT)


def merge_batches(batches):
    stored = Records()
    for batch in batches:
        stored = merge_batch(stored, batch, datetime(2027, 1, 1, tzinfo=UTC), CensusClock())
    return stored


@pytest.mark.parametrize(
    ("first_end", "second_end", "census", "note"),
    [
        ("2024-03-05 10:00", "2024-03-04 10:00", [1, 1, 1, 1, 0], "overlap"),
        (None, "2024-03-04 10:00", [1, 1, 1, 0], "next admission"),
    ],
)
def test_one_patient_fills_one_bed(first_end, second_end, census, note):
    rows = (
        ("a", "East", "2024-03-01 10:00", first_end),
        ("b", "West", "2024-03-02 10:00", second_end),
    )
    records = Records(stays=make_stays(*rows, patient="p"))
    assert list(count_by_day(records, "census").values()) == census
    assert note in count_stays(records).notes[0]


@pytest.mark.parametrize("placeholder", ["UNKNOWN", "000", "9999999"])
def test_a_placeholder_patient_number_joins_no_stays(placeholder):
    rows = ("a", "East", "2024-03-01 10:00", None), ("b", "East", "2024-03-02 10:00", None)
    records = read_extract(make_stays(*rows, patient=placeholder))
    assert count_by_day(records, "census")["03-02"] == 2


def test_overdue_open_stays_need_an_answer():
    stays = make_random_stays(daily_admissions=5)
    expected = count_by_day(Records(stays=stays), "census")["03-30"]
    stays = stays[stays["start"] < EXTRACT_TIME]
    is_lost = (stays["start"] < "2024-02-01") & (stays["stay"] % 10 == 0)
    stays = stays.assign(end=stays["end"].mask(is_lost | (stays["end"] > EXTRACT_TIME)))
    with pytest.raises(AmbiguityError, match="long_stays=count"):
        read_extract(stays)
    counted = count_by_day(read_extract(stays, long_stays="count"), "census")
    assert counted["03-30"] == expected + is_lost.sum()
    assert (
        abs(count_by_day(read_extract(stays, long_stays="end"), "census")["03-30"] - expected) <= 1
    )
    # Stored stays that become overdue are counted until the user chooses otherwise.
    assert count_by_day(Records(stays=stays), "census")["03-30"] == expected + is_lost.sum()
    assert "long_stays=end" in count_stays(Records(stays=stays)).notes[0]
    assert count_by_day(Records(stays=stays.assign(expires=True)), "census")["03-30"] == expected


def read_scheduled_extract(stays):
    table = stays.rename(columns={"start": "admitted", "end": "discharged"})
    return read_file(table.to_csv(index=False).encode(), "a.csv", ScheduledMapping()).records


def test_only_a_backlog_of_overdue_stays_stops_a_scheduled_pull():
    stays = make_random_stays(daily_admissions=5)
    expected = count_by_day(Records(stays=stays), "census")["03-30"]
    stays = stays[stays["start"] < EXTRACT_TIME].sort_values("start", ignore_index=True)
    stays["end"] = stays["end"].mask(stays["end"] > EXTRACT_TIME)
    records = read_scheduled_extract(stays.assign(end=stays["end"].mask(stays.index < 2)))
    assert count_by_day(records, "census")["03-30"] == expected + 2
    with pytest.raises(AmbiguityError, match="long_stays=end"):
        read_scheduled_extract(stays.assign(end=stays["end"].mask(stays.index < 12)))


def test_hl7_file_with_a_lost_discharge_needs_an_answer():
    text = make_adt_message("A01", "010800", "LOST") + "".join(
        make_adt_message("A01", f"{day:02}0900", f"V{day}")
        + make_adt_message("A03", f"{day + 1:02}1000", f"V{day}")
        for day in range(1, 28)
    )
    with pytest.raises(AmbiguityError, match="long_stays=end"):
        read_sample(text)
    for answer, expected in {"count": 2, "end": 1}.items():
        records = merge_batches([read_sample(text, site="North", long_stays=answer).records])
        assert count_by_day(records, "census")["12-25"] == expected


def test_scheduled_pull_tells_unclear_files_apart_by_the_stored_stays():
    stays = make_random_stays(days=12).assign(end=pd.NaT)
    windows = [stays[stays["start"].dt.day.between(day, day + 4)] for day in range(1, 9)]
    merged = merge_batches(map(read_scheduled_extract, windows))
    assert merged.stays["end"].isna().sum() == len(stays)
    first_list = windows[0].sort_values("start")
    second_list = first_list.drop(first_list.index[10:20])
    merged = merge_batches(map(read_scheduled_extract, (first_list, second_list)))
    assert merged.stays["end"].isna().sum() == len(second_list)


def test_a_file_of_changed_stays_discharges_nobody():
    present = select_present(make_random_stays(daily_admissions=60), EXTRACT_TIME)
    changed = read_extract(present[::4])
    assert set(changed.stays["listing"]) == {"inferred_snapshot"}
    assert merge_batches([read_extract(present), changed]).stays["end"].isna().all()


@pytest.mark.parametrize("seed", range(25))
def test_admissions_of_a_period_are_never_read_as_a_snapshot(seed):
    with pytest.raises(AmbiguityError, match="open_stays"):
        read_extract(make_random_stays(seed, days=7, daily_admissions=3).assign(end=pd.NaT))


@pytest.mark.parametrize("seed", range(3))
def test_discharged_only_extract_is_recognised_at_every_small_hospital(seed):
    stays = make_random_stays(seed, daily_admissions=5)
    stays = stays.assign(site=[f"H{index % 6}" for index in stays["stay"]])
    stays["end"] += pd.Timedelta(days=3)
    records = read_extract(stays[stays["end"] < EXTRACT_TIME])
    for site in ("H0", "H3", "H5"):
        actual = count_by_day(records, "census", site)
        expected = count_by_day(Records(stays=stays), "census", site)
        assert max(actual) < "03-24"
        assert all(abs(actual[day] - expected[day]) <= 1 for day in actual.keys() & expected)


@pytest.mark.parametrize("resolution", ["min", "D"])
def test_stays_dated_at_the_extract_are_open(resolution):
    stays = make_random_stays(daily_admissions=5)
    extract = stays[stays["start"] < EXTRACT_TIME]
    extract = extract.assign(
        start=extract["start"].dt.floor(resolution),
        end=extract["end"].clip(upper=EXTRACT_TIME).dt.floor(resolution),
    )
    actual = count_by_day(read_extract(extract, long_stays="count"), "census")
    assert max(actual) == "03-31"
    assert actual["03-31"] == count_by_day(Records(stays=stays), "census")["03-31"]


@pytest.mark.parametrize("layout", ["files", "no discharge column", "one dated file"])
def test_patients_missing_from_the_next_bed_list_have_left(layout):
    stays = make_random_stays(daily_admissions=12)
    times = pd.date_range("2024-03-01 23:59:30", periods=6)
    lists = [select_present(stays, time) for time in times]
    if layout == "one dated file":
        dated = [rows.assign(date=time.date()) for rows, time in zip(lists, times, strict=True)]
        records = read_extract(pd.concat(dated))
    else:
        columns = ["end"] if layout == "no discharge column" else []
        batches = [read_extract(rows.drop(columns=columns)) for rows in lists]
        # An earlier list that is sent again changes nothing.
        records = merge_batches([*batches, batches[1]])
    actual = count_by_day(records, "census")
    expected = {f"{time:%m-%d}": len(rows) for rows, time in zip(lists, times, strict=True)}
    assert len(actual) >= 5 and actual.items() <= expected.items()


def test_a_transfer_between_bed_lists_keeps_earlier_nights():
    rows = [("a", "ICU", "2024-03-01 10:00", None), ("b", "Ward", "2024-03-03 22:00", None)]
    later = [("a", "Ward", "2024-03-01 10:00", None), ("c", "Ward", "2024-03-04 22:00", None)]
    batches = [read_extract(make_stays(*part), open_stays="snapshot") for part in (rows, later)]
    stays = merge_batches([*batches, batches[1]]).stays.sort_values(["stay", "start"])
    assert to_tuples(stays, "stay", "unit", "start", "end") == [
        ("a", "ICU", "03-01 10:00", "03-04 22:00"),
        ("a", "Ward", "03-04 22:00", ""),
        ("b", "Ward", "03-03 22:00", "03-04 22:00"),
        ("c", "Ward", "03-04 22:00", ""),
    ]


def test_new_admissions_end_no_stay_and_an_unclear_file_is_asked_about():
    stays = make_random_stays(days=7).assign(end=pd.NaT)
    batches = [read_extract(rows) for _, rows in stays.groupby(stays["start"].dt.date)]
    assert merge_batches(batches).stays["end"].isna().sum() == len(stays)
    with pytest.raises(AmbiguityError, match="open_stays=snapshot"):
        read_extract(stays)
    assert set(read_extract(stays, open_stays="admissions").stays["listing"]) == {""}


@pytest.mark.parametrize("header", ["Nr,Rec,Who,In,Out", "patient_id,sex,Who,Von,Bis"])
def test_unknown_time_headers_get_a_question_that_leads_to_stays(header):
    text = f"{header}\n" + "".join(
        f"7700{day},F,SECRET {day},2026-12-0{day},2026-12-1{day * day % 7}\n" for day in range(1, 6)
    )
    preview = preview_file(text.encode(), "file.csv")
    assert "SECRET" not in preview.model_dump_json() and "7700" not in preview.model_dump_json()
    first = header.split(",")[3]
    assert preview.questions[0].field == f"columns.{first}"
    assert read_sample(text, columns={first: "admitted"}).records.stays["end"].count() == 5


def test_a_list_with_unknown_headers_shows_no_cell():
    text = "Rec,Who,Since\n" + "".join(
        f"7700{day},SECRET {day},2026-12-0{day}\n" for day in (1, 2, 3)
    )
    preview = preview_file(text.encode(), "file.csv")
    assert not any(sample for column in preview.columns for sample in column.samples)
    assert "SECRET" not in preview.model_dump_json() and "7700" not in preview.model_dump_json()


@pytest.mark.parametrize("header", ["Score", "Value", "Admissions"])
@pytest.mark.parametrize("mapping", [{}, {"measure": "census"}])
def test_a_list_with_repeated_days_quotes_no_cell(header, mapping):
    text = f"Rec,Who,Date,{header}\n" + "".join(
        f"7700{index},SECRET {index},2026-12-0{1 + index // 2},{index}\n" for index in range(8)
    )
    preview = preview_file(text.encode(), "file.csv", ColumnMapping(**mapping)).model_dump_json()
    assert "SECRET" not in preview and "7700" not in preview


def test_mimic_results_are_known_when_stored():
    events = read_sample(
        "subject_id,itemid,charttime,storetime,valuenum\n"
        "1,50912,2150-03-01 22:00,2150-03-02 03:00,4\n1,50912,2150-03-04 22:00,,5"
    ).records.events
    assert sorted(to_tuples(events, "time")) == [("03-02 03:00",), ("03-04 22:00",)]


@needs_shared
def test_rambam_stays_give_the_published_counts_of_all_twelve_wards():
    directory = SHARED / "data" / "rambam_wards"
    published = pd.read_csv(directory / "observations.csv.gz", parse_dates=["date"])
    published["site"] = "Rambam" + SITE_SEPARATOR + published["site"]
    parsed_file = read_file(
        directory / "stays.csv.gz", "stays.csv.gz", ColumnMapping(site="Rambam")
    )
    rows = count_stays(parsed_file.records).rows
    merged = published.merge(rows, how="left", on=["site", "measure", "date"])
    assert merged["site"].nunique() == 12
    assert (merged["value_x"] == merged["value_y"]).all()
