"""The patient records of each entry, from which the stored records can be rebuilt.

Rows are stored in chunks that are addressed by content, so a resent history shares them.
"""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date, datetime
from itertools import batched, compress
from typing import Any, NamedTuple

import numpy as np
import orjson
import pandas as pd
from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Date,
    Integer,
    LargeBinary,
    Table,
    Text,
    select,
)

from app.patients.records import LAYOUTS, Records
from app.store.db.schema import UtcDateTime, metadata
from app.store.ledger.entries import is_active
from app.store.ledger.packing import pack_columns, unpack_columns
from app.store.patients.records import (
    KEYS_PER_QUERY,
    TABLES,
    from_storage_format,
    to_storage_format,
)
from app.store.sites.sites import read_sites
from app.store.sites.unit_changes import read_site_rows

BASELINE_ID = 0
_WEEK_SECONDS = 7 * 86_400
# Stands for the batch's `extract_time`, which would otherwise make every extract's chunks differ.
_EXTRACT_TIME = -1
_TIME_COLUMNS = {"stays": "end", "movements": "time", "events": "time", "bookings": "date"}
_KEY_COLUMNS = {
    "stays": ("stay",),
    "movements": ("stay",),
    "events": ("patient", "time"),
    "bookings": ("site_id", "date"),
}

record_chunks = Table(
    "record_chunks",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("digest", Text, nullable=False, index=True),
    # The name of the `Records` table that the rows belong to.
    Column("name", Text, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Column("loaded_on", Date, nullable=False),
)

record_batches = Table(
    "record_batches",
    metadata,
    Column("id", Integer, primary_key=True),
    # BASELINE_ID for records that belong to no entry, and cannot be undone.
    Column("entry_id", Integer, nullable=False, index=True),
    Column("received_at", UtcDateTime, nullable=False),
    Column("chunk_ids", LargeBinary, nullable=False),
    Column("extract_time", BigInteger),
)


class Batch(NamedTuple):
    entry_id: int
    received_at: datetime
    chunk_ids: list[int]
    extract_time: int | None
    is_active: bool


class Chunk(NamedTuple):
    name: str
    columns: dict[str, list[Any]]


def has_batches(connection: Connection) -> bool:
    return connection.scalar(select(record_batches.c.id).limit(1)) is not None


def list_batches(connection: Connection, entry_ids: Collection[int] | None = None) -> list[Batch]:
    """Return the batches of `entry_ids`, by default of every entry, oldest first."""
    column = record_batches.c
    query = select(*column[Batch._fields[:-1]], is_active(column.entry_id)).order_by(column.id)
    if entry_ids is not None:
        query = query.where(column.entry_id.in_(entry_ids))
    return [
        Batch(entry_id, received_at, unpack_columns(chunk_ids, 1)[0].tolist(), *rest)
        for entry_id, received_at, chunk_ids, *rest in connection.execute(query)
    ]


def add_batch(
    connection: Connection, entry_id: int, received_at: datetime, records: Records
) -> None:
    site_ids = {path: site.id for path, site in read_sites(connection).items()}
    contents: dict[str, tuple[str, bytes]] = {}
    extract_time = None
    for name in LAYOUTS:
        if (rows := getattr(records, name)).empty:
            continue
        if name == "cancelled":
            rows = rows[["stay"]].assign(scope_id=rows["site"].map(site_ids | {"": 0})).dropna()
        else:
            rows = to_storage_format(rows, name, site_ids)
        if name == "stays" and rows["as_of"].notna().any():
            extract_time = int(rows["as_of"].max())
            rows["as_of"] = rows["as_of"].replace(extract_time, _EXTRACT_TIME)
        for content in _iter_chunk_contents(rows, _TIME_COLUMNS.get(name)):
            contents[hashlib.sha256(name.encode() + content).hexdigest()[:32]] = (name, content)
    chunk_ids = _read_chunk_ids(connection, contents)
    if new_chunks := [
        {"digest": digest, "name": name, "content": zlib.compress(content, 1)}
        for digest, (name, content) in contents.items()
        if digest not in chunk_ids
    ]:
        connection.execute(record_chunks.insert().values(loaded_on=received_at.date()), new_chunks)
        chunk_ids = _read_chunk_ids(connection, contents)
    ids = [chunk_ids[digest] for digest in contents]
    previous = list_batches(connection, [entry_id])[-1:]
    if not any((batch.chunk_ids, batch.extract_time) == (ids, extract_time) for batch in previous):
        row = {"entry_id": entry_id, "received_at": received_at, "extract_time": extract_time}
        connection.execute(record_batches.insert(), row | {"chunk_ids": pack_columns(ids)})


def read_chunks(connection: Connection, batches: Iterable[Batch]) -> dict[int, Chunk]:
    chunk_ids = sorted({chunk_id for batch in batches for chunk_id in batch.chunk_ids})
    query = select(*record_chunks.c["id", "name", "content"])
    return {
        chunk_id: Chunk(name, orjson.loads(zlib.decompress(content)))
        for ids in batched(chunk_ids, KEYS_PER_QUERY, strict=False)
        for chunk_id, name, content in connection.execute(query.where(record_chunks.c.id.in_(ids)))
    }


def select_chunk_rows(chunk: Chunk, mask: list[bool]) -> Chunk:
    return Chunk(
        chunk.name, {name: list(compress(data, mask)) for name, data in chunk.columns.items()}
    )


def build_records(connection: Connection, batch: Batch, chunks: Mapping[int, Chunk]) -> Records:
    """Return the records of `batch` that are in `chunks`."""
    tables: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for chunk in filter(None, map(chunks.get, batch.chunk_ids)):
        for column, values in chunk.columns.items():
            tables[chunk.name][column] += values
    frames = {}
    for name, columns in tables.items():
        rows = pd.DataFrame(columns)
        if name == "cancelled":
            paths = {site.id: site.path for site in read_site_rows(connection)} | {0: ""}
            frames[name] = rows.assign(site=rows["scope_id"].map(paths))
            continue
        if name == "stays" and batch.extract_time is not None:
            rows["as_of"] = rows["as_of"].astype(float).replace(_EXTRACT_TIME, batch.extract_time)
        frames[name] = from_storage_format(connection, rows, name)
    return Records(**frames)


def read_stored_keys(connection: Connection) -> dict[str, set[tuple]]:
    """Return the keys of the stored records, by the name of their table."""
    return {
        name: set(map(tuple, connection.execute(select(*TABLES[name].c[columns]).distinct())))
        for name, columns in _KEY_COLUMNS.items()
    }


def purge_chunks(
    connection: Connection, old_keys: Mapping[str, set[tuple]], loaded_before: date
) -> None:
    """Delete the logged rows that were among `old_keys` and are no longer stored, and those from
    before `loaded_before` that are not stored, such as undone or cancelled ones.
    """
    stored_keys = read_stored_keys(connection)
    deleted_keys = {name: keys - stored_keys[name] for name, keys in old_keys.items()}
    query = select(record_chunks.c.id)
    if not any(deleted_keys.values()):
        query = query.where(record_chunks.c.loaded_on < loaded_before)
    for chunk_id in connection.scalars(query).all():
        row = connection.execute(select(record_chunks).filter_by(id=chunk_id)).one()
        chunk = Chunk(row.name, orjson.loads(zlib.decompress(row.content)))
        name = "stays" if chunk.name == "cancelled" else chunk.name
        keys = zip(*(chunk.columns[column] for column in _KEY_COLUMNS[name]), strict=True)
        if row.loaded_on < loaded_before:
            mask = [key in stored_keys[name] for key in keys]
        else:
            mask = [key not in deleted_keys[name] for key in keys]
        if not all(mask):
            content = zlib.compress(orjson.dumps(select_chunk_rows(chunk, mask).columns), 1)
            # Without its digest, no later batch takes the chunk for the original rows.
            statement = record_chunks.update().filter_by(id=chunk_id)
            connection.execute(statement.values(content=content, digest=""))


def _iter_chunk_contents(rows: pd.DataFrame, time_column: str | None) -> Iterator[bytes]:
    """Yield the rows of each week as JSON columns. Past weeks rarely change between extracts."""
    weeks = np.zeros(len(rows), int)
    if time_column:
        weeks = rows[time_column].fillna(0).to_numpy(np.int64) // _WEEK_SECONDS
    columns = {name: rows[name].to_numpy(object, na_value=None) for name in rows}
    for index in pd.Series(weeks).groupby(weeks).indices.values():
        yield orjson.dumps({name: values[index].tolist() for name, values in columns.items()})


def _read_chunk_ids(connection: Connection, digests: Iterable[str]) -> dict[str, int]:
    query = select(record_chunks.c.digest, record_chunks.c.id)
    return {
        digest: chunk_id
        for batch in batched(digests, KEYS_PER_QUERY, strict=False)
        for digest, chunk_id in connection.execute(query.where(record_chunks.c.digest.in_(batch)))
    }
