"""Change detection: the versions that caches and ETags compare to decide whether data changed."""

from collections.abc import Iterable
from datetime import datetime
from secrets import token_hex
from typing import NamedTuple

from sqlalchemy import Column, Connection, Integer, ScalarSelect, Table, Text, func, select

from app.store.auth.audit_log import audit_log
from app.store.db.connection import LockName, acquire_transaction_lock
from app.store.db.dialects import upsert_rows
from app.store.db.schema import metadata
from app.store.forecasts.runs import runs
from app.store.ledger.entries import entries
from app.store.observations.series import series
from app.store.sites.sites import sites

# Postgres allocates ids before their transactions commit, so a lower id may become visible later.
_IDS_IN_FLIGHT = 200

# A single row. `version` is a random token that is replaced on every change to the plan.
plan_version = Table(
    "plan_version",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("version", Text, nullable=False),
)


class AssessmentVersions(NamedTuple):
    data: tuple[object, ...]
    """Changes with the sites, observations or forecasts."""
    plan: str | None
    """Changes with the plan. None until the first change."""


def bump_plan_version(connection: Connection) -> None:
    """Call before changing the plan: it also acquires the data lock."""
    acquire_transaction_lock(connection, LockName.DATA)
    upsert_rows(connection, plan_version, [{"id": 1, "version": token_hex(8)}])


def get_assessment_versions(connection: Connection) -> AssessmentVersions:
    columns = (
        func.max(runs.c.finished_at),
        func.max(series.c.updated_at),
        func.sum(series.c.run_id),
        func.sum(sites.c.changes),
        plan_version.c.version,
    )
    query = select(*(select(column).scalar_subquery() for column in columns))
    *data, plan = connection.execute(query).one()
    return AssessmentVersions(tuple(data), plan)


def get_series_versions(
    connection: Connection, series_ids: Iterable[int]
) -> dict[int, datetime | None]:
    """Return a version by series id that changes with the observations of that series."""
    # Filtered in Python because `series_ids` can exceed the limit on bound parameters.
    versions = dict(connection.execute(select(series.c.id, series.c.updated_at)).all())
    return {series_id: versions.get(series_id) for series_id in series_ids}


def get_site_versions(connection: Connection) -> dict[str, int]:
    """Return a version by site path that changes whenever the site needs a refit."""
    return dict(connection.execute(select(sites.c.path, sites.c.changes)).all())


def _build_version_columns(table: Table, column_name: str) -> tuple[ScalarSelect, ScalarSelect]:
    """Select the highest id, and the count of recent rows in which `column_name` is not null."""
    max_id = select(func.max(table.alias().c.id)).scalar_subquery()
    count = select(func.count(table.c[column_name])).where(table.c.id > max_id - _IDS_IN_FLIGHT)
    return max_id, count.scalar_subquery()


_DATA_VERSION_QUERY = select(
    *_build_version_columns(audit_log, "id"),
    *_build_version_columns(entries, "id"),
    *_build_version_columns(runs, "finished_at"),
)


def get_data_version(connection: Connection) -> tuple[int | None, ...]:
    """Return a version that changes with every entry, finished run or audited change."""
    return tuple(connection.execute(_DATA_VERSION_QUERY).one())
