"""Request models for rosters and agency rates."""

from typing import Annotated

from pydantic import Field

from app.planning.roster import MAX_ROSTERED, RosterEntry
from app.web.fields import Day, Name, Schema, SitePath
from app.web.schemas.action_plans import Cost

Rostered = Annotated[float, Field(ge=0, le=MAX_ROSTERED)]


class RosterShift(Schema):
    date: Day
    site: SitePath
    shift: Name
    rostered: Rostered | None = Field(description="Null clears the shift.")

    def to_entry(self) -> RosterEntry:
        return RosterEntry(self.site, self.date, self.shift, self.rostered)


class AgencyRate(Schema):
    site: SitePath
    shift_cost: Cost | None = Field(
        default=None, description="Of one agency shift; null clears it."
    )
