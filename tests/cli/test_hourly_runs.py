import pandas as pd
import pytest
from typer.testing import CliRunner

from app.cli import build_cli
from tests.support.hourly_data import format_readings, simulate_readings


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WARDCAST_TIMEZONE", "UTC")
    (tmp_path / "counts.csv").write_text(format_readings({"North / A": simulate_readings(days=21)}))
    return lambda command, options: CliRunner().invoke(
        build_cli(),
        [command, "counts.csv", "--measure=census", "--output=out.csv", *options.split()],
    )


def test_forecast_and_backtest_agree(run_command):
    assert (
        run_command("forecast", "--horizon 6h --as-of 2026-03-08T22:00 --plot a.html").exit_code
        == 0
    )
    forecast = pd.read_csv("out.csv")
    assert set(forecast["location"]) == {"North", "North / A"}
    assert forecast["target_end_date"].iloc[-1] == "2026-03-09T04:00"
    result = run_command(
        "backtest", "--horizon 6h --every 5h --start 2026-03-08T17:00 --end 2026-03-08T22:00"
    )
    assert "Hours" in result.output
    backtest = pd.read_csv("out.csv").query("reference_date == '2026-03-08T22:00'")
    assert backtest["value"].tolist() == forecast["value"].tolist()


def test_a_daily_horizon_uses_whole_days(run_command):
    assert run_command("forecast", "--horizon 2 --model flat --as-of 2026-03-09").exit_code == 0
    assert pd.read_csv("out.csv")["target_end_date"].max() == "2026-03-11"


@pytest.mark.parametrize("options", ["--horizon 49h", "--horizon soon", "--as-of 2026-03-08T22:00"])
def test_invalid_durations_are_refused(run_command, options):
    assert run_command("forecast", options).exit_code == 2
