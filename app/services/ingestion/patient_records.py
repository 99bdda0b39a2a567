"""Stores stays and patient records, counts them, and deletes them after the retention period."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from app.core.series_key import LEVEL_MEASURES, SITE_SEPARATOR, SeriesKey, get_lineage
from app.patients.counts import StayCounts
from app.patients.panel import Patients
from app.patients.panel_builder import PanelCache
from app.patients.pseudonyms import pseudonymize_records
from app.patients.records import Records, build_unit_paths
from app.services.ingestion.record_storage import store_records
from app.services.ingestion.stay_counts import (
    count_all_days,
    get_census_clock,
    is_count_current,
    recount_changes,
)
from app.services.ledger.counts import assert_observations
from app.services.ledger.recording import link_sites, record_entry
from app.services.ledger.undone_pulls import drop_undone_records
from app.settings import Settings
from app.store.db import schema
from app.store.db.connection import Database, LockName, acquire_transaction_lock
from app.store.ledger.entries import DERIVED, Provenance, add_entry_sites
from app.store.patients import record_log
from app.store.patients import records as store
from app.store.sites.sites import Site, ensure_sites, mark_changed, read_sites, resolve_paths
from app.timeseries.assertions import Origin


def import_patient_records(
    connection: Connection,
    settings: Settings,
    records: Records,
    now: datetime | None = None,
    *,
    entry_id: int = record_log.BASELINE_ID,
    undone_ids: Collection[int] = (),
) -> StayCounts:
    """Store `records` and return the counts that they can change, which the caller must store.

    Without an `entry_id` they cannot be undone. Rows that `undone_ids` delivered are left out.
    """
    now = now or schema.get_utc_now()
    acquire_transaction_lock(connection, LockName.DATA)
    _log_baseline(connection, now)
    records = pseudonymize_records(records, settings.get_secret_key())
    records = _resolve_site_paths(connection, records, entry_id)
    records = drop_undone_records(connection, records, undone_ids)
    changes = store_records(connection, settings, records, now)
    record_log.add_batch(connection, entry_id, now, records)
    if entry_id:
        add_entry_sites(connection, entry_id, [site.id for site in changes.recounts])
    mark_changed(connection, changes.site_ids)
    return StayCounts.concat_parts(
        [
            recount_changes(connection, settings, site, site_changes, now)
            for site, site_changes in changes.recounts.items()
            if site.id in changes.site_ids or not is_count_current(connection, settings, site, now)
        ]
    )


def load_panels(connection: Connection, settings: Settings, site: Site) -> PanelCache:
    records = store.read_records(connection, site)
    return PanelCache(records, lambda _: get_census_clock(site, settings), schema.get_utc_now())


def load_patients(
    connection: Connection, settings: Settings, keys: Collection[SeriesKey]
) -> dict[SeriesKey, Patients]:
    """Return the patients of each series in `keys` that has patient records."""
    stay_sites = store.list_stay_sites(connection)
    patients_by_key: dict[SeriesKey, Patients] = {}
    for site in read_sites(connection).values():
        if site.id in stay_sites:
            site_keys = [
                key
                for key in keys
                if key.measure in LEVEL_MEASURES and site.path in get_lineage(key.site)
            ]
            if site_keys:
                panels = load_panels(connection, settings, site)
                patients_by_key |= {
                    key: patients for key in site_keys if (patients := panels.get_patients(key))
                }
    return patients_by_key


def maintain_patient_records(
    database: Database, settings: Settings, now: datetime | None = None
) -> None:
    """Recount hospitals whose clock was changed, and delete records past their retention."""
    now = now or schema.get_utc_now()
    today = now.astimezone(settings.zone).date()
    retention = timedelta(settings.patient_retention_days)
    with database.write() as connection:
        acquire_transaction_lock(connection, LockName.DATA)
        sites = {site.id: site for site in read_sites(connection).values()}
        for stay_site in store.list_stay_sites(connection).values():
            site = sites[stay_site.site_id]
            if stay_site.clock != str(get_census_clock(site, settings)):
                rows = recount_changes(connection, settings, site, None, now).rows
                entry_id = record_entry(
                    connection, DERIVED, Provenance("recount", site.path), (), ""
                )
                assert_observations(connection, settings, entry_id, {Origin.COUNTED: rows})
        old_keys = record_log.read_stored_keys(connection)
        for stay_site in store.list_stay_sites(connection).values():
            # An old extract, loaded for study, ages from the day it was loaded.
            cutoff = stay_site.newest + (today - stay_site.loaded_on) - retention
            if store.delete_expired_stays(connection, stay_site.site_id, cutoff):
                retained_from = max(cutoff, stay_site.retained_from or cutoff)
                store.save_stay_site(connection, stay_site._replace(retained_from=retained_from))
                # Renews the sample patients of the recount state, who may have been deleted.
                count_all_days(connection, settings, sites[stay_site.site_id], now)
        store.delete_unadmitted_events(connection, today - retention)
        record_log.purge_chunks(connection, old_keys, today - retention)


def _log_baseline(connection: Connection, now: datetime) -> None:
    """Log the records that were stored before there was a log, as the start of every replay."""
    if not record_log.has_batches(connection):
        tables = {name: store.read_table(connection, name, None) for name in store.TABLES}
        record_log.add_batch(connection, record_log.BASELINE_ID, now, Records(**tables))


def _resolve_site_paths(connection: Connection, records: Records, entry_id: int) -> Records:
    """Return `records` with site and unit names normalized to the stored paths."""
    tables = {}
    for name in ("stays", "movements", "bookings"):
        if (table := getattr(records, name)).empty:
            continue
        site_units = table[["site", "unit"]].drop_duplicates()
        paths = build_unit_paths(site_units)
        names = {*site_units["site"], *paths}
        sites_by_name = (
            link_sites(connection, entry_id, names) if entry_id else ensure_sites(connection, names)
        )
        hospitals = {site_name: sites_by_name[site_name].path for site_name in site_units["site"]}
        units = {
            path: sites_by_name[path]
            .path.removeprefix(hospitals[site_name])
            .removeprefix(SITE_SEPARATOR)
            for site_name, path in zip(site_units["site"], paths, strict=True)
        }
        tables[name] = table.assign(
            site=table["site"].map(hospitals), unit=build_unit_paths(table).map(units)
        )
    scopes = resolve_paths(connection, set(records.cancelled["site"]) - {""})
    cancelled = records.cancelled.assign(site=records.cancelled["site"].map(scopes))
    return replace(records, cancelled=cancelled, **tables)
