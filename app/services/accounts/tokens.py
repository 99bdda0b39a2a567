"""Creating and revoking API tokens."""

from collections.abc import Sequence

from sqlalchemy import Connection

from app.core.roles import Role
from app.services.accounts.principal import Principal
from app.services.accounts.registry import (
    get_account,
    register_account,
)
from app.store.auth import accounts, credentials
from app.store.auth.accounts import Account


def create_token(
    connection: Connection, principal: Principal, name: str, role: Role, sites: Sequence[str] | None
) -> tuple[Account, str]:
    """Return the token's account and its secret, which is stored only as a digest."""
    principal.require_role("admin")
    account = register_account(connection, "token", name, role, sites)
    principal.record_audit(connection, "token.create", account.summary)
    return account, credentials.issue_credential(connection, "token", account.id)


def revoke_token(connection: Connection, principal: Principal, token_id: int) -> None:
    principal.require_role("admin")
    account = get_account(connection, token_id, "token")
    principal.record_audit(connection, "token.revoke", account.summary)
    accounts.remove_account(connection, token_id)
