"""Execute runs, one at a time across all processes that share the database."""

import logging
import time
from datetime import timedelta

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from app.core.errors import InputError
from app.services.forecasting.backtest import backtest_new_series
from app.services.forecasting.refit import refit_series
from app.services.forecasting.run_progress import RunProgress
from app.services.forecasting.trend_alerts import refresh_trend_alerts
from app.services.ingestion.derived_series import refresh_derived_series
from app.services.ingestion.patient_records import maintain_patient_records
from app.services.ingestion.pull import pull_enabled_sources
from app.services.notifications.generation import process_notifications
from app.settings import Settings
from app.store.db.connection import Database, LockName, acquire_transaction_lock, get_error_cause
from app.store.db.schema import get_utc_now
from app.store.forecasts.retention import delete_expired_runs
from app.store.forecasts.runs import (
    Kind,
    Run,
    Status,
    fail_run,
    find_run,
    list_recent_runs,
    list_unfinished_runs,
    request_run,
    start_run,
)
from app.store.sites.sites import mark_changed, read_sites
from app.worker.run_policy import get_next_run_kind

log = logging.getLogger(__name__)
INTERRUPTED_MESSAGE = "It was interrupted before it finished. Another run takes up its work."
# A refit that itself crashes the worker must not be queued forever.
MAX_INTERRUPTIONS = 3


def run_now(database: Database, settings: Settings, kind: Kind = Kind.REFIT) -> Run:
    with database.write() as connection:
        run = request_run(connection, kind)
    return wait_for_run(database, settings, run.id)


def wait_for_run(database: Database, settings: Settings, run_id: int) -> Run:
    """Block until the run finishes, in this process or in a server's worker."""
    while True:
        execute_queued_runs(database, settings)
        with database.read() as connection:
            run = find_run(connection, run_id)
        if run and run.finished_at:
            return run
        time.sleep(0.5)


def execute_due_runs(database: Database, settings: Settings) -> None:
    """Execute queued runs, and any that changed data or a failed run requires."""
    with database.read() as connection:
        if not list_unfinished_runs(connection) and not get_next_run_kind(
            connection, get_utc_now()
        ):
            return
    execute_queued_runs(database, settings, include_automatic=True)


def execute_queued_runs(
    database: Database, settings: Settings, include_automatic: bool = False
) -> None:
    """Drain the queue, unless another process holds the runner lock."""
    with database.try_lock(LockName.RUNNER) as is_acquired:
        while is_acquired and (run := _claim_next_run(database, include_automatic)):
            _execute_run(database, settings, run)


def _claim_next_run(database: Database, include_automatic: bool) -> Run | None:
    with database.write() as connection:
        acquire_transaction_lock(connection, LockName.DATA)
        queued_runs = []
        for run in list_unfinished_runs(connection):
            if run.status == Status.QUEUED:
                queued_runs.append(run)
            else:
                # This process holds the runner lock, so the one that started this run has died.
                fail_run(connection, run.id, INTERRUPTED_MESSAGE)
                if run.kind == Kind.REFIT and not _is_repeatedly_interrupted(connection):
                    # An update would skip the series whose inputs are unchanged.
                    queued_runs.append(request_run(connection, Kind.REFIT, run.requested_by))
        kind = get_next_run_kind(connection, get_utc_now()) if include_automatic else None
        if kind and (kind == Kind.PREVIEW or not queued_runs):
            queued_runs.insert(0, request_run(connection, kind))
        if not queued_runs:
            return None
        start_run(connection, queued_runs[0].id)
        if queued_runs[0].kind in (Kind.NIGHTLY, Kind.REFIT):
            # Only publishing clears these flags, so an interrupted run's work stays pending.
            mark_changed(connection, [site.id for site in read_sites(connection).values()])
        return queued_runs[0]


def _is_repeatedly_interrupted(connection: Connection) -> bool:
    recent_runs = list_recent_runs(connection, MAX_INTERRUPTIONS)
    return sum(run.error == INTERRUPTED_MESSAGE for run in recent_runs) == MAX_INTERRUPTIONS


def _execute_run(database: Database, settings: Settings, run: Run) -> None:
    progress, start_time = RunProgress(database, run.id), time.monotonic()
    log_fields = {"run": run.id, "kind": run.kind}
    log.info("run started", extra=log_fields)
    try:
        _execute_steps(database, settings, progress, Kind(run.kind))
    except Exception as error:
        log.exception("run failed", extra=log_fields)
        with database.write() as connection:
            fail_run(connection, run.id, _describe_error(error))
    else:
        log.info(
            "run finished", extra=log_fields | {"seconds": round(time.monotonic() - start_time, 1)}
        )


def _execute_steps(
    database: Database, settings: Settings, progress: RunProgress, kind: Kind
) -> None:
    if kind == Kind.BACKTEST:
        backtest_new_series(database, settings, progress)
        return
    if kind == Kind.NIGHTLY:
        progress.begin_phase("Pulling sources")
        pull_enabled_sources(database, settings)
        with database.write() as connection:
            delete_expired_runs(connection, before=get_utc_now() - timedelta(settings.keep_days))
    maintain_patient_records(database, settings)
    refresh_derived_series(database, settings)
    refitted_series = refit_series(database, settings, progress, kind)
    if kind != Kind.PREVIEW:
        refresh_trend_alerts(database, settings, refitted_series)
        process_notifications(database, settings)


def _describe_error(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OperationalError):
        return f"The database failed: {get_error_cause(error)}"
    return f"It met an unexpected error ({type(error).__name__}), which is in the log."
