"""Request and response schemas for patient forest evaluations."""

from datetime import date, datetime
from typing import Literal

from pydantic import BaseModel

from app.core.series_key import ALL_PATIENTS
from app.forecasting.models.patient_forest.report import Report, Retraining
from app.store.patients.evaluations import StoredEvaluation
from app.web.fields import Day, Name, Schema, SitePath


class EvaluationRequest(Schema):
    site: SitePath
    cohort: Name = ALL_PATIENTS
    retraining: Retraining = "monthly"
    split: Day | None = None


class Evaluation(BaseModel):
    site: str
    cohort: str
    retraining: Retraining
    split: date | None
    status: Literal["waiting", "done", "failed"]
    finished_at: datetime | None
    error: str | None
    report: Report | None

    @classmethod
    def from_stored(cls, site: str, stored: StoredEvaluation) -> Evaluation:
        finished_state = {"status": "failed" if stored.error else "done"}
        state = finished_state if stored.finished_at else {"status": "waiting", "error": None}
        return cls.model_validate(
            stored._asdict() | state | {"site": site, "report": stored.result}
        )
