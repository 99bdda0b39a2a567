"""Hashing and checking passwords, with argon2id."""

import secrets
import threading
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from app.core.errors import InputError

MIN_LENGTH, MAX_LENGTH = 12, 256

_hasher = PasswordHasher()
# Each hash takes 64 MB.
_hash_semaphore = threading.Semaphore(2)


def hash_password(password: str) -> str:
    if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
        raise InputError(f"A password needs {MIN_LENGTH} to {MAX_LENGTH} characters.")
    with _hash_semaphore:
        return _hasher.hash(password)


def verify_password(password: str, password_hash: str | None) -> bool:
    """Verify a dummy hash if `password_hash` is None, so that timing does not reveal accounts."""
    with _hash_semaphore:
        try:
            return _hasher.verify(password_hash or _get_dummy_hash(), password)
        except VerificationError:
            return False


@cache
def _get_dummy_hash() -> str:
    return _hasher.hash(secrets.token_urlsafe())
