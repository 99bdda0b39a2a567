from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from app.core.errors import InputError
from app.core.series_key import SeriesKey
from app.store.observations.observations import read_archive, read_observations, read_series
from app.store.observations.series import find_series, list_series
from tests.store.builders import load_observations, make_observations

NORTH = SeriesKey("North", "all", "census")
END = date(2024, 3, 31)
LATER = date(2024, 4, 5)


def read_values(connection, as_of=None):
    return read_observations(connection, list_series(connection), as_of=as_of)["value"].tolist()


def test_a_first_load_is_known_on_its_own_dates_and_later_rows_on_arrival(connection, settings):
    load_observations(connection, settings, make_observations([1, 2, 3]), today=LATER)
    changes = load_observations(
        connection, settings, make_observations([2, 9, 4], end=END + timedelta(1)), today=LATER
    )

    assert (changes.added, changes.revised, changes.unchanged) == (1, 1, 1)
    assert read_values(connection, as_of=END - timedelta(1)) == [1, 2]
    assert read_values(connection, as_of=LATER - timedelta(1)) == [1, 2, 3]
    assert read_values(connection) == [1, 2, 9, 4]


def test_loading_twice_changes_nothing(connection, settings):
    tables = make_observations([1, 2, 3]), make_observations([7], known_on=END + timedelta(2))
    load_observations(connection, settings, *tables)
    before = list_series(connection)

    assert load_observations(connection, settings, *tables).series == []
    assert list_series(connection) == before


def test_two_revisions_on_one_day_are_stored_and_the_later_takes_precedence(connection, settings):
    for value in (5, 6, 5):
        load_observations(connection, settings, make_observations([value]), today=END)

    assert read_archive(connection, ["North"]).histories[NORTH].values.tolist() == [5, 6, 5]
    assert read_values(connection) == [5]


def test_a_withdrawn_day_becomes_a_gap_and_its_past_is_kept(connection, settings):
    load_observations(connection, settings, make_observations([1, 2, 3, 4]))
    load_observations(connection, settings, make_observations([np.nan, 2, 3, np.nan]), today=LATER)

    record = find_series(connection, NORTH)
    assert (record.first_day, record.last_day) == (END - timedelta(2), END - timedelta(1))
    assert read_series(connection, NORTH).values.tolist() == [2, 3]
    assert read_values(connection, as_of=END) == [1, 2, 3, 4]


def test_a_weekly_series_stays_weekly_when_one_row_is_added(connection, settings):
    load_observations(connection, settings, make_observations(range(30), step=7))
    load_observations(connection, settings, make_observations([99], end=END + timedelta(7)))

    record = find_series(connection, NORTH)
    assert (record.step, record.last_value, record.first_day) == (7, 99, END - timedelta(weeks=29))


def test_future_known_on_is_rejected(connection, settings):
    with pytest.raises(InputError, match="future"):
        load_observations(connection, settings, make_observations([1], known_on=LATER), today=END)


def test_future_count_is_rejected_but_future_signal_is_accepted(connection, settings):
    with pytest.raises(InputError, match="North, all, census has a count for 2024-04-05"):
        load_observations(connection, settings, make_observations([1], end=LATER), today=END)
    assert load_observations(
        connection, settings, make_observations([1], measure="temperature", end=LATER), today=END
    ).added


def test_as_of_reads_match_a_replay_of_random_imports(connection, settings):
    rng = np.random.default_rng(0)
    load_observations(connection, settings, make_observations([0] * 10))
    latest_values, expected_by_day = dict.fromkeys(pd.date_range(end=END, periods=10), 0.0), {}
    for day in pd.date_range(LATER, periods=6).date:
        for _ in range(2):
            table = make_observations(rng.choice([0, 1, np.nan], 12)).sample(5, random_state=rng)
            load_observations(connection, settings, table, today=day)
            latest_values |= dict(zip(table["date"], table["value"], strict=True))
        expected_by_day[day] = pd.Series(latest_values).dropna().to_dict()

    for day, expected in expected_by_day.items():
        actual = read_observations(connection, list_series(connection), as_of=day)
        assert dict(zip(actual["date"], actual["value"], strict=True)) == expected
