"""Source errors, and redaction of secrets from their messages."""

from collections.abc import Iterable

from app.core.errors import InputError


class SourceError(InputError):
    """A pull failed. `retry_after` is the delay in seconds that the service requested."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def redact_secrets(message: str, secrets: Iterable[str]) -> str:
    """Replace `secrets` in `message`: services and drivers often quote a rejected credential."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        message = message.replace(secret, "[hidden]")
    return message
