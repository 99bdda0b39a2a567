"""The OpenID Connect redirect and callback routes."""

import hmac
import secrets
from urllib.parse import quote, unquote

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from app.services.accounts.sessions import reject_missing_groups, sign_in_with_provider
from app.web.auth import oidc
from app.web.auth.sessions import sanitize_redirect_path, set_session_cookie
from app.web.dependencies import Config, Store, get_client_ip
from app.web.rendering import build_redirect, set_cookie

_COOKIE = "wardcast_sign_on"
_COOKIE_MAX_AGE_SECONDS = 600

router = APIRouter()


@router.get("/sign-in/provider")
def redirect_to_provider(request: Request, settings: Config, next: str = "/") -> Response:
    if not settings.oidc_issuer:
        raise HTTPException(404, "Single sign-on is not set up.")
    flow = oidc.AuthorizationFlow(settings, secrets.token_urlsafe())
    response = RedirectResponse(flow.build_authorization_url(), 303)
    cookie_value = f"{flow.secret}.{quote(sanitize_redirect_path(next), safe='')}"
    set_cookie(request, response, _COOKIE, cookie_value, _COOKIE_MAX_AGE_SECONDS)
    return response


@router.get(oidc.CALLBACK_PATH)
def handle_provider_callback(
    request: Request, settings: Config, database: Store, state: str = "", code: str = ""
) -> Response:
    secret, _, next_path = request.cookies.get(_COOKIE, "").partition(".")
    flow = oidc.AuthorizationFlow(settings, secret)
    if not (
        settings.oidc_issuer
        and secret
        and hmac.compare_digest(state.encode(), flow.derive_value("state").encode())
    ):
        raise HTTPException(400, "This sign-in began elsewhere or took too long. Start again.")
    if not code:
        raise HTTPException(403, "Your organisation did not sign you in.")
    identity = flow.fetch_identity(code)
    if identity.groups is None:
        reject_missing_groups(
            database, identity.name, identity.has_group_overage, get_client_ip(request)
        )
    access = oidc.resolve_access(settings, identity.groups)
    session_secret = sign_in_with_provider(
        database, identity.login, identity.name, access, get_client_ip(request)
    )
    response = build_redirect(request, sanitize_redirect_path(unquote(next_path)))
    set_cookie(request, response, _COOKIE, "", max_age=0)
    return set_session_cookie(request, response, session_secret)
