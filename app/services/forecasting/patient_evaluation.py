"""Queue and run evaluations of the patient forest."""

import logging
from datetime import date, datetime

from sqlalchemy import Connection

from app.core import formatting
from app.core.errors import InputError, NotFoundError
from app.core.series_key import SeriesKey
from app.forecasting.models.patient_forest.report import Retraining
from app.services.accounts.principal import Principal
from app.services.ingestion.patient_records import load_panels
from app.settings import Settings
from app.settings.weights import read_weights_directory
from app.store.db.connection import Database, LockName
from app.store.db.schema import get_utc_now
from app.store.observations.series import find_series
from app.store.patients.evaluations import (
    StoredEvaluation,
    finish_evaluation,
    list_evaluations,
    queue_evaluation,
)
from app.store.patients.records import get_stay_cohorts
from app.store.sites.sites import read_sites

log = logging.getLogger(__name__)


def request_evaluation(
    connection: Connection,
    principal: Principal,
    site: str,
    cohort: str,
    retraining: Retraining,
    split: date | None,
    requested_at: datetime,
) -> StoredEvaluation:
    principal.require_role("planner")
    principal.require_site(site)
    if cohort not in get_stay_cohorts(connection).get(site, ()):
        raise NotFoundError("No hospital of that name has stays of that cohort.")
    site_id = read_sites(connection)[site].id
    if split:
        _validate_split(connection, SeriesKey(site, cohort, "census"), split)
    # The last report stays until a new one replaces it, so a failed evaluation loses nothing.
    last_results = {stored[:3]: stored.result for stored in list_evaluations(connection)}
    last_result = last_results.get((site_id, cohort, retraining))
    evaluation = StoredEvaluation(
        site_id, cohort, retraining, split, requested_at, result=last_result
    )
    queue_evaluation(connection, evaluation)
    principal.record_audit(connection, "patients.evaluate", f"{site}, {cohort}, {retraining}")
    return evaluation


def _validate_split(connection: Connection, key: SeriesKey, split: date) -> None:
    census = find_series(connection, key)
    if (
        census
        and census.first_day
        and census.last_day
        and not census.first_day < split < census.last_day
    ):
        first_day, last_day = map(formatting.format_day, (census.first_day, census.last_day))
        raise InputError(f"The first day to test must be after {first_day} and before {last_day}.")


def run_pending_evaluations(database: Database, settings: Settings) -> None:
    with database.read() as connection:
        if not list_evaluations(connection, pending_only=True):
            return
    with database.try_lock(LockName.PATIENT_EVALUATION) as is_acquired:
        while is_acquired and (evaluation := _claim_next_evaluation(database)):
            # Record an error first, so that an evaluation that crashes the process is not retried.
            with database.write() as connection:
                finish_evaluation(connection, evaluation._replace(error="It was interrupted."))
            completed = _run_evaluation(database, settings, evaluation)
            with database.write() as connection:
                finish_evaluation(connection, completed._replace(finished_at=get_utc_now()))


def _claim_next_evaluation(database: Database) -> StoredEvaluation | None:
    with database.write() as connection:
        for evaluation in list_evaluations(connection, pending_only=True):
            if not evaluation.error:
                return evaluation
            finish_evaluation(connection, evaluation._replace(finished_at=get_utc_now()))
    return None


def _run_evaluation(
    database: Database, settings: Settings, evaluation: StoredEvaluation
) -> StoredEvaluation:
    from app.forecasting.models.patient_forest.evaluation import evaluate_panel

    try:
        with database.read() as connection:
            site = next(
                site for site in read_sites(connection).values() if site.id == evaluation.site_id
            )
            panels = load_panels(connection, settings, site)
        report = evaluate_panel(
            panels.get_panel(site.path, evaluation.cohort),
            evaluation.retraining,
            evaluation.split,
            weights_directory=read_weights_directory(),
        )
    except InputError as error:
        return evaluation._replace(error=str(error))
    except Exception:
        log.exception("patient evaluation failed")
        return evaluation._replace(error="It met an unexpected error, which is in the log.")
    return evaluation._replace(result=report.model_dump(mode="json"))
