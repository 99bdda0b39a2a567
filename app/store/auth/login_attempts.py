"""Recent login attempts, stored in the database so that all servers share the rate limit."""

from datetime import timedelta

from sqlalchemy import Column, Connection, Integer, Table, Text, func, select

from app.store.db.connection import LockName, acquire_transaction_lock
from app.store.db.schema import UtcDateTime, get_utc_now, metadata

WINDOW = timedelta(minutes=15)
# One IP address reaches its limit long before the account is locked for other addresses.
MAX_ATTEMPTS_PER_NAME_AND_IP = 5
MAX_ATTEMPTS_PER_NAME = 20
MAX_ATTEMPTS_PER_IP = 100

attempts = Table(
    "sign_in_attempts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", UtcDateTime, nullable=False),
    # Keyed hashes, since people type passwords into the name box.
    Column("name_hash", Text, nullable=False, index=True),
    Column("address", Text, nullable=False, index=True),
)


def begin_attempt(connection: Connection, name_hash: str, client_ip: str) -> bool:
    """Return whether an attempt is allowed. It counts as failed until `clear_login_attempts`."""
    acquire_transaction_lock(connection, LockName.LOGIN_ATTEMPTS)
    connection.execute(attempts.delete().where(attempts.c.at < get_utc_now() - WINDOW))
    name_condition, ip_condition = (
        attempts.c.name_hash == name_hash,
        attempts.c.address == client_ip,
    )
    limits = (
        (name_condition & ip_condition, MAX_ATTEMPTS_PER_NAME_AND_IP),
        (name_condition, MAX_ATTEMPTS_PER_NAME),
        (ip_condition, MAX_ATTEMPTS_PER_IP),
    )
    for condition, max_count in limits:
        if connection.execute(select(func.count()).where(condition)).scalar_one() >= max_count:
            return False
    connection.execute(
        attempts.insert().values(at=get_utc_now(), name_hash=name_hash, address=client_ip)
    )
    return True


def clear_login_attempts(connection: Connection, name_hash: str, client_ip: str) -> None:
    condition = (attempts.c.name_hash == name_hash) & (attempts.c.address == client_ip)
    connection.execute(attempts.delete().where(condition))
