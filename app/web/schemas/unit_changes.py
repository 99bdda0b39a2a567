"""The request model for unit changes."""

from pydantic import Field

from app.services.planning.unit_changes import UnitChangeKind, UnitChangeRequest
from app.web.fields import Day, Name, Schema, SitePath
from app.web.schemas.capacity import Beds


class NewUnitChange(Schema):
    kind: UnitChangeKind = Field(
        description="`break` marks a day from which the site counts something different."
    )
    site: SitePath = Field(description="For `open`, a new path or a closed site's.")
    day: Day | None = Field(default=None, description="When it takes effect; by default, today.")
    name: Name | None = Field(
        default=None, description="The new name, or that of the unit split off."
    )
    target: SitePath | None = Field(
        default=None, description="The site to move under or merge into."
    )
    staffed_beds: Beds | None = Field(default=None, description="Of the unit opened or split off.")

    def to_request(self) -> UnitChangeRequest:
        return UnitChangeRequest(
            self.kind, self.site, self.day, self.name, self.target, self.staffed_beds
        )
