"""Request and response models for what-if scenarios."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.planning.capacity import MAX_BEDS
from app.planning.changes import Change, ChangeKind
from app.store.planning.scenarios import Scenario
from app.web.fields import Day, Name, Schema, SitePath
from app.web.schemas.capacity import LevelMeasure

MAX_CHANGES = 20
Amount = Annotated[float, Field(ge=-MAX_BEDS, le=MAX_BEDS)]
Nights = Annotated[float, Field(ge=0.1, le=365)]
DelayDays = Annotated[int, Field(ge=1, le=365)]
Electives = Annotated[float, Field(gt=0, le=10_000)]


class ScenarioChange(Schema):
    kind: ChangeKind
    amount: Amount = Field(
        description="Beds, negative to close them; for an action, its units on each day; "
        "otherwise a percentage."
    )
    site: SitePath | None = Field(default=None, description="By default, the scenario's site.")
    start: Day | None = Field(default=None, description="By default, today.")
    end: Day | None = Field(default=None, description="The last day; by default it runs on.")
    stay_nights: Nights | None = Field(
        default=None,
        description="The average stay of those concerned. By default, from stays or counts.",
    )
    electives_per_weekday: Electives | None = Field(
        default=None, description="Needed where the site has no `elective_admissions` counts."
    )
    target: SitePath | None = Field(default=None, description="The lender or the receiver.")
    delay_days: DelayDays | None = Field(
        default=None, description="Days until a moved or deferred elective case is rebooked."
    )


class Question(Schema):
    site: SitePath
    cohort: Name = ALL_PATIENTS
    measure: LevelMeasure = "census"
    changes: list[ScenarioChange] = Field(default=[], max_length=MAX_CHANGES)

    @property
    def key(self) -> SeriesKey:
        return SeriesKey(self.site, self.cohort, self.measure)

    def to_changes(self) -> list[Change]:
        return [
            Change(**change.model_dump())._replace(site=change.site or self.site)
            for change in self.changes
        ]


class NewScenario(Question):
    name: Name


class SavedScenario(NewScenario):
    changes: list[ScenarioChange]
    id: int
    saved_by: str
    saved_at: datetime

    @classmethod
    def from_scenario(cls, scenario: Scenario) -> SavedScenario:
        changes = [change._asdict() for change in scenario.changes]
        return cls.model_validate(scenario._asdict() | {"changes": changes})
