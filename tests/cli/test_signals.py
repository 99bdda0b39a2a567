import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from app.cli import build_cli
from app.core.errors import InputError
from tests.signals.builders import make_leading_signal
from tests.store.builders import make_observations

CENSUS, SEARCHES = make_leading_signal(days=120, since=0)


def run_cli(*arguments):
    return CliRunner().invoke(build_cli(), list(map(str, arguments)), catch_exceptions=False).output


@pytest.fixture
def file(tmp_path):
    tables = [make_observations(CENSUS * size, f"Site {size}") for size in range(1, 7)]
    path = tmp_path / "counts.csv"
    pd.concat([*tables, make_observations(SEARCHES, "Site 1", "searches")]).to_csv(
        path, index=False
    )
    return path


def test_report_contains_verdicts_tests_and_inspections(file, tmp_path):
    report = tmp_path / "report.html"
    arguments = ("signals", file, "--measure", "census", "--output", report, "--set", "vecm.lags=3")
    with pytest.raises(InputError, match="Choose one series with --site"):
        run_cli(*arguments)
    assert "searches: helps." in run_cli(*arguments, "--site", "Site 1")
    page = report.read_text(encoding="utf-8")
    for part in (
        "Granger test",
        "Engle-Granger",
        "The model looks back 3.",
        "Inclusion probability",
    ):
        assert part in page


def test_site_names_a_file_that_has_none(tmp_path):
    file, report = tmp_path / "counts.csv", tmp_path / "report.html"
    make_observations(CENSUS[-30:], "").drop(columns="site").to_csv(file, index=False)
    run_cli("signals", file, "--measure", "census", "--output", report, "--site", "North")
    assert "Signal report: North" in report.read_text(encoding="utf-8")


def test_the_report_never_replaces_an_input(file):
    with pytest.raises(InputError, match="html"):
        run_cli("signals", file, "--measure", "census", "--output", file)


def test_a_backtest_explains_errors_by_site_attributes(file, tmp_path):
    attributes = pd.DataFrame(
        {"Site": [f"Site {n}" for n in range(1, 7)], "beds": np.arange(6), "town": "x"}
    )
    attributes.to_csv(tmp_path / "sites.csv", index=False, sep=";")
    output = run_cli(
        "backtest",
        file,
        "--measure",
        "census",
        "--model",
        "flat",
        "--attributes",
        tmp_path / "sites.csv",
    )
    assert "flat: RMSE across 6 sites" in output
    assert "Adjusted R² 1.00" in output
