import re
import sqlite3
import uuid
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path

import psycopg
import pytest
from pydantic import ValidationError

from app.sources.errors import SourceError
from app.sources.http.client import HttpClient
from app.sources.http.policy import NetworkPolicy
from app.sources.kinds.sql import Sql
from app.sources.warehouse import run_query
from tests.sources.server import make_http_client, make_pull_context

GUIDE = (Path(__file__).parents[2] / "docs/sources.md").read_text()
TABLE, CENSUS, FLOWS = re.findall(r"```sql\n(.*?)```", GUIDE, re.S)
# New York's clocks go back on 1 November.
SPELLS = [
    ("long", "North", "Medical", "2026-09-01 10:00-04", None),
    ("moved", "North", "Medical", "2026-10-31 23:30-04", "2026-11-01 12:00-05"),
    ("moved", "North", "ICU", "2026-11-01 12:00-05", "2026-11-02 09:00-05"),
    ("same day", "North", "Medical", "2026-11-01 08:00-05", "2026-11-01 23:30-05"),
]


@pytest.fixture(scope="module")
def warehouse(postgres):
    name = f"warehouse_{uuid.uuid4().hex}"
    postgres.execute(f"CREATE DATABASE {name}")
    with psycopg.connect(postgres.url(name)) as connection:
        connection.execute(TABLE)
        connection.cursor().executemany("INSERT INTO spells VALUES (%s, %s, %s, %s, %s)", SPELLS)
        connection.execute("CREATE SEQUENCE numbers")
        connection.execute(
            "CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM spells RETURNING 1'"
        )
    return postgres.url(name)


def pull_batch(url, query, cursor=None, **settings):
    source = Sql(url=url, query=query, since=date(2026, 10, 31), **settings)
    (batch,) = source.pull_batches(make_pull_context(cursor, datetime(2026, 11, 4, 7, tzinfo=UTC)))
    return batch


def group_by_series(batch):
    rows = batch.observations.sort_values("date")
    return rows.groupby(["site", "measure"])["value"].agg(list).to_dict()


def test_the_guides_census_query(warehouse):
    assert group_by_series(pull_batch(warehouse, CENSUS)) == {
        ("North / Medical", "census"): [2, 1, 1, 1],
        ("North / ICU", "census"): [1, 0, 0],
    }


def test_the_guides_query_of_admissions_and_discharges(warehouse):
    assert group_by_series(pull_batch(warehouse, FLOWS)) == {
        ("North", "admissions"): [1, 1, 0, 0],
        ("North", "discharges"): [0, 1, 1, 0],
    }


def test_parameter_may_be_followed_by_a_cast(warehouse):
    batch = pull_batch(
        warehouse, "SELECT :since::date AS date, :today::date - :since::date AS census"
    )
    assert group_by_series(batch) == {("Hospital", "census"): [4]}


def test_later_pull_requests_only_days_that_may_be_revised(warehouse):
    cursor = pull_batch(warehouse, FLOWS).cursor
    later = pull_batch(warehouse, FLOWS, cursor, revised_days=1)
    assert set(later.observations["date"].dt.day) == {2, 3}


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM spells",
        "SELECT 1; DROP TABLE spells",
        "WITH gone AS (DELETE FROM spells RETURNING 1) SELECT * FROM gone",
        "SELECT * INTO copied FROM spells",
        "/* SELECT */ EXEC tidy",
    ],
)
def test_write_query_fails_validation(query):
    with pytest.raises(ValidationError, match="The query must"):
        Sql(url="sqlite://", query=query)


def test_keywords_in_quotes_and_comments_are_ignored(warehouse):
    query = """-- don't update this
    SELECT DATE '2026-11-01' AS date, 2.5::numeric AS census WHERE 'a;delete' LIKE '%;%';"""
    assert group_by_series(pull_batch(warehouse, query, site="North")) == {
        ("North", "census"): [2.5]
    }


@pytest.mark.parametrize(
    "query",
    [
        "SELECT wipe()",
        "SELECT nextval('numbers')",
        "SELECT set_config('transaction_read_only', 'off', false), wipe()",
        "SELECT 1; COMMIT; DELETE FROM spells; COMMIT",
        "WITH gone AS (DELETE FROM spells RETURNING 1) SELECT * FROM gone",
    ],
)
def test_postgres_rejects_a_write_even_from_the_owner(warehouse, query):
    with pytest.raises(SourceError, match="The database says"):
        run_query(warehouse, query, {}, make_http_client())
    assert len(run_query(warehouse, "SELECT * FROM spells", {}, make_http_client())) == len(SPELLS)


def test_a_slow_query_is_cancelled_on_the_server(warehouse):
    with pytest.raises(SourceError, match="statement timeout"):
        run_query(warehouse, "SELECT pg_sleep(60)", {}, make_http_client(seconds=0.3))


def test_errors_name_the_cause_but_not_the_data(warehouse):
    with pytest.raises(SourceError, match='"wards" does not exist'):
        pull_batch(warehouse, "SELECT * FROM wards")
    with pytest.raises(SourceError, match="bad value") as raised:
        pull_batch(warehouse, "SELECT CAST(visit AS int) FROM spells")
    assert "long" not in str(raised.value)
    with pytest.raises(SourceError, match="names :start"):
        pull_batch(warehouse, "SELECT :start")


def test_result_over_max_cells_is_rejected(warehouse, monkeypatch):
    monkeypatch.setattr("app.sources.warehouse.MAX_CELLS", 100)
    with pytest.raises(SourceError, match="over 100 cells"):
        pull_batch(warehouse, "SELECT generate_series(1, 1000000000)")


def test_a_sqlite_file_is_read_and_nothing_is_written(tmp_path):
    file = tmp_path / "ward counts.db"
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("CREATE TABLE counts AS SELECT '2026-10-31' AS date, 7 AS icu")
    url = f"sqlite:///{file}"
    batch = pull_batch(url, "SELECT * FROM counts WHERE date >= :since", site="North")
    assert group_by_series(batch) == {("North", "icu"): [7]}
    for query in ("DELETE FROM counts", f"ATTACH '{tmp_path}/new.db' AS new"):
        with pytest.raises(SourceError, match="not authorized"):
            run_query(url, query, {}, make_http_client())
    with pytest.raises(SourceError, match="unable to open"):
        pull_batch(f"sqlite:///{tmp_path}/typo.db", "SELECT 1")
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("hunter2", "not one that SQLAlchemy knows"),
        ("mssql+pymssql://me:hunter2@127.0.0.1/a", "driver, pymssql"),
        ("postgresql://me:a@hunter2@127.0.0.1/a", "%40"),
        ("postgresql://me:hunter2@127.0.0.1/a", "WARDCAST_SOURCE_HOSTS"),
    ],
)
def test_a_url_that_cannot_be_used_is_explained_without_its_password(url, cause):
    with pytest.raises(SourceError, match=cause) as raised:
        run_query(url, "SELECT 1", {}, HttpClient(NetworkPolicy(hosts=()), 5))
    assert "hunter2" not in str(raised.value)


def test_a_query_of_stays_gives_records(warehouse):
    query = """SELECT visit AS stay, hospital AS site, unit, moved_in AS admitted,
        moved_out AS discharged FROM spells"""
    batch = pull_batch(warehouse, query)
    stays = batch.content.records.stays
    assert (len(stays), stays["utc"].all(), batch.cursor) == (4, True, {"through": "2026-11-01"})
