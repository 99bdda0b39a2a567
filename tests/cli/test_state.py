from datetime import timedelta

import pytest
from typer.testing import CliRunner

from app.cli import build_cli
from tests.sources.server import MockResponse, MockServer
from tests.sources.services import make_hospital_weeks, make_socrata_handler


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def cdc():
    with MockServer() as server:
        yield server


@pytest.fixture
def run(cdc, settings):
    environment = {
        "WARDCAST_DATA_DIR": str(settings.data_dir),
        "WARDCAST_SOURCE_HOSTS": "127.0.0.1",
        "WARDCAST_TIMEZONE": "UTC",
        "WARDCAST_WORKERS": "1",
    }
    return lambda state: CliRunner().invoke(
        build_cli(), ["state", state, "--address", cdc.url], env=environment
    )


def test_a_state_is_loaded_and_forecast_even_without_its_signals(cdc, run, settings):
    last_week = settings.get_today() - timedelta(days=7)
    cdc.add_route(
        "/resource/ua7e-t2fy.json", make_socrata_handler(make_hospital_weeks("NC", last_week, 30))
    )
    first = run("north carolina")
    assert first.exit_code == 0, first.exception
    assert "North Carolina (statewide): admissions, flu" in first.stdout
    assert str(last_week + timedelta(days=14)) in first.stdout
    assert "404" in first.stderr
    second = run("NC")
    assert (second.stdout, "0 new values" in second.stderr) == (first.stdout, True)


def test_unknown_or_unavailable_state_is_an_error(cdc, run):
    assert "Name a US state" in str(run("Narnia").exception)
    cdc.add_route("/resource/*", MockResponse(status=403))
    assert "no hospital figures" in str(run("NC").exception)
