"""Patient records, and the counts that are derived from stays."""

from collections.abc import Mapping, Sequence
from datetime import date
from itertools import groupby

import pandas as pd
from sqlalchemy import Connection

from app.patients.renumbering import MERGE_PATIENT
from app.services.ingestion.record_storage import RecordChanges, store_records
from app.services.ledger.hospital_recount import HospitalRecount
from app.services.ledger.projection import Projection
from app.settings import Settings
from app.store.ledger.entries import Entry, read_entry_sites
from app.store.patients import record_log
from app.store.patients import records as store
from app.store.patients.record_log import Batch, Chunk
from app.store.sites.sites import mark_changed, read_sites

# Bounds the cost of an undo. Earlier days of arrival share one count.
MAX_COUNTED_DAYS = 14
# The column by which the rows of each table depend on each other.
_KEYS = {
    "stays": "stay",
    "movements": "stay",
    "cancelled": "stay",
    "events": "patient",
    "bookings": "site_id",
}


def rebuild_records(connection: Connection, settings: Settings, entry: Entry) -> None:
    """Replay the active entries' rows for the stays and patients of `entry`, and recount."""
    if not record_log.list_batches(connection, [entry.id]):
        return
    batches = record_log.list_batches(connection)
    chunks = record_log.read_chunks(connection, batches)
    own_chunks = [
        chunks[chunk_id]
        for batch in batches
        if batch.entry_id == entry.id
        for chunk_id in batch.chunk_ids
    ]
    hospital_ids = {site_id for chunk in own_chunks for site_id in chunk.columns.get("site_id", ())}
    if any(chunk.name in ("events", "cancelled") for chunk in own_chunks):
        hospital_ids |= {
            site_id
            for chunk in chunks.values()
            for site_id in set(chunk.columns.get("site_id", ()))
        }
    active_batches = [batch for batch in batches if batch.is_active]
    entry_sites = read_entry_sites(connection, {batch.entry_id for batch in active_batches})
    hospitals = [site for site in read_sites(connection).values() if site.id in hospital_ids]
    paths = {site.path for site in hospitals}
    later_batches = [
        batch
        for batch in active_batches
        if batch.entry_id >= entry.id and not paths.isdisjoint(entry_sites[batch.entry_id])
    ]

    def get_arrival_day(batch: Batch) -> date:
        return batch.received_at.astimezone(settings.zone).date()

    # The batches after `first_count_index` are rolled back too, and counted day by day.
    days = [list(group) for _, group in groupby(later_batches, get_arrival_day)][-MAX_COUNTED_DAYS:]
    first_count_index = active_batches.index(days[0][-1]) + 1 if days else len(active_batches)
    later_ids = {chunk_id for day in days[1:] for batch in day for chunk_id in batch.chunk_ids}
    own_chunks += [chunks[chunk_id] for chunk_id in later_ids]
    keys = _find_affected_keys(own_chunks, list(chunks.values()))
    for name, column in _KEYS.items():
        if name != "cancelled":
            store.delete_rows(connection, name, column, keys[column])
    affected_chunks = {}
    for chunk_id, chunk in chunks.items():
        column = _KEYS[chunk.name]
        if any(mask := [key in keys[column] for key in chunk.columns[column]]):
            affected_chunks[chunk_id] = record_log.select_chunk_rows(chunk, mask)
    del chunks, own_chunks

    def replay_batch(batch: Batch) -> RecordChanges:
        if affected_chunks.keys().isdisjoint(batch.chunk_ids):
            return RecordChanges()
        records = record_log.build_records(connection, batch, affected_chunks)
        return store_records(connection, settings, records, batch.received_at, is_replay=True)

    first_batches = active_batches[:first_count_index]
    for batch in first_batches:
        replay_batch(batch)
    recounts = [HospitalRecount(connection, settings, site, entry.id) for site in hospitals]
    for recount in recounts:
        path = recount.site.path
        recount.count_all([item for item in first_batches if path in entry_sites[item.entry_id]])
    for _, day_batches in groupby(active_batches[first_count_index:], get_arrival_day):
        results = [(batch, replay_batch(batch).recounts) for batch in day_batches]
        for recount in recounts:
            site = recount.site
            if changes := [(batch, result[site]) for batch, result in results if site in result]:
                recount.count_later(changes[-1][0], [table for _, table in changes])
    for recount in recounts:
        recount.save_counts()
    mark_changed(connection, hospital_ids)


def _find_affected_keys(own_chunks: Sequence[Chunk], chunks: Sequence[Chunk]) -> dict[str, set]:
    """Return the values of each key column whose stored rows can depend on `own_chunks`."""
    keys: dict[str, set] = {column: set() for column in _KEYS.values()}
    for chunk in own_chunks:
        keys[_KEYS[chunk.name]].update(chunk.columns[_KEYS[chunk.name]])
    stay_chunks = [chunk.columns for chunk in chunks if chunk.name in ("stays", "movements")]
    # A bed list ends the stays that it omits, so its hospital is replayed whole.
    listed_ids = {
        site_id
        for columns in stay_chunks
        if any(columns.get("listing", ()))
        for site_id in columns["site_id"]
    }
    groups: list[set[str]] = []
    if listed_ids:
        rows = pd.DataFrame(_concat_columns(stay_chunks, ("stay", "site_id")))
        groups += [set(rows.loc[rows["site_id"] == site_id, "stay"]) for site_id in listed_ids]
    links = [
        link
        for columns in stay_chunks
        if any(columns.get("prior", ()))
        for link in zip(
            *map(columns.__getitem__, ("stay", "patient", "prior", "action")), strict=True
        )
        if link[2]
    ]
    if links:
        rows = pd.DataFrame(_concat_columns(stay_chunks, ("stay", "patient")))
        rows = rows[rows["patient"].isin({name for link in links for name in link[1:3]})]
        stays_by_patient = rows.groupby("patient")["stay"].agg(set).to_dict()
        groups += [
            {stay, *stays_by_patient.get(patient, ()), *stays_by_patient.get(prior, ())}
            if action == MERGE_PATIENT
            else {stay, prior}
            for stay, patient, prior, action in links
        ]
    while linked := [group for group in groups if not group.isdisjoint(keys["stay"])]:
        groups = [group for group in groups if group.isdisjoint(keys["stay"])]
        keys["stay"].update(*linked)
    return keys


def _concat_columns(chunks: Sequence[Mapping[str, list]], names: Sequence[str]) -> dict[str, list]:
    return {name: [value for columns in chunks for value in columns[name]] for name in names}


PROJECTION = Projection(rebuild=rebuild_records, order=50)
