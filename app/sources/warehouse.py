"""Runs one read-only query against an external database."""

import math
import re
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
from sqlalchemy import URL, Connection, NullPool, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError

from app.sources.errors import SourceError, redact_secrets
from app.sources.http.client import CONNECT_TIMEOUT_SECONDS, HttpClient

MAX_CELLS = 20_000_000
ROWS_PER_FETCH = 20_000
LOCALHOST = "127.0.0.1"

_QUOTES_AND_COMMENTS = re.compile(
    r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\[\]]*\]|--[^\n]*|/\*.*?(?:\*/|\Z)""", re.S
)
_WRITE_KEYWORDS = re.compile(
    r";|\b(?:insert|update|delete|merge|into|create|alter|drop|truncate|grant|revoke|deny|set"
    r"|commit|rollback|exec|execute|call|backup|restore|dbcc|kill|shutdown|openquery|openrowset)\b",
    re.I,
)
# SQLAlchemy does not see a parameter that a Postgres cast follows, as in :since::date.
_CAST_PARAMETER = re.compile(rf"{_QUOTES_AND_COMMENTS.pattern}|(?<![:\w])(:\w+)(?=::)", re.S)
_ODBC_ATTRIBUTE = re.compile(r"([^=;]+)=\s*(?:\{((?:[^}]|\}\})*)\}|([^;]*))")
_ODBC_HOST_KEYS = (
    *("server", "servername", "address", "addr", "network address", "data source"),
    *("failover_partner", "hostname", "dsn", "filedsn"),
)
_SQLITE_READ_ACTIONS = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)


def validate_query(query: str) -> str:
    """A first guard, and the only one on databases that have no read-only transactions."""
    query = query.rstrip("; \t\r\n")
    code = _QUOTES_AND_COMMENTS.sub(" ", query)
    if not re.match(r"[\s(]*(select|with)\b", code, re.I):
        raise ValueError("The query must start with SELECT or WITH")
    if match := _WRITE_KEYWORDS.search(code):
        raise ValueError(f"The query must be a single read, so it cannot hold {match[0].upper()}")
    return query


def run_query(
    url_text: str, query: str, values: Mapping[str, object], http_client: HttpClient
) -> pd.DataFrame:
    """`http_client` supplies the deadline and allowed hosts. `query` may bind any of `values`."""
    statement = text(
        _CAST_PARAMETER.sub(lambda match: f"({match[1]})" if match[1] else match[0], query)
    )
    parameter_names = statement.compile().params.keys()
    if unknown := parameter_names - values.keys():
        raise SourceError(
            f"The query names :{min(unknown)}. There are only :{' and :'.join(values)}."
        )
    url = _parse_url(url_text)
    for host in _list_hosts(url):
        http_client.network.require_host(host)
    try:
        with _connect_read_only(url, http_client.get_remaining_seconds()) as connection:
            result = connection.execute(
                statement.bindparams(**{name: values[name] for name in parameter_names}),
                execution_options={"stream_results": True},
            )
            columns = list(result.keys())
            rows: list[tuple[object, ...]] = []
            for partition in result.partitions(ROWS_PER_FETCH):
                rows += map(tuple, partition)
                http_client.get_remaining_seconds()
                if len(rows) * len(columns) > MAX_CELLS:
                    raise SourceError(f"The query gives over {MAX_CELLS:,} cells. Use :since.")
            return pd.DataFrame.from_records(rows, columns=columns, coerce_float=True)
    except DataError as error:
        # Its message would quote the value, which may be a patient's.
        raise SourceError(f"The query met a bad value ({type(error.orig).__name__}).") from None
    except DBAPIError as error:
        passwords = [value for key, value in _list_odbc_attributes(url) if key == "pwd"]
        cause = redact_secrets(str(error.orig), [url.password or "", *passwords]).partition("\n")[0]
        raise SourceError(f"The database says: {cause}") from None


def _parse_url(url_text: str) -> URL:
    try:
        url = make_url(url_text)
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        url.get_dialect().import_dbapi()
    except ImportError as error:
        raise SourceError(
            f"Install the database's driver, {error.name}, beside Wardcast."
        ) from None
    except ArgumentError, ValueError:
        raise SourceError("The database URL is not one that SQLAlchemy knows.") from None
    if "@" in (url.host or ""):
        raise SourceError("Write an @ in the database's password as %40.")
    return url


def _list_hosts(url: URL) -> list[str]:
    query_hosts = [*url.normalized_query.get("host", ()), *url.normalized_query.get("hostaddr", ())]
    # An ODBC server is written [protocol:]host[\instance][,port]. A DSN stands for its host.
    query_hosts += [
        re.split(r"[\\,]", re.sub(r"(?i)^(tcp|np|lpc|admin):\\*", "", value))[0].strip()
        for key, value in _list_odbc_attributes(url)
        if key in _ODBC_HOST_KEYS
    ]
    if "odbc_connect" in url.query:
        # SQLAlchemy then ignores the URL's own host.
        return query_hosts or ["An ODBC string with no SERVER"]
    hosts = [url.host, *query_hosts] if url.host else query_hosts or [LOCALHOST]
    return [LOCALHOST if host.startswith("/") else host for host in hosts]


def _list_odbc_attributes(url: URL) -> list[tuple[str, str]]:
    """Return the attributes of `odbc_connect` and the URL's other options, with lowercase keys."""
    options = url.normalized_query
    attributes = [(key, value) for key, values in options.items() for value in values]
    for odbc_string in options.get("odbc_connect", ()):
        matches = _ODBC_ATTRIBUTE.findall(unquote(odbc_string))
        attributes += [(key, braced or plain) for key, braced, plain in matches]
    return [(key.strip().lower(), value.strip()) for key, value in attributes]


def _set_query_timeout(connection: Connection, timeout_seconds: float) -> None:
    """Make the server or its driver cancel a query after `timeout_seconds`."""
    dialect, milliseconds = connection.dialect, math.ceil(timeout_seconds * 1000)
    driver: Any = connection.connection.driver_connection
    if dialect.driver in ("pyodbc", "mssqlpython"):
        driver.timeout = math.ceil(timeout_seconds)
    elif dialect.name == "oracle":
        driver.call_timeout = milliseconds
    elif dialect.name == "postgresql":
        connection.exec_driver_sql(f"SET LOCAL statement_timeout = {milliseconds}")
    elif getattr(dialect, "is_mariadb", False):
        connection.exec_driver_sql(f"SET max_statement_time = {math.ceil(timeout_seconds)}")
    elif dialect.name == "mysql":
        connection.exec_driver_sql(f"SET max_execution_time = {milliseconds}")


@contextmanager
def _connect_read_only(url: URL, timeout_seconds: float) -> Iterator[Connection]:
    """A transaction that is never committed, and is read-only wherever the database can do that."""
    backend, options = url.get_backend_name(), {}
    if backend == "sqlite":
        file = Path(url.database or "").resolve().as_uri()
        url = URL.create("sqlite", database=file, query={"mode": "ro", "uri": "true"})
    elif url.get_driver_name().startswith("psycopg"):
        options = {"connect_timeout": CONNECT_TIMEOUT_SECONDS}
    elif url.get_driver_name() == "pymssql":
        options = {"login_timeout": CONNECT_TIMEOUT_SECONDS, "timeout": math.ceil(timeout_seconds)}
    with create_engine(url, poolclass=NullPool, connect_args=options).connect() as connection:
        if backend in ("postgresql", "mysql", "mariadb", "oracle"):
            connection.exec_driver_sql("SET TRANSACTION READ ONLY")
        _set_query_timeout(connection, timeout_seconds)
        if isinstance(driver := connection.connection.driver_connection, sqlite3.Connection):
            deadline = time.monotonic() + timeout_seconds
            driver.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
            driver.set_authorizer(
                lambda action, *_: (
                    sqlite3.SQLITE_OK if action in _SQLITE_READ_ACTIONS else sqlite3.SQLITE_DENY
                )
            )
        yield connection
