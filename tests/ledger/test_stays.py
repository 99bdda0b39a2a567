"""Stays in the ledger: undo, withdrawn units, incremental recounts and retention."""

import zlib
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import func, select

from app.patients.counts import count_stays
from app.patients.records import Records
from app.services.ingestion.importer import import_data
from app.services.ingestion.patient_records import maintain_patient_records
from app.sources.files import ColumnMapping, ParsedFile
from app.store.db import schema
from app.store.db.schema import get_utc_now
from app.store.observations.observations import read_histories
from app.store.observations.series import list_series
from app.store.patients import records as store
from app.store.patients.record_log import record_chunks
from app.store.sites.sites import find_site, read_sites
from tests.ledger.builders import read_counts, set_entry_undone
from tests.patients.builders import make_random_stays, make_stays
from tests.store.builders import TEST_PROVENANCE, load_observations, make_observations

STAYS = make_stays(
    ("a", "Elm", "2024-03-01 10:00", None),
    ("b", "Oak", "2024-03-01 11:00", None),
    ("c", "Elm", "2024-03-03 10:00", None),
)


def load_stays(connection, settings, stays, provenance=TEST_PROVENANCE):
    parsed_file = ParsedFile("stays", ColumnMapping(), [], records=Records(stays))
    return import_data(connection, settings, parsed_file, provenance)


def read_census(connection, site="North"):
    return [
        value
        for key, value in read_counts(connection).items()
        if key[:3] == (site, "all", "census")
    ]


def count_stored_stays(connection):
    stays = store.read_table(connection, "stays", find_site(connection, "North"))
    rows = count_stays(Records(stays), now=get_utc_now()).rows
    keys = zip(rows["site"], rows["cohort"], rows["measure"], rows["date"].dt.date, strict=True)
    return dict(zip(keys, rows["value"], strict=True))


def test_undone_stays_do_not_return_with_the_next_file(connection, settings):
    load_stays(connection, settings, STAYS[:2])
    wrong = load_stays(connection, settings, make_stays(("x", "Ash", "2024-03-02 10:00", None)))
    set_entry_undone(connection, settings, wrong.import_id, True)
    load_stays(connection, settings, STAYS[2:])
    assert read_census(connection) == [2, 2, 3]
    assert "North / Ash" not in read_sites(connection)

    set_entry_undone(connection, settings, wrong.import_id, False)
    assert read_census(connection) == [2, 3, 4]


def test_a_misspelled_unit_loses_its_counts(connection, settings):
    load_stays(connection, settings, STAYS.replace("Oak", "Okk"))
    load_stays(connection, settings, STAYS)
    assert read_census(connection, "North / Okk") == []
    assert read_census(connection, "North / Oak") == [1, 1, 1]


def test_reported_counts_take_precedence_until_they_are_undone(connection, settings):
    rows = make_observations([9], end=pd.Timestamp("2024-03-02"))
    reported = load_observations(connection, settings, rows)
    load_stays(connection, settings, STAYS)
    assert read_census(connection) == [2, 9, 3]
    set_entry_undone(connection, settings, reported.import_id, True)
    assert read_census(connection) == [2, 2, 3]


def test_a_source_does_not_deliver_undone_stays_again(connection, settings):
    pull = TEST_PROVENANCE._replace(channel="pull", source_id=1)
    load_stays(connection, settings, STAYS[:1])
    undone = load_stays(connection, settings, STAYS[1:2], pull)
    set_entry_undone(connection, settings, undone.import_id, True)
    load_stays(connection, settings, STAYS[1:], pull)
    assert read_census(connection) == [1, 1, 2]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_recounting_recent_days_equals_a_full_count(connection, settings):
    stays = make_random_stays(days=200, daily_admissions=15).astype({"stay": str})
    stays.loc[stays["start"].nsmallest(40).index[-5:], "unit"] = "Closed ward"
    days = pd.date_range(end=stays["start"].max().normalize(), periods=4)
    rng, value_counts = np.random.default_rng(0), []
    for index, day in enumerate(days):
        extract = stays[stays["start"] < day].assign(end=stays["end"].where(stays["end"] < day))
        if index:
            extract = extract[~(extract["end"] < day - timedelta(3))].copy()
            extract.loc[rng.choice(extract.index, 2), "unit"] = "East"
        result = load_stays(connection, settings, extract)
        value_counts.append(result.added + result.revised + result.unchanged)
        assert read_counts(connection) == count_stored_stays(connection)
    assert max(value_counts[1:]) < value_counts[0] / 4


def test_resent_stays_share_their_chunks_and_retention_purges_them(database, settings):
    stays = make_random_stays(days=20, daily_admissions=3)
    chunk_count = select(func.count()).select_from(record_chunks)
    with database.write() as connection:
        load_stays(connection, settings, stays)
        first_count = connection.scalar(chunk_count)
        load_stays(connection, settings, stays)
        assert connection.scalar(chunk_count) == first_count
        stay_id = connection.scalar(select(store.stays.c.stay)).encode()

    def is_logged():
        with database.read() as connection:
            contents = connection.scalars(select(record_chunks.c.content))
            return any(stay_id in zlib.decompress(content) for content in contents)

    assert is_logged()
    later = get_utc_now() + timedelta(settings.patient_retention_days + 100)
    maintain_patient_records(database, settings, later)
    assert not is_logged()


@pytest.mark.parametrize("backend", ["sqlite"])
def test_recounting_corrected_periods_equals_a_full_count(connection, settings):
    stays = make_random_stays(days=260, daily_admissions=12).astype({"stay": str})
    last_day = stays["start"].max().normalize()
    stays = stays.assign(end=stays["end"].where(stays["end"] < last_day))
    full_count = load_stays(connection, settings, stays).added
    is_old = stays["start"].between(last_day - timedelta(150), last_day - timedelta(70))
    stay_ids = stays.loc[is_old, "stay"].drop_duplicates().sample(8, random_state=0).to_numpy()
    edits = [
        {"unit": stays["unit"].iloc[0]},
        {"end": lambda rows: rows["end"] + timedelta(4)},
        {"start": lambda rows: rows["start"] - timedelta(3)},
        {"unit": "New ward"},
    ]
    value_counts = []
    for ids, edit in zip(stay_ids.reshape(4, 2), edits, strict=True):
        result = load_stays(connection, settings, stays[stays["stay"].isin(ids)].assign(**edit))
        value_counts.append(result.added + result.revised + result.unchanged)
        assert read_counts(connection) == count_stored_stays(connection)
    assert max(value_counts[:2]) < full_count / 4


@pytest.mark.parametrize("backend", ["sqlite"])
def test_undoing_stays_rebuilds_the_revisions_of_later_files(connection, settings, monkeypatch):
    stays = make_random_stays(days=130, daily_admissions=5).astype({"stay": str})
    days = pd.date_range(end=stays["start"].max().normalize(), periods=4)
    wrong = make_stays(("x", "Ash", str(days[0] - timedelta(5)), None))

    def load_on_day(rows, day):
        monkeypatch.setattr(schema, "get_utc_now", lambda: day.tz_localize("UTC").to_pydatetime())
        parsed_file = ParsedFile("stays", ColumnMapping(), [], records=Records(rows))
        return import_data(connection, settings, parsed_file, TEST_PROVENANCE, today=day.date())

    def load_extracts(has_wrong_file):
        entry_id = None
        for index, day in enumerate(days):
            # Discharges are recorded two days late, so each file revises the one before.
            ends = stays["end"].where(stays["end"] < day - timedelta(2))
            extract = stays.assign(end=ends)[stays["start"] < day]
            load_on_day(extract[~(extract["end"] < day - timedelta(4))] if index else extract, day)
            if has_wrong_file and not index:
                entry_id = load_on_day(wrong, day).import_id
        return entry_id

    def read_known_values():
        records = [item for item in list_series(connection) if item.last_day and not item.is_sum]
        return {
            (history.key, day, known_on): value
            for history in read_histories(connection, records)
            for day, known_on, value in zip(
                history.days, history.known_on, history.values, strict=True
            )
        }

    with connection.begin_nested() as savepoint:
        load_extracts(has_wrong_file=False)
        expected = read_known_values()
        savepoint.rollback()
    entry_id = load_extracts(has_wrong_file=True)
    with_wrong_file = read_known_values()
    assert with_wrong_file != expected
    set_entry_undone(connection, settings, entry_id, True)
    assert read_known_values() == expected
    set_entry_undone(connection, settings, entry_id, False)
    assert read_known_values() == with_wrong_file
