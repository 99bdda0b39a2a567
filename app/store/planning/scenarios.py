"""Saved what-if scenarios. Only the definition is stored; results use the latest forecast."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

from sqlalchemy import JSON, Column, Connection, ForeignKey, Integer, Table, Text, select

from app.planning.changes import Change
from app.store.db.schema import UtcDateTime, get_utc_now, metadata
from app.store.sites.sites import read_sites, sites

scenarios = Table(
    "scenarios",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("site_id", ForeignKey(sites.c.id), nullable=False),
    Column("cohort", Text, nullable=False),
    Column("measure", Text, nullable=False),
    # A list of each change's fields, with its site as an id and its days in ISO form.
    Column("changes", JSON, nullable=False),
    Column("saved_by", Text, nullable=False),
    Column("saved_at", UtcDateTime, nullable=False),
    sqlite_autoincrement=True,
)


class Scenario(NamedTuple):
    id: int
    name: str
    site: str
    cohort: str
    measure: str
    changes: list[Change]
    saved_by: str
    saved_at: datetime

    def list_current_changes(self, today: date) -> list[Change]:
        """Return the changes whose last day has not passed."""
        return [change for change in self.changes if (change.end or date.max) >= today]


def save_scenario(
    connection: Connection,
    name: str,
    site: str,
    cohort: str,
    measure: str,
    changes: Sequence[Change],
    saved_by: str,
) -> int:
    ids = {path: site_record.id for path, site_record in read_sites(connection).items()}
    insert = scenarios.insert().values(
        name=name,
        site_id=ids[site],
        cohort=cohort,
        measure=measure,
        changes=[serialize_change(change, ids) for change in changes],
        saved_by=saved_by,
        saved_at=get_utc_now(),
    )
    return connection.execute(insert.returning(scenarios.c.id)).scalar_one()


def read_scenarios(connection: Connection) -> list[Scenario]:
    """Newest first."""
    rows = connection.execute(select(scenarios).order_by(scenarios.c.id.desc())).all()
    paths = dict(connection.execute(select(sites.c.id, sites.c.path)).all())
    return [
        Scenario(*row)._replace(
            site=paths[row.site_id],
            changes=[parse_change(stored, paths) for stored in row.changes],
        )
        for row in rows
    ]


def remove_scenario(connection: Connection, scenario: Scenario) -> None:
    connection.execute(scenarios.delete().filter_by(id=scenario.id))


def serialize_change(change: Change, site_ids: dict[str, int]) -> dict[str, Any]:
    return change._asdict() | {
        "site": site_ids[change.site],
        "target": change.target and site_ids[change.target],
        "start": _format_iso_date(change.start),
        "end": _format_iso_date(change.end),
    }


def _format_iso_date(day: date | None) -> str | None:
    return day.isoformat() if day else None


def parse_change(stored: dict[str, Any], paths: dict[int, str]) -> Change:
    start, end = (stored[name] and date.fromisoformat(stored[name]) for name in ("start", "end"))
    return Change(**stored)._replace(
        site=paths[stored["site"]], start=start, end=end, target=paths.get(stored.get("target", 0))
    )
