"""Users and tokens."""

from fastapi import APIRouter, Request

from app.services.accounts import tokens, users
from app.store.auth import accounts
from app.store.auth.accounts import USER_KINDS
from app.web.dependencies import Admin, Db, Viewer
from app.web.fields import Id
from app.web.responses import Page, Paging
from app.web.schemas.accounts import Access, Account, Caller, InvitedUser, IssuedToken, NewAccount
from app.web.views.invitations import build_invitation

router = APIRouter(tags=["Accounts"])


@router.get("/me")
async def who_am_i(principal: Viewer) -> Caller:
    """The role and sites of the token or user that asks."""
    return Caller(name=principal.name, role=principal.role, sites=principal.sites)


@router.get("/users")
def list_users(db: Db, principal: Admin, paging: Paging) -> Page[Account]:
    """Everyone who has a password or has used single sign-on."""
    return paging.build_page(
        [Account(**user._asdict()) for user in accounts.list_accounts(db, *USER_KINDS)]
    )


@router.post("/users", status_code=201)
def create_user(request: Request, body: NewAccount, db: Db, principal: Admin) -> InvitedUser:
    """Add a user, and get the link by which they choose their password."""
    return build_invitation(
        request, *users.create_user(db, principal, body.name, body.role, body.sites)
    )


@router.put("/users/{id}")
def change_user(id: Id, body: Access, db: Db, principal: Admin) -> Account:
    """Set a user's role and sites. It applies to their next request."""
    return Account(**users.set_user_access(db, principal, id, body.role, body.sites)._asdict())


@router.post("/users/{id}/password-link")
def reset_password(request: Request, id: Id, db: Db, principal: Admin) -> InvitedUser:
    """End a user's password and sessions, and get a link by which they choose a new one."""
    return build_invitation(request, *users.reset_password(db, principal, id))


@router.delete("/users/{id}", status_code=204)
def remove_user(id: Id, db: Db, principal: Admin) -> None:
    """Remove a user and end their sessions."""
    users.delete_user(db, principal, id)


@router.get("/tokens")
def list_tokens(db: Db, principal: Admin, paging: Paging) -> Page[Account]:
    """Every token, without its secret."""
    return paging.build_page(
        [Account(**account._asdict()) for account in accounts.list_accounts(db, "token")]
    )


@router.post("/tokens", status_code=201)
def create_token(body: NewAccount, db: Db, principal: Admin) -> IssuedToken:
    """Make a token for a program."""
    account, token = tokens.create_token(db, principal, body.name, body.role, body.sites)
    return IssuedToken(**account._asdict(), token=token)


@router.delete("/tokens/{id}", status_code=204)
def revoke_token(id: Id, db: Db, principal: Admin) -> None:
    """Stop a token working, at once."""
    tokens.revoke_token(db, principal, id)
