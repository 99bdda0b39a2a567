"""The public sources that match a hospital's location. Nothing is contacted to find them."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from app.sources.fields import Line
from app.sources.states import STATES, County, State
from app.sources.topics import TOPICS

CLAIMS = ["claims_outpatient_ov_pct_claims_covid", "claims_outpatient_ov_pct_claims_flu"]


class Location(BaseModel):
    site: Line
    country: Annotated[str, Field(pattern=r"^[A-Za-z]{2}$")] = "US"
    state: State | None = None
    county: County = None
    market: Annotated[str, Field(pattern=r"^[0-9]{3}$")] | None = Field(
        None, description="The media market's number, such as 517."
    )
    latitude: float | None = Field(None, ge=-90, le=90)
    longitude: float | None = Field(None, ge=-180, le=180)


class Suggestion(BaseModel):
    name: str
    kind: str
    settings: dict[str, Any] = Field(description="Those that follow from the location.")


def build_suggestions(location: Location) -> list[Suggestion]:
    suggestions = []

    def add_suggestion(name: str, kind: str, **settings: Any) -> None:
        defined_settings = {
            setting: value for setting, value in settings.items() if value is not None
        }
        site = {"site": location.site}
        suggestions.append(
            Suggestion(
                name=f"{name}, for {location.site}", kind=kind, settings=site | defined_settings
            )
        )

    region = location.country.upper()
    if region == "US" and location.state:
        state, county = location.state, location.county
        region = "-".join(filter(None, (region, state, location.market)))
        area = f"county {county}" if county else STATES[state]
        add_suggestion(f"Admissions in {STATES[state]}", "cdc-hospitals", state=state)
        add_suggestion(f"Emergency visits in {area}", "cdc-emergency", state=state, county=county)
        add_suggestion(f"Wastewater in {area}", "cdc-wastewater", state=state, county=county)
        add_suggestion(
            f"Doctors' visits in {STATES[state]}",
            "delphi",
            dataset="claims_outpatient",
            signals=CLAIMS,
            geo_value=state.lower(),
        )
    for name, topic in TOPICS.items():
        add_suggestion(
            f"{topic.title} searches in {region}", "google-trends", region=region, topic=name
        )
    add_suggestion("Flu articles read", "wikipedia", topic="flu")
    add_suggestion(
        "Weather", "open-meteo", latitude=location.latitude, longitude=location.longitude
    )
    return suggestions
