"""Detects a changed secret key, which would give stored patients new pseudonyms."""

import hmac

from sqlalchemy import Column, Connection, Table, Text, select

from app.core.errors import InputError
from app.store.db.connection import LockName, acquire_transaction_lock
from app.store.db.schema import metadata

key_check = Table("key_check", metadata, Column("digest", Text, primary_key=True))


def require_same_key(connection: Connection, key: bytes) -> None:
    """Raise InputError unless `key` is the one that first stored patient records."""
    acquire_transaction_lock(connection, LockName.DATA)
    digest = hmac.digest(key, b"key check", "sha256").hex()
    stored = connection.scalar(select(key_check))
    if stored is None:
        connection.execute(key_check.insert().values(digest=digest))
    elif stored != digest:
        raise InputError(
            "The patient records in this database were stored under another secret key. Use the "
            "same WARDCAST_DATA_DIR or WARDCAST_SECRET_KEY as the server that stored them."
        )
