"""Grows an installation by copying the rows of its one health system, which needs no fits."""

from datetime import date, timedelta

from sqlalchemy import ColumnElement, Connection, Table, func, literal, select, text

from app.store.db.connection import Database
from app.store.forecasts.forecasts import forecasts
from app.store.forecasts.runs import runs
from app.store.observations.observations import observations
from app.store.observations.series import series
from app.store.planning.capacity import bed_figures
from app.store.sites.sites import build_subtree_filter, sites
from benchmarks.installation import Installation
from benchmarks.latency_data import (
    HOSPITALS_IN_SYSTEM,
    RETAINED_MODELS,
    SERIES_IN_SYSTEM,
    backfill_runs,
    format_system_path,
    seed_installation,
    write_count_files,
)


def seed_first_system(instance: Installation, database: Database, forecast_days: int) -> None:
    """Import and fit one system, with `forecast_days` of past forecasts and no nightly run due."""
    settings = instance.settings
    files = write_count_files(instance.directory, HOSPITALS_IN_SYSTEM, settings.get_today())
    instance.run_command("import", *files)
    seed_installation(database, settings)
    instance.run_command("refit")
    with database.write() as connection:
        connection.execute(runs.update().values(night=settings.get_today() + timedelta(1)))
        connection.execute(series.update().values(backtested=True))
        backfill_runs(connection, 1, forecast_days)


def replicate_system(connection: Connection, series_count: int, first_day: date) -> None:
    """Copy the first system up to `series_count` fitted series, with counts from `first_day`.

    The copies have no ledger entries, so they can be read but not corrected.
    """
    is_original = build_subtree_filter(format_system_path(0))
    query = select(func.max(sites.c.id), func.max(series.c.id)).select_from(sites.outerjoin(series))
    last_site_id, last_series_id = connection.execute(query.where(is_original)).one()
    system_count = connection.scalar(select(func.count()).where(sites.c.parent_id.is_(None)))
    for index in range(system_count, series_count // SERIES_IN_SYSTEM):
        site_offset, series_offset = index * last_site_id, index * last_series_id
        _copy_rows(
            connection,
            sites,
            sites.c.id <= last_site_id,
            id=sites.c.id + site_offset,
            parent_id=sites.c.parent_id + site_offset,
            path=func.replace(sites.c.path, format_system_path(0), format_system_path(index)),
            is_derived=literal(False),
        )
        _copy_rows(
            connection,
            series,
            series.c.id <= last_series_id,
            id=series.c.id + series_offset,
            site_id=series.c.site_id + site_offset,
        )
        _copy_rows(
            connection,
            bed_figures,
            bed_figures.c.site_id <= last_site_id,
            site_id=bed_figures.c.site_id + site_offset,
        )
        _copy_rows(
            connection,
            observations,
            (observations.c.series_id <= last_series_id) & (observations.c.day >= first_day),
            series_id=observations.c.series_id + series_offset,
        )
        _copy_rows(
            connection,
            forecasts,
            (forecasts.c.series_id <= last_series_id) & forecasts.c.model.in_(RETAINED_MODELS),
            series_id=forecasts.c.series_id + series_offset,
        )
    if connection.dialect.name == "postgresql":
        for table in (sites, series):
            sequence = func.pg_get_serial_sequence(table.name, "id")
            connection.execute(select(func.setval(sequence, func.max(table.c.id))))
    connection.execute(text("ANALYZE"))


def _copy_rows(
    connection: Connection, table: Table, condition: ColumnElement[bool], **overrides: ColumnElement
) -> None:
    columns = {column.name: column for column in table.c if column.name != "id"} | overrides
    rows = select(*columns.values()).where(condition)
    connection.execute(table.insert().from_select(list(columns), rows))
