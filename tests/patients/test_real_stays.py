"""A real hospital's file of stays, through the command line."""

import pandas as pd
from typer.testing import CliRunner

from app.cli import build_cli
from tests.patients.builders import HERO
from tests.support.shared_data import needs_shared

pytestmark = needs_shared
ORIGIN = "2017-09-01"


def run_forecast(table, file):
    table.to_csv(file, index=False)
    output = file.with_suffix(".out.csv")
    options = f"--site Hero --measure census --model patient-forest --as-of {ORIGIN}".split()
    result = CliRunner().invoke(
        build_cli(),
        ["forecast", str(file), *options, "--output", str(output)],
        catch_exceptions=False,
    )
    assert result.exit_code == 0, result.output
    return pd.read_csv(output)


def test_file_truncated_at_origin_gives_the_same_forecast(tmp_path):
    all_stays = pd.read_csv(HERO / "stays.csv", dtype=str).query("admitted < '2017-11'")
    stays_at_origin = all_stays[all_stays["admitted"] <= ORIGIN].copy()
    is_open = stays_at_origin["discharged"] > ORIGIN
    stays_at_origin.loc[is_open, ["discharged", "icu_days", "heart_failure"]] = ""
    forecast = run_forecast(stays_at_origin, tmp_path / "then.csv")
    assert forecast.equals(run_forecast(all_stays, tmp_path / "whole.csv"))
    tomorrow = forecast.query("horizon == 1 and output_type_id == 0.5")["value"].item()
    assert abs(tomorrow - is_open.sum()) < 10
