"""Real databases for the tests: `settings`, `database` and `connection` come on both kinds."""

import os
import shutil
import tempfile
import uuid
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support.postgres import Postgres, find_bin_directory

# Set by the first process of a run and inherited by xdist's workers, so that they share a server.
POSTGRES_DIRECTORY_VARIABLE = "TEST_POSTGRES_FOLDER"


def pytest_configure(config):
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # A developer's own installation must never be touched.
    for name in [name for name in os.environ if name.startswith("WARDCAST_")]:
        del os.environ[name]
    if not hasattr(config, "workerinput"):
        os.environ[POSTGRES_DIRECTORY_VARIABLE] = tempfile.mkdtemp(prefix="wardcast-pg-")
        config.add_cleanup(_remove_postgres)


def _remove_postgres():
    server = Postgres(os.environ[POSTGRES_DIRECTORY_VARIABLE])
    if server.is_running:
        server.stop()
    shutil.rmtree(server.directory)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") == "true" and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nNo test may be skipped in CI.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def _migrate_database(**settings):
    from app.settings import Settings
    from app.store.db.connection import open_database

    open_database(Settings(**settings)).close()


@pytest.fixture(scope="session")
def postgres():
    """The run's server. Its database `migrated` is the template for the tests' own."""
    if not find_bin_directory():
        pytest.skip("Postgres is not installed")
    server = Postgres(os.environ[POSTGRES_DIRECTORY_VARIABLE])
    with FileLock(server.directory / "start.lock"):
        if not server.is_running:
            server.start()
            server.execute("CREATE DATABASE migrated")
            _migrate_database(database_url=server.url("migrated"))
    return server


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    directory = tmp_path_factory.mktemp("template")
    _migrate_database(data_dir=directory)
    return directory


@pytest.fixture(scope="session")
def make_settings(request, tmp_path_factory):
    """Makes the settings of a new, empty installation; for fixtures of any scope."""
    from app.settings import Settings

    def create_settings(backend="sqlite", **overrides):
        directory: Path = tmp_path_factory.mktemp("data")
        values = {
            "data_dir": directory,
            "timezone": "UTC",
            "workers": 0,
            "source_hosts": ("127.0.0.1",),
        }
        if backend == "sqlite":
            shutil.copy(request.getfixturevalue("sqlite_template") / "wardcast.sqlite", directory)
        else:
            server, name = request.getfixturevalue("postgres"), f"test_{uuid.uuid4().hex}"
            server.execute(f"CREATE DATABASE {name} TEMPLATE migrated")
            values["database_url"] = server.url(name)
        return Settings(**values | overrides)

    return create_settings


@pytest.fixture(params=["sqlite", "postgres"])
def backend(request):
    """Parametrize or override this to run a test or a module on one kind only."""
    return request.param


@pytest.fixture
def settings(make_settings, backend, request):
    test_settings = make_settings(backend)
    server = request.getfixturevalue("postgres") if test_settings.database_url else None
    yield test_settings
    if server:
        name = test_settings.database_url.get_secret_value().partition("@/")[2].partition("?")[0]
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def database(settings):
    from app.store.db.connection import Database

    test_database = Database(settings)
    yield test_database
    test_database.close()


@pytest.fixture
def connection(database):
    """An open write transaction. On SQLite it blocks every other writer."""
    with database.write() as transaction:
        yield transaction
