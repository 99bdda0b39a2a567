from datetime import datetime, timedelta

from app.demo.hourly import load_hourly_data
from app.demo.loading import load_demo_settings, load_health_system, load_new_data
from app.services.intraday.today import read_today
from app.simulation import health_system as simulator
from app.store.db.connection import open_database


def test_the_demo_follows_the_clock(tmp_path, monkeypatch):
    monkeypatch.setattr(simulator, "HISTORY_DAYS", 60)
    monkeypatch.setattr(simulator, "BLOCK_DAYS", 100)
    settings = load_demo_settings(tmp_path)
    morning = datetime(2025, 7, 1, 9, tzinfo=settings.zone)
    system, database = load_health_system(settings, morning.date()), open_database(settings)
    load_new_data(database, settings, system, morning)
    waiting_counts = []
    for now in (morning, morning + timedelta(hours=10)):
        load_hourly_data(database, settings, system, now)
        with database.read() as connection:
            risks = read_today(connection, settings, now).risks
        assert not any(risk.demand.is_late for risk in risks)
        (total,) = (risk for risk in risks if risk.site == simulator.SYSTEM)
        waiting_counts.append(total.demand.boarders.last_value)
    database.close()
    assert waiting_counts[0] > waiting_counts[1]
