"""Request and response models that the review API and pages share."""

from datetime import date, datetime
from typing import Annotated

from pydantic import BaseModel, Field

from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.quality.anomalies import Oddity
from app.web.fields import Day, Name, Schema, SitePath


class OfSeries(BaseModel):
    site: str
    cohort: str
    measure: str


class HeldValue(OfSeries):
    day: date
    value: float
    reason: str
    label: str = Field(description="The file or source that it came from.")
    held_at: datetime


class FlaggedValue(OfSeries):
    kind: Oddity
    first: date
    last: date
    message: str


class Correction(OfSeries):
    import_id: int = Field(description="Undo this import to take the correction back.")
    day: date
    old_value: float | None
    new_value: float | None = Field(description="Null if the day was excluded.")
    reason: str
    actor: str
    made_at: datetime
    undone_by: str | None


class SeriesName(Schema):
    site: SitePath
    cohort: Name = ALL_PATIENTS
    measure: Name

    @property
    def key(self) -> SeriesKey:
        return SeriesKey(self.site, self.cohort, self.measure)


Value = Annotated[float, Field(ge=-1e15, le=1e15)]


class Dismissal(SeriesName):
    day: Day | None = Field(None, description="By default, every held day of the series.")
