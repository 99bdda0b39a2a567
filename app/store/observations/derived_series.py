"""The specification of each derived series. Its values are stored as ordinary observations."""

from typing import NamedTuple

from sqlalchemy import JSON, Column, Connection, ForeignKey, Table, select

from app.core.series_key import SeriesKey
from app.signals.derived import Recipe
from app.store.db.schema import metadata
from app.store.forecasts.model_settings import set_target
from app.store.ledger.assertions import assertions
from app.store.observations.observations import observations
from app.store.observations.series import KEY_COLUMNS, SeriesRecord, series
from app.store.sites.sites import sites

derived_series = Table(
    "derived_series",
    metadata,
    Column("series_id", ForeignKey(series.c.id, ondelete="CASCADE"), primary_key=True),
    Column("recipe", JSON, nullable=False),
)


class DerivedSeriesRecord(NamedTuple):
    """The recipe's sources are measures of the same site and cohort."""

    key: SeriesKey
    recipe: Recipe


def list_derived_series(connection: Connection) -> list[DerivedSeriesRecord]:
    query = (
        select(*KEY_COLUMNS, derived_series.c.recipe).join_from(derived_series, series).join(sites)
    )
    rows = connection.execute(query.order_by(derived_series.c.series_id))
    return [
        DerivedSeriesRecord(SeriesKey(*key), Recipe.model_validate(recipe)) for *key, recipe in rows
    ]


def add_derived_series_spec(connection: Connection, record: SeriesRecord, recipe: Recipe) -> None:
    row = {"series_id": record.id, "recipe": recipe.model_dump(mode="json")}
    connection.execute(derived_series.insert(), row)


def delete_derived_series_rows(connection: Connection, record: SeriesRecord) -> None:
    """Delete the specification and its values, which frees the measure name for reuse."""
    connection.execute(derived_series.delete().where(derived_series.c.series_id == record.id))
    clear_derived_values(connection, record)
    set_target(connection, record, is_target=False)


def clear_derived_values(connection: Connection, record: SeriesRecord) -> None:
    connection.execute(assertions.delete().filter_by(series_id=record.id))
    connection.execute(observations.delete().where(observations.c.series_id == record.id))
    summary = dict.fromkeys(("step", "first_day", "last_day", "last_value", "updated_at"))
    connection.execute(series.update().where(series.c.id == record.id).values(summary))
