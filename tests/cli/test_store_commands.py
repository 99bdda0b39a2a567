import json
import logging
from datetime import date

import pytest
from typer.testing import CliRunner

from app.cli import build_cli
from app.core.errors import InputError
from app.core.logging_config import EventFormatter
from app.store.forecasts.forecasts import read_latest_forecasts
from app.store.observations.observations import read_observations
from app.store.observations.series import list_series
from tests.support.shared_data import SHARED, needs_shared


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def wardcast(settings, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("app.core.logging_config.configure_logging", lambda *_: None)

    def run_command(*arguments, data_dir=settings.data_dir):
        variables = {"WARDCAST_DATA_DIR": str(data_dir), "WARDCAST_WORKERS": "0"}
        return CliRunner().invoke(
            build_cli(), list(map(str, arguments)), env=variables, catch_exceptions=False
        )

    return run_command


@pytest.fixture
def import_arguments(tmp_path):
    for year in (2023, 2024):
        (tmp_path / f"{year}.csv").write_text(f"date,census\n{year}-01-13,5\n{year}-01-14,6\n")
    return ["2023.csv", "2024.csv", "--site", "North"]


def read_stored_values(database, as_of=None):
    with database.read() as connection:
        return read_observations(connection, list_series(connection), as_of=as_of)["value"].tolist()


@needs_shared
def test_real_counts_that_ended_in_2020_are_forecast_from_their_own_last_day(wardcast, database):
    files = sorted((SHARED / "data/atrium/raw").glob("*.csv"))
    wardcast("import", *files, "--site", "Atrium Health", "--cohort", "covid")

    assert "Forecast 1 series" in wardcast("refit").stdout
    with database.read() as connection:
        forecasts = {
            stored.forecast.model: stored.forecast
            for stored in read_latest_forecasts(connection, model=None)
        }
    assert {"ensemble", "flat", "forest", "hospital", "vecm"} <= forecasts.keys()
    assert forecasts["ensemble"].origin.year == 2020


def test_files_in_one_command_are_one_initial_import(wardcast, import_arguments, database):
    assert "4 added" in wardcast("import", *import_arguments, "--dry-run").stdout
    assert read_stored_values(database) == []
    assert "4 added" in wardcast("import", *import_arguments).stdout
    assert "4 unchanged" in wardcast("import", *import_arguments).stdout
    assert read_stored_values(database, as_of=date(2024, 1, 13)) == [5, 6, 5]


def test_invalid_file_aborts_the_whole_import(wardcast, import_arguments, database, tmp_path):
    (tmp_path / "bad.csv").write_text("date,census\n2024-02-13,5\n2024-02-31,6\n2024-02-14,6\n")
    with pytest.raises(InputError, match=r"bad\.csv.*row 3"):
        wardcast("import", "bad.csv", *import_arguments)
    assert read_stored_values(database) == []


def test_pull_reports_each_source(wardcast):
    assert wardcast("pull").stdout == "Inbox: 0 values added, 0 revised.\n"


def test_backup_restores_to_another_directory_and_does_not_overwrite(
    wardcast, import_arguments, tmp_path
):
    wardcast("import", *import_arguments)
    wardcast("backup", "all.zip")
    with pytest.raises(InputError, match="exists"):
        wardcast("backup", "all.zip")
    with pytest.raises(InputError, match="no database"):
        wardcast("backup", "all.zip", "--replace", data_dir=tmp_path / "typo")

    wardcast("restore", "all.zip", data_dir=tmp_path / "new")
    assert "4 unchanged" in wardcast("import", *import_arguments, data_dir=tmp_path / "new").stdout
    assert (tmp_path / "all.zip").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("as_json", [True, False])
def test_a_log_event_is_one_line_with_its_fields(as_json):
    record = logging.makeLogRecord({"msg": "pull failed", "levelname": "ERROR", "source": "a\nb"})
    line = EventFormatter(as_json).format(record)

    assert "\n" not in line
    assert json.loads(line)["source"] == "a\nb" if as_json else line.endswith('source="a\\nb"')
