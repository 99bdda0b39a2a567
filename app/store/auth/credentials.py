"""Random secrets that stand for an account: sessions, API tokens and one-time links.

Only their SHA-256 is stored. With 256 random bits each, they need no slow hash.
"""

import hashlib
import secrets
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from sqlalchemy import Column, Connection, ForeignKey, Table, Text, bindparam, select

from app.store.auth.accounts import accounts
from app.store.db.schema import UtcDateTime, get_utc_now, metadata

Purpose = Literal["session", "token", "password", "first_admin", "demo"]

LIFETIMES: dict[Purpose, timedelta] = {
    "session": timedelta(hours=12),
    "password": timedelta(days=3),
    "first_admin": timedelta(days=1),
    "demo": timedelta(days=1),
}

credentials = Table(
    "credentials",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("purpose", Text, nullable=False),
    Column("account_id", ForeignKey(accounts.c.id, ondelete="CASCADE"), index=True),
    Column("used_at", UtcDateTime),
    Column("expires_at", UtcDateTime),
)

_BY_DIGEST = select(credentials).where(credentials.c.digest == bindparam("digest"))


class Credential(NamedTuple):
    digest: str
    purpose: Purpose
    account_id: int | None
    """None for the link that creates the first admin."""
    used_at: datetime | None
    expires_at: datetime | None


def compute_digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def issue_credential(connection: Connection, purpose: Purpose, account_id: int | None) -> str:
    """Return a new secret. Only its digest is stored."""
    secret = f"wc_{secrets.token_urlsafe(32)}"
    connection.execute(credentials.delete().where(credentials.c.expires_at < get_utc_now()))
    connection.execute(
        credentials.insert().values(
            digest=compute_digest(secret),
            purpose=purpose,
            account_id=account_id,
            used_at=get_utc_now() if purpose == "session" else None,
            expires_at=get_utc_now() + LIFETIMES[purpose] if purpose in LIFETIMES else None,
        )
    )
    if purpose == "session":
        _update_last_seen(connection, account_id)
    return secret


def find_credential(connection: Connection, secret: str, *purposes: Purpose) -> Credential | None:
    row = connection.execute(_BY_DIGEST, {"digest": compute_digest(secret)}).first()
    if (
        row is None
        or row.purpose not in purposes
        or (row.expires_at and row.expires_at < get_utc_now())
    ):
        return None
    return Credential(*row)


def mark_credential_used(connection: Connection, credential: Credential) -> None:
    digest_condition = credentials.c.digest == credential.digest
    connection.execute(credentials.update().where(digest_condition).values(used_at=get_utc_now()))
    _update_last_seen(connection, credential.account_id)


def _update_last_seen(connection: Connection, account_id: int | None) -> None:
    account_condition = accounts.c.id == account_id
    connection.execute(
        accounts.update().where(account_condition).values(last_seen_at=get_utc_now())
    )


def revoke_credential(connection: Connection, secret: str) -> bool:
    """Return whether `secret` was deleted. Of concurrent callers, only one gets True."""
    delete = credentials.delete().where(credentials.c.digest == compute_digest(secret))
    return connection.execute(delete).rowcount == 1


def revoke_account_credentials(connection: Connection, account_id: int | None) -> None:
    connection.execute(credentials.delete().where(credentials.c.account_id == account_id))
