"""Keeps a source from delivering again what was undone."""

import hashlib
from collections.abc import Collection, Iterator
from dataclasses import is_dataclass

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from app.core.series_key import SeriesKey, get_lineage
from app.patients.records import LAYOUTS, Records
from app.sources.files import ParsedFile
from app.store.ledger.assertions import read_asserted_series_ids, read_assertions
from app.store.ledger.entries import read_entry_sites, read_referenced_site_ids, remove_entry_sites
from app.store.observations.series import list_series, list_series_by_id
from app.store.patients import record_log
from app.store.planning.capacity import read_schedules
from app.store.sites.sites import read_sites, resolve_paths, update_site_visibility
from app.timeseries.archive import to_ordinals
from app.timeseries.assertions import Origin


def compute_digest(parsed_files: list[ParsedFile]) -> str:
    """Return a hash of the tables in `parsed_files`."""
    digest = hashlib.sha256()
    for parsed_file in parsed_files:
        digest.update(repr(parsed_file.thresholds).encode())
        digest.update(repr(parsed_file.planning).encode())
        for table in _iter_tables(parsed_file):
            digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    return digest.hexdigest()


def drop_undone_rows(
    connection: Connection, rows: pd.DataFrame, undone_ids: Collection[int]
) -> pd.DataFrame:
    """Drop the observations whose series, day and value an entry in `undone_ids` asserted."""
    if rows.empty or not undone_ids:
        return rows
    series_ids = set().union(*(read_asserted_series_ids(connection, id_) for id_ in undone_ids))
    assertions = read_assertions(
        connection, series_ids, origin=Origin.REPORTED, entry_ids=undone_ids
    )
    undone_by_key = {
        _fold_case(record.key): assertions[record.id]
        for record in list_series_by_id(connection, series_ids)
    }
    paths = resolve_paths(connection, rows["site"].unique())
    pairs = to_ordinals(rows["date"]) + 1j * rows["value"].to_numpy(float)
    is_undone = np.zeros(len(rows), bool)
    for names, index in rows.groupby(list(SeriesKey._fields), observed=True).indices.items():
        key = SeriesKey._make(names)
        for undone in undone_by_key.get(_fold_case(key._replace(site=paths[key.site])), ()):
            is_undone[index] |= np.isin(pairs[index], undone.days + 1j * undone.values)
    return rows[~is_undone]


def drop_undone_records(
    connection: Connection, records: Records, undone_ids: Collection[int]
) -> Records:
    """Drop the rows that an entry in `undone_ids` delivered. A bed list is kept whole, since a
    patient who is missing from it has left.
    """
    batches = record_log.list_batches(connection, undone_ids) if undone_ids else []
    if not batches:
        return records
    chunks = record_log.read_chunks(connection, batches)
    undone = Records.concat_parts(
        record_log.build_records(connection, batch, chunks) for batch in batches
    )
    tables = {}
    for name in LAYOUTS:
        rows = getattr(records, name)
        hashes, undone_hashes = (
            pd.util.hash_pandas_object(table.drop(columns="as_of", errors="ignore"), index=False)
            for table in (rows, getattr(undone, name))
        )
        tables[name] = rows[~hashes.isin(undone_hashes) | (rows.get("listing", "") != "")]
    return Records(**tables)


def unlink_undone_sites(
    connection: Connection, entry_id: int, undone_ids: Collection[int], old_paths: Collection[str]
) -> None:
    """Hide again the sites that only dropped rows name. `old_paths` were already visible."""
    keys = [*(record.key for record in list_series(connection)), *read_schedules(connection)]
    used_paths = {path for key in keys for path in get_lineage(key.site)}.union(old_paths)
    undone_paths = set().union(*read_entry_sites(connection, undone_ids).values())
    sites = read_sites(connection)
    empty_ids = [sites[path].id for path in (undone_paths & sites.keys()) - used_paths]
    remove_entry_sites(connection, entry_id, empty_ids)
    update_site_visibility(connection, read_referenced_site_ids(connection))


def _fold_case(key: SeriesKey) -> SeriesKey:
    return key._replace(site=key.site.casefold())


def _iter_tables(value: object) -> Iterator[pd.DataFrame]:
    if isinstance(value, pd.DataFrame):
        yield value
    elif is_dataclass(value):
        for member in vars(value).values():
            yield from _iter_tables(member)
