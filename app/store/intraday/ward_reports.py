"""Ward reports and each hospital's checkpoints. Every row belongs to a ledger entry."""

from datetime import datetime

from sqlalchemy import JSON, Column, Connection, ForeignKey, Integer, Table, select

from app.planning.ward_report import WardReport
from app.store.db.schema import UtcDateTime, metadata
from app.store.ledger.entries import entries, is_active
from app.store.sites.sites import sites

ward_reports = Table(
    "ward_reports",
    metadata,
    Column("entry_id", ForeignKey(entries.c.id), primary_key=True),
    Column("site_id", ForeignKey(sites.c.id), nullable=False),
    Column("reported_at", UtcDateTime, nullable=False, index=True),
    Column("occupied", Integer, nullable=False),
    Column("confirmed_discharges", Integer),
    Column("possible_discharges", Integer),
    Column("expected_admissions", Integer),
)

checkpoints = Table(
    "checkpoints",
    metadata,
    Column("entry_id", ForeignKey(entries.c.id), primary_key=True),
    Column("site_id", ForeignKey(sites.c.id), nullable=False),
    # A list of local hours.
    Column("hours", JSON, nullable=False),
)


def add_report(connection: Connection, entry_id: int, site_id: int, report: WardReport) -> None:
    connection.execute(
        ward_reports.insert().values(entry_id=entry_id, site_id=site_id, **report._asdict())
    )


def read_reports(
    connection: Connection, since: datetime, until: datetime
) -> dict[str, list[WardReport]]:
    """Return the active reports by site path, oldest first."""
    columns = ward_reports.c
    query = select(sites.c.path, *(columns[name] for name in WardReport._fields))
    query = query.join_from(ward_reports, sites).where(
        columns.reported_at.between(since, until), is_active(columns.entry_id)
    )
    reports: dict[str, list[WardReport]] = {}
    for path, *values in connection.execute(query.order_by(columns.reported_at, columns.entry_id)):
        reports.setdefault(path, []).append(WardReport(*values))
    return reports


def find_active_report(connection: Connection, entry_id: int) -> tuple[str, WardReport] | None:
    columns = ward_reports.c
    query = select(sites.c.path, *(columns[name] for name in WardReport._fields))
    query = query.join_from(ward_reports, sites).where(
        columns.entry_id == entry_id, is_active(columns.entry_id)
    )
    row = connection.execute(query).first()
    return (row[0], WardReport(*row[1:])) if row else None


def delete_reports_before(connection: Connection, moment: datetime) -> None:
    connection.execute(ward_reports.delete().where(ward_reports.c.reported_at < moment))


def add_checkpoints(connection: Connection, entry_id: int, site_id: int, hours: list[int]) -> None:
    connection.execute(checkpoints.insert().values(entry_id=entry_id, site_id=site_id, hours=hours))


def read_checkpoints(connection: Connection) -> dict[str, tuple[int, ...]]:
    query = select(sites.c.path, checkpoints.c.hours).join_from(checkpoints, sites)
    query = query.where(is_active(checkpoints.c.entry_id)).order_by(checkpoints.c.entry_id)
    return {path: tuple(hours) for path, hours in connection.execute(query)}
