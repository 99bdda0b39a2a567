"""Per-series model settings, and the optional models that are enabled."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from sqlalchemy import JSON, Column, Connection, ForeignKey, Table, Text, select

from app.core.series_key import SeriesKey
from app.store.db.dialects import upsert_rows
from app.store.db.schema import metadata
from app.store.forecasts.forecasts import delete_backtests
from app.store.observations.series import SeriesRecord, series, update_series
from app.store.sites.sites import build_subtree_filter, mark_changed, sites

type ModelSettings = dict[str, dict[str, object]]
"""Settings by model name; a setting that is absent takes its default."""

model_choices = Table(
    "model_choices",
    metadata,
    Column("series_id", ForeignKey(series.c.id, ondelete="CASCADE"), primary_key=True),
    Column("model", Text, primary_key=True),
    Column("settings", JSON, nullable=False),
)


def read_model_settings(
    connection: Connection, series_ids: Iterable[int]
) -> defaultdict[int, ModelSettings]:
    query = select(model_choices).where(model_choices.c.series_id.in_(list(series_ids)))
    settings_by_series: defaultdict[int, ModelSettings] = defaultdict(dict)
    for series_id, model, settings in connection.execute(query.order_by(model_choices.c.model)):
        settings_by_series[series_id][model] = settings
    return settings_by_series


def save_model_settings(
    connection: Connection, series_record: SeriesRecord, model: str, settings: Mapping[str, object]
) -> None:
    """Enable `model` with `settings`, and schedule a refit and a backtest."""
    upsert_rows(
        connection,
        model_choices,
        [{"series_id": series_record.id, "model": model, "settings": settings}],
    )
    _invalidate_fits(connection, series_record)


def delete_model_settings(connection: Connection, series_record: SeriesRecord, model: str) -> None:
    """Disable an optional model, or reset a default model's settings."""
    column = model_choices.c
    connection.execute(
        model_choices.delete().where(column.series_id == series_record.id, column.model == model)
    )
    _invalidate_fits(connection, series_record)


def list_models_using_signal(connection: Connection, key: SeriesKey) -> list[tuple[str, str]]:
    """Return the site and model of each setting, at or under `key.site`, that names the signal."""
    query = select(sites.c.path, model_choices.c.model, model_choices.c.settings)
    query = query.join_from(model_choices, series).join(sites).where(build_subtree_filter(key.site))
    return sorted(
        (site, model)
        for site, model, settings in connection.execute(query)
        if key.measure in (settings.get("signals") or ())
    )


def _invalidate_fits(connection: Connection, series_record: SeriesRecord) -> None:
    """Schedule a refit and a new backtest, and delete the backtest of the former settings."""
    delete_backtests(connection, [series_record.id])
    update_series(connection, {series_record.id: {"backtested": False}})
    mark_changed(connection, [series_record.site_id])


def set_target(connection: Connection, series_record: SeriesRecord, is_target: bool) -> None:
    """Start or stop forecasting a signal. Past forecasts stay on record, but none is current."""
    changes = {"is_target": True} if is_target else {"is_target": False, "run_id": None}
    connection.execute(
        series.update().where(series.c.id == series_record.id).values(input_digest=None, **changes)
    )
    mark_changed(connection, [series_record.site_id])
