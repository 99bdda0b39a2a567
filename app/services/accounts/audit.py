"""Reading the audit log by local date."""

from datetime import date, datetime, time, timedelta

from sqlalchemy import Connection

from app.services.accounts.principal import Principal
from app.settings import Settings
from app.store.auth import audit_log


def list_audit_entries(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    start: date | None,
    end: date | None,
    limit: int,
    offset: int = 0,
) -> tuple[list[audit_log.AuditRecord], int]:
    """Return one page of the entries from `start` to `end` inclusive, and their total count."""
    principal.require_role("admin")
    start_time = datetime.combine(start, time(), settings.zone) if start else None
    end_time = datetime.combine(end + timedelta(days=1), time(), settings.zone) if end else None
    return audit_log.read_entries(connection, start_time, end_time, limit, offset)
