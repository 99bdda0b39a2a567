"""Authentication. Each function that signs a user in returns the new session's secret."""

import hmac
import logging
from datetime import timedelta
from typing import NoReturn

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from app.core.errors import ForbiddenError, InputError
from app.core.roles import Role
from app.services.accounts.passwords import hash_password, verify_password
from app.services.accounts.principal import Principal
from app.services.accounts.registry import (
    register_account,
    replace_password,
    update_access,
)
from app.settings import Settings
from app.store.auth import accounts, audit_log, credentials, login_attempts
from app.store.auth.accounts import Account
from app.store.auth.credentials import Credential, Purpose
from app.store.db.connection import Database, LockName, acquire_transaction_lock
from app.store.db.schema import get_utc_now
from app.store.sites.sites import read_sites, resolve_paths

# The minimum interval between updates of `used_at`, so that reads seldom cause a write.
USAGE_UPDATE_INTERVAL = timedelta(minutes=1)

log = logging.getLogger(__name__)


class LoginRateLimitError(Exception):
    def __init__(self, retry_after_seconds: int) -> None:
        super().__init__(
            f"There were too many wrong passwords. Try again in "
            f"{retry_after_seconds // 60} minutes."
        )
        self.retry_after_seconds = retry_after_seconds


def authenticate_secret(
    database: Database, settings: Settings, secret: str, purpose: Purpose
) -> tuple[Principal, Credential] | None:
    with database.read() as connection:
        credential = credentials.find_credential(connection, secret, purpose)
        if credential is None or credential.account_id is None:
            return None
        idle = get_utc_now() - (credential.used_at or get_utc_now())
        if purpose == "session" and idle > timedelta(minutes=settings.idle_minutes):
            return None
        account = accounts.find_account(connection, credential.account_id)
    return (Principal.from_account(account), credential) if account else None


def is_usage_update_due(credential: Credential) -> bool:
    return credential.used_at is None or get_utc_now() - credential.used_at > USAGE_UPDATE_INTERVAL


def record_usage(database: Database, credential: Credential) -> None:
    try:
        with database.write() as connection:
            credentials.mark_credential_used(connection, credential)
    except SQLAlchemyError:
        log.warning("Failed to update a credential's used_at", exc_info=True)


def create_session(connection: Connection, user: Account, detail: str, client_ip: str) -> str:
    secret = credentials.issue_credential(connection, "session", user.id)
    audit_log.insert_entry(
        connection, Principal.from_account(user).actor, "sign_in", detail, client_ip
    )
    return secret


def end_session(database: Database, settings: Settings, secret: str, client_ip: str) -> None:
    if authenticated := authenticate_secret(database, settings, secret, "session"):
        principal, _ = authenticated
        with database.write() as connection:
            credentials.revoke_credential(connection, secret)
            audit_log.insert_entry(connection, principal.actor, "sign_out", "", client_ip)


def sign_in_with_password(
    database: Database, settings: Settings, name: str, password: str, client_ip: str
) -> str:
    user = _authenticate_password(database, settings, name, password, client_ip)
    with database.write() as connection:
        return create_session(connection, user, "password", client_ip)


def sign_in_with_provider(
    database: Database,
    login: str,
    name: str,
    access: tuple[Role, list[str] | None] | None,
    client_ip: str,
) -> str:
    """Create or update the account of `login`. If `access` is None, delete it and raise."""
    with database.write() as connection:
        acquire_transaction_lock(connection, LockName.ACCOUNTS)
        user = accounts.find_account_by_login(connection, login)
        if access:
            role, sites = access
            if sites:
                # A group may name a site that has not been imported yet.
                sites = [*read_sites(connection).keys() & resolve_paths(connection, sites).values()]
            if user:
                user = update_access(connection, user.id, role, sites)
            else:
                user = register_account(connection, "single_sign_on", name, role, sites, login)
            return create_session(connection, user, user.summary, client_ip)
        if user:
            accounts.remove_account(connection, user.id)
        actor = f"{name} (single sign on)"
        audit_log.insert_entry(
            connection, actor, "sign_in.failed", "in no group with a role", client_ip
        )
    raise ForbiddenError("None of your groups may use Wardcast. Ask an admin.")


def reject_missing_groups(
    database: Database, name: str, has_group_overage: bool, client_ip: str
) -> NoReturn:
    """Refuse a sign-in whose provider sent no groups claim. Any account is left unchanged."""
    cause = "too many groups for the token" if has_group_overage else "no groups claim"
    with database.write() as connection:
        actor = f"{name} (single sign on)"
        audit_log.insert_entry(connection, actor, "sign_in.failed", cause, client_ip)
    if has_group_overage:
        raise ForbiddenError(
            "You are in too many groups for your organisation's sign-in to list them. Ask an "
            "admin to have it send only the groups assigned to Wardcast."
        )
    raise ForbiddenError(
        "Your organisation's sign-in sent no groups for you. Ask an admin to check your groups "
        "and that the groups claim is sent to Wardcast."
    )


def change_password(
    database: Database,
    principal: Principal,
    settings: Settings,
    current_password: str,
    new_password: str,
    confirmation: str,
) -> str:
    """Replace the principal's password and all of its sessions."""
    if principal.kind != "user":
        raise InputError("This account has no password in Wardcast.")
    if new_password != confirmation:
        raise InputError("The two new passwords differ.")
    client_ip = principal.client_ip or ""
    user = _authenticate_password(database, settings, principal.name, current_password, client_ip)
    password_hash = hash_password(new_password)
    with database.write() as connection:
        replace_password(connection, user.id, password_hash)
        principal.record_audit(connection, "password.set")
        return create_session(connection, user, "new password", client_ip)


def _authenticate_password(
    database: Database, settings: Settings, name: str, password: str, client_ip: str
) -> Account:
    login = accounts.normalize_login(name)
    name_hash = hmac.new(
        settings.get_secret_key(), f"sign-in {login}".encode(), "sha256"
    ).hexdigest()
    with database.write() as connection:
        if not login_attempts.begin_attempt(connection, name_hash, client_ip):
            raise LoginRateLimitError(login_attempts.WINDOW.seconds)
        user = accounts.find_account_by_login(connection, login)
        password_hash = accounts.get_password_hash(connection, user.id) if user else None
    is_valid = verify_password(password, password_hash)
    with database.write() as connection:
        if user and is_valid:
            login_attempts.clear_login_attempts(connection, name_hash, client_ip)
            return user
        actor = user.name if user else "(unknown name)"
        audit_log.insert_entry(connection, actor, "sign_in.failed", "password", client_ip)
    raise InputError("The name or the password is wrong.")
