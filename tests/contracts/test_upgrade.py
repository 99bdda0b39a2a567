"""Data stored by each release opens whole.

Each archive in releases/ holds a simulated installation as that release wrote it: its data
directory, a Postgres dump where it ran on Postgres, its backup, and its own API responses.
"""

import json
import uuid
import zipfile
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from app.services.ledger.undo import apply_undone
from app.settings import Settings
from app.store.db.backup import restore_backup, write_backup
from app.store.db.connection import Database, open_database
from app.store.ledger.entries import list_entries
from app.store.sites.unit_changes import read_timeline
from app.web.application import create_app

ARCHIVES = sorted(Path(__file__).with_name("releases").glob("*/*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def release_directory(request, tmp_path):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def select_expected_fields(actual, expected):
    """Drop the fields that later releases added to `actual`."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: select_expected_fields(actual.get(key), expected[key]) for key in expected}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(select_expected_fields, actual, expected, strict=True))
    return actual


def read_recorded_responses(release_directory):
    """Release ae36ebc gave a reopening as `opened_on`. It is now the end of a closure."""
    recorded = json.loads((release_directory / "expected.json").read_text())
    changes = recorded["responses"]["unit-changes"]["items"]
    reopened = {change["site"] for change in changes if change["description"] == "Reopened"}
    for site in recorded["responses"]["sites"]["items"]:
        if site["site"] in reopened:
            site["opened_on"] = None
    return recorded


def assert_same_data(settings, database, release_directory):
    recorded = read_recorded_responses(release_directory)
    headers = {"Authorization": f"Bearer {recorded['token']}"}
    client = TestClient(create_app(settings, database), headers=headers)
    for path, expected in recorded["responses"].items():
        actual = client.get(f"/api/v1/{path}").json()
        assert select_expected_fields(actual, expected) == expected, path

    # Stays have no read route. If their rows and key survived, resending them changes no count.
    files = {"file": ("stays.csv", (release_directory / "stays.csv").read_bytes())}
    client.post("/api/v1/imports", files=files).raise_for_status()
    path = "observations?limit=1000&site=South"
    expected = recorded["responses"][path]["items"]
    actual = client.get(f"/api/v1/{path}").json()["items"]
    assert select_expected_fields(actual, expected) == expected


@pytest.fixture
def release_settings(release_directory, request):
    database_url = None
    if (dump := release_directory / "postgres.sql").exists():
        server, name = request.getfixturevalue("postgres"), f"test_{uuid.uuid4().hex}"
        server.execute(f"CREATE DATABASE {name}")
        server.execute(dump.read_text(), name)
        database_url = server.url(name)
    return Settings(data_dir=release_directory / "data", database_url=database_url, timezone="UTC")


def test_released_database_opens_whole(release_directory, release_settings, request):
    database = open_database(release_settings)
    request.addfinalizer(database.close)

    assert_same_data(release_settings, database, release_directory)


def test_unmigrated_database_is_backed_up_and_replaced_whole(
    release_directory, release_settings, request
):
    database, path = Database(release_settings), release_directory / "new-backup.zip"
    request.addfinalizer(database.close)
    with path.open("wb") as file:
        write_backup(database, release_settings, file)

    restore_backup(database, release_settings, path, replace=True)

    assert_same_data(release_settings, database, release_directory)


def test_released_backup_restores_whole(release_directory, settings, database):
    restore_backup(database, settings, release_directory / "backup.zip", replace=False)

    assert_same_data(settings, database, release_directory)


def test_released_entries_replay_to_the_same_data(release_directory, release_settings, request):
    database = open_database(release_settings)
    request.addfinalizer(database.close)
    with database.write() as connection:
        closures = read_timeline(connection).closures
        entries, _ = list_entries(connection, limit=1000)
        for entry in entries:
            is_active = entry.undone_at is None
            for is_undone in (is_active, not is_active):
                apply_undone(connection, release_settings, entry, "test" if is_undone else None)
        assert {"import", "unit_change"} <= {entry.kind for entry in entries}
        assert closures and read_timeline(connection).closures == closures
    recorded = read_recorded_responses(release_directory)
    headers = {"Authorization": f"Bearer {recorded['token']}"}
    client = TestClient(create_app(release_settings, database), headers=headers)
    for path, expected in recorded["responses"].items():
        if path.startswith(("observations", "capacity", "unit-changes", "sites", "thresholds")):
            actual = client.get(f"/api/v1/{path}").json()
            assert select_expected_fields(actual, expected) == expected, path
