"""Keeps sources' credentials encrypted, or as names of environment variables."""

import base64
import hmac
import json
import os
import re
from collections.abc import Mapping

from cryptography.fernet import Fernet, InvalidToken

from app.sources.errors import SourceError

ENVIRONMENT_PREFIX = "env:"
# Restricted so that an admin cannot send arbitrary environment variables to a URL they control.
VARIABLE_PATTERN = re.compile(r"WARDCAST_CREDENTIAL_[A-Z0-9_]+")


def encrypt_secrets(secrets: Mapping[str, str], key: bytes) -> str | None:
    return _build_cipher(key).encrypt(json.dumps(secrets).encode()).decode() if secrets else None


def decrypt_secrets(ciphertext: str | None, key: bytes) -> dict[str, str]:
    try:
        return json.loads(_build_cipher(key).decrypt(ciphertext)) if ciphertext else {}
    except InvalidToken:
        raise SourceError(
            "The credentials were saved under another secret key. Enter them again."
        ) from None


def resolve_secret(secret: str) -> str:
    """The secret itself, or the value of the variable that it names."""
    if not secret.startswith(ENVIRONMENT_PREFIX):
        return secret
    name = secret.removeprefix(ENVIRONMENT_PREFIX)
    if not VARIABLE_PATTERN.fullmatch(name):
        raise SourceError("A credential's variable must be named WARDCAST_CREDENTIAL_SOMETHING.")
    if not os.environ.get(name):
        raise SourceError(f"{name} is not set in the server's environment.")
    return os.environ[name]


def _build_cipher(key: bytes) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hmac.digest(key, b"source credentials", "sha256")))
