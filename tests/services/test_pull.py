import logging
import threading
from datetime import date, timedelta

import pytest

from app.core.errors import InputError
from app.services.ingestion.pull import pull_due_sources, pull_enabled_sources
from app.services.ingestion.source_config import (
    build_source_config,
    list_enabled_sources,
    save_source,
)
from app.sources.kinds.https_file import HttpsFile
from app.store.db.schema import get_utc_now
from app.store.observations.observations import read_observations
from app.store.observations.series import list_series
from app.store.observations.sources import find_source, record_progress
from tests.sources.server import MockResponse, MockServer

COUNTS = "date,census\n2026-12-01,41\n2026-12-02,43\n"
both_databases = pytest.mark.parametrize("backend", ["sqlite", "postgres"])


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def server():
    with MockServer() as test_server:
        yield test_server


@pytest.fixture
def save(database, settings):
    def save_test_source(name, kind="https-file", before=None, enabled=True, **values):
        config = build_source_config(settings, kind, values, before)
        with database.write() as connection:
            return save_source(connection, settings, name, config, enabled, before)

    return save_test_source


def reload_source(database, saved):
    with database.read() as connection:
        return find_source(connection, saved.id)


def read_stored_rows(database, as_of=None, **key):
    with database.read() as connection:
        return read_observations(connection, list_series(connection, **key), as_of=as_of)


def summarize_results(results):
    return {
        result.name: result.error or result.added for result in results if result.name != "Inbox"
    }


@both_databases
def test_inbox_source_is_created_automatically(database, settings, monkeypatch):
    monkeypatch.setattr("app.sources.http.client.HttpClient.wait", lambda *_: None)
    pull_due_sources(database, settings)
    inbox = settings.data_dir / "inbox"
    (inbox / "a.csv").write_text("date,census,known_on\n2026-12-01,1,2199-01-01\n")
    (inbox / "b.csv").write_text(COUNTS)
    (result,) = pull_due_sources(database, settings)
    assert (result.added, "a.csv" in result.error) == (2, True)
    assert read_stored_rows(database)["value"].tolist() == [41, 43]
    (before,) = list_enabled_sources(database, settings)
    assert (before.last_day, before.error) == (date(2026, 12, 2), result.error)
    pull_due_sources(database, settings)
    assert reload_source(database, before) == before, "an idle look writes nothing"


@both_databases
def test_failing_or_hanging_source_does_not_block_others(
    database, settings, server, save, monkeypatch
):
    release, original_pull = threading.Event(), HttpsFile.pull_batches

    def block_late_site(source, pull):
        if source.site == "Late":
            release.wait()
        return original_pull(source, pull)

    monkeypatch.setattr(HttpsFile, "pull_batches", block_late_site)
    monkeypatch.setattr(
        HttpsFile, "time_limit_seconds", property(lambda self: 0.3 if self.site == "Late" else 60)
    )
    address = server.add_route("/good.csv", COUNTS)
    save("Hangs", address=address, site="Late")
    save("Fails", address=server.add_route("/gone.csv", MockResponse(status=404)))
    save("Works", address=address, site="North")
    save("Off", address=address, enabled=False)
    assert summarize_results(pull_enabled_sources(database, settings)) == {
        "Fails": "127.0.0.1 answered 404 Not Found.",
        "Hangs": "The source did not finish within 0.3 seconds.",
        "Works": 2,
    }
    release.set()
    assert set(read_stored_rows(database)["site"]) == {"North"}


def test_a_failure_is_retried_in_an_hour_and_a_success_at_night(database, settings, server, save):
    saved = save("Extract", address=server.add_route("/a.csv", MockResponse(status=404), COUNTS))
    assert "404" in summarize_results(pull_due_sources(database, settings))["Extract"]
    failed = reload_source(database, saved)
    assert (failed.due_at - failed.failed_at, failed.succeeded_at) == (timedelta(hours=1), None)
    assert summarize_results(pull_due_sources(database, settings)) == {}
    with database.write() as connection:
        record_progress(connection, saved, due_at=get_utc_now())
    assert summarize_results(pull_due_sources(database, settings)) == {"Extract": 2}
    after = reload_source(database, saved)
    assert (after.error, after.due_at, after.last_day) == (None, None, date(2026, 12, 2))


def test_an_hourly_source_is_due_again(database, settings, server, save):
    saved = save("Extract", address=server.add_route("/a.csv", COUNTS), hourly=True)
    pull_due_sources(database, settings)
    assert (
        timedelta(minutes=55)
        < reload_source(database, saved).due_at - get_utc_now()
        <= timedelta(hours=1)
    )


def test_a_long_retry_after_is_obeyed_even_by_the_nightly_pull(database, settings, server, save):
    saved = save(
        "Busy", address=server.add_route("/a.csv", MockResponse("", 429, {"Retry-After": "18000"}))
    )
    pull_enabled_sources(database, settings)
    assert "429" in summarize_results(pull_enabled_sources(database, settings))["Busy"]
    after = reload_source(database, saved)
    assert (after.due_at - after.failed_at, len(server.requests)) == (timedelta(hours=5), 1)


def test_a_source_that_is_being_pulled_is_not_pulled_twice(database, settings, server, save):
    saved = save("Extract", address=server.add_route("/a.csv", COUNTS))
    with database.try_lock(f"source-{saved.id}"):
        assert summarize_results(pull_due_sources(database, settings)) == {}
    assert server.requests == []


def test_a_pull_under_old_settings_stores_nothing(database, settings, server, save):
    def edit_during_request(_):
        save("Extract", before=saved, address=server.url + "/a.csv", site="Right")
        return COUNTS

    saved = save(
        "Extract", address=server.add_route("/a.csv", edit_during_request, COUNTS), site="Wrong"
    )
    pull_due_sources(database, settings)
    pull_due_sources(database, settings)
    assert set(read_stored_rows(database)["site"]) == {"Right"}


def make_weather_response(today, temperatures):
    days = [str(today - timedelta(days=days_ago)) for days_ago in range(len(temperatures), 0, -1)]
    return {"daily": {"time": days, "temperature_2m_mean": temperatures}}


@both_databases
def test_backtests_see_a_signal_no_sooner_than_it_was_published(database, settings, server, save):
    today = settings.get_today()
    server.add_route(
        "/v1/archive",
        make_weather_response(today, [*range(10)]),
        make_weather_response(today, [99, *range(1, 10)]),
    )
    save("Weather", "open-meteo", site="North", latitude=35, longitude=-80, address=server.url)
    pull_enabled_sources(database, settings)
    pull_enabled_sources(database, settings)
    assert read_stored_rows(database, today - timedelta(days=3))["value"].tolist() == [0, 1, 2]
    assert read_stored_rows(database)["value"].tolist() == [99, *range(1, 10)]


def test_new_settings_replace_the_whole_signal_from_today(database, settings, server, save):
    today = settings.get_today()
    server.add_route(
        "/v1/archive", make_weather_response(today, [1] * 10), make_weather_response(today, [2] * 3)
    )
    location_settings = {"site": "North", "longitude": -80, "address": server.url}
    saved = save("Weather", "open-meteo", latitude=35, **location_settings)
    pull_enabled_sources(database, settings)
    save("Weather", "open-meteo", before=saved, latitude=45, **location_settings)
    pull_enabled_sources(database, settings)
    assert read_stored_rows(database)["value"].tolist() == [2] * 3
    assert set(read_stored_rows(database, today - timedelta(days=1))["value"]) == {1}


def test_two_sources_cannot_feed_one_signal(server, save):
    location_settings = {"latitude": 35, "longitude": -80, "address": server.url}
    save("Weather", "open-meteo", site="North", **location_settings)
    with pytest.raises(InputError, match="Weather already supplies humidity"):
        save("More weather", "open-meteo", site="North", **location_settings)


def test_malformed_response_is_not_quoted_in_errors_or_logs(
    database, settings, server, save, caplog
):
    caplog.set_level(logging.DEBUG)
    server.add_route("/v1/archive", {"daily": {"time": ["Jane Doe"], "temperature_2m_mean": [1]}})
    save("Weather", "open-meteo", site="North", latitude=1, longitude=1, address=server.url)
    error = summarize_results(pull_enabled_sources(database, settings))["Weather"]
    assert "could not be understood" in error
    assert "Jane" not in error + caplog.text


def test_credentials_are_encrypted_and_kept_only_for_their_address(
    database, settings, server, save
):
    address = server.add_route("/a.csv", COUNTS)
    saved = save("Extract", address=address, authorization="Bearer open-sesame")
    assert "open-sesame" not in repr(saved)
    saved = save("Extract", before=saved, address=address, site="North")
    pull_enabled_sources(database, settings)
    assert server.requests[0].headers["Authorization"] == "Bearer open-sesame"
    with pytest.raises(InputError, match="enter the credentials again"):
        save("Extract", before=saved, address=server.url + "/b.csv")
    assert save("Extract", before=saved, address=address, authorization=None).secret_names == []


def test_changed_secret_key_is_reported_and_credentials_can_be_reentered(
    database, settings, server, save
):
    address = server.add_route("/a.csv", COUNTS)
    saved = save("Extract", address=address, authorization="old")
    settings.save_secret_key(b"another key")
    assert (
        "another secret key"
        in summarize_results(pull_enabled_sources(database, settings))["Extract"]
    )
    save("Extract", before=saved, address=address, authorization="new")
    assert summarize_results(pull_enabled_sources(database, settings)) == {"Extract": 2}


def test_credentials_can_come_from_the_environment(database, settings, server, save, monkeypatch):
    address = server.add_route("/a.csv", COUNTS)
    monkeypatch.setenv("WARDCAST_CREDENTIAL_EXTRACT", "first")
    monkeypatch.setenv("SOMETHING_ELSE", "private")
    save("Extract", address=address, authorization="env:WARDCAST_CREDENTIAL_EXTRACT")
    monkeypatch.setenv("WARDCAST_CREDENTIAL_EXTRACT", "rotated")
    pull_enabled_sources(database, settings)
    assert server.requests[0].headers["Authorization"] == "rotated"
    with pytest.raises(InputError, match="WARDCAST_CREDENTIAL_"):
        save("Other", address=address, authorization="env:SOMETHING_ELSE")


def test_history_in_several_files_is_one_first_load(database, settings, save, tmp_path):
    for year in (2024, 2025):
        (tmp_path / f"{year}.csv").write_text(f"date,census\n{year}-06-01,{year}\n")
    save("Archive", "folder", path=str(tmp_path), quiet_seconds=0)
    pull_due_sources(database, settings)
    assert read_stored_rows(database, date(2025, 6, 1))["value"].tolist() == [2024, 2025]
