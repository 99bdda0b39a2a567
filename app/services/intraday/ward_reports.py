"""Records ward reports and checkpoints as ledger entries."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection

from app.core.errors import InputError
from app.core.series_key import get_parent_path
from app.planning.ward_report import WardReport
from app.services.accounts.principal import Principal
from app.services.accounts.site_access import get_accessible_site
from app.services.intraday.today import read_open_sites
from app.services.ledger.recording import record_entry
from app.settings import Settings
from app.store.intraday import ward_reports as store

WARD_REPORT, CHECKPOINTS = "ward_report", "checkpoints"
MAX_CHECKPOINTS = 6


def list_reportable_sites(
    connection: Connection, principal: Principal, settings: Settings, now: datetime
) -> list[str]:
    """Return the accessible open sites that have no units under them."""
    sites = read_open_sites(connection, settings, now)
    parents = set(map(get_parent_path, sites))
    return [path for path in sites if path not in parents and principal.can_access_site(path)]


def add_ward_report(
    connection: Connection, principal: Principal, settings: Settings, path: str, report: WardReport
) -> int:
    """Return the id of the ledger entry."""
    principal.require_role("planner")
    site = get_accessible_site(connection, principal, path)
    if site.path not in list_reportable_sites(connection, principal, settings, report.reported_at):
        raise InputError(f"{site.path} is closed or has units under it. Choose an open unit.")
    discharges = (report.confirmed_discharges or 0) + (report.possible_discharges or 0)
    if discharges > report.occupied + (report.expected_admissions or 0):
        raise InputError(f"That is {discharges} discharges from {report.occupied} occupied beds.")
    summary = f"Ward report: {format_report(report)}"
    entry_id = record_entry(connection, WARD_REPORT, principal, [site.path], summary)
    store.add_report(connection, entry_id, site.id, report)
    principal.record_audit(connection, "ward_report.add", f"{site.path}: {summary}")
    return entry_id


def set_checkpoints(
    connection: Connection, principal: Principal, path: str, hours: Collection[int]
) -> None:
    """Set the local hours at which beds free are shown, for a site and its descendants."""
    principal.require_role("planner")
    site, hours = get_accessible_site(connection, principal, path), sorted(set(hours))
    if not 1 <= len(hours) <= MAX_CHECKPOINTS or not 0 <= hours[0] <= hours[-1] <= 23:
        raise InputError(f"Give 1 to {MAX_CHECKPOINTS} whole hours, such as 08:00, 12:00, 18:00.")
    summary = f"Checkpoints: {format_checkpoints(hours)}"
    entry_id = record_entry(connection, CHECKPOINTS, principal, [site.path], summary)
    store.add_checkpoints(connection, entry_id, site.id, hours)
    principal.record_audit(connection, "checkpoints.set", f"{site.path}: {summary}")


def format_report(report: WardReport) -> str:
    counts = zip(WardReport._fields[1:], report[1:], strict=True)
    return ", ".join(
        f"{name.replace('_', ' ')} {count}" for name, count in counts if count is not None
    ).capitalize()


def format_checkpoints(hours: Collection[int]) -> str:
    return ", ".join(f"{hour:02}:00" for hour in hours)
