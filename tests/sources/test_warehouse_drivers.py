"""Driver options that are checked without their servers. No test here opens a connection."""

from types import SimpleNamespace

import pytest
from sqlalchemy import URL

from app.sources.warehouse import _list_hosts, _set_query_timeout


@pytest.mark.parametrize(
    ("odbc_string", "hosts"),
    [
        ("DRIVER={ODBC Driver 18};SERVER=db.example;PWD={a;server=b}", ["db.example"]),
        (
            r"Server = tcp:db.example\main,1433;Failover_Partner=b.example",
            ["db.example", "b.example"],
        ),
        ("DSN=warehouse", ["warehouse"]),
        ("DRIVER={ODBC Driver 18}", ["An ODBC string with no SERVER"]),
    ],
)
def test_odbc_string_names_its_hosts(odbc_string, hosts):
    assert _list_hosts(URL.create("mssql+pyodbc", query={"odbc_connect": odbc_string})) == hosts


@pytest.mark.parametrize(
    ("name", "driver", "expected"),
    [("mssql", "pyodbc", {"timeout": 60}), ("oracle", "oracledb", {"call_timeout": 59500})],
)
def test_driver_timeout_is_set(name, driver, expected):
    driver_connection = SimpleNamespace()
    connection = SimpleNamespace(
        dialect=SimpleNamespace(name=name, driver=driver),
        connection=SimpleNamespace(driver_connection=driver_connection),
    )
    _set_query_timeout(connection, 59.5)
    assert vars(driver_connection) == expected
