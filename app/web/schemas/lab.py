"""Request schemas for the signal lab."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from app.core.series_key import ALL_PATIENTS
from app.signals.analysis import MAX_WINDOW, MIN_WINDOW
from app.signals.derived import Recipe
from app.web.fields import Name, Schema, SitePath

AnalysisWindow = Annotated[
    int, Query(ge=MIN_WINDOW, le=MAX_WINDOW, description="Days, or weeks, that the tests cover.")
]


class NewDerived(Schema):
    site: SitePath
    cohort: Name = ALL_PATIENTS
    measure: str = Field(pattern=r"^[a-z][a-z0-9_]{0,59}$", description="The new series' name.")
    recipe: Recipe
