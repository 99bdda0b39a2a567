"""Request and response models for staffed beds, thresholds, pools and nurse ratios."""

from typing import Annotated, Literal

from pydantic import Field

from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.planning.capacity import MAX_BEDS, MAX_THRESHOLD_NAME, MAX_THRESHOLD_PERCENT, Threshold
from app.web.fields import Day, Name, Schema, SitePath

LevelMeasure = Literal["census", "icu", "ventilated"]
Beds = Annotated[int, Field(ge=0, le=MAX_BEDS)]
MAX_POOL_SIZE = 500


class NewBeds(Schema):
    site: SitePath
    measure: LevelMeasure = "census"
    cohort: Name = ALL_PATIENTS
    staffed_beds: Beds | None = Field(
        description="Null blanks it: a hospital then has the sum of its units."
    )
    start: Day | None = Field(default=None, description="By default, today.")
    end: Day | None = Field(
        default=None, description="The last day of a passing change or closure."
    )

    @property
    def key(self) -> SeriesKey:
        return SeriesKey(self.site, self.cohort, self.measure)


class NamedThreshold(Schema):
    site: SitePath
    measure: LevelMeasure = "census"
    name: Annotated[Name, Field(max_length=MAX_THRESHOLD_NAME)]
    percent: float | None = Field(
        default=None,
        ge=1,
        le=MAX_THRESHOLD_PERCENT,
        description="Of staffed beds. Sites under it with none take it too.",
    )
    patients: int | None = Field(
        default=None, ge=1, le=MAX_BEDS, description="In place of `percent`."
    )

    def to_threshold(self) -> Threshold:
        return Threshold(self.name, self.percent, self.patients)


class BedPool(Schema):
    name: Name
    sites: list[SitePath] = Field(max_length=MAX_POOL_SIZE)


class NurseRatio(Schema):
    site: SitePath
    patients_per_nurse: float | None = Field(
        default=None, ge=0.1, le=100, description="Null removes it."
    )
