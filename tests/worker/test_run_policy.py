from datetime import UTC, date, datetime, time, timedelta

import pytest

from app.settings import Settings
from app.store.db.schema import get_utc_now
from app.store.forecasts.runs import Kind, fail_run, list_recent_runs, request_run, start_run
from app.worker.run_policy import get_latest_night, get_next_run_kind, queue_nightly_run
from tests.store.builders import load_observations, make_observations


@pytest.mark.parametrize("nightly_time", [time(1, 30), time(2, 30)])
@pytest.mark.parametrize("transition_day", [date(2026, 3, 8), date(2026, 11, 1)])
@pytest.mark.parametrize("backend", ["sqlite"])
def test_nightly_run_is_queued_once_across_dst_change(
    database, settings, transition_day, nightly_time
):
    settings.timezone, settings.nightly_time = "America/New_York", nightly_time
    start = datetime.combine(transition_day - timedelta(1), time(12), UTC)
    for quarter in range(4 * 48):
        queue_nightly_run(database, settings, start + timedelta(minutes=15 * quarter))

    with database.read() as connection:
        nights = [run.night for run in list_recent_runs(connection)]
    assert nights == [transition_day + timedelta(days) for days in (1, 0, -1)]


def test_latest_night_changes_at_local_nightly_time():
    settings = Settings(timezone="Asia/Tokyo", nightly_time="03:15")
    timestamp = datetime(2026, 5, 1, 18, 15, tzinfo=UTC)

    assert get_latest_night(settings, timestamp) == date(2026, 5, 2)
    assert get_latest_night(settings, timestamp - timedelta(minutes=1)) == date(2026, 5, 1)


def test_downtime_queues_one_catch_up_run(database, settings):
    for timestamp in (get_utc_now() - timedelta(7), get_utc_now(), get_utc_now()):
        queue_nightly_run(database, settings, timestamp)

    with database.read() as connection:
        assert len(list_recent_runs(connection)) == 2


def test_retry_delay_increases_with_consecutive_failures(connection, settings):
    load_observations(connection, settings, make_observations([1]))
    retry_delays = []
    for _ in range(7):
        run = request_run(connection, Kind.UPDATE)
        start_run(connection, run.id)
        fail_run(connection, run.id, "No.")
        due_delays = (
            minutes
            for minutes in (0, 1, 5, 15, 60)
            if get_next_run_kind(connection, get_utc_now() + timedelta(minutes=minutes))
        )
        retry_delays.append(next(due_delays))

    assert retry_delays == [0, 0, 1, 5, 15, 60, 60]
