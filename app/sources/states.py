"""The places for which CDC publishes."""

from typing import Annotated

from pydantic import AfterValidator, Field

from app.core.errors import InputError

# fmt: off
STATES = {
    "AL": "Alabama", "AK": "Alaska", "AZ": "Arizona", "AR": "Arkansas", "CA": "California",
    "CO": "Colorado", "CT": "Connecticut", "DE": "Delaware", "DC": "District of Columbia",
    "FL": "Florida", "GA": "Georgia", "HI": "Hawaii", "ID": "Idaho", "IL": "Illinois",
    "IN": "Indiana", "IA": "Iowa", "KS": "Kansas", "KY": "Kentucky", "LA": "Louisiana",
    "ME": "Maine", "MD": "Maryland", "MA": "Massachusetts", "MI": "Michigan", "MN": "Minnesota",
    "MS": "Mississippi", "MO": "Missouri", "MT": "Montana", "NE": "Nebraska", "NV": "Nevada",
    "NH": "New Hampshire", "NJ": "New Jersey", "NM": "New Mexico", "NY": "New York",
    "NC": "North Carolina", "ND": "North Dakota", "OH": "Ohio", "OK": "Oklahoma", "OR": "Oregon",
    "PA": "Pennsylvania", "PR": "Puerto Rico", "RI": "Rhode Island", "SC": "South Carolina",
    "SD": "South Dakota", "TN": "Tennessee", "TX": "Texas", "UT": "Utah", "VT": "Vermont",
    "VA": "Virginia", "WA": "Washington", "WV": "West Virginia", "WI": "Wisconsin",
    "WY": "Wyoming",
}
# fmt: on


def parse_state_code(text: str) -> str:
    for code, name in STATES.items():
        if text.strip().casefold() in (code.casefold(), name.casefold()):
            return code
    raise InputError("Name a US state, such as NC or North Carolina.")


def get_statewide_site(code: str) -> str:
    return f"{STATES[code]} (statewide)"


State = Annotated[
    str, AfterValidator(parse_state_code), Field(json_schema_extra={"labels": STATES})
]
County = Annotated[
    Annotated[str, Field(pattern=r"^[0-9]{5}$")] | None,
    Field(description="Its five-digit FIPS code, such as 37119. Blank means the whole state."),
]
