"""The types of sources' settings. The admin's form picks a control for each."""

from datetime import date, timedelta
from typing import Annotated

import httpx
from pydantic import AfterValidator, Field, SecretStr

from app.core.series_key import SITE_SEPARATOR
from app.sources.http.policy import is_secure_url

DEFAULT_HISTORY = timedelta(days=3 * 365)


def _validate_url(address: str) -> str:
    try:
        url = httpx.URL(address)
    except httpx.InvalidURL:
        raise ValueError("That is not a web address") from None
    if not is_secure_url(url):
        raise ValueError("The address must start with https://")
    if url.userinfo or url.query or url.fragment:
        raise ValueError("Leave any password and everything from ? or # on out of the address")
    return address


def _validate_site_path(path: str) -> str:
    if not all(name.strip() for name in path.split(SITE_SEPARATOR)):
        raise ValueError("A site's name cannot be empty")
    return path


def _to_lowercase(text: str) -> str:
    return text.lower()


Line = Annotated[str, Field(min_length=1, max_length=400, pattern=r"^[^\x00-\x1f\x7f]*$")]
LongText = Annotated[
    str,
    Field(max_length=50_000, pattern=r"^[^\x00]*$", json_schema_extra={"multiline": True}),
]
Url = Annotated[Line, AfterValidator(_validate_url)]
"""Changing one makes the admin enter the credentials again."""
Secret = Annotated[SecretStr, Field(min_length=1, max_length=10_000)]
"""Encrypted at rest or read from the environment, and never shown again."""
LongSecret = Annotated[Secret, Field(json_schema_extra={"multiline": True})]
SiteName = Annotated[
    Line,
    AfterValidator(_validate_site_path),
    Field(title="Site", description="The site it belongs to. It also serves the sites below."),
]
Cohort = Annotated[
    Line,
    AfterValidator(_to_lowercase),
    Field(description="Which patients it bears on: all, covid, flu, rsv, pertussis or another."),
]
Hourly = Annotated[
    bool, Field(title="Pull every hour, for data that is not ready by the nightly run")
]
PullMinutes = Annotated[
    int | None,
    Field(
        ge=2, le=1440, title="Minutes between pulls", description="Such as 5, for the Today page."
    ),
]
FirstDay = Annotated[
    date,
    Field(
        default_factory=lambda: date.today() - DEFAULT_HISTORY,  # noqa: DTZ011 (any zone's day will do)
        ge=date(2004, 1, 1),
        le=date(2200, 1, 1),
        title="History from",
    ),
]


def reveal_secrets(**secrets: SecretStr | None) -> dict[str, str]:
    """Headers or parameters for those of the secrets that are set."""
    return {name: secret.get_secret_value() for name, secret in secrets.items() if secret}
