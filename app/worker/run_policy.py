"""Decide which run is due, from database state only, so that restarts lose nothing."""

from datetime import date, datetime, timedelta
from itertools import takewhile

from sqlalchemy import Connection

from app.settings import Settings
from app.store.db.connection import Database, LockName, acquire_transaction_lock
from app.store.forecasts.runs import Kind, Status, get_last_night, list_recent_runs, request_run
from app.store.observations.series import count_never_fitted, list_series_awaiting_backtest
from app.store.sites.sites import read_unfitted_changes

# The retry delay after one consecutive failure, two, and so on.
RETRY_DELAY_MINUTES = (0, 0, 1, 5, 15, 60)
# A first fit takes seconds per series, so this many new series get a preview run first.
PREVIEW_MIN_SERIES = 8


def get_latest_night(settings: Settings, now: datetime) -> date:
    """Return the last date whose `nightly_time` has passed. DST changes skip or repeat none."""
    local_time = now.astimezone(settings.zone)
    return local_time.date() - timedelta(
        days=local_time.time() < settings.nightly_time.replace(tzinfo=None)
    )


def queue_nightly_run(database: Database, settings: Settings, now: datetime) -> None:
    night = get_latest_night(settings, now)
    with database.write() as connection:
        acquire_transaction_lock(connection, LockName.RUNS)
        if (get_last_night(connection) or date.min) < night:
            request_run(connection, Kind.NIGHTLY, night=night)


def get_next_run_kind(connection: Connection, now: datetime) -> Kind | None:
    """Return the kind of run that changed data or a failed run requires, once its delay is over."""
    latest_runs = list_recent_runs(connection, len(RETRY_DELAY_MINUTES))
    failed_runs = list(takewhile(lambda run: run.status == Status.FAILED, latest_runs))
    if read_unfitted_changes(connection):
        just_previewed = any(run.kind == Kind.PREVIEW for run in latest_runs[:1])
        needs_preview = count_never_fitted(connection) >= PREVIEW_MIN_SERIES
        kind = Kind.PREVIEW if needs_preview and not just_previewed else Kind.UPDATE
        # Failed backtests must not delay a live forecast.
        failed_runs = [run for run in failed_runs if run.kind != Kind.BACKTEST]
    elif list_series_awaiting_backtest(connection):
        kind = Kind.BACKTEST
    else:
        return None
    if not failed_runs:
        return kind
    retry_delay = timedelta(minutes=RETRY_DELAY_MINUTES[len(failed_runs) - 1])
    return kind if now >= (failed_runs[0].finished_at or now) + retry_delay else None
