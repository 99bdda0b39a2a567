"""Query and response models for the bed plan."""

from collections.abc import Sequence
from datetime import date
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field

from app.core.errors import InputError
from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.planning.bed_plan.sizing import Costs, Target
from app.planning.capacity import MAX_BEDS
from app.planning.changes import Change
from app.web.fields import Day, Id, Name, SitePath
from app.web.schemas.capacity import LevelMeasure
from app.web.schemas.scenarios import Electives, Nights

Amount = Annotated[float, Field(ge=-1000, le=1000)]
Cost = Annotated[float, Field(gt=0, le=10**9)]

# For each kind of change, the query field that holds each of its attributes other than the amount.
_PERIOD_FIELDS = {"start": "start", "end": "end"}
_CHANGE_FIELDS: dict[Any, dict[str, str]] = {
    "growth": _PERIOD_FIELDS,
    "stay_change": _PERIOD_FIELDS,
    "surge": _PERIOD_FIELDS,
    "defer_electives": {
        **_PERIOD_FIELDS,
        "stay_nights": "elective_nights",
        "electives_per_weekday": "electives_per_weekday",
    },
    "service": {
        "site": "unit",
        "start": "unit_start",
        "end": "unit_end",
        "stay_nights": "service_nights",
    },
    "beds": {"site": "unit", "start": "unit_start", "end": "unit_end"},
}


class BedPlanQuery(BaseModel):
    """A site, the costs, and at most one change of each kind."""

    model_config = ConfigDict(allow_inf_nan=False)

    site: SitePath | None = None
    cohort: Name = ALL_PATIENTS
    measure: LevelMeasure = "census"
    core_cost: Cost | None = Field(default=None, description="Of a core bed for a day.")
    escalation_cost: Cost | None = Field(
        default=None, description="Of an escalation bed for a day."
    )
    growth: Amount | None = Field(
        default=None, description="Further growth in admissions, in percent a year."
    )
    stay_change: Amount | None = Field(
        default=None, description="Percent longer stays; negative for shorter."
    )
    surge: Amount | None = Field(default=None, description="Percent more admissions.")
    defer_electives: Amount | None = Field(
        default=None, description="Percent of electives deferred."
    )
    elective_nights: Nights | None = None
    electives_per_weekday: Electives | None = None
    start: Day | None = Field(default=None, description="The first day of the percentage changes.")
    end: Day | None = None
    unit: SitePath | None = Field(default=None, description="Where `service` and `beds` apply.")
    service: Amount | None = Field(
        default=None, description="Admissions a day of a new service; negative closes one."
    )
    service_nights: Nights | None = None
    beds: Annotated[int, Field(ge=-MAX_BEDS, le=MAX_BEDS)] | None = Field(
        default=None, description="Beds to open; negative closes them."
    )
    unit_start: Day | None = Field(
        default=None, description="The first day of `service` and `beds`."
    )
    unit_end: Day | None = None
    replay_start: Day | None = Field(
        default=None, description="The first day of a past period to replay."
    )
    replay_end: Day | None = None
    scenario: Id | None = Field(
        default=None, description="A saved scenario, in place of the site and changes."
    )

    def to_costs(self) -> Costs | None:
        if self.core_cost and self.escalation_cost:
            return Costs(self.core_cost, self.escalation_cost)
        if self.core_cost or self.escalation_cost:
            raise InputError("Give the cost of both a core bed and an escalation bed.")
        return None

    def to_changes(self, site: str) -> list[Change]:
        changes = [
            Change(kind, site, amount)._replace(
                **{name: value for name, field in fields.items() if (value := getattr(self, field))}
            )
            for kind, fields in _CHANGE_FIELDS.items()
            if (amount := getattr(self, kind))
        ]
        if self.replay_start or self.replay_end:
            changes.append(Change("replay", site, 100, self.replay_start, self.replay_end))
        return changes

    def fill_changes(self, key: SeriesKey, changes: Sequence[Change]) -> Self:
        """Return a copy that holds `key`, and as much of `changes` as the fields can."""
        values: dict[str, object] = key._asdict()
        for change in changes:
            if change.kind == "shorten_stays":
                change = change._replace(kind="stay_change", amount=-change.amount)
            if change.kind == "replay":
                values |= {"replay_start": change.start, "replay_end": change.end}
            elif fields := _CHANGE_FIELDS.get(change.kind):
                values[change.kind] = (
                    round(change.amount) if change.kind == "beds" else change.amount
                )
                values |= {field: getattr(change, name) for name, field in fields.items()}
        return self.model_copy(update=values)


class TargetedBedPlanQuery(BedPlanQuery):
    full_nights: float | None = Field(
        default=None,
        ge=0.001,
        le=0.5,
        description="The fraction of nights that may be full. By default 0.05.",
    )
    occupancy: float | None = Field(
        default=None, ge=0.3, le=1, description="A mean occupancy, in place of `full_nights`."
    )

    def to_target(self) -> Target:
        return Target(self.full_nights, self.occupancy)


class PoolMonth(BaseModel):
    pool: str
    sites: list[str]
    month: str = Field(description="As YYYY-MM. The first covers only the days from today.")
    expected_census: float
    beds_needed: int = Field(description="To meet the target, over every kind of winter.")
    staffed_beds: int | None = Field(description="The month's lowest.")
    mild_winter_beds: int
    typical_winter_beds: int
    bad_winter_beds: int
    core_beds: int
    escalation_beds: int
    cost: float | None = Field(description="Null unless both costs are given.")
    warnings: list[str] = Field(description="Those of the whole site's plan.")


class PastPoolMonth(BaseModel):
    pool: str
    month: str
    night_count: int
    mean_patients: float
    occupancy: float | None
    nights_full: int | None
    beds_needed: int = Field(description="The beds that would have met the target.")
    demand_understated: bool = Field(description="The pool was often full during the year.")


class PastForecast(BaseModel):
    site: str
    origin: date
    night_count: int
    error: float = Field(description="The mean absolute error, in patients.")
    last_year_error: float | None = Field(description="That of the same weekday a year earlier.")
    coverage_80: float = Field(description="The fraction of nights within the 80% range.")
    exceeded_95: float = Field(description="The fraction of nights above the 95th percentile.")
