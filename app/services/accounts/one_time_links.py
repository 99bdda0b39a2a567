"""One-time links: for the first admin, for the demo, and for choosing a password."""

from sqlalchemy import Connection

from app.core.errors import InputError, NotFoundError
from app.services.accounts.passwords import hash_password
from app.services.accounts.registry import register_account, replace_password
from app.services.accounts.sessions import create_session
from app.settings import Settings
from app.store.auth import accounts, audit_log, credentials
from app.store.auth.accounts import Account
from app.store.auth.credentials import Credential, Purpose
from app.store.db.connection import Database, LockName, acquire_transaction_lock

DEMO_USER = "Demo"
INVALID_LINK_MESSAGE = (
    "This link has been used or has expired. Sign in, or ask an admin for a new one."
)


def create_startup_link(settings: Settings, database: Database, base_url: str) -> str | None:
    """Return the one-time link to print at startup, or None if an admin can already sign in."""
    with database.write() as connection:
        if settings.demo:
            user = accounts.find_account_by_login(
                connection, accounts.normalize_login(DEMO_USER)
            ) or register_account(connection, "user", DEMO_USER, "admin")
            secret = credentials.issue_credential(connection, "demo", user.id)
        elif accounts.has_admin(connection) or _provider_has_admins(settings):
            return None
        else:
            secret = credentials.issue_credential(connection, "first_admin", None)
    return build_link_url(settings, base_url, secret)


def redeem_demo_link(database: Database, secret: str, user: Account, client_ip: str) -> str:
    """Revoke `secret`, the demo link of `user`, and return a new session's secret."""
    with database.write() as connection:
        if not credentials.revoke_credential(connection, secret):
            raise NotFoundError(INVALID_LINK_MESSAGE)
        return create_session(connection, user, "demo link", client_ip)


def redeem_password_link(
    database: Database, secret: str, name: str, password: str, confirmation: str, client_ip: str
) -> tuple[str, Purpose]:
    """Set the password and return a new session's secret and the link's purpose.

    `name` is used only by a `first_admin` link, which creates the account.
    """
    with database.read() as connection:
        _get_password_link(connection, secret)
    if password != confirmation:
        raise InputError("The two passwords differ.")
    password_hash = hash_password(password)
    with database.write() as connection:
        acquire_transaction_lock(connection, LockName.ACCOUNTS)
        link = _get_password_link(connection, secret)
        credentials.revoke_account_credentials(connection, link.account_id)
        user = link.account_id and accounts.find_account(connection, link.account_id)
        if not user:
            user = register_account(connection, "user", name, "admin")
            audit_log.insert_entry(connection, user.name, "user.create", "first admin", client_ip)
        replace_password(connection, user.id, password_hash)
        audit_log.insert_entry(connection, user.name, "password.set", "", client_ip)
        return create_session(connection, user, "one-time link", client_ip), link.purpose


def _get_password_link(connection: Connection, secret: str) -> Credential:
    link = credentials.find_credential(connection, secret, "password", "first_admin")
    if link is None or (link.purpose == "first_admin" and accounts.has_admin(connection)):
        raise NotFoundError(INVALID_LINK_MESSAGE)
    return link


def _provider_has_admins(settings: Settings) -> bool:
    return bool(settings.oidc_issuer) and "admin" in settings.oidc_roles.values()


def build_link_url(settings: Settings, base_url: str, secret: str) -> str:
    return f"{settings.public_url or base_url.rstrip('/')}/welcome/{secret}"
