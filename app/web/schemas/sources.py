"""The state of a source, as both the API and the pages show it."""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

Status = Literal["off", "waiting", "pulling", "failing", "watching", "working"]


class SourceState(BaseModel):
    id: int
    name: str
    kind: str
    enabled: bool
    settings: dict[str, Any]
    credentials: list[str] = Field(description="The names of those saved; never their values.")
    status: Status
    last_success: datetime | None
    last_day: date | None = Field(description="The newest day of data that it has delivered.")
    lag_days: int | None
    error: str | None
    next_pull: datetime | None = Field(description="Null when it waits for the nightly run.")
