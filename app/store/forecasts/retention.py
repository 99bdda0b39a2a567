"""Delete expired runs and their forecasts. Observations never expire."""

from datetime import datetime

from sqlalchemy import Connection, select, union

from app.store.forecasts.forecasts import failures, forecasts
from app.store.forecasts.runs import runs
from app.store.observations.series import series


def delete_expired_runs(connection: Connection, before: datetime) -> None:
    """Delete runs that finished before `before`, except those with a current forecast."""
    run_id_columns = (series.c.run_id, series.c.members_run_id)
    current_run_ids = union(
        *(select(column).where(column.is_not(None)) for column in run_id_columns)
    )
    expired_run_ids = select(runs.c.id).where(
        runs.c.finished_at < before, runs.c.id.not_in(current_run_ids)
    )
    for column in (forecasts.c.run_id, failures.c.run_id, runs.c.id):
        connection.execute(column.table.delete().where(column.in_(expired_run_ids)))
