"""Immutable issued forecasts, one row each, and model failures."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Date,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Row,
    Select,
    Table,
    Text,
    func,
    select,
)

from app.core.series_key import SeriesKey
from app.forecasting.forecast import LEVELS, NO_COVARIATES_REASON, Failure, Forecast, Weight
from app.forecasting.hierarchy.path_metadata import PathMetadata
from app.forecasting.models.registry import ENSEMBLE
from app.store.db.dialects import bulk_insert
from app.store.db.schema import UtcDateTime, get_utc_now, metadata
from app.store.observations.series import KEY_COLUMNS, build_key_filter, series, update_series
from app.store.sites.sites import build_subtree_filter, sites

_STORED_FLOAT = "<f4"
_SERIES_PER_QUERY = 1000

forecasts = Table(
    "forecasts",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("series_id", ForeignKey("series.id"), nullable=False),
    Column("run_id", ForeignKey("runs.id"), nullable=False),
    Column("model", Text, nullable=False),
    Column("origin", Date, nullable=False),
    # False for a backtest, which was made after the days it forecasts.
    Column("live", Boolean, nullable=False),
    Column("issued_at", UtcDateTime, nullable=False),
    Column("last_data_day", Date, nullable=False),
    Column("last_value", Double, nullable=False),
    Column("step", Integer, nullable=False),
    # Little-endian 32-bit floats: the 23 quantiles of the first step, then of the next.
    Column("quantiles", LargeBinary, nullable=False),
    Column("details", JSON, nullable=False),
    Index(None, "series_id", "model", "origin"),
    Index(None, "run_id", "series_id", "model"),
    sqlite_autoincrement=True,
)

failures = Table(
    "failures",
    metadata,
    Column("run_id", ForeignKey("runs.id"), primary_key=True),
    Column("series_id", ForeignKey("series.id"), primary_key=True),
    Column("model", Text, primary_key=True),
    Column("origin", Date, nullable=False),
    Column("reason", Text, nullable=False),
)


class StoredForecast(NamedTuple):
    forecast: Forecast
    id: int
    series_id: int
    run_id: int
    issued_at: datetime
    live: bool


_FORECAST_QUERY = select(*KEY_COLUMNS, forecasts).select_from(
    forecasts.join(series, forecasts.c.series_id == series.c.id).join(sites)
)


def read_latest_forecasts(
    connection: Connection,
    site: str | None = None,
    cohort: str | None = None,
    measure: str | None = None,
    model: str | None = ENSEMBLE,
) -> list[StoredForecast]:
    """The current forecast of each matching series; with `model=None`, every model's."""
    query = _select_forecasts(site, cohort, measure, model)
    return _read_forecasts(connection, query.where(_build_current_condition(model)))


def read_hierarchy_ensembles(
    connection: Connection, site: str, backtest_origin: date | None = None
) -> list[Forecast]:
    """The ensemble forecasts of a site and all under it: the current ones, or a backtest's."""
    query = _FORECAST_QUERY.where(
        build_subtree_filter(site), series.c.is_target, forecasts.c.model == ENSEMBLE
    )
    if backtest_origin:
        query = query.where(forecasts.c.origin == backtest_origin, ~forecasts.c.live)
    else:
        query = query.where(_build_current_condition(ENSEMBLE))
    return [stored.forecast for stored in _read_forecasts(connection, query)]


def read_live_ensembles(
    connection: Connection, series_ids: Sequence[int], origin: date | None = None
) -> list[StoredForecast]:
    """The current ensemble forecast of each series, or the last one issued live from `origin`."""
    query = _select_forecasts(None, None, None, ENSEMBLE).where(
        forecasts.c.live & (forecasts.c.origin == origin)
        if origin
        else _build_current_condition(ENSEMBLE)
    )
    return [
        stored
        for batch in batched(series_ids, _SERIES_PER_QUERY, strict=False)
        for stored in _read_forecasts(connection, query.where(series.c.id.in_(batch)))
    ]


def read_past_forecasts(
    connection: Connection,
    site: str | None = None,
    cohort: str | None = None,
    measure: str | None = None,
    model: str | None = ENSEMBLE,
    *,
    start: date = date.min,
    end: date = date.max,
    live: bool | None = None,
) -> list[StoredForecast]:
    """One forecast for each series, model and origin from `start` through `end`.

    Of several from one origin, it is the last issued live, or else the last backtest.
    """
    query = _select_forecasts(site, cohort, measure, model).where(
        forecasts.c.origin.between(start, end)
    )
    return _read_forecasts(
        connection, query if live is None else query.where(forecasts.c.live == live)
    )


def list_origins(connection: Connection, key: SeriesKey, model: str = ENSEMBLE) -> list[date]:
    """The days from which this series has a forecast, oldest first."""
    query = _select_forecasts(*key, model).with_only_columns(forecasts.c.origin).distinct()
    return list(connection.scalars(query.order_by(forecasts.c.origin)))


def list_backtest_origins(connection: Connection, site: str) -> list[date]:
    """The days from which a site, or any under it, has been backtested."""
    query = _FORECAST_QUERY.where(
        build_subtree_filter(site), forecasts.c.model == ENSEMBLE, ~forecasts.c.live
    )
    return sorted(connection.scalars(query.with_only_columns(forecasts.c.origin).distinct()))


def read_latest_failures(connection: Connection, key: SeriesKey) -> list[Failure]:
    """The models that have failed on this series in or after the run that last fitted it."""
    query = _select_failures().where(*build_key_filter(*key))
    current = failures.c.run_id >= func.coalesce(series.c.members_run_id, 0)
    stored_failures = _read_failures(connection, query.where(current).order_by(failures.c.run_id))
    return list({failure.model: failure for failure in stored_failures}.values())


def read_run_failures(connection: Connection, run_id: int, limit: int = 500) -> list[Failure]:
    """Return the run's failures, except those of models that do not apply to their series."""
    query = _select_failures().where(
        failures.c.run_id == run_id, failures.c.reason != NO_COVARIATES_REASON
    )
    return _read_failures(connection, query.order_by(*KEY_COLUMNS, failures.c.model).limit(limit))


def add_forecasts(
    connection: Connection,
    run_id: int,
    series_ids: Mapping[SeriesKey, int],
    new_forecasts: Iterable[Forecast],
    *,
    live: bool,
) -> None:
    """Store forecasts. Live ones become their series' current ones."""
    common_values: dict[str, Any] = {"run_id": run_id, "live": live, "issued_at": get_utc_now()}
    rows = [
        common_values | _to_row(forecast, series_ids[forecast.key]) for forecast in new_forecasts
    ]
    if not rows:
        return
    bulk_insert(connection, forecasts, {name: [row[name] for row in rows] for name in rows[0]})
    if live:
        for column, is_ensemble in (("run_id", True), ("members_run_id", False)):
            ids = [row["series_id"] for row in rows if (row["model"] == ENSEMBLE) == is_ensemble]
            update_series(connection, {id: {column: run_id} for id in ids})


def delete_backtests(connection: Connection, series_ids: Sequence[int]) -> None:
    """Delete the backtests of series whose history was reimported or rolled back."""
    series_condition = forecasts.c.series_id.in_(series_ids)
    connection.execute(forecasts.delete().where(series_condition, ~forecasts.c.live))


def delete_series_forecasts(connection: Connection, series_id: int) -> None:
    """Delete every forecast and failure of a series whose name may be reused for other values."""
    for table in (forecasts, failures):
        connection.execute(table.delete().where(table.c.series_id == series_id))
    update_series(
        connection, {series_id: {"run_id": None, "members_run_id": None, "backtested": False}}
    )


def add_failures(
    connection: Connection,
    run_id: int,
    series_ids: Mapping[SeriesKey, int],
    new_failures: Iterable[Failure],
) -> None:
    rows = [
        {
            "run_id": run_id,
            "series_id": series_ids[key],
            "model": model,
            "origin": origin,
            "reason": reason,
        }
        for key, model, origin, reason in new_failures
    ]
    if rows:
        connection.execute(failures.insert(), rows)


def _select_forecasts(
    site: str | None, cohort: str | None, measure: str | None, model: str | None
) -> Select:
    query = _FORECAST_QUERY.where(*build_key_filter(site, cohort, measure))
    return query if model is None else query.where(forecasts.c.model == model)


def _build_current_condition(model: str | None) -> ColumnElement[bool]:
    is_ensemble = forecasts.c.model == ENSEMBLE
    ensemble = is_ensemble & (forecasts.c.run_id == series.c.run_id)
    member = ~is_ensemble & (forecasts.c.run_id == series.c.members_run_id)
    current = ensemble if model == ENSEMBLE else member if model else ensemble | member
    return current & series.c.last_day.is_not(None)


def _read_forecasts(connection: Connection, query: Select) -> list[StoredForecast]:
    rows = sorted(connection.execute(query).all(), key=lambda row: (row.live, row.id))
    latest_rows = {(row[:3], row.origin, row.model): row for row in rows}
    return [_from_row(latest_rows[key]) for key in sorted(latest_rows)]


def _to_row(forecast: Forecast, series_id: int) -> dict[str, Any]:
    return {
        "series_id": series_id,
        "model": forecast.model,
        "origin": forecast.origin,
        "last_data_day": forecast.last_data_day,
        "last_value": float(forecast.last_value),
        "step": int(forecast.step),
        "quantiles": forecast.quantiles.astype(_STORED_FLOAT).tobytes(),
        "details": {
            "inputs": forecast.inputs,
            "notes": forecast.notes,
            "weights": {model: float(weight) for model, weight in forecast.weights},
            "parts": {name: list(map(float, values)) for name, values in forecast.parts.items()},
            "joint": forecast.path_metadata and forecast.path_metadata.to_json(),
        },
    }


def _from_row(row: Row) -> StoredForecast:
    details = row.details
    forecast = Forecast(
        SeriesKey(*row[:3]),
        row.model,
        row.origin,
        row.last_data_day,
        row.last_value,
        row.step,
        np.frombuffer(row.quantiles, _STORED_FLOAT).reshape(-1, len(LEVELS)).astype(float),
        tuple(details["inputs"]),
        tuple(details["notes"]),
        tuple(Weight(*pair) for pair in details["weights"].items()),
        parts={name: tuple(values) for name, values in details["parts"].items()},
        path_metadata=details["joint"] and PathMetadata.from_json(details["joint"]),
    )
    return StoredForecast(forecast, row.id, row.series_id, row.run_id, row.issued_at, row.live)


def _select_failures() -> Select:
    columns = (*KEY_COLUMNS, failures.c.model, failures.c.origin, failures.c.reason)
    return select(*columns).select_from(failures.join(series).join(sites))


def _read_failures(connection: Connection, query: Select) -> list[Failure]:
    return [Failure(SeriesKey(*row[:3]), *row[3:]) for row in connection.execute(query)]
