"""Cached forecasts at past validation origins, so that a nightly run computes only new ones."""

from collections.abc import Iterable, Mapping

from sqlalchemy import Column, Connection, ForeignKey, LargeBinary, Table, select

from app.store.db.dialects import upsert_rows
from app.store.db.schema import metadata

# Only a cache: backups leave it out, and emptying it costs one slow refit.
validation_caches = Table(
    "validation_cache",
    metadata,
    Column("series_id", ForeignKey("series.id", ondelete="CASCADE"), primary_key=True),
    # In the safetensors format.
    Column("arrays", LargeBinary, nullable=False),
)


def read_validation_caches(connection: Connection, series_ids: Iterable[int]) -> dict[int, bytes]:
    query = select(validation_caches).where(validation_caches.c.series_id.in_(list(series_ids)))
    return dict(connection.execute(query).all())


def write_validation_caches(connection: Connection, serialized_caches: Mapping[int, bytes]) -> None:
    upsert_rows(
        connection,
        validation_caches,
        [{"series_id": series_id, "arrays": data} for series_id, data in serialized_caches.items()],
    )
