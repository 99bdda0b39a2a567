"""Merges a batch of patient records into the stored ones, reading only the rows that it affects."""

from dataclasses import dataclass, field
from datetime import datetime

import pandas as pd
from sqlalchemy import Connection

from app.core.series_key import get_lineage
from app.patients.census_clock import NEVER
from app.patients.record_merge import merge_batch, merge_bookings, merge_events, validate_batch
from app.patients.records import VENTILATION, Records
from app.patients.recount import find_changes
from app.patients.renumbering import MERGE_PATIENT, find_linked_stays
from app.services.ingestion.stay_counts import get_census_clock
from app.settings import Settings
from app.store.patients import records as store
from app.store.sites.sites import Site, read_sites
from app.timeseries.archive import to_ordinals

# Beyond this many stays, a hospital is read and counted whole.
MAX_INCREMENTAL_STAYS = 50_000


@dataclass
class RecordChanges:
    site_ids: set[int] = field(default_factory=set)
    """The hospitals whose records changed."""
    recounts: dict[Site, pd.DataFrame | None] = field(default_factory=dict)
    """The hospitals to recount, each with the result of `find_changes`, or None for all days."""


def store_records(
    connection: Connection,
    settings: Settings,
    records: Records,
    received_at: datetime,
    *,
    is_replay: bool = False,
) -> RecordChanges:
    """`records` must be pseudonymized and have stored site paths. A replay is not validated."""
    today = received_at.astimezone(settings.zone).date()
    stay_sites, changes = store.list_stay_sites(connection), RecordChanges()
    switches = records.events.iloc[:0]
    if len(records.events):
        stored = store.read_table(connection, "events", None, records.events["patient"].unique())
        merged = merge_events(stored, records.events)
        if store.replace_rows(connection, "events", None, stored, merged, today):
            changes.site_ids |= stay_sites.keys()
            switches = records.events[records.events["kind"] == VENTILATION]
    ventilated_site_ids = store.find_stay_site_ids(
        connection, "patient", switches["patient"].unique()
    )
    cancelled_site_ids = store.find_stay_site_ids(connection, "stay", records.cancelled["stay"])
    imported_sites = {*records.stays["site"].unique(), *records.movements["site"].unique()}
    booked_sites = set(records.bookings["site"].unique())
    for site in read_sites(connection).values():
        if site.path in booked_sites:
            stored = store.read_table(connection, "bookings", site)
            incoming = records.bookings[records.bookings["site"] == site.path]
            merged = merge_bookings(stored, incoming.fillna({"known_on": pd.Timestamp(today)}))
            if store.replace_rows(connection, "bookings", site, stored, merged, today):
                changes.site_ids.add(site.id)
        if (
            site.path not in imported_sites
            and site.id not in cancelled_site_ids | ventilated_site_ids
        ):
            continue
        batch = Records(
            records.stays[records.stays["site"] == site.path],
            records.movements[records.movements["site"] == site.path],
            cancelled=records.cancelled[
                records.cancelled["site"].isin(["", *get_lineage(site.path)])
            ],
        )
        if len(batch):
            _store_stays(connection, settings, site, batch, received_at, is_replay, changes)
        if site.id in ventilated_site_ids:
            is_dated = switches["time"].notna().all()
            days = pd.DataFrame(
                {"first_day": to_ordinals(switches["time"]), "last_day": NEVER}, switches["patient"]
            )
            earlier = changes.recounts.get(site, days[:0])
            changes.recounts[site] = (
                pd.concat([earlier, days]) if earlier is not None and is_dated else None
            )
    return changes


def _store_stays(
    connection: Connection,
    settings: Settings,
    site: Site,
    batch: Records,
    received_at: datetime,
    is_replay: bool,
    changes: RecordChanges,
) -> None:
    is_large = len(batch) > MAX_INCREMENTAL_STAYS
    stored = _read_affected_records(connection, site, batch, is_large)
    if not is_replay:
        validate_batch(stored, batch)
    merged = merge_batch(stored, batch, received_at, get_census_clock(site, settings))
    today = received_at.astimezone(settings.zone).date()
    if len(batch.movements):
        store.replace_rows(connection, "movements", site, stored.movements, merged.movements, today)
    if store.replace_rows(connection, "stays", site, stored.stays, merged.stays, today):
        changes.site_ids.add(site.id)
    elif not len(batch.stays) + len(batch.movements):
        return
    changes.recounts[site] = None if is_large else find_changes(stored.stays, merged.stays)


def _read_affected_records(
    connection: Connection, site: Site, batch: Records, is_large: bool
) -> Records:
    """Return the subset of the stored records that `merge_batch` needs."""
    if is_large:
        movements = store.read_table(
            connection, "movements", site, None if len(batch.movements) else ()
        )
        return Records(store.read_table(connection, "stays", site), movements)
    stay_ids = {*batch.stays["stay"], *batch.movements["stay"], *batch.cancelled["stay"]}
    if (batch.stays["listing"] != "").any():
        stay_ids |= store.find_open_stay_ids(connection, site)
    movements = batch.movements.iloc[:0]
    if len(batch.movements):
        links = store.read_linking_movements(connection, site)
        merged_patients = batch.movements.loc[batch.movements["action"] == MERGE_PATIENT, "prior"]
        stay_ids |= store.find_patient_stay_ids(connection, site, merged_patients.unique())
        stay_ids = find_linked_stays(pd.concat([links, batch.movements]), stay_ids)
        own_movements = store.read_table(connection, "movements", site, stay_ids)
        movements = pd.concat([own_movements, links[~links["stay"].isin(stay_ids)]])
    return Records(store.read_table(connection, "stays", site, stay_ids), movements)
