"""Rostered nurses and agency rates. The latest active entry wins, and null clears a value."""

from collections.abc import Collection, Sequence
from datetime import date

from sqlalchemy import Column, Connection, Date, Double, ForeignKey, Table, Text, select

from app.planning.roster import Roster, RosterEntry
from app.store.db.schema import metadata
from app.store.ledger.entries import entries, is_active
from app.store.sites.sites import Site, read_sites, sites

rosters = Table(
    "rosters",
    metadata,
    Column("entry_id", ForeignKey(entries.c.id), primary_key=True),
    Column("site_id", ForeignKey(sites.c.id), primary_key=True),
    Column("day", Date, primary_key=True, index=True),
    Column("shift", Text, primary_key=True),
    Column("rostered", Double),
)

agency_rates = Table(
    "agency_rates",
    metadata,
    Column("entry_id", ForeignKey(entries.c.id), primary_key=True),
    Column("site_id", ForeignKey(sites.c.id), primary_key=True),
    Column("shift_cost", Double),
)


def insert_roster(connection: Connection, entry_id: int, roster: Sequence[RosterEntry]) -> None:
    site_ids = {path: site.id for path, site in read_sites(connection).items()}
    rows = {
        (site, day, shift): {
            "entry_id": entry_id,
            "site_id": site_ids[site],
            "day": day,
            "shift": shift,
            "rostered": rostered,
        }
        for site, day, shift, rostered in roster
    }
    connection.execute(rosters.insert(), list(rows.values()))


def read_roster(connection: Connection, first_day: date, last_day: date) -> Roster:
    query = (
        select(sites.c.path, *rosters.c["day", "shift", "rostered"])
        .join_from(rosters, sites)
        .where(is_active(rosters.c.entry_id), rosters.c.day.between(first_day, last_day))
        .order_by(rosters.c.entry_id)
    )
    latest = {(site, day, shift): count for site, day, shift, count in connection.execute(query)}
    return {key: count for key, count in latest.items() if count is not None}


def read_asserted_shifts(connection: Connection, entry_ids: Collection[int]) -> set[RosterEntry]:
    query = select(sites.c.path, *rosters.c["day", "shift", "rostered"]).join_from(rosters, sites)
    rows = connection.execute(query.where(rosters.c.entry_id.in_(entry_ids)))
    return set(map(RosterEntry._make, rows))


def insert_agency_rate(
    connection: Connection, entry_id: int, site: Site, shift_cost: float | None
) -> None:
    row = {"entry_id": entry_id, "site_id": site.id, "shift_cost": shift_cost}
    connection.execute(agency_rates.insert(), row)


def read_agency_rates(connection: Connection) -> dict[str, float]:
    query = (
        select(sites.c.path, agency_rates.c.shift_cost)
        .join_from(agency_rates, sites)
        .where(is_active(agency_rates.c.entry_id))
        .order_by(agency_rates.c.entry_id)
    )
    latest = dict(connection.execute(query).all())
    return {site: cost for site, cost in latest.items() if cost is not None}
