"""The worker's periodic jobs and their schedules."""

import logging
from collections.abc import Callable
from datetime import UTC

from apscheduler.schedulers.background import BackgroundScheduler
from sqlalchemy.exc import OperationalError

from app.services.forecasting.patient_evaluation import run_pending_evaluations
from app.services.ingestion.pull import pull_due_sources
from app.services.intraday.issuing import issue_hourly_forecasts
from app.services.notifications.generation import process_notifications
from app.services.planning.unit_changes import apply_due_unit_changes
from app.settings import Settings
from app.store.db.connection import Database, get_error_cause
from app.store.db.schema import get_utc_now
from app.worker.run_policy import queue_nightly_run
from app.worker.runner import execute_due_runs

log = logging.getLogger(__name__)
type Job = Callable[[Database, Settings], object]


def build_scheduler(settings: Settings) -> BackgroundScheduler:
    database = Database(settings)
    defaults = {"coalesce": True, "misfire_grace_time": None, "max_instances": 1}
    scheduler = BackgroundScheduler(timezone=UTC, job_defaults=defaults)

    def schedule_job(job: Job, trigger: str, **options: object) -> None:
        arguments = (job, database, settings)
        scheduler.add_job(_run_job, trigger, arguments, next_run_time=get_utc_now(), **options)

    # Checking every minute for the nightly run also catches up after downtime.
    schedule_job(_queue_nightly_run, "cron", second=0)
    schedule_job(apply_due_unit_changes, "cron", second=0)
    schedule_job(execute_due_runs, "interval", seconds=1)
    schedule_job(_process_notifications, "cron", second=1)
    # Late enough for the counts taken on the hour to have arrived.
    schedule_job(issue_hourly_forecasts, "cron", minute=10)
    schedule_job(run_pending_evaluations, "interval", seconds=10)
    # A hung source blocks one instance while the others continue.
    schedule_job(pull_due_sources, "interval", seconds=15, max_instances=4)
    return scheduler


def _queue_nightly_run(database: Database, settings: Settings) -> None:
    queue_nightly_run(database, settings, get_utc_now())


def _process_notifications(database: Database, settings: Settings) -> None:
    # After downtime, the catch-up run must be queued before feeds are judged late.
    _queue_nightly_run(database, settings)
    process_notifications(database, settings)


def _run_job(job: Job, database: Database, settings: Settings) -> None:
    try:
        job(database, settings)
    except OperationalError as error:
        log.error("database failed", extra={"job": job.__name__, "cause": get_error_cause(error)})
