"""Snapshots of the public names. After an intended change, run with UPDATE_SNAPSHOTS=1."""

import json
import os
from dataclasses import fields
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.main import get_command
from typer.testing import CliRunner

from app.cli import build_cli
from app.forecasting.models.registry import DEFAULT_MEMBERS, OPTIONAL_MEMBERS, build_model
from app.settings import Settings
from app.sources.files.mapping import ColumnMapping
from app.sources.kinds import get_source_kinds
from app.web.application import create_app

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")


@pytest.fixture
def backend():
    return "sqlite"


def read_snapshot(name, actual):
    path = SNAPSHOT_DIRECTORY / name
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(actual, encoding="utf-8")
    return path.read_text(encoding="utf-8")


def assert_json_snapshot(name, document):
    actual = json.dumps(document, indent=1, sort_keys=True) + "\n"
    assert actual.splitlines() == read_snapshot(name, actual).splitlines()


def iterate_command_paths(command, path=()):
    yield path
    for name, subcommand in sorted(getattr(command, "commands", {}).items()):
        yield from iterate_command_paths(subcommand, (*path, name))


def test_openapi_document_matches_snapshot(settings, database):
    assert_json_snapshot("openapi.json", create_app(settings, database).openapi())


def test_command_help_matches_snapshot():
    cli = build_cli()
    actual = "\n".join(
        CliRunner().invoke(cli, [*path, "--help"], prog_name="wardcast", terminal_width=100).output
        for path in iterate_command_paths(get_command(cli))
    )
    assert actual.splitlines() == read_snapshot("help.txt", actual).splitlines()


def test_setting_names_match_snapshot():
    assert_json_snapshot("settings.json", sorted(Settings.model_fields))


def test_stored_option_names_match_snapshot():
    model_names = (*DEFAULT_MEMBERS, *OPTIONAL_MEMBERS)
    assert_json_snapshot(
        "options.json",
        {
            "models": {name: [f.name for f in fields(build_model(name))] for name in model_names},
            "sources": {kind: list(cls.model_fields) for kind, cls in get_source_kinds().items()},
            "column_mapping": list(ColumnMapping.model_fields),
        },
    )


def test_forecast_matches_snapshot(tmp_path):
    days = pd.date_range(end=date(2024, 3, 1), periods=200)
    noise = np.random.default_rng(11).normal(0, 3, len(days))
    census = 80 + 12 * np.sin(np.arange(len(days)) / 25) - 5 * (days.day_of_week >= 5) + noise
    counts, output = tmp_path / "counts.csv", tmp_path / "forecast.csv"
    pd.DataFrame({"date": days, "census": census.round()}).to_csv(counts, index=False)

    arguments = ["forecast", counts, "--measure", "census", "--horizon", 7, "--output", output]
    CliRunner().invoke(build_cli(), list(map(str, arguments)), catch_exceptions=False)

    read_snapshot("forecast.csv", output.read_text(encoding="utf-8"))
    expected = pd.read_csv(SNAPSHOT_DIRECTORY / "forecast.csv")
    pd.testing.assert_frame_equal(pd.read_csv(output), expected, rtol=1e-3)
