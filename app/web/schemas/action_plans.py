"""Request and response models for action options and action plans."""

from datetime import date, timedelta
from typing import Annotated

from pydantic import BaseModel, Field

from app.core.series_key import DEFAULT_HORIZON_DAYS, MAX_HORIZON_DAYS
from app.optimization.options import MAX_LEAD_DAYS, MAX_LIMIT, MAX_UNIT_COST, Option
from app.planning.changes import ActionKind, Change
from app.services.planning.action_plans import PlanRequest
from app.web.fields import Day, Name, Schema, SitePath
from app.web.schemas.scenarios import DelayDays, Nights

MAX_ACTIONS = 5000
PlanDays = Annotated[int, Field(ge=0, le=MAX_HORIZON_DAYS)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Cost = Annotated[float, Field(ge=0, le=MAX_UNIT_COST)]


class ActionOption(Schema):
    site: SitePath
    action: ActionKind
    limit: int = Field(ge=1, le=MAX_LIMIT, description="Units on one day.")
    lead_days: int = Field(ge=0, le=MAX_LEAD_DAYS, description="The notice that it needs.")
    unit_cost: Cost
    target: SitePath | None = Field(default=None, description="The lender or the receiver.")
    stay_nights: Nights | None = Field(default=None, description="By default, from the data.")

    def to_option(self) -> Option:
        return Option(**self.model_dump())


class Action(Schema):
    kind: ActionKind
    site: SitePath
    target: SitePath | None = Field(default=None, description="The lender or the receiver.")
    first_day: Day
    last_day: Day
    amount: int = Field(ge=0, le=MAX_LIMIT, description="Beds or patients, on each of its days.")
    delay_days: DelayDays | None = Field(default=None, description="For moved electives.")
    stay_nights: Nights | None = None

    @classmethod
    def from_change(cls, change: Change) -> Action:
        fields = change._asdict() | {"first_day": change.start, "last_day": change.end}
        return cls.model_validate({name: fields[name] for name in Action.model_fields})

    def to_change(self) -> Change:
        period = (self.first_day, self.last_day)
        return Change(self.kind, self.site, self.amount, *period, self.stay_nights)._replace(
            target=self.target, delay_days=self.delay_days
        )


class PlannedAction(Action):
    """An action in a reply. It can be sent back as it is: the fields below are then ignored."""

    cost: float | None = Field(default=None, description="Null if no recorded option covers it.")
    moved_to: date | None = Field(default=None, description="The new day of moved electives.")
    decide_by: date | None = None
    description: str | None = None
    warning: str | None = Field(default=None, description="How it departs from the option.")

    @classmethod
    def from_details(cls, change: Change, **details: object) -> PlannedAction:
        action = Action.from_change(change)
        moved_to = action.delay_days and action.first_day + timedelta(action.delay_days)
        return cls.model_validate(action.model_dump() | details | {"moved_to": moved_to})


class PlanScope(Schema):
    site: SitePath | None = Field(
        default=None, description="By default, the worst unit's hospital."
    )
    days: PlanDays = Field(default=DEFAULT_HORIZON_DAYS, description="Days past today.")
    max_probability: Probability = Field(default=0.1, description="That any affected pool fills.")
    cohort: Name | None = None

    def to_request(self) -> PlanRequest:
        return PlanRequest(self.site, self.days, self.max_probability, self.cohort)


class PlanOutcome(BaseModel):
    probability: float = Field(description="That any affected pool fills on any day.")
    patient_days_short: float = Field(description="Expected patient-days without a bed.")


def to_changes(actions: list[Action] | list[PlannedAction]) -> list[Change]:
    """An action with an amount of 0 is left out."""
    return [action.to_change() for action in actions if action.amount]
