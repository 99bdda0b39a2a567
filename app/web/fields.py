"""Bounded field types for request validation."""

from datetime import date
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

SINGLE_LINE_PATTERN = r"^[^\x00-\x1f\x7f]*$"
MULTILINE_PATTERN = r"^[^\x00-\x08\x0b\x0c\x0e-\x1f\x7f]*$"

Name = Annotated[str, Field(min_length=1, max_length=200, pattern=SINGLE_LINE_PATTERN)]
SitePath = Annotated[
    str,
    Field(
        min_length=1,
        max_length=1000,
        pattern=SINGLE_LINE_PATTERN,
        description='A site by its path, such as "North Hospital / ICU".',
    ),
]
Text = Annotated[str, Field(max_length=2000, pattern=MULTILINE_PATTERN)]
Day = Annotated[date, Field(ge=date(1900, 1, 1), le=date(2200, 1, 1))]
Id = Annotated[int, Field(ge=1, le=2**31 - 1)]


class Schema(BaseModel):
    """A request body. A misspelt field is refused rather than ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
