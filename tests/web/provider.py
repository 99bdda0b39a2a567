"""A small OpenID Connect provider that checks what a real one would."""

import base64
import hashlib
import secrets
import time
from urllib.parse import unquote_plus, urlencode

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import RedirectResponse
from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey

CLIENT_ID, CLIENT_SECRET = "wardcast", "s3cret:with+signs"
KEY = RSAKey.generate_key(2048, {"kid": "one"})


class FakeOidcProvider(FastAPI):
    """Signs in whoever `claims` describes. Tests change `claims`, `key` and `algorithm`."""

    def __init__(self):
        super().__init__()
        self.claims, self.key, self.algorithm = {}, KEY, "RS256"
        self._grants, self.userinfo = {}, {}
        self.get("/userinfo")(self.get_userinfo)
        self.get("/.well-known/openid-configuration")(self.get_configuration)
        self.get("/keys")(lambda: KeySet([KEY]).as_dict(private=False))
        self.get("/authorize")(self.handle_authorization)
        self.post("/token")(self.issue_token)

    def get_configuration(self, request: Request):
        issuer = str(request.base_url).rstrip("/")
        return {
            "issuer": issuer,
            "authorization_endpoint": f"{issuer}/authorize?tenant=1",
            "token_endpoint": f"{issuer}/token",
            "jwks_uri": f"{issuer}/keys",
            "userinfo_endpoint": f"{issuer}/userinfo",
        }

    def get_userinfo(self, request: Request):
        assert request.headers["authorization"] == "Bearer access"
        return {"sub": self.claims["sub"]} | self.userinfo

    def handle_authorization(self, request: Request, tenant: int):
        authorization_request, code = request.query_params, secrets.token_hex()
        assert (
            authorization_request["response_type"],
            authorization_request["code_challenge_method"],
        ) == ("code", "S256")
        assert "openid" in authorization_request["scope"].split()
        self._grants[code] = authorization_request
        callback_query = urlencode({"code": code, "state": authorization_request["state"]})
        return RedirectResponse(f"{authorization_request['redirect_uri']}?{callback_query}", 302)

    async def issue_token(self, request: Request):
        form = await request.form()
        login = base64.b64decode(request.headers["authorization"].removeprefix("Basic ")).decode()
        authorization_request = self._grants.pop(form["code"], None)
        code_challenge = base64.urlsafe_b64encode(
            hashlib.sha256(form["code_verifier"].encode()).digest()
        )
        if not (
            authorization_request
            and list(map(unquote_plus, login.split(":"))) == [CLIENT_ID, CLIENT_SECRET]
            and form["redirect_uri"] == authorization_request["redirect_uri"]
            and code_challenge.rstrip(b"=").decode() == authorization_request["code_challenge"]
        ):
            raise HTTPException(400, "invalid_grant")
        claims = {
            "iss": self.get_configuration(request)["issuer"],
            "aud": CLIENT_ID,
            "iat": int(time.time()),
            "exp": int(time.time()) + 300,
            "nonce": authorization_request["nonce"],
        }
        signed = jwt.encode({"alg": self.algorithm, "kid": "one"}, claims | self.claims, self.key)
        return {"id_token": signed, "access_token": "access", "token_type": "Bearer"}
