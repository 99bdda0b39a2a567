"""The body of a ward report, shared by its page and its route."""

from datetime import datetime
from typing import Annotated

from pydantic import BeforeValidator, Field

from app.planning.ward_report import WardReport
from app.web.fields import Schema, SitePath

Count = Annotated[int, Field(ge=0, le=10_000)]
OptionalCount = Annotated[
    Count | None, BeforeValidator(lambda value: None if value == "" else value)
]


class NewWardReport(Schema):
    """The three expectations are for the time until midnight. Leave out any that is unknown."""

    site: SitePath
    occupied: Count
    confirmed_discharges: OptionalCount = None
    possible_discharges: OptionalCount = None
    expected_admissions: OptionalCount = None

    def to_report(self, now: datetime) -> WardReport:
        return WardReport(now, **self.model_dump(exclude={"site"}))
