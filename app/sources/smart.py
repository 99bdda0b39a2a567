"""SMART Backend Services: signing in to a FHIR server with a private key."""

import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field

from app.sources.errors import SourceError
from app.sources.http.client import HttpClient
from app.sources.http.policy import Credentials

ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
# The standard allows five minutes; the rest is for a server whose clock is behind.
ASSERTION_SECONDS = 240
RENEW_EARLY_SECONDS = 30


@dataclass
class SmartClient:
    http_client: HttpClient
    base_url: str
    client_id: str
    key_id: str
    private_key: str = field(repr=False)
    scope: str
    _token: str = field(default="", repr=False)
    _token_url: str = ""
    _token_expires_at: float = 0

    def get_credentials(self) -> Credentials:
        """Renew the token if it has expired. Call for each request: exports outlast tokens."""
        if not self._token or time.monotonic() >= self._token_expires_at:
            self._request_token()
        return Credentials(self.base_url, {"Authorization": f"Bearer {self._token}"})

    def _request_token(self) -> None:
        try:
            if not self._token_url:
                response = self.http_client.get(
                    f"{self.base_url}/.well-known/smart-configuration",
                    headers={"Accept": "application/json"},
                )
                self._token_url = str(response.json()["token_endpoint"])
            form = {
                "grant_type": "client_credentials",
                "scope": self.scope,
                "client_assertion_type": ASSERTION_TYPE,
                "client_assertion": self._build_assertion(),
            }
            grant = self.http_client.post(
                self._token_url, data=form, extract_reason=lambda body: body["error"]
            ).json()
            self._token = str(grant["access_token"])
            lifetime = float(grant.get("expires_in", 0))
        except SourceError:
            raise
        except LookupError, TypeError, ValueError:
            raise SourceError("The server does not offer SMART backend sign-in.") from None
        self._token_expires_at = time.monotonic() + lifetime - RENEW_EARLY_SECONDS

    def _build_assertion(self) -> str:
        # Slow to import, and every source is loaded to draw the admin's list.
        from joserfc import jwk, jwt
        from joserfc.errors import JoseError

        claims = {
            "iss": self.client_id,
            "sub": self.client_id,
            "aud": self._token_url,
            "exp": int(time.time()) + ASSERTION_SECONDS,
            "jti": secrets.token_urlsafe(),
        }
        for algorithm, kind in (("RS384", jwk.RSAKey), ("ES384", jwk.ECKey)):
            with suppress(JoseError, ValueError, TypeError):
                key = kind.import_key(self.private_key)
                return jwt.encode({"alg": algorithm, "kid": self.key_id}, claims, key, [algorithm])
        raise SourceError("The private key must be an RSA or P-384 key in PEM, with no password.")
