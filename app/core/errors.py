"""Exceptions whose messages are safe to show to users and to log."""

OUT_OF_MEMORY_MESSAGE = "There is not enough memory. Send a large file in parts, or add memory."


class InputError(ValueError):
    """Rejected input. The message names the cause."""


class NotFoundError(InputError):
    """The resource does not exist, or the principal may not know that it does."""


class ForbiddenError(InputError):
    """The principal's role or sites do not permit the operation."""


class ConflictError(InputError):
    """The operation conflicts with stored state."""


class ModelFitError(Exception):
    """The model does not apply to this data. The message tells a planner why."""
