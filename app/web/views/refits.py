"""A run's model failures, for the admin page and the API."""

from sqlalchemy import Connection

from app.store.forecasts.forecasts import read_run_failures
from app.store.forecasts.runs import Run
from app.web.responses import Page, Pagination
from app.web.schemas.forecasts import ModelFailure


def build_failure_page(
    connection: Connection, run: Run, pagination: Pagination
) -> Page[ModelFailure]:
    limit = min(pagination.offset + pagination.limit, run.failures)
    failures = pagination.slice_items(read_run_failures(connection, run.id, limit))
    return pagination.build_page(
        [ModelFailure.from_failure(failure) for failure in failures], run.failures
    )
