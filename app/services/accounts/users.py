"""Creating, changing and deleting users."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import Connection

from app.core.errors import InputError, NotFoundError
from app.core.roles import Role
from app.services.accounts.principal import Principal
from app.services.accounts.registry import (
    get_account,
    register_account,
    replace_password,
    update_access,
)
from app.store.auth import accounts, credentials
from app.store.auth.accounts import USER_KINDS, Account
from app.store.db.connection import LockName, acquire_transaction_lock


def create_user(
    connection: Connection,
    principal: Principal,
    name: str,
    role: Role,
    sites: Sequence[str] | None,
    password_hash: str | None = None,
) -> tuple[Account, str | None]:
    """Return the user and, if `password_hash` is None, the secret of a one-time link."""
    principal.require_role("admin")
    user = register_account(connection, "user", name, role, sites)
    principal.record_audit(connection, "user.create", user.summary)
    return user, _reset_credentials(connection, user, password_hash)


def set_user_access(
    connection: Connection,
    principal: Principal,
    user_id: int,
    role: Role,
    sites: Sequence[str] | None,
) -> Account:
    principal.require_role("admin")
    _get_password_user(connection, user_id)
    with _protect_last_admin(connection):
        user = update_access(connection, user_id, role, sites)
    principal.record_audit(connection, "user.change", user.summary)
    return user


def reset_password(
    connection: Connection, principal: Principal, user_id: int, password_hash: str | None = None
) -> tuple[Account, str | None]:
    """Return the user and, if `password_hash` is None, the secret of a one-time link."""
    principal.require_role("admin")
    user = _get_password_user(connection, user_id)
    principal.record_audit(connection, "password.reset", user.name)
    if password_hash is None and user.id == principal.account_id:
        # Ending the caller's own session would close the page that shows the link.
        return user, credentials.issue_credential(connection, "password", user.id)
    return user, _reset_credentials(connection, user, password_hash)


def delete_user(connection: Connection, principal: Principal, user_id: int) -> None:
    principal.require_role("admin")
    user = get_account(connection, user_id, *USER_KINDS)
    with _protect_last_admin(connection):
        accounts.remove_account(connection, user_id)
    principal.record_audit(connection, "user.remove", user.summary)


def get_user_by_name(connection: Connection, name: str) -> Account:
    user = accounts.find_account_by_login(connection, accounts.normalize_login(name))
    if user is None:
        raise NotFoundError(f"There is no user named {name}.")
    return user


def _reset_credentials(
    connection: Connection, user: Account, password_hash: str | None
) -> str | None:
    replace_password(connection, user.id, password_hash)
    return None if password_hash else credentials.issue_credential(connection, "password", user.id)


def _get_password_user(connection: Connection, user_id: int) -> Account:
    user = get_account(connection, user_id, *USER_KINDS)
    if user.kind == "single_sign_on":
        raise InputError(f"{user.name}'s password, role and sites come from single sign-on.")
    return user


@contextmanager
def _protect_last_admin(connection: Connection) -> Iterator[None]:
    acquire_transaction_lock(connection, LockName.ACCOUNTS)
    had_admin = accounts.has_admin(connection)
    yield
    if had_admin and not accounts.has_admin(connection):
        raise InputError("This is the only admin. Make another one first.")
