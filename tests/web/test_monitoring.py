from datetime import timedelta

from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from app.settings import Settings
from app.store.db.connection import Database
from app.web.application import create_app
from tests.store.builders import load_observations, make_observations, publish_forecasts


def read_metric_samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in families
        for sample in family.samples
    }


def test_metrics_give_data_age_and_runs_for_the_callers_sites_only(
    database, settings, client_for, anonymous_client
):
    end = settings.get_today() - timedelta(3)
    with database.write() as connection:
        load_observations(
            connection,
            settings,
            make_observations([5], 'North "A"', end=end),
            make_observations([5], "South", end=end),
        )
        publish_forecasts(connection, [])
    metrics = read_metric_samples(client_for("viewer", sites=['North "A"']))

    assert metrics["wardcast_data_age_days", 'North "A"', "all", "census"] == 3
    assert metrics["wardcast_runs", "done", "refit"] == 1
    assert ("wardcast_last_run_duration_seconds", "refit") in metrics
    assert "South" not in str(metrics)
    assert anonymous_client.get("/metrics").status_code == 401


def test_server_without_database_is_live_but_not_ready(anonymous_client, tmp_path):
    settings = Settings(data_dir=tmp_path, database_url=f"postgresql:///away?host={tmp_path}")
    disconnected_client = TestClient(create_app(settings, Database(settings)))

    assert anonymous_client.get("/readyz").json() == {"status": "ready"}
    assert (
        disconnected_client.get("/healthz").status_code,
        disconnected_client.get("/readyz").status_code,
    ) == (200, 503)
