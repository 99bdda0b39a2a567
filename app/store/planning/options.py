"""Action options. The latest active entry for a site, action and target wins."""

from collections.abc import Collection, Iterable

from sqlalchemy import Column, Connection, Double, ForeignKey, Integer, Table, Text, select

from app.optimization.options import Option
from app.store.db.schema import metadata
from app.store.ledger.entries import entries, is_active
from app.store.sites.sites import read_sites, sites

action_options = Table(
    "action_options",
    metadata,
    Column("entry_id", ForeignKey(entries.c.id), primary_key=True),
    Column("site_id", ForeignKey(sites.c.id), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("action", Text, nullable=False),
    Column("target_id", ForeignKey(sites.c.id)),
    # Zero removes the option.
    Column("daily_limit", Integer, nullable=False),
    Column("lead_days", Integer, nullable=False),
    Column("unit_cost", Double, nullable=False),
    Column("stay_nights", Double),
)


def insert_options(connection: Connection, entry_id: int, options: Iterable[Option]) -> None:
    site_ids = {path: site.id for path, site in read_sites(connection).items()}
    rows = [
        {
            "entry_id": entry_id,
            "site_id": site_ids[option.site],
            "position": position,
            "action": option.action,
            "target_id": option.target and site_ids[option.target],
            "daily_limit": option.limit,
            "lead_days": option.lead_days,
            "unit_cost": option.unit_cost,
            "stay_nights": option.stay_nights,
        }
        for position, option in enumerate(options)
    ]
    connection.execute(action_options.insert(), rows)


def read_options(connection: Connection) -> list[Option]:
    latest = {option.key: option for option in read_asserted_options(connection)}
    return [latest[key] for key in sorted(latest) if latest[key].limit]


def read_asserted_options(
    connection: Connection, entry_ids: Collection[int] | None = None
) -> list[Option]:
    """Return the options of `entry_ids`, by default of the active entries, oldest first."""
    column, target = action_options.c, sites.alias()
    query = (
        select(
            sites.c.path,
            *column["action", "daily_limit", "lead_days", "unit_cost"],
            target.c.path,
            column.stay_nights,
        )
        .join_from(action_options, sites, column.site_id == sites.c.id)
        .outerjoin(target, column.target_id == target.c.id)
        .where(is_active(column.entry_id) if entry_ids is None else column.entry_id.in_(entry_ids))
        .order_by(column.entry_id, column.position)
    )
    return list(map(Option._make, connection.execute(query)))
