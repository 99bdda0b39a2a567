import io
import zipfile
from datetime import UTC, date, datetime, time

import pytest
from sqlalchemy import JSON, select

from app.core.errors import InputError
from app.store.db.backup import restore_backup, write_backup
from app.store.db.connection import Database
from app.store.db.schema import UtcDateTime, load_metadata
from app.store.forecasts.runs import request_run
from app.store.sites.sites import sites

EDGE_CASE_VALUES = {
    int: 7,
    float: 0.1 + 0.2,
    str: 'Niño\t"\\N"\n,',
    bool: True,
    bytes: b"\x00\\\xff\n",
    date: date(2024, 2, 29),
    time: time(6, 30),
}


def fill_every_table(database):
    """A row in each table there is, so that tables added later are covered too."""
    with database.write() as connection:
        for table in load_metadata().sorted_tables:
            connection.execute(
                table.insert().values(
                    {column.name: _make_sample_value(column) for column in table.c}
                )
            )
        # A unit that was moved under a newer hospital comes before its parent.
        connection.execute(sites.insert().values(id=8, path="Newer"))
        connection.execute(sites.update().where(sites.c.id == 7).values(parent_id=8))


def _make_sample_value(column):
    if isinstance(column.type, UtcDateTime):
        return datetime(2024, 3, 31, 1, 30, 0, 123, UTC)
    if isinstance(column.type, JSON):
        return {"text": EDGE_CASE_VALUES[str], "nothing": None, "list": [1.5]}
    return EDGE_CASE_VALUES[column.type.python_type]


def read_all_tables(database):
    with database.read() as connection:
        return {
            table.name: connection.execute(select(table).order_by(*table.primary_key)).all()
            for table in load_metadata().sorted_tables
            if table.name != "validation_cache"
        }


@pytest.fixture
def backup(database, settings, tmp_path):
    fill_every_table(database)
    path = tmp_path / "backup.zip"
    with path.open("wb") as file:
        write_backup(database, settings, file)
    return path


@pytest.mark.parametrize("target", ["sqlite", "postgres"])
def test_every_table_and_the_key_survive_into_either_database(
    database, settings, backup, make_settings, target
):
    other = make_settings(target)
    restored = Database(other)
    restore_backup(restored, other, backup, replace=False)

    assert read_all_tables(restored) == read_all_tables(database)
    assert other.get_secret_key() == settings.get_secret_key()
    with restored.write() as connection:
        assert request_run(connection).id == 8
    restored.close()


def test_data_is_overwritten_only_when_asked(database, settings, backup):
    before = read_all_tables(database)
    with database.write() as connection:
        connection.execute(sites.insert().values(id=9, path="Added later"))
    with pytest.raises(InputError, match="--replace"):
        restore_backup(database, settings, backup, replace=False)
    assert read_all_tables(database) != before

    restore_backup(database, settings, backup, replace=True)
    assert read_all_tables(database) == before


@pytest.mark.parametrize("damage", ["cut", "rows lost", "newer"])
def test_a_bad_backup_loses_nothing_even_when_replacing(database, settings, backup, damage):
    original_bytes, before = backup.read_bytes(), read_all_tables(database)
    with zipfile.ZipFile(io.BytesIO(original_bytes)) as good, zipfile.ZipFile(backup, "w") as bad:
        for name in good.namelist():
            data = b"" if (damage, name) == ("rows lost", "observations.jsonl") else good.read(name)
            bad.writestr(
                name,
                data.replace(b'"revision": "', b'"revision": "9') if damage == "newer" else data,
            )
    if damage == "cut":
        backup.write_bytes(original_bytes[:-100])

    with pytest.raises(InputError, match="newer release" if damage == "newer" else "damaged"):
        restore_backup(database, settings, backup, replace=True)
    assert read_all_tables(database) == before


@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_backup_is_refused_under_another_secret_key(backup, make_settings):
    other = make_settings(secret_key="k" * 32)
    with pytest.raises(InputError, match="another secret key"):
        restore_backup(Database(other), other, backup, replace=False)


def test_another_installations_key_is_replaced_only_when_asked(backup, settings, make_settings):
    other = make_settings("sqlite")
    existing_key = other.get_secret_key()
    with pytest.raises(InputError, match="holds another secret key"):
        restore_backup(Database(other), other, backup, replace=False)
    assert other.get_secret_key() == existing_key

    restore_backup(Database(other), other, backup, replace=True)
    assert other.get_secret_key() == settings.get_secret_key()
