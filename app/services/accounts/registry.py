"""Validation and lookup shared by users and tokens. Callers authorize and audit."""

from collections.abc import Sequence

from sqlalchemy import Connection

from app.core.errors import InputError, NotFoundError
from app.core.roles import Role
from app.store.auth import accounts, credentials
from app.store.auth.accounts import Account, AccountKind
from app.store.db.connection import LockName, acquire_transaction_lock


def register_account(
    connection: Connection,
    kind: AccountKind,
    name: str,
    role: Role,
    sites: Sequence[str] | None = None,
    login: str | None = None,
) -> Account:
    name = " ".join(name.split())
    if not (0 < len(name) <= 200 and name.isprintable()):
        raise InputError("A name needs 1 to 200 characters, and no control characters.")
    acquire_transaction_lock(connection, LockName.ACCOUNTS)
    if kind == "user" and accounts.find_account_by_login(
        connection, accounts.normalize_login(name)
    ):
        raise InputError(f"There is already a user named {name}.")
    _validate_access(role, sites)
    return accounts.create_account(connection, kind, name, role, sites, login)


def update_access(
    connection: Connection, account_id: int, role: Role, sites: Sequence[str] | None
) -> Account:
    _validate_access(role, sites)
    return accounts.set_access(connection, account_id, role, sites)


def get_account(connection: Connection, account_id: int, *kinds: AccountKind) -> Account:
    account = accounts.find_account(connection, account_id)
    if account is None or account.kind not in kinds:
        raise NotFoundError(f"There is no such {kinds[0]}.")
    return account


def replace_password(connection: Connection, account_id: int, password_hash: str | None) -> None:
    """Store `password_hash` and revoke the account's sessions and one-time links."""
    accounts.set_password_hash(connection, account_id, password_hash)
    credentials.revoke_account_credentials(connection, account_id)


def _validate_access(role: Role, sites: Sequence[str] | None) -> None:
    if role == "admin" and sites is not None:
        raise InputError("An admin manages the whole installation and cannot be limited to sites.")
