"""Request and response schemas for a series' models."""

from datetime import date
from typing import Any

from pydantic import BaseModel, Field, JsonValue

from app.forecasting.inspection.section import Section
from app.web.fields import Schema


class LastFit(BaseModel):
    origin: date
    failure: str | None = Field(default=None, description="Why it gave no forecast.")
    share: float | None = Field(
        default=None,
        description="Its weight in the ensemble; null where that is a sum of other sites'.",
    )
    inputs: list[str] = []
    notes: list[str] = []
    members: dict[str, float] = Field(
        default={}, description="Weights, if it combines other models."
    )


class ModelState(BaseModel):
    model: str
    description: str
    always_on: bool = Field(description="Part of the default line-up.")
    on: bool
    settings: dict[str, Any] = Field(description="Those that differ from the defaults.")
    settings_schema: dict[str, Any] = Field(description="Each setting, as JSON Schema.")
    last_fit: LastFit | None


class Inspection(BaseModel):
    """A fresh fit with the series' settings. Only vecm, var and search-average have sections."""

    sections: list[Section]
    failure: str | None = Field(default=None, description="Why the model cannot fit.")


class ModelChoice(Schema):
    settings: dict[str, JsonValue] = Field(default={}, max_length=20)
