import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from app.cli import build_cli
from app.core.errors import InputError
from app.forecasting.engine import ModelSet, forecast_series
from tests.forecasting.builders import ORIGIN, make_epidemic_series, make_inputs

CENSUS, SIGNAL = make_epidemic_series(90)


@pytest.fixture
def counts_path(tmp_path):
    days = pd.date_range(end=ORIGIN, periods=90)
    table = pd.DataFrame({"date": days, "site": "[red]01", "census": CENSUS, "search": SIGNAL})
    table.to_csv(tmp_path / "counts.csv", index=False)
    return tmp_path / "counts.csv"


def run_command(command, counts_path, *options):
    output = counts_path.with_name("out.csv")
    arguments = [command, counts_path, "--measure", "census", "--output", output, *options]
    result = CliRunner().invoke(build_cli(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output, pd.read_csv(output)


def test_forecast_writes_the_nightly_numbers_in_hubverse_layout(counts_path):
    plot = counts_path.with_name("cone.html")
    output_text, table = run_command("forecast", counts_path, "--horizon", 35, "--plot", plot)
    nightly = forecast_series(make_inputs(CENSUS, search=SIGNAL), ORIGIN, ModelSet.from_names(), 35)
    assert ",".join(table) == (
        "model_id,reference_date,location,target,horizon,target_end_date,"
        "output_type,output_type_id,value"
    )
    assert list(table.iloc[0, :7]) == [
        *("ensemble", "2024-03-16", "[red]01", "census", 1, "2024-03-17", "quantile")
    ]
    assert np.allclose(table["value"], nightly.forecasts[-1].quantiles.ravel(), atol=1e-3)
    assert "[red]01" in output_text
    assert "Historical" in output_text
    assert plot.stat().st_size > 1_000_000


def test_backtest_has_every_horizon_of_every_origin_and_agrees_with_forecast(counts_path):
    start = ORIGIN - timedelta(20)
    output_text, table = run_command(
        "backtest", counts_path, "--start", start, "--every", 10, "--model", "seasonal"
    )
    assert set(table["model_id"]) == {"seasonal"}
    assert table.groupby("reference_date").size().to_dict() == {
        str(start + timedelta(days)): 14 * 23 for days in (0, 10, 20)
    }
    assert all(word in output_text for word in ("WIS", "MAE", "RMSE", "MAPE", "80% held", "flat"))
    _, as_of_table = run_command("forecast", counts_path, "--as-of", start, "--model", "seasonal")
    assert as_of_table.equals(table[: 14 * 23])


def test_a_model_that_cannot_fit_is_named_with_its_reason(counts_path):
    early = ORIGIN - timedelta(75)
    output_text, table = run_command("forecast", counts_path, "--as-of", early)
    assert "vecm could not fit: It needs another measure or signal" in output_text
    assert set(table["model_id"]) == {"ensemble"}


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("forecast", ["--measure", "icu"], "It has: census, search"),
        ("forecast", ["--as-of", "2001-01-01"], "No count was known"),
        ("forecast", ["--output", "nowhere/out.csv"], "no folder nowhere"),
        ("backtest", ["--start", "2024-03-01", "--end", "2024-02-01"], "is after the last"),
    ],
)
def test_invalid_request_error_names_the_cause(counts_path, command, options, message):
    with pytest.raises(InputError, match=message):
        run_command(command, counts_path, *options)


def test_the_input_is_never_overwritten(counts_path):
    with pytest.raises(InputError, match="one of the input files"):
        run_command("forecast", counts_path, "--output", counts_path)


def test_help_loads_no_heavy_library():
    code = "import sys; from app.cli import build_cli; build_cli(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "sqlalchemy", "fastapi"} & set(loaded)
