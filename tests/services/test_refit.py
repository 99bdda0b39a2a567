from datetime import date, timedelta

import numpy as np
import pytest

from app.core.series_key import SeriesKey
from app.services.forecasting import refit as refit_job
from app.store.db.connection import LockName
from app.store.forecasts.forecasts import read_latest_forecasts, read_past_forecasts
from app.store.forecasts.runs import (
    Kind,
    fail_run,
    list_recent_runs,
    list_unfinished_runs,
    request_run,
    start_run,
)
from app.store.forecasts.validation_cache import read_validation_caches
from app.store.observations.observations import read_series
from app.store.observations.series import find_series, list_series
from app.store.sites.sites import read_unfitted_changes
from app.worker.runner import INTERRUPTED_MESSAGE, execute_due_runs, run_now
from tests.store.builders import load_observations, make_observations
from tests.support.fake_models import patch_ensemble_members

TOTAL = SeriesKey("North", "all", "census")
on_sqlite = pytest.mark.parametrize("backend", ["sqlite"])


@pytest.fixture(autouse=True)
def fast_models(monkeypatch, settings):
    patch_ensemble_members(monkeypatch)
    settings.backtest_weeks = 2


@pytest.fixture
def load_counts(database, settings):
    def load_counts(site, values=None, end=None, **labels):
        if values is None:
            values = np.random.default_rng(len(site)).poisson(30, 40)
        with database.write() as connection:
            table = make_observations(
                values, site, end=end or settings.get_today() - timedelta(1), **labels
            )
            load_observations(connection, settings, table)

    return load_counts


def get_run_ids_by_site(database):
    with database.read() as connection:
        return {
            stored.forecast.key.site: stored.run_id for stored in read_latest_forecasts(connection)
        }


def list_run_history(database):
    with database.read() as connection:
        return [(run.kind, run.status) for run in reversed(list_recent_runs(connection))]


def test_a_refit_forecasts_units_and_their_total_to_the_set_horizon(
    database, settings, load_counts
):
    (
        load_counts("North / ICU"),
        load_counts("North / Medical"),
        load_counts("North", measure="searches"),
    )
    settings.horizon = 35
    run = run_now(database, settings)

    assert (run.status, run.done, run.total, run.issued) == ("done", 2, 2, 3)
    with database.read() as connection:
        total, *units = (stored.forecast for stored in read_latest_forecasts(connection))
        assert total.days[-1] == settings.get_today() + timedelta(35)
        assert total.median == pytest.approx(sum(unit.median for unit in units), rel=0.05)
        parts = [read_series(connection, unit.key).values for unit in units]
        assert read_series(connection, TOTAL).values.tolist() == sum(parts).tolist()
        assert read_latest_forecasts(connection, *TOTAL, model="flat")
        unit_id = find_series(connection, units[0].key).id
        assert not read_validation_caches(connection, [unit_id])


def test_a_new_count_refits_its_unit_and_total_and_nothing_else(database, settings, load_counts):
    load_counts("North / ICU"), load_counts("North / Medical"), load_counts("South")
    first = run_now(database, settings).id
    load_counts("North / ICU", [33], end=settings.get_today())
    load_counts("North / Medical", [31], end=settings.get_today())
    second = run_now(database, settings, Kind.UPDATE).id
    load_counts("North / ICU", [36], end=settings.get_today())
    third = run_now(database, settings, Kind.UPDATE).id

    expected = {"North": third, "North / ICU": third, "North / Medical": second, "South": first}
    assert get_run_ids_by_site(database) == expected
    with database.read() as connection:
        assert (
            read_series(connection, TOTAL).values[-1]
            == find_series(connection, TOTAL).last_value
            == 67
        )


@on_sqlite
def test_site_observations_replace_its_aggregate(database, settings, load_counts):
    load_counts("North / ICU"), load_counts("North / Medical")
    run_now(database, settings)
    load_counts("North", [100, 101, 102])
    run_now(database, settings, Kind.UPDATE)

    with database.read() as connection:
        assert read_series(connection, TOTAL).values.tolist() == [100, 101, 102]
        assert read_latest_forecasts(connection, *TOTAL)[0].forecast.last_value == 102


@on_sqlite
def test_a_series_that_ended_is_forecast_once_from_its_own_last_day(
    database, settings, load_counts, monkeypatch
):
    (
        load_counts("Old / ICU", end=date(2020, 8, 1)),
        load_counts("Old / Medical", end=date(2020, 8, 1)),
        load_counts("South"),
    )
    first = run_now(database, settings).id
    tomorrow = settings.get_today() + timedelta(1)
    monkeypatch.setattr("app.store.sites.sites.Site.get_today", lambda *_: tomorrow)
    night = run_now(database, settings, Kind.NIGHTLY).id

    assert get_run_ids_by_site(database) == dict.fromkeys(
        ["Old", "Old / ICU", "Old / Medical"], first
    ) | {"South": night}
    with database.read() as connection:
        origins = {stored.forecast.origin for stored in read_latest_forecasts(connection)}
    assert origins == {date(2020, 8, 1), tomorrow}


def test_failure_while_publishing_rolls_back_and_is_retried(
    database, settings, load_counts, monkeypatch
):
    load_counts("North")
    first = run_now(database, settings).id
    with monkeypatch.context() as patch:
        patch.setattr(refit_job, "mark_fitted", lambda *_: 1 / 0)
        load_counts("North", [44], end=settings.get_today())
        failed = run_now(database, settings)

    assert failed.status == "failed"
    assert "ZeroDivisionError" in failed.error
    assert get_run_ids_by_site(database) == {"North": first}
    execute_due_runs(database, settings)
    assert get_run_ids_by_site(database) == {"North": failed.id + 1}


def test_orphaned_run_is_marked_failed_and_retried(database, settings, load_counts):
    load_counts("North")
    with database.write() as connection:
        start_run(connection, request_run(connection).id)
    execute_due_runs(database, settings)

    assert list_run_history(database) == [
        ("refit", "failed"),
        ("refit", "done"),
        ("backtest", "done"),
    ]
    with database.read() as connection:
        assert list_recent_runs(connection)[-1].error == INTERRUPTED_MESSAGE


def test_nothing_runs_while_the_runner_lock_is_held(database, settings, load_counts):
    load_counts("North")
    with database.try_lock(LockName.RUNNER) as is_acquired:
        execute_due_runs(database, settings)

    assert is_acquired
    assert list_run_history(database) == []


@on_sqlite
def test_superseded_run_publishes_nothing(database, settings, load_counts, monkeypatch):
    load_counts("North")
    load_hierarchy = refit_job.SiteHierarchy.from_database

    def fail_run_then_load(connection, root):
        with database.write() as other_connection:
            fail_run(
                other_connection, list_unfinished_runs(other_connection)[0].id, INTERRUPTED_MESSAGE
            )
        return load_hierarchy(connection, root)

    monkeypatch.setattr(refit_job.SiteHierarchy, "from_database", fail_run_then_load)
    assert run_now(database, settings).error == INTERRUPTED_MESSAGE
    assert get_run_ids_by_site(database) == {}


@on_sqlite
def test_observation_during_refit_leaves_site_marked_changed(
    database, settings, load_counts, monkeypatch
):
    load_counts("North")
    load_hierarchy = refit_job.SiteHierarchy.from_database
    monkeypatch.setattr(
        refit_job.SiteHierarchy,
        "from_database",
        lambda *args: load_counts("North", [9]) or load_hierarchy(*args),
    )
    run_now(database, settings)

    with database.read() as connection:
        assert read_unfitted_changes(connection)


@on_sqlite
def test_many_new_series_get_preview_then_update_then_backtest(
    database, settings, load_counts, monkeypatch
):
    monkeypatch.setattr("app.worker.run_policy.PREVIEW_MIN_SERIES", 2)
    load_counts("North / ICU"), load_counts("North / Medical")
    run_now(database, settings, Kind.PREVIEW)
    with database.read() as connection:
        assert all(
            "first look" in stored.forecast.notes[0] for stored in read_latest_forecasts(connection)
        )
    load_counts("South"), load_counts("West")
    execute_due_runs(database, settings)

    assert [kind for kind, _ in list_run_history(database)] == ["preview", "update", "backtest"]
    with database.read() as connection:
        assert "first look" not in str(
            [stored.forecast.notes for stored in read_latest_forecasts(connection)]
        )
        for series_record in list_series(connection):
            for model in ("ensemble", "flat"):
                past = read_past_forecasts(connection, *series_record.key, model, live=False)
                origins = [stored.forecast.origin for stored in past]
                assert [f"{origin:%a}" for origin in origins].count("Sat") == 2
                assert settings.get_today() - timedelta(2) in origins
