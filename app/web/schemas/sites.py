"""Request and response models for sites."""

from datetime import date, time
from typing import Annotated

from pydantic import BaseModel, Field

from app.settings import Settings
from app.store.sites.sites import Site
from app.web.fields import Name, Schema, SitePath

ClockTime = Annotated[str, Field(pattern=r"^([01][0-9]|2[0-3]):[0-5][0-9]$")]


class SiteSettings(Schema):
    """What is left out follows the site above."""

    site: SitePath
    timezone: Name | None = Field(None, description="Such as `America/New_York`.")
    census_time: ClockTime | None = Field(
        None, description="`00:00` is the midnight ending the day."
    )
    country: Name | None = Field(None, description="Whose holidays apply: `US`, `GB-ENG`.")


class SiteSummary(BaseModel):
    site: str
    timezone: str
    census_time: str
    country: str | None
    opened_on: date | None
    closed_on: date | None

    @classmethod
    def from_site(cls, site: Site, settings: Settings) -> SiteSummary:
        return cls(
            site=site.path,
            timezone=site.timezone or settings.timezone,
            census_time=f"{site.census_time or time():%H:%M}",
            country=site.country or settings.country,
            opened_on=site.opened_on,
            closed_on=site.closed_on,
        )
