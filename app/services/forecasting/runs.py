"""Queue and look up runs."""

from sqlalchemy import Connection

from app.core.errors import NotFoundError
from app.services.accounts.principal import Principal
from app.store.forecasts.runs import Kind, Run, find_run, request_run


def request_refit(connection: Connection, principal: Principal) -> Run:
    """Queue a refit of every series, or return the one that is already queued."""
    principal.require_role("planner")
    run = request_run(connection, Kind.REFIT, principal.actor)
    principal.record_audit(connection, "refit.request", f"run {run.id}")
    return run


def get_run(connection: Connection, run_id: int) -> Run:
    run = find_run(connection, run_id)
    if run is None:
        raise NotFoundError("There is no such refit.")
    return run
