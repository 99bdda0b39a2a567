"""CSRF protection, authentication and rate limiting, applied before the body is read."""

import asyncio
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy.exc import SQLAlchemyError
from starlette.types import ASGIApp, Receive, Scope, Send

from app.core.errors import InputError
from app.services.accounts.sessions import authenticate_secret, is_usage_update_due, record_usage
from app.settings import Settings
from app.store.auth.credentials import Credential
from app.store.db.connection import Database
from app.web.auth import sessions
from app.web.dependencies import SAFE_METHODS, get_client_ip
from app.web.error_handlers import (
    build_error_response,
    get_status_code,
    handle_database_error,
    is_api_request,
)
from app.web.rendering import build_redirect, get_route_path

# First path segments that need no authentication.
PUBLIC_PATHS = ("static", "sign-in", "sign-out", "welcome")
# Never rate-limited: a flood through a proxy must not make the server look dead to that proxy.
PROBE_PATHS = ("healthz", "readyz")


class AccessControlMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings, database: Database) -> None:
        self.app = app
        self.settings = settings
        self.database = database
        self._minute = 0
        self._request_counts: Counter[int | str] = Counter()
        self._pending_digests: set[str] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        rejection = await self._build_rejection(Request(scope)) if scope["type"] == "http" else None
        await (rejection or self.app)(scope, receive, send)

    async def _build_rejection(self, request: Request) -> Response | None:
        try:
            await self._authorize_request(request)
        except HTTPException as error:
            if error.status_code == 401 and not is_api_request(request):
                return _redirect_to_sign_in(request)
            return build_error_response(request, error.status_code, error.detail, error.headers)
        except InputError as error:
            return build_error_response(request, get_status_code(error), str(error))
        except SQLAlchemyError as error:
            return handle_database_error(request, error)
        return None

    async def _authorize_request(self, request: Request) -> None:
        if request.method not in SAFE_METHODS and self._is_cross_origin(request):
            raise HTTPException(403, "This request came from another web site, so it was refused.")
        first_segment = get_route_path(request).removeprefix("/").partition("/")[0]
        if first_segment in PROBE_PATHS:
            return
        if first_segment in PUBLIC_PATHS:
            self._enforce_rate_limit(get_client_ip(request))
            return
        request_credential = sessions.extract_credential(request)
        authenticate = partial(authenticate_secret, self.database, self.settings)
        authenticated = (
            await run_in_threadpool(authenticate, *request_credential)
            if request_credential
            else None
        )
        if not authenticated:
            self._enforce_rate_limit(get_client_ip(request))
            message = "Sign in, or send a valid token as 'Authorization: Bearer TOKEN'."
            if request_credential and request_credential[1] == "session":
                message = "You have been signed out. Sign in again in another tab, then try again."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        principal, credential = authenticated
        request.state.principal = replace(principal, client_ip=get_client_ip(request))
        self._enforce_rate_limit(principal.account_id)
        for site in request.query_params.getlist("site"):
            principal.require_site(site)
        # Background polling must not reset the session's idle timeout.
        is_background_poll = request.method in SAFE_METHODS and (
            is_api_request(request) or "x-background-refresh" in request.headers
        )
        if principal.kind == "token" or not is_background_poll:
            self._schedule_usage_update(credential)

    def _is_cross_origin(self, request: Request) -> bool:
        """Browsers say where a request began, in headers that no page can forge.

        The method is that of https://words.filippo.io/csrf/. Programs send neither header.
        """
        if fetch_site := request.headers.get("sec-fetch-site"):
            return fetch_site not in ("same-origin", "none")
        if origin := request.headers.get("origin"):
            allowed_hosts = (
                request.headers.get("host"),
                urlsplit(self.settings.public_url or "").netloc,
            )
            return (origin.partition("://")[2] or origin) not in allowed_hosts
        return False

    def _enforce_rate_limit(self, client_key: int | str) -> None:
        minute, second = divmod(int(time.monotonic()), 60)
        if minute != self._minute:
            self._minute, self._request_counts = minute, Counter()
        self._request_counts[client_key] += 1
        if self._request_counts[client_key] > (max_requests := self.settings.requests_per_minute):
            message = f"More than {max_requests} requests were sent in a minute. Slow down."
            raise HTTPException(429, message, {"Retry-After": str(60 - second)})

    def _schedule_usage_update(self, credential: Credential) -> None:
        """Update `used_at` in the background, since a long import may hold SQLite's write lock."""
        if is_usage_update_due(credential) and credential.digest not in self._pending_digests:
            self._pending_digests.add(credential.digest)
            loop = asyncio.get_running_loop()
            update_future = loop.run_in_executor(None, record_usage, self.database, credential)
            update_future.add_done_callback(
                lambda _: self._pending_digests.discard(credential.digest)
            )


def _redirect_to_sign_in(request: Request) -> Response:
    query = request.scope["query_string"].decode("latin-1")
    requested_path = get_route_path(request) + (f"?{query}" if query else "")
    should_return = request.method == "GET" and requested_path != "/"
    return build_redirect(request, "/sign-in", next=requested_path if should_return else None)
