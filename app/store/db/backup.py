"""Backups: a zip of every table as JSON Lines, which restores into either kind of database.

Tables are reflected rather than imported, so a later release can rebuild them as they were and
then migrate them.
"""

import zipfile
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time
from itertools import tee
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

import orjson
from isal import isal_zlib
from sqlalchemy import JSON, Column, Connection, MetaData, Table, Text, cast, func, select

from app.core.errors import InputError
from app.settings import Settings
from app.store.db.connection import Database, upgrade_schema
from app.store.db.dialects import bulk_insert
from app.store.db.schema import get_utc_now, load_metadata
from app.store.forecasts.validation_cache import validation_caches

FORMAT = "wardcast-backup-1"
# Tables of released revisions that a migration renames or drops. A database that has not been
# migrated yet must still be backed up and replaced whole.
_FORMER_TABLES = (
    "capacity",
    "held_values",
    "imports",
    "memories",
    "plan_stamp",
    "recipes",
    "turns",
    "undone_imports",
    "undone_observations",
)
_REVISION_TABLE = "alembic_version"
_MANIFEST, _KEY = "manifest.json", "secret.key"
_DECODERS: dict[type, Callable[[str], object]] = {
    bytes: b64decode,
    date: date.fromisoformat,
    time: time.fromisoformat,
    datetime: lambda text: datetime.fromisoformat(text).astimezone(UTC),
}


def write_backup(database: Database, settings: Settings, file: IO[bytes]) -> int:
    """Write a consistent snapshot of a database that may be in use. Return the row count."""
    with (
        database.read() as connection,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        tables = _reflect_own_tables(connection)
        if _REVISION_TABLE not in tables:
            raise InputError("There is no database to back up. Check WARDCAST_DATA_DIR or its URL.")
        revision = connection.scalar(select(tables.pop(_REVISION_TABLE)))
        tables.pop(validation_caches.name, None)
        contents: dict[str, dict[str, Any]] = {}
        for name, table in tables.items():
            with archive.open(f"{name}.jsonl", "w", force_zip64=True) as member:
                # ISA-L writes ordinary deflate nine times as fast as zlib. `zipfile` has no public
                # way to choose a compressor; without this attribute it would use its own.
                vars(member)["_compressor"] = isal_zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
                rows = _dump_table(connection, table, member)
            contents[name] = {"columns": list(map(str, table.c.keys())), "rows": rows}
        manifest = {
            "format": FORMAT,
            "made_at": get_utc_now(),
            "revision": revision,
            "tables": contents,
        }
        archive.writestr(_MANIFEST, orjson.dumps(manifest, option=orjson.OPT_INDENT_2))
        archive.writestr(_KEY, settings.get_secret_key())
    return sum(content["rows"] for content in contents.values())


def restore_backup(database: Database, settings: Settings, path: Path, replace: bool) -> int:
    """Load a backup in one transaction. Return the row count."""
    try:
        with zipfile.ZipFile(path) as archive, database.write() as connection:
            manifest, key = orjson.loads(archive.read(_MANIFEST)), archive.read(_KEY)
            if manifest["format"] != FORMAT:
                raise InputError(f"{path.name} was made by a newer release of Wardcast.")
            if settings.secret_key and settings.get_secret_key() != key:
                raise InputError(
                    "The backup was made with another secret key, which it holds as secret.key. "
                    "Set WARDCAST_SECRET_KEY to that, or unset it."
                )
            _drop_tables(connection, replace)
            if (
                not replace
                and settings.get_data_path(_KEY).exists()
                and settings.get_secret_key() != key
            ):
                raise InputError(
                    "The data folder holds another secret key, which the backup's would replace. "
                    "Choose an empty WARDCAST_DATA_DIR, or add --replace."
                )
            upgrade_schema(connection, manifest["revision"])
            for name, table in _reflect_tables(connection, set(manifest["tables"])).items():
                with archive.open(f"{name}.jsonl") as member:
                    _load_table(connection, table, manifest["tables"][name], member)
            upgrade_schema(connection)
    except zipfile.BadZipFile, zlib.error, orjson.JSONDecodeError, EOFError, KeyError:
        raise InputError(f"{path.name} is damaged or is no Wardcast backup.") from None
    # Only after the commit: had that failed, the old data would need the old key.
    if not settings.secret_key:
        settings.save_secret_key(key)
    return sum(content["rows"] for content in manifest["tables"].values())


def _reflect_own_tables(connection: Connection) -> dict[str, Table]:
    return _reflect_tables(connection, {*load_metadata().tables, *_FORMER_TABLES, _REVISION_TABLE})


def _reflect_tables(connection: Connection, names: set[str]) -> dict[str, Table]:
    """Return the existing tables among `names`, in foreign-key order."""
    reflected = MetaData()
    reflected.reflect(connection, only=lambda name, _: name in names)
    return {str(table.name): table for table in reflected.sorted_tables}


def _dump_table(connection: Connection, table: Table, member: IO[bytes]) -> int:
    # JSON columns are dumped as text, which distinguishes SQL NULL from JSON null.
    columns = [
        cast(column, Text) if isinstance(column.type, JSON) else column for column in table.c
    ]
    options = orjson.OPT_NAIVE_UTC | orjson.OPT_APPEND_NEWLINE
    row_count = 0

    def encode_partitions() -> Iterator[bytes]:
        nonlocal row_count
        query = select(*columns).execution_options(yield_per=5000)
        for rows in connection.execute(query).partitions():
            row_count += len(rows)
            yield b"".join(orjson.dumps(tuple(row), _encode_base64, options) for row in rows)

    # Compression releases the GIL, so it overlaps with encoding the next partition.
    with ThreadPoolExecutor(1) as executor:
        list(executor.map(member.write, encode_partitions(), buffersize=2))
    return row_count


def _encode_base64(data: bytes) -> str:
    return b64encode(data).decode()


def _drop_tables(connection: Connection, replace: bool) -> None:
    tables = _reflect_own_tables(connection)
    first_rows = (
        connection.execute(select(table).limit(1)).first()
        for name, table in tables.items()
        if name != _REVISION_TABLE
    )
    if not replace and any(first_rows):
        raise InputError("The database is not empty. Add --replace to delete what it holds.")
    if connection.dialect.name == "sqlite":
        # A row may come before the one it refers to. Postgres checks once a table is loaded.
        connection.exec_driver_sql("PRAGMA defer_foreign_keys = ON")
    for table in reversed(tables.values()):
        table.drop(connection)


def _load_table(
    connection: Connection, table: Table, content: dict[str, Any], member: IO[bytes]
) -> None:
    names = content["columns"]
    for column in table.c:
        if isinstance(column.type, JSON):
            column.type = Text()
    copies = tee(map(orjson.loads, member), len(names))
    columns = {
        name: _decode_column(table.c[name], map(itemgetter(index), copies[index]))
        for index, name in enumerate(names)
    }
    bulk_insert(connection, table, columns)
    if connection.scalar(select(func.count()).select_from(table)) != content["rows"]:
        raise EOFError
    serial_column = table.autoincrement_column
    if serial_column is not None and connection.dialect.name == "postgresql":
        sequence = func.pg_get_serial_sequence(table.name, serial_column.name)
        connection.execute(select(func.setval(sequence, func.max(serial_column))))


def _decode_column(column: Column, values: Iterator[Any]) -> Iterator[Any]:
    decode = _DECODERS.get(column.type.python_type)
    return (None if value is None else decode(value) for value in values) if decode else values
