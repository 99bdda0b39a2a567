"""Signing in with a password, signing out, and one's own account."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from app.services.accounts import sessions
from app.services.accounts.passwords import MIN_LENGTH
from app.web.auth.sessions import (
    get_session_cookie_name,
    sanitize_redirect_path,
    set_session_cookie,
)
from app.web.dependencies import Config, Store, Viewer, get_client_ip
from app.web.fields import Name
from app.web.rendering import build_redirect, render_page, set_cookie

router = APIRouter()


@router.get("/sign-in")
def render_sign_in_page(request: Request, settings: Config, next: str = "/") -> Response:
    return render_page(
        request, "sign_in.html", next=next, single_sign_on=bool(settings.oidc_issuer)
    )


@router.post("/sign-in")
def sign_in(
    request: Request,
    database: Store,
    settings: Config,
    name: Annotated[Name, Form()],
    password: Annotated[str, Form()],
    next: Annotated[str, Form()] = "/",
) -> Response:
    secret = sessions.sign_in_with_password(
        database, settings, name, password, get_client_ip(request)
    )
    return set_session_cookie(
        request, build_redirect(request, sanitize_redirect_path(next)), secret
    )


@router.post("/sign-out")
def sign_out(request: Request, database: Store, settings: Config) -> Response:
    secret = request.cookies.get(get_session_cookie_name(settings), "")
    sessions.end_session(database, settings, secret, get_client_ip(request))
    response = build_redirect(request, "/sign-in", "You are signed out.")
    set_cookie(request, response, get_session_cookie_name(settings), "", max_age=0)
    return response


@router.get("/account")
def render_account_page(request: Request, principal: Viewer, settings: Config) -> Response:
    return render_page(request, "account.html", min_length=MIN_LENGTH, idle=settings.idle_minutes)


@router.post("/account/password")
def change_password(
    request: Request,
    principal: Viewer,
    database: Store,
    settings: Config,
    current: Annotated[str, Form()],
    password: Annotated[str, Form()],
    again: Annotated[str, Form()],
) -> Response:
    secret = sessions.change_password(database, principal, settings, current, password, again)
    return set_session_cookie(
        request, build_redirect(request, "/account", "Your password is changed."), secret
    )
