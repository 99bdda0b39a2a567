"""Exception handlers: JSON errors for API clients, error pages for browsers."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from sqlalchemy.exc import IntegrityError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.core.errors import (
    OUT_OF_MEMORY_MESSAGE,
    ConflictError,
    ForbiddenError,
    InputError,
    NotFoundError,
)
from app.services.accounts.sessions import LoginRateLimitError
from app.store.db.connection import get_error_cause
from app.web.middleware.security_headers import SECURITY_HEADERS
from app.web.rendering import get_route_path, is_json_requested, render_page

log = logging.getLogger(__name__)


class Problem(BaseModel):
    status: int
    message: str = Field(description="The cause, in a sentence that can be shown to a person.")


class Error(BaseModel):
    error: Problem


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "The request was refused, and changed nothing."},
    503: {"model": Error, "description": "The database is busy, down or full. Try again."},
}

_STATUS_CODES: dict[type, int] = {ForbiddenError: 403, NotFoundError: 404, ConflictError: 409}
_TITLES = {403: "Not allowed", 404: "Not found", 429: "Too many requests"}
_DEFAULT_MESSAGES = {
    "Not Found": "There is nothing at this address.",
    "Method Not Allowed": "This address does not take that method.",
}


def build_error_response(
    request: Request, status: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    response: Response
    if is_api_request(request):
        response = JSONResponse({"error": {"status": status, "message": message}}, status)
    else:
        title = _TITLES.get(status, "That did not work")
        response = render_page(request, "error.html", status, title=title, message=message)
    response.headers.update(headers or {})
    return response


def get_status_code(error: InputError) -> int:
    return _STATUS_CODES.get(type(error), 400)


def is_api_request(request: Request) -> bool:
    return get_route_path(request).startswith(("/api/", "/metrics")) or is_json_requested(request)


class PayloadTooLargeMiddleware:
    """Reformats Starlette's plain-text 413 response, which bypasses the exception handlers."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        too_large = False

        async def send_unless_too_large(message: Message) -> None:
            nonlocal too_large
            too_large = too_large or message.get("status") == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
            if not too_large:
                await send(message)

        await self.app(scope, receive, send_unless_too_large)
        if too_large:
            message = "This is more than Wardcast takes in one request. Send it in parts."
            response = build_error_response(
                Request(scope), HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message
            )
            await response(scope, receive, send)


def register_error_handlers(app: FastAPI) -> None:
    app.exception_handler(InputError)(_handle_input_error)
    app.exception_handler(LoginRateLimitError)(_handle_login_rate_limit)
    app.exception_handler(HTTPException)(_handle_http_exception)
    app.exception_handler(RequestValidationError)(_handle_validation_error)
    app.exception_handler(IntegrityError)(_handle_integrity_error)
    app.exception_handler(OperationalError)(handle_database_error)
    app.exception_handler(PoolTimeout)(handle_database_error)
    app.exception_handler(MemoryError)(_handle_memory_error)
    app.exception_handler(Exception)(_handle_unexpected_error)


def _clear_traceback(error: Exception) -> None:
    """Release the traceback, whose frames would retain the request data until a full collection."""
    error.__traceback__ = error.__context__ = None


def _handle_input_error(request: Request, error: InputError) -> Response:
    _clear_traceback(error)
    return build_error_response(request, get_status_code(error), str(error))


def _handle_login_rate_limit(request: Request, error: LoginRateLimitError) -> Response:
    headers = {"Retry-After": str(error.retry_after_seconds)}
    return build_error_response(request, HTTPStatus.TOO_MANY_REQUESTS, str(error), headers)


def _handle_http_exception(request: Request, error: HTTPException) -> Response:
    # FastAPI reports an OSError while spooling an upload to disk as a client error.
    if isinstance(error.__cause__, OSError):
        log.error("upload could not be kept", extra={"cause": error.__cause__.strerror})
        message = "The server has no room for this upload. Try again once its disk has space."
        return build_error_response(request, HTTPStatus.SERVICE_UNAVAILABLE, message)
    message = _DEFAULT_MESSAGES.get(error.detail, error.detail)
    return build_error_response(request, error.status_code, message, error.headers)


def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    is_page = not get_route_path(request).startswith("/api/")
    causes = " ".join(_format_validation_error(detail, is_page) for detail in error.errors()[:5])
    _clear_traceback(error)
    return build_error_response(request, HTTPStatus.UNPROCESSABLE_ENTITY, causes)


def _format_validation_error(error_detail: dict[str, Any], is_page: bool) -> str:
    """Names the field but never repeats its value, which may be a secret."""
    field = ".".join(str(part) for part in error_detail["loc"][1:] or error_detail["loc"])
    if is_page and error_detail["type"] == "missing":
        return f"Fill in the {field.replace('_', ' ')}."
    cause = error_detail["msg"].removeprefix("Value error, ").rstrip(".")
    if error_detail["type"] == "string_pattern_mismatch":
        cause = "Has characters that are not allowed"
    return f"{ascii(field[:100])[1:-1]}: {cause}."


def _handle_integrity_error(request: Request, error: IntegrityError) -> Response:
    log.warning("Conflicting change: %s", type(error.orig).__name__)
    message = "This clashes with something already stored. Reload and try again."
    return build_error_response(request, HTTPStatus.CONFLICT, message)


def handle_database_error(request: Request, error: Exception) -> Response:
    cause = get_error_cause(error) if isinstance(error, OperationalError) else type(error).__name__
    log.error("database failed", extra={"cause": cause})
    message = "The database is busy, down or out of disk space. Try again in a moment."
    return build_error_response(
        request, HTTPStatus.SERVICE_UNAVAILABLE, message, {"Retry-After": "5"}
    )


def _handle_unexpected_error(request: Request, error: Exception) -> Response:
    message = "Something went wrong in Wardcast. The server's log has the details."
    # This reply is made outside the middleware that adds these headers to all others.
    return build_error_response(
        request, HTTPStatus.INTERNAL_SERVER_ERROR, message, SECURITY_HEADERS
    )


def _handle_memory_error(request: Request, error: MemoryError) -> Response:
    log.error("out of memory")
    return build_error_response(request, HTTPStatus.SERVICE_UNAVAILABLE, OUT_OF_MEMORY_MESSAGE)
