from datetime import date, datetime, timedelta

import pytest

from app.core.errors import InputError
from app.core.series_key import SeriesKey
from app.demo.loading import load_demo_settings, load_health_system, load_new_data
from app.planning.capacity import get_beds_on_day
from app.simulation import health_system as simulator
from app.simulation.health_system import SURGE_UNIT
from app.store.db.connection import open_database
from app.store.ledger.entries import IMPORT, list_entries
from app.store.observations.observations import read_series
from app.store.planning.capacity import read_schedules


def test_the_demo_ignores_the_real_installation(tmp_path, monkeypatch):
    monkeypatch.setenv("WARDCAST_DATA_DIR", str(tmp_path / "real"))
    monkeypatch.setenv("WARDCAST_DATABASE_URL", f"sqlite:///{tmp_path}/real.sqlite")
    monkeypatch.setenv("WARDCAST_PUBLIC_URL", "https://wardcast.example")
    settings = load_demo_settings(tmp_path / "demo")
    assert (settings.data_dir.name, settings.database_url, settings.public_url) == (
        "demo",
        None,
        None,
    )
    assert settings.demo


def test_demo_rejects_a_non_empty_directory(tmp_path):
    (tmp_path / "wardcast.sqlite").touch()
    with pytest.raises(InputError, match="other than the demo"):
        load_demo_settings(tmp_path)


def test_later_load_adds_data_and_keeps_the_beds(tmp_path, monkeypatch):
    monkeypatch.setattr(simulator, "HISTORY_DAYS", 60)
    monkeypatch.setattr(simulator, "BLOCK_DAYS", 100)
    settings, key = load_demo_settings(tmp_path), SeriesKey(SURGE_UNIT, "all", "census")
    first = datetime(2025, 7, 1, 9, tzinfo=settings.zone)
    system = load_health_system(settings, first.date())
    assert load_health_system(load_demo_settings(tmp_path), date(2025, 7, 9)) == system
    database, beds = open_database(settings), []
    for now in (first, first + timedelta(8)):
        assert load_new_data(database, settings, system, now)
        assert not load_new_data(database, settings, system, now)
        with database.read() as connection:
            census = read_series(connection, key)
            assert census.last_day == now.date() - timedelta(1)
            schedule = read_schedules(connection)[key]
            beds.append(get_beds_on_day(schedule, now.date()))
            assert list_entries(connection, kinds=[IMPORT])[0][0].revised == 0
    database.close()
    assert beds[0] == beds[1] > 0.8 * census.values[-9]
