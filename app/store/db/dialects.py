"""Statements whose syntax differs between SQLite and Postgres."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Date, Integer, Table, cast, func, literal_column
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import OperationalError


def upsert_rows(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert `rows`; on a primary-key conflict, update the other columns that they contain."""
    if not rows:
        return
    insert = (postgresql if connection.dialect.name == "postgresql" else sqlite).insert(table)
    key = table.primary_key.columns.keys()
    changes = {name: insert.excluded[name] for name in rows[0] if name not in key}
    connection.execute(
        insert.on_conflict_do_update(index_elements=key, set_=changes)
        if changes
        else insert.on_conflict_do_nothing(),
        rows,
    )


def bulk_insert(connection: Connection, table: Table, columns: Mapping[str, Iterable[Any]]) -> None:
    """Insert many rows of plain Python values, given by column, at the driver's full speed."""
    dialect = connection.dialect
    prepared = []
    for name, values in columns.items():
        column_type = table.c[name].type
        convert = column_type.dialect_impl(dialect).bind_processor(dialect)
        if convert:
            values = map(cache(convert) if isinstance(column_type, Date) else convert, values)
        prepared.append(values)
    quote = dialect.identifier_preparer.quote
    target = f"{quote(table.name)} ({', '.join(map(quote, columns))})"
    rows = zip(*prepared, strict=True)
    cursor: Any = connection.connection.cursor()
    try:
        if dialect.name == "postgresql":
            with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        else:
            placeholders = ", ".join("?" * len(columns))
            cursor.executemany(f"INSERT INTO {target} VALUES ({placeholders})", rows)
    except dialect.loaded_dbapi.OperationalError as error:
        raise OperationalError(None, None, error) from None


def to_day_ordinal(connection: Connection, day: ColumnElement[Any]) -> ColumnElement[int]:
    """Compute `date.toordinal` in SQL, which avoids one Python object per row."""
    if connection.dialect.name == "postgresql":
        return cast(day - literal_column("DATE '0001-01-01'"), Integer) + literal_column("1")
    return cast(func.julianday(day) - literal_column("1721424.5"), Integer)
