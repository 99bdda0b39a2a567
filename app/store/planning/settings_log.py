"""Each entry's thresholds, pools and nurse ratios, materialized as current settings."""

from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import JSON, Column, Connection, ForeignKey, Integer, Table, Text, select

from app.store.db.data_version import bump_plan_version
from app.store.db.dialects import upsert_rows
from app.store.db.schema import metadata
from app.store.ledger.entries import entries, is_active
from app.store.planning.plan import nurse_ratios, pool_members, thresholds
from app.store.sites.sites import sites

plan_settings = Table(
    "plan_settings",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("entry_id", ForeignKey(entries.c.id), nullable=False),
    Column("kind", Text, nullable=False),
    Column("site_id", ForeignKey(sites.c.id)),
    Column("measure", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("value", JSON, nullable=False),
)


class Setting(NamedTuple):
    kind: Literal["threshold", "pool", "nurse_ratio"]
    site_id: int | None
    measure: str
    name: str
    value: Any
    """`[percent, patients]`, site ids, or patients per nurse. None removes the setting."""


def add_settings(connection: Connection, entry_id: int, settings: Sequence[Setting]) -> None:
    rows = [setting._asdict() | {"entry_id": entry_id} for setting in settings]
    connection.execute(plan_settings.insert(), rows)
    materialize_settings(connection)


def read_entry_settings(connection: Connection, entry_ids: Collection[int]) -> list[Setting]:
    query = select(*plan_settings.c[Setting._fields]).where(plan_settings.c.entry_id.in_(entry_ids))
    return [Setting(*row) for row in connection.execute(query)]


def has_settings(connection: Connection, entry_id: int) -> bool:
    query = select(plan_settings.c.id).filter_by(entry_id=entry_id).limit(1)
    return connection.scalar(query) is not None


def materialize_settings(connection: Connection) -> None:
    """Rewrite the current settings from the last active value of each."""
    bump_plan_version(connection)
    query = select(*plan_settings.c[Setting._fields]).where(is_active(plan_settings.c.entry_id))
    latest: dict[tuple, Any] = {}
    for *key, value in connection.execute(query.order_by(plan_settings.c.id)):
        # Reinserted, so that the latest pool wins a site that two pools name.
        latest.pop(tuple(key), None)
        if value is not None:
            latest[tuple(key)] = value
    rows: dict[Table, dict[object, tuple]] = {thresholds: {}, pool_members: {}, nurse_ratios: {}}
    for (kind, site_id, measure, name), value in latest.items():
        if kind == "threshold":
            rows[thresholds][site_id, measure, name] = (site_id, measure, name, *value)
        elif kind == "pool":
            rows[pool_members] |= {member_id: (member_id, name) for member_id in value}
        else:
            rows[nurse_ratios][site_id] = (site_id, value)
    for table, table_rows in rows.items():
        connection.execute(table.delete())
        names = table.c.keys()
        upsert_rows(
            connection, table, [dict(zip(names, row, strict=True)) for row in table_rows.values()]
        )
