"""Thresholds, bed pools and nurse ratios, and the whole plan that they belong to."""

from collections import defaultdict

from sqlalchemy import Column, Connection, Double, ForeignKey, Integer, Table, Text, select

from app.planning.capacity import Plan, Pool, Threshold
from app.store.db.schema import metadata
from app.store.planning.capacity import read_schedules
from app.store.sites.sites import sites
from app.store.sites.unit_changes import read_timeline

thresholds = Table(
    "thresholds",
    metadata,
    Column("site_id", ForeignKey(sites.c.id), primary_key=True),
    Column("measure", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    # One of these two is set.
    Column("percent", Double),
    Column("patients", Integer),
)

pool_members = Table(
    "pool_members",
    metadata,
    Column("site_id", ForeignKey(sites.c.id), primary_key=True, autoincrement=False),
    Column("pool", Text, nullable=False),
)

nurse_ratios = Table(
    "nurse_ratios",
    metadata,
    Column("site_id", ForeignKey(sites.c.id), primary_key=True, autoincrement=False),
    Column("patients_per_nurse", Double, nullable=False),
)


def read_plan(connection: Connection) -> Plan:
    return Plan(
        read_schedules(connection),
        read_thresholds(connection),
        read_pools(connection),
        read_nurse_ratios(connection),
        read_timeline(connection),
    )


def read_timezones(connection: Connection) -> list[str]:
    query = select(sites.c.timezone).where(sites.c.timezone.is_not(None)).distinct()
    return list(connection.scalars(query))


def read_thresholds(connection: Connection) -> dict[tuple[str, str], list[Threshold]]:
    """By site and measure, lowest first."""
    query = select(sites.c.path, *thresholds.c["measure", "name", "percent", "patients"])
    thresholds_by_key = defaultdict(list)
    for site, measure, *fields in connection.execute(query.join_from(thresholds, sites)):
        thresholds_by_key[site, measure].append(Threshold(*fields))
    return {
        key: sorted(levels, key=lambda level: (level.percent or 0, level.patients or 0, level.name))
        for key, levels in thresholds_by_key.items()
    }


def read_pools(connection: Connection) -> list[Pool]:
    members = defaultdict(list)
    query = select(pool_members.c.pool, sites.c.path).join_from(pool_members, sites)
    for name, site in sorted(connection.execute(query).all()):
        members[name].append(site)
    return [Pool(name, tuple(paths)) for name, paths in members.items() if len(paths) > 1]


def read_nurse_ratios(connection: Connection) -> dict[str, float]:
    query = select(sites.c.path, nurse_ratios.c.patients_per_nurse).join_from(nurse_ratios, sites)
    return dict(connection.execute(query).all())
