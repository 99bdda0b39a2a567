"""`forecast` and `backtest` apply the checks of `import` and print its notes."""

import pandas as pd
import pytest
from typer.testing import CliRunner

from app.cli import build_cli
from app.core.errors import InputError


def run_command(command, path, end, values):
    days = pd.date_range(end=end, periods=len(values))
    pd.DataFrame({"date": days, "census": values}).to_csv(path, index=False)
    arguments = [command, str(path), "--measure", "census", "--model", "flat"]
    return CliRunner().invoke(build_cli(), arguments, catch_exceptions=False).output


@pytest.mark.parametrize("command", ["forecast", "backtest"])
def test_load_notes_are_printed(command, tmp_path):
    output = run_command(command, tmp_path / "a.csv", "2024-03-01", [50, None, -3, *[51, 49] * 15])
    assert "Cells with no value, which stay gaps: 1." in output
    assert "Impossible values left out, such as negative counts: 1." in output


@pytest.mark.parametrize("command", ["forecast", "backtest"])
def test_future_counts_are_rejected(command, tmp_path):
    end = pd.Timestamp.now().normalize() + pd.Timedelta(days=9)
    with pytest.raises(InputError, match="has not come yet"):
        run_command(command, tmp_path / "a.csv", end, [51, 49] * 15)
