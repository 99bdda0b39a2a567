import threading

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event, func, inspect, select
from sqlalchemy.exc import OperationalError

from app.core.errors import InputError
from app.services.ingestion.importer import import_data
from app.settings import Settings
from app.store.db.connection import Database, get_error_cause, open_database, upgrade_schema
from app.store.db.schema import load_metadata
from app.store.observations.observations import observations
from app.store.observations.series import list_series
from tests.store.builders import TEST_PROVENANCE, load_observations, make_observations


def test_the_migrations_build_exactly_the_tables_that_the_code_declares(connection):
    assert compare_metadata(MigrationContext.configure(connection), load_metadata()) == []


def test_an_interrupted_migration_leaves_nothing_behind(database):
    with database.write() as connection:
        load_metadata().drop_all(connection)
        connection.exec_driver_sql("DROP TABLE alembic_version")
    with pytest.raises(KeyboardInterrupt), database.write() as connection:
        upgrade_schema(connection, "0003")
        raise KeyboardInterrupt

    assert inspect(database.engine).get_table_names() == []


def test_the_same_load_from_several_threads_is_stored_once(database, settings):
    def import_counts():
        with database.write() as connection:
            results.append(
                load_observations(connection, settings, make_observations(range(50))).added
            )

    results, threads = [], [threading.Thread(target=import_counts) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert sorted(results) == [0, 0, 0, 50]


def test_a_read_sees_one_moment_and_holds_up_no_writer(database, settings):
    with database.read() as read_connection:
        assert list_series(read_connection) == []
        with database.write() as connection:
            load_observations(connection, settings, make_observations([1]))
        assert list_series(read_connection) == []


def test_a_lock_has_one_holder_and_is_freed(database, settings):
    other = Database(settings)
    with database.try_lock("job") as first, other.try_lock("job") as second:
        assert (first, second) == (True, False)
    with other.try_lock("job") as second:
        assert second


@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_full_disk_is_named_and_loses_nothing(database, settings):
    def limit_page_count(connection, _record):
        pages = connection.execute("PRAGMA page_count").fetchone()[0]
        connection.execute(f"PRAGMA max_page_count = {pages + 5}")

    with database.write() as connection:
        load_observations(connection, settings, make_observations([1, 2]))
    full = Database(settings)
    event.listen(full.engine, "connect", limit_page_count)
    with pytest.raises(OperationalError) as caught, full.write() as connection:
        import_data(connection, settings, make_observations(range(9000), "South"), TEST_PROVENANCE)

    assert "disk is full" in get_error_cause(caught.value)
    with database.read() as connection:
        assert connection.scalar(select(func.count()).select_from(observations)) == 2


@pytest.mark.parametrize("url", ["mysql://ann:hunter2@db/x", "hunter2", "sqlite://"])
def test_a_bad_database_url_is_refused_without_repeating_it(url):
    with pytest.raises(InputError, match="WARDCAST_DATABASE_URL") as caught:
        open_database(Settings(database_url=url))
    assert "hunter2" not in str(caught.value)
