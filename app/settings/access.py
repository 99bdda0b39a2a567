"""Settings for authentication, proxies and the public URL."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field, SecretStr, model_validator

from app.core.roles import Role

LOOPBACK_HOSTS = ("127.0.0.1", "::1", "localhost")


def _validate_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
        raise ValueError("Give a full address, such as https://apps.example.org/wardcast.")
    return url


def _validate_issuer_url(url: str) -> str:
    parts = urlsplit(_validate_url(url))
    if parts.scheme != "https" and parts.hostname not in LOOPBACK_HOSTS:
        raise ValueError("The provider's address must begin with https://.")
    return url


class AccessSettings(BaseModel):
    public_url: (
        Annotated[str, AfterValidator(_validate_url), AfterValidator(lambda url: url.rstrip("/"))]
        | None
    ) = Field(
        None,
        description="The address that people type, with any path prefix: "
        "`https://apps.example.org/wardcast`. Links in emails use it too.",
    )
    trusted_proxies: str = Field(
        "127.0.0.1,::1",
        description="Addresses or networks, separated by commas, whose `X-Forwarded-For` and "
        "`X-Forwarded-Proto` are believed.",
    )
    idle_minutes: int = Field(
        30, ge=2, le=720, description="Minutes without opening a page until a user is signed out."
    )
    requests_per_minute: int = Field(
        3000, ge=1, description="The most that one user or token may ask of one server."
    )
    oidc_issuer: Annotated[str, AfterValidator(_validate_issuer_url)] | None = Field(
        None,
        description="The OpenID Connect provider's issuer. Setting it turns single sign-on on.",
    )
    oidc_client_id: str | None = Field(None, description="Wardcast's client ID at the provider.")
    oidc_client_secret: SecretStr | None = Field(None, description="That client's secret.")
    oidc_scopes: str = Field("openid profile email", description="The scopes to ask for.")
    oidc_groups_claim: str = Field("groups", description="The ID token's claim that lists groups.")
    oidc_roles: dict[str, Role] = Field(
        {}, description='The role that each group gives, as JSON: `{"bed-office": "planner"}`.'
    )
    oidc_sites: dict[str, list[str]] = Field(
        {}, description='The sites that a group is limited to: `{"bed-office": ["North"]}`.'
    )
    demo: bool = Field(False, description="Set by `wardcast demo`: labels the data as simulated.")

    @model_validator(mode="after")
    def _validate_single_sign_on(self) -> Self:
        required_values = (
            self.oidc_client_id,
            self.oidc_client_secret,
            self.oidc_roles,
            self.public_url,
        )
        if self.oidc_issuer and not all(required_values):
            raise ValueError(
                "Single sign-on also needs WARDCAST_OIDC_CLIENT_ID, WARDCAST_OIDC_CLIENT_SECRET, "
                "WARDCAST_OIDC_ROLES and WARDCAST_PUBLIC_URL."
            )
        if any(self.oidc_roles.get(group, "admin") == "admin" for group in self.oidc_sites):
            raise ValueError(
                "Each group in WARDCAST_OIDC_SITES must be a viewer or planner group of "
                "WARDCAST_OIDC_ROLES."
            )
        return self

    @property
    def path_prefix(self) -> str:
        return urlsplit(self.public_url or "").path
