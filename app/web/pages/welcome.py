"""The routes that redeem one-time links."""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response

from app.services.accounts.one_time_links import (
    INVALID_LINK_MESSAGE,
    redeem_demo_link,
    redeem_password_link,
)
from app.services.accounts.passwords import MIN_LENGTH
from app.services.accounts.sessions import authenticate_secret
from app.store.auth import accounts, credentials
from app.web.auth.sessions import extract_credential, set_session_cookie
from app.web.dependencies import Config, Store, get_client_ip
from app.web.rendering import build_redirect, render_page

router = APIRouter()


@router.get("/welcome/{secret}")
def open_one_time_link(
    request: Request, secret: str, database: Store, settings: Config
) -> Response:
    """GET consumes only the demo link, since mail scanners also fetch links."""
    with database.read() as connection:
        link = credentials.find_credential(connection, secret, "demo", "password", "first_admin")
        user = link and link.account_id and accounts.find_account(connection, link.account_id)
    if link is None:
        request_credential = extract_credential(request)
        if request_credential and authenticate_secret(database, settings, *request_credential):
            return build_redirect(request, "/")
        raise HTTPException(404, INVALID_LINK_MESSAGE)
    if user and link.purpose == "demo":
        session_secret = redeem_demo_link(database, secret, user, get_client_ip(request))
        return set_session_cookie(request, build_redirect(request, "/"), session_secret)
    return render_page(request, "welcome.html", user=user, min_length=MIN_LENGTH)


@router.post("/welcome/{secret}")
def choose_password(
    request: Request,
    secret: str,
    database: Store,
    password: Annotated[str, Form()],
    again: Annotated[str, Form()],
    name: Annotated[str, Form()] = "",
) -> Response:
    session_secret, purpose = redeem_password_link(
        database, secret, name, password, again, get_client_ip(request)
    )
    response = build_redirect(request, "/admin/upload" if purpose == "first_admin" else "/")
    return set_session_cookie(request, response, session_secret)
