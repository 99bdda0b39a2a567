"""Response schemas for forecasts."""

from datetime import date

from pydantic import BaseModel

from app.forecasting.forecast import Failure


class ModelFailure(BaseModel):
    site: str
    cohort: str
    measure: str
    model: str
    origin: date
    reason: str

    @classmethod
    def from_failure(cls, failure: Failure) -> ModelFailure:
        return cls(**failure.key._asdict(), **failure._asdict())
