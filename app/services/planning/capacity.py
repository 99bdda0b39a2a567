"""Change staffed beds, thresholds, bed pools and nurse ratios."""

from collections.abc import Sequence
from datetime import date, timedelta

from sqlalchemy import Connection

from app.core.errors import InputError, NotFoundError
from app.core.series_key import SeriesKey, get_lineage
from app.planning.bed_schedule import BedAction, Period
from app.planning.capacity import Pool, Threshold, get_beds_on_day
from app.services.accounts.principal import Principal
from app.services.accounts.site_access import get_accessible_site
from app.services.ledger.beds import assert_beds, assert_thresholds
from app.services.ledger.projection import format_item
from app.services.ledger.recording import record_entry
from app.store.db.connection import LockName, acquire_transaction_lock
from app.store.planning import plan as plan_store
from app.store.planning.capacity import BedAssertion, BedKey, read_figures, read_schedules
from app.store.planning.settings_log import Setting, add_settings
from app.store.sites.sites import read_sites


def set_staffed_beds(
    connection: Connection,
    principal: Principal,
    key: SeriesKey,
    beds: int | None,
    start: date,
    end: date | None = None,
) -> SeriesKey:
    """Set the usual beds from `start`, or override them through `end`. None blanks the figure.

    Return `key` as stored, with its site resolved and its cohort normalized.
    """
    principal.require_role("planner")
    acquire_transaction_lock(connection, LockName.DATA)
    site = get_accessible_site(connection, principal, key.site)
    key = SeriesKey(site.path, _normalize_name(key.cohort).lower(), key.measure)
    if end and end < start:
        raise InputError("The last day cannot come before the first.")
    if end and get_beds_on_day(read_schedules(connection).get(key, ()), end + timedelta(1)) is None:
        raise InputError("Enter the usual staffed beds first, with no last day.")
    figure = "no figure" if beds is None else beds
    period = f"from {start}" + (f" through {end}" if end else "")
    summary = f"Staffed beds, {format_item(key)}: {figure} {period}"
    entry_id = record_entry(connection, "beds", principal, [site.path], summary)
    action = BedAction.OVERRIDE if end else BedAction.USUAL
    assertion = BedAssertion(entry_id, action, [Period(start, end or start, beds)])
    assert_beds(connection, BedKey(site.id, *key[1:]), assertion)
    detail = f"{site.path} ({key.cohort}, {key.measure}): {figure} {period}"
    principal.record_audit(connection, "capacity.set", detail)
    return key


def remove_staffed_beds(
    connection: Connection, principal: Principal, key: SeriesKey, start: date
) -> None:
    """Remove the override that begins on `start`, or else the usual figure that does."""
    principal.require_role("planner")
    acquire_transaction_lock(connection, LockName.DATA)
    site = get_accessible_site(connection, principal, key.site)
    bed_key = BedKey(site.id, key.cohort, key.measure)
    if not any(figure.first_day == start for figure in read_figures(connection, bed_key, start)):
        raise NotFoundError("There is no entry from that day.")
    summary = f"Staffed beds, {format_item(key)}: removed the figure from {start}"
    entry_id = record_entry(connection, "beds", principal, [site.path], summary)
    assertion = BedAssertion(entry_id, BedAction.REMOVE, [Period(start, start, None)])
    assert_beds(connection, bed_key, assertion)
    detail = f"{key.site} ({key.cohort}, {key.measure}) from {start}"
    principal.record_audit(connection, "capacity.remove", detail)


def set_threshold(
    connection: Connection, principal: Principal, path: str, measure: str, threshold: Threshold
) -> tuple[str, Threshold]:
    """Return the site's path and the threshold, both as stored."""
    principal.require_role("planner")
    site = get_accessible_site(connection, principal, path)
    threshold = threshold._replace(name=_normalize_name(threshold.name))
    level = f"{threshold.percent:g}%" if threshold.percent else threshold.patients
    summary = f"Threshold {threshold.name} ({measure}) at {level}"
    entry_id = record_entry(connection, "threshold", principal, [site.path], summary)
    assert_thresholds(connection, entry_id, [(site.path, measure, threshold)])
    detail = f"{site.path} ({measure}): {threshold.name} at {level}"
    principal.record_audit(connection, "threshold.set", detail)
    return site.path, threshold


def remove_threshold(
    connection: Connection, principal: Principal, path: str, measure: str, name: str
) -> None:
    principal.require_role("planner")
    site = get_accessible_site(connection, principal, path)
    thresholds = plan_store.read_thresholds(connection).get((site.path, measure), ())
    if not any(threshold.name == name for threshold in thresholds):
        raise NotFoundError("There is no such threshold.")
    setting = Setting("threshold", site.id, measure, name, None)
    _record_setting(connection, principal, [site.path], setting, f"Removed the threshold {name}")
    principal.record_audit(connection, "threshold.remove", f"{path} ({measure}): {name}")


def list_pools(connection: Connection, principal: Principal) -> list[Pool]:
    """Return the pools of which `principal` can access every site."""
    return [pool for pool in plan_store.read_pools(connection) if _can_access_pool(principal, pool)]


def set_pool(connection: Connection, principal: Principal, name: str, paths: Sequence[str]) -> Pool:
    """Create or replace the pool called `name`."""
    principal.require_role("planner")
    acquire_transaction_lock(connection, LockName.DATA)
    name, sites = _normalize_name(name), read_sites(connection)
    pools = plan_store.read_pools(connection)
    if any(pool.name == name and not _can_access_pool(principal, pool) for pool in pools):
        raise InputError("That name is taken. Choose another.")
    members = {
        sites[path]
        if path in sites and principal.can_access_site(path)
        else get_accessible_site(connection, principal, path)
        for path in dict.fromkeys(paths)
    }
    member_paths = {site.path for site in members}
    _validate_pool(member_paths, [pool for pool in pools if pool.name != name])
    former_paths = [path for pool in pools if pool.name == name for path in pool.sites]
    setting = Setting("pool", None, "", name, sorted(site.id for site in members))
    _record_setting(connection, principal, [*member_paths, *former_paths], setting, f"Pool {name}")
    pool = Pool(name, tuple(sorted(member_paths)))
    principal.record_audit(connection, "pool.set", f"{name}: {', '.join(pool.sites)}")
    return pool


def remove_pool(connection: Connection, principal: Principal, name: str) -> None:
    principal.require_role("planner")
    pool = next((pool for pool in list_pools(connection, principal) if pool.name == name), None)
    if pool is None:
        raise NotFoundError("There is no such pool.")
    setting = Setting("pool", None, "", name, None)
    _record_setting(connection, principal, pool.sites, setting, f"Removed the pool {name}")
    principal.record_audit(connection, "pool.remove", name)


def set_nurse_ratio(
    connection: Connection, principal: Principal, path: str, patients_per_nurse: float | None
) -> str:
    """Return the site's path as stored. None for `patients_per_nurse` removes the ratio."""
    principal.require_role("planner")
    site = get_accessible_site(connection, principal, path)
    setting = Setting("nurse_ratio", site.id, "", "", patients_per_nurse or None)
    summary = f"Patients per nurse: {patients_per_nurse or 'none'}"
    _record_setting(connection, principal, [site.path], setting, summary)
    detail = f"{site.path}: {patients_per_nurse or 'none'}"
    principal.record_audit(connection, "nurse_ratio.set", detail)
    return site.path


def _record_setting(
    connection: Connection,
    principal: Principal,
    paths: Sequence[str],
    setting: Setting,
    summary: str,
) -> None:
    entry_id = record_entry(connection, setting.kind, principal, paths, summary)
    add_settings(connection, entry_id, [setting])


def _can_access_pool(principal: Principal, pool: Pool) -> bool:
    return all(map(principal.can_access_site, pool.sites))


def _validate_pool(paths: set[str], other_pools: Sequence[Pool]) -> None:
    if len(paths) < 2:
        raise InputError("A pool needs at least two units.")
    for path in paths:
        if ancestors := paths.intersection(get_lineage(path)[1:]):
            raise InputError(f"{path} is part of {ancestors.pop()}, so they cannot share a pool.")
    for pool in other_pools:
        if overlap := paths.intersection(pool.sites):
            raise InputError(f"{min(overlap)} is in another pool already.")


def _normalize_name(name: str) -> str:
    if not name.split():
        raise InputError("Give it a name.")
    return " ".join(name.split())
