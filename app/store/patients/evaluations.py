"""The queue and results of patient forest evaluations."""

from datetime import date, datetime
from typing import Any, NamedTuple

from sqlalchemy import JSON, Column, Connection, Date, ForeignKey, Table, Text, select

from app.forecasting.models.patient_forest.report import Retraining
from app.store.db.dialects import upsert_rows
from app.store.db.schema import UtcDateTime, metadata
from app.store.sites.sites import sites

evaluations = Table(
    "patient_evaluations",
    metadata,
    Column("site_id", ForeignKey(sites.c.id), primary_key=True),
    Column("cohort", Text, primary_key=True),
    Column("retraining", Text, primary_key=True),
    Column("split", Date),
    Column("requested_at", UtcDateTime, nullable=False),
    Column("finished_at", UtcDateTime),
    Column("error", Text),
    Column("result", JSON(none_as_null=True)),
)


class StoredEvaluation(NamedTuple):
    site_id: int
    cohort: str
    retraining: Retraining
    split: date | None
    requested_at: datetime
    finished_at: datetime | None = None
    error: str | None = None
    result: dict[str, Any] | None = None


def queue_evaluation(connection: Connection, evaluation: StoredEvaluation) -> None:
    upsert_rows(connection, evaluations, [evaluation._asdict()])


def finish_evaluation(connection: Connection, evaluation: StoredEvaluation) -> None:
    """Store the result, unless a newer request has replaced the row."""
    row_filter = {
        name: getattr(evaluation, name)
        for name in ("site_id", "cohort", "retraining", "requested_at")
    }
    result_values = {
        "finished_at": evaluation.finished_at,
        "error": evaluation.error,
        "result": evaluation.result,
    }
    connection.execute(evaluations.update().filter_by(**row_filter).values(result_values))


def list_evaluations(
    connection: Connection, *, pending_only: bool = False
) -> list[StoredEvaluation]:
    query = select(evaluations).order_by(evaluations.c.requested_at)
    if pending_only:
        query = query.where(evaluations.c.finished_at.is_(None))
    return [StoredEvaluation(*row) for row in connection.execute(query)]
