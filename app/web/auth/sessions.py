"""Bearer tokens, session cookies and redirects after sign-in."""

import re

from fastapi import Request, Response

from app.settings import Settings
from app.store.auth import credentials
from app.web.rendering import set_cookie


def get_session_cookie_name(settings: Settings) -> str:
    # Cookies ignore ports, and the demo may run beside a real installation.
    return "wardcast_demo" if settings.demo else "wardcast_session"


def extract_credential(request: Request) -> tuple[str, credentials.Purpose] | None:
    """Return the request's bearer token or session cookie, with its purpose."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip(), "token"
    session = request.cookies.get(get_session_cookie_name(request.app.state.settings))
    return (session, "session") if session else None


def set_session_cookie(request: Request, response: Response, secret: str) -> Response:
    set_cookie(request, response, get_session_cookie_name(request.app.state.settings), secret)
    return response


def sanitize_redirect_path(path: str) -> str:
    """Return `path` if it is local and "/" otherwise, to prevent open redirects."""
    return path if re.fullmatch(r"/(?![/\\])[!-~]{0,2000}", path) else "/"
