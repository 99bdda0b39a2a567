"""The admin's pages for users, tokens and the audit log."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response
from sqlalchemy import Connection

from app.core.errors import InputError
from app.core.roles import Role
from app.services.accounts import tokens, users
from app.services.accounts.audit import list_audit_entries
from app.services.accounts.registry import get_account
from app.store.auth.accounts import USER_KINDS, list_accounts
from app.store.sites.sites import read_sites
from app.web.dependencies import Admin, Config, Db
from app.web.fields import Day, Id, Name, SitePath
from app.web.rendering import build_redirect, render_page
from app.web.responses import Offset, Pagination
from app.web.schemas.accounts import (
    MAX_SITES,
    Access,
    InvitedUser,
    IssuedToken,
    NewAccount,
)
from app.web.views.invitations import build_invitation

AUDIT_PAGE_SIZE = 100

router = APIRouter(prefix="/admin")


async def _parse_access_form(
    role: Annotated[Role, Form()],
    every_site: Annotated[bool, Form()] = False,
    sites: Annotated[list[SitePath] | None, Form(max_length=MAX_SITES)] = None,
) -> Access:
    if not (every_site or sites):
        raise InputError("Choose at least one site.")
    return Access(role=role, sites=None if every_site else sites)


AccessForm = Annotated[Access, Depends(_parse_access_form)]


async def _parse_account_form(name: Annotated[Name, Form()], access: AccessForm) -> NewAccount:
    return NewAccount(name=name, role=access.role, sites=access.sites)


NewAccountForm = Annotated[NewAccount, Depends(_parse_account_form)]


@router.get("/users")
def render_users_page(request: Request, db: Db, principal: Admin) -> Response:
    return _render_user_list(request, db)


@router.post("/users")
def add_user(request: Request, form: NewAccountForm, db: Db, principal: Admin) -> Response:
    user, link_secret = users.create_user(db, principal, form.name, form.role, form.sites)
    return _render_user_list(request, db, build_invitation(request, user, link_secret))


@router.get("/users/{id}")
def render_user_page(request: Request, id: Id, db: Db, principal: Admin) -> Response:
    user = get_account(db, id, *USER_KINDS)
    return render_page(request, "admin/user.html", user=user, sites=read_sites(db))


@router.post("/users/{id}")
def change_user(request: Request, id: Id, access: AccessForm, db: Db, principal: Admin) -> Response:
    user = users.set_user_access(db, principal, id, access.role, access.sites)
    return build_redirect(request, "/admin/users", f"{user.name}'s access is changed.")


@router.post("/users/{id}/password-link")
def reset_password(request: Request, id: Id, db: Db, principal: Admin) -> Response:
    return _render_user_list(
        request, db, build_invitation(request, *users.reset_password(db, principal, id))
    )


@router.post("/users/{id}/remove")
def remove_user(request: Request, id: Id, db: Db, principal: Admin) -> Response:
    users.delete_user(db, principal, id)
    return build_redirect(request, "/admin/users", "The user is removed and signed out.")


@router.get("/tokens")
def render_tokens_page(request: Request, db: Db, principal: Admin) -> Response:
    return _render_token_list(request, db)


@router.post("/tokens")
def add_token(request: Request, form: NewAccountForm, db: Db, principal: Admin) -> Response:
    account, token = tokens.create_token(db, principal, form.name, form.role, form.sites)
    return _render_token_list(request, db, IssuedToken(**account._asdict(), token=token))


@router.post("/tokens/{id}/revoke")
def revoke_token(request: Request, id: Id, db: Db, principal: Admin) -> Response:
    tokens.revoke_token(db, principal, id)
    return build_redirect(request, "/admin/tokens", "The token no longer works.")


@router.get("/audit")
def render_audit_log_page(
    request: Request,
    db: Db,
    principal: Admin,
    settings: Config,
    start: Day | None = None,
    end: Day | None = None,
    offset: Offset = 0,
) -> Response:
    entries, total = list_audit_entries(
        db, principal, settings, start, end, AUDIT_PAGE_SIZE, offset
    )
    page = Pagination(offset, AUDIT_PAGE_SIZE).build_page(entries, total)
    return render_page(request, "admin/audit.html", page=page, start=start, end=end)


def _render_user_list(
    request: Request, db: Connection, invited: InvitedUser | None = None
) -> Response:
    accounts, sites = list_accounts(db, *USER_KINDS), read_sites(db)
    return render_page(request, "admin/users.html", users=accounts, invited=invited, sites=sites)


def _render_token_list(
    request: Request, db: Connection, issued: IssuedToken | None = None
) -> Response:
    accounts, sites = list_accounts(db, "token"), read_sites(db)
    return render_page(request, "admin/tokens.html", tokens=accounts, issued=issued, sites=sites)
