"""Backtest new series over recent weeks, so that they have accuracy scores."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import batched

from joblib import cpu_count

from app.core.series_key import get_lineage
from app.forecasting.ensemble.validation import list_validation_origins
from app.services.forecasting.executor import FitExecutor, open_executor
from app.services.forecasting.hierarchy import SiteHierarchy
from app.services.forecasting.run_progress import RunProgress
from app.services.forecasting.tasks import has_counts, load_tasks
from app.settings import Settings
from app.store.db.connection import Database
from app.store.forecasts.forecasts import (
    add_forecasts,
    delete_backtests,
    list_backtest_origins,
    read_hierarchy_ensembles,
)
from app.store.forecasts.runs import Status, list_unfinished_runs
from app.store.observations.series import (
    SeriesRecord,
    list_series_awaiting_backtest,
    list_series_within,
    update_series,
)
from app.store.sites.sites import read_unfitted_changes
from app.timeseries.frequency import is_historical


def backtest_new_series(database: Database, settings: Settings, progress: RunProgress) -> None:
    """Store results batch by batch, and stop early when another run is queued or data changes."""
    series_by_root = defaultdict(list)
    with database.read() as connection:
        pending_series = list_series_awaiting_backtest(connection)
    for series_record in pending_series:
        series_by_root[get_lineage(series_record.key.site)[-1]].append(series_record)
    progress.begin_phase("Building the track record", total=len(pending_series))
    with open_executor(settings) as fit_tasks:
        for root, batch, is_last in _iter_batches(
            series_by_root, batch_size=2 * (settings.workers or cpu_count())
        ):
            _backtest_batch(database, settings, progress.run_id, fit_tasks, batch)
            if is_last:
                _reconcile_backtests(database, settings, progress.run_id, root)
            progress.advance_count(len(batch))
            with database.write() as connection:
                update_series(
                    connection, {series_record.id: {"backtested": True} for series_record in batch}
                )
                progress.save_progress(connection)
                has_queued_run = any(
                    run.status == Status.QUEUED for run in list_unfinished_runs(connection)
                )
                if has_queued_run or read_unfitted_changes(connection):
                    break
    with database.write() as connection:
        progress.finish_run(connection, issued=progress.done_count)


def _iter_batches(
    series_by_root: dict[str, list[SeriesRecord]], batch_size: int
) -> Iterator[tuple[str, Sequence[SeriesRecord], bool]]:
    for root, series_records in series_by_root.items():
        for batch in batched(series_records, batch_size, strict=False):
            yield root, batch, batch[-1] is series_records[-1]


def _backtest_batch(
    database: Database,
    settings: Settings,
    run_id: int,
    fit_tasks: FitExecutor,
    batch: Sequence[SeriesRecord],
) -> None:
    observed_series = list(filter(has_counts, batch))
    with database.read() as connection:
        tasks = load_tasks(connection, settings, observed_series)
    tasks = [
        replace(
            task,
            backtest_origins=_select_origins(series_record, task.today, settings.backtest_weeks),
        )
        for series_record, task in zip(observed_series, tasks, strict=True)
    ]
    forecasts = [forecast for fit_result in fit_tasks(tasks) for forecast in fit_result.forecasts]
    with database.write() as connection:
        delete_backtests(connection, [series_record.id for series_record in batch])
        series_ids = {series_record.key: series_record.id for series_record in observed_series}
        add_forecasts(connection, run_id, series_ids, forecasts, live=False)


def _select_origins(series_record: SeriesRecord, today: date, weeks: int) -> tuple[date, ...]:
    """Return `weeks` Saturdays, which are also validation origins, and one recent day.

    The recent origin gives a new series a replay from the past few days.
    """
    if (
        series_record.last_day
        and series_record.step
        and is_historical(series_record.last_day, series_record.step, today)
    ):
        today = series_record.last_day
    saturdays = {
        list_validation_origins(today)[0] - timedelta(weeks=week_offset)
        for week_offset in range(weeks)
    }
    return tuple(sorted(saturdays | {today - timedelta(2)}))


def _reconcile_backtests(database: Database, settings: Settings, run_id: int, root: str) -> None:
    with database.read() as connection:
        hierarchy, origins = (
            SiteHierarchy.from_database(connection, root),
            list_backtest_origins(connection, root),
        )
        series_ids = {
            series_record.key: series_record.id
            for series_record in list_series_within(connection, root)
        }
    for origin in origins:
        with database.read() as connection:
            stored_forecasts = read_hierarchy_ensembles(connection, root, origin)
        forecasts = hierarchy.reconcile_forecasts([], stored_forecasts, origin, settings.horizon)
        with database.write() as connection:
            origin_forecasts = [
                forecast
                for forecast in forecasts
                if forecast.key in series_ids and forecast.origin == origin
            ]
            add_forecasts(connection, run_id, series_ids, origin_forecasts, live=False)
