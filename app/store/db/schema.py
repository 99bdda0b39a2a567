"""The metadata and column types shared by all table modules."""

import pkgutil
from datetime import UTC, datetime
from importlib import import_module

from sqlalchemy import DateTime, Dialect, MetaData, TypeDecorator

import app.store

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


class UtcDateTime(TypeDecorator[datetime]):
    """A timezone-aware timestamp, read back in UTC. SQLite would otherwise drop its zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def get_utc_now() -> datetime:
    return datetime.now(UTC)


def load_metadata() -> MetaData:
    """Import every table module and return the populated metadata."""
    for module in pkgutil.walk_packages(app.store.__path__, "app.store."):
        import_module(module.name)
    return metadata
