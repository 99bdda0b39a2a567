"""OpenID Connect: the authorisation code flow with PKCE, and groups turned into access."""

import hmac
import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from fastapi import HTTPException
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from app.core.roles import ROLES, Role
from app.settings import Settings

CALLBACK_PATH = "/sign-in/callback"
SIGNATURE_ALGORITHMS = [
    "RS256",
    "RS384",
    "RS512",
    "PS256",
    "PS384",
    "PS512",
    "ES256",
    "ES384",
    "ES512",
]
CLOCK_SKEW_SECONDS = 60

log = logging.getLogger(__name__)


class Identity(NamedTuple):
    login: str
    """Never a name or an email address, which a provider may let people change."""
    name: str
    groups: list[str] | None
    """None if the provider sent no groups claim, which says nothing about membership."""
    has_group_overage: bool
    """Whether the token points to the groups instead, as Entra ID's does above 200 groups."""


class AuthorizationFlow(NamedTuple):
    """One sign-in. Its state, nonce and verifier derive from `secret`, which a cookie stores."""

    settings: Settings
    secret: str

    def derive_value(self, purpose: str) -> str:
        message = f"oidc {purpose} {self.secret}".encode()
        return hmac.new(self.settings.get_secret_key(), message, "sha256").hexdigest()

    def build_authorization_url(self) -> str:
        with _open_provider_client() as client:
            endpoint = httpx.URL(self._fetch_provider_metadata(client)["authorization_endpoint"])
        query = {
            "response_type": "code",
            "client_id": self.settings.oidc_client_id,
            "redirect_uri": f"{self.settings.public_url}{CALLBACK_PATH}",
            "scope": self.settings.oidc_scopes,
            "state": self.derive_value("state"),
            "nonce": self.derive_value("nonce"),
            "code_challenge": create_s256_code_challenge(self.derive_value("verifier")),
            "code_challenge_method": "S256",
        }
        return str(endpoint.copy_merge_params(query))

    def fetch_identity(self, code: str) -> Identity:
        with _open_provider_client() as client:
            provider = self._fetch_provider_metadata(client)
            tokens = self._exchange_code(client, provider, code)
            keys = KeySet.import_key_set(client.get(provider["jwks_uri"]).raise_for_status().json())
            token = jwt.decode(tokens["id_token"], keys, algorithms=SIGNATURE_ALGORITHMS)
            client_id = self.settings.oidc_client_id
            assert client_id
            claims = CodeIDToken(
                token.claims,
                token.header,
                {"iss": {"value": provider["issuer"]}, "aud": {"value": client_id}},
                {"nonce": self.derive_value("nonce"), "client_id": client_id},
            )
            claims.validate(leeway=CLOCK_SKEW_SECONDS)
            groups_claim = self.settings.oidc_groups_claim
            has_group_overage = (
                groups_claim in claims.get("_claim_names", {}) or "hasgroups" in claims
            )
            if (
                groups_claim not in claims
                and not has_group_overage
                and "userinfo_endpoint" in provider
            ):
                # A thin ID token, such as Okta's, leaves the profile and groups to this endpoint.
                userinfo = _fetch_userinfo(client, provider, tokens["access_token"], claims["sub"])
                claims.update(userinfo | claims)
        name = claims.get("preferred_username") or claims.get("email") or claims["sub"]
        groups = claims.get(groups_claim)
        if groups is not None:
            groups = list(map(str, groups)) if isinstance(groups, list) else [str(groups)]
        return Identity(
            f"oidc {claims['iss']} {claims['sub']}",
            str(name)[:200],
            groups,
            has_group_overage,
        )

    def _fetch_provider_metadata(self, client: httpx.Client) -> dict[str, Any]:
        issuer = str(self.settings.oidc_issuer).rstrip("/")
        response = client.get(f"{issuer}/.well-known/openid-configuration")
        provider = response.raise_for_status().json()
        if provider["issuer"].rstrip("/") != issuer:
            raise ValueError("the provider names another issuer than WARDCAST_OIDC_ISSUER")
        return provider

    def _exchange_code(
        self, client: httpx.Client, provider: dict[str, Any], code: str
    ) -> dict[str, Any]:
        client_id, secret = self.settings.oidc_client_id, self.settings.oidc_client_secret
        assert client_id and secret
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": f"{self.settings.public_url}{CALLBACK_PATH}",
            "code_verifier": self.derive_value("verifier"),
        }
        # RFC 6749, section 2.3.1: every provider takes Basic, with both parts form-encoded.
        basic_auth = (quote(client_id, safe=""), quote(secret.get_secret_value(), safe=""))
        return (
            client.post(provider["token_endpoint"], data=form, auth=basic_auth)
            .raise_for_status()
            .json()
        )


def _fetch_userinfo(
    client: httpx.Client, provider: dict[str, Any], access_token: str, subject: str
) -> dict[str, Any]:
    headers = {"Authorization": f"Bearer {access_token}"}
    userinfo = client.get(provider["userinfo_endpoint"], headers=headers).raise_for_status().json()
    # OpenID Connect Core, section 5.3.2.
    if userinfo["sub"] != subject:
        raise ValueError("the userinfo response has another sub than the ID token")
    return userinfo


def resolve_access(settings: Settings, groups: list[str]) -> tuple[Role, list[str] | None] | None:
    """The highest role that the groups give, at the sites of those groups that give it."""
    roles = {group: settings.oidc_roles[group] for group in groups if group in settings.oidc_roles}
    if not roles:
        return None
    role = max(roles.values(), key=ROLES.index)
    granting_groups = [group for group in roles if roles[group] == role]
    if any(group not in settings.oidc_sites for group in granting_groups):
        return role, None
    return role, [site for group in granting_groups for site in settings.oidc_sites[group]]


@contextmanager
def _open_provider_client() -> Iterator[httpx.Client]:
    try:
        # The system's trust store is where a hospital keeps its own certificate authority.
        with httpx.Client(timeout=10, verify=ssl.create_default_context()) as client:
            yield client
    except (httpx.HTTPError, JoseError, ValueError, KeyError, TypeError) as error:
        log.warning("Single sign-on failed: %s: %s", type(error).__name__, error)
        raise HTTPException(
            502, "Single sign-on did not work. Try again; the server's log has the cause."
        ) from None
