"""FastAPI dependencies, each as an Annotated alias."""

from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import contextmanager_in_threadpool
from fastapi.dependencies.models import Dependant
from sqlalchemy import Connection

from app.core.roles import ROLES, Role
from app.services.accounts.principal import Principal
from app.settings import Settings
from app.store.auth import audit_log
from app.store.db.connection import Database
from app.store.db.schema import get_utc_now
from app.web.export_audit import record_export_entry

SAFE_METHODS = ("GET", "HEAD")

# Dependencies are async where possible, since FastAPI runs each sync one in the thread pool.


async def _get_settings(request: Request) -> Settings:
    return request.app.state.settings


async def _get_database(request: Request) -> Database:
    return request.app.state.database


Config = Annotated[Settings, Depends(_get_settings)]
Store = Annotated[Database, Depends(_get_database)]
"""For a route with slow work, which must open its own short transactions around it."""


async def get_current_time() -> datetime:
    return get_utc_now()


Now = Annotated[datetime, Depends(get_current_time)]


async def _get_today(settings: Config, timestamp: Now) -> date:
    return timestamp.astimezone(settings.zone).date()


Today = Annotated[date, Depends(_get_today)]


@asynccontextmanager
async def _limit_transactions(
    request: Request, transaction: AbstractContextManager[Connection]
) -> AsyncIterator[Connection]:
    # Wait in the event loop: waiting threads could starve the requests that hold connections.
    async with (
        request.app.state.transaction_semaphore,
        contextmanager_in_threadpool(transaction) as connection,
    ):
        yield connection


async def _open_read_transaction(request: Request) -> AsyncIterator[Connection]:
    async with _limit_transactions(request, request.app.state.database.read()) as connection:
        yield connection


async def _open_transaction(request: Request) -> AsyncIterator[Connection]:
    database: Database = request.app.state.database
    is_read_only = request.method in SAFE_METHODS
    async with _limit_transactions(
        request, database.read() if is_read_only else database.write()
    ) as connection:
        request.state.writing = None if is_read_only else connection
        yield connection


Db = Annotated[Connection, Depends(_open_transaction, scope="function")]
"""Read-only on GET. Otherwise committed before the reply is sent, or rolled back on any error."""
ReadDb = Annotated[Connection, Depends(_open_read_transaction, scope="function")]
"""For a POST that only computes."""


@dataclass(frozen=True)
class RoleRequirement:
    role: Role

    async def __call__(self, request: Request) -> Principal:
        principal: Principal = request.state.principal
        principal.require_role(self.role)
        return principal


Viewer = Annotated[Principal, Depends(RoleRequirement("viewer"))]
Planner = Annotated[Principal, Depends(RoleRequirement("planner"))]
Admin = Annotated[Principal, Depends(RoleRequirement("admin"))]


def get_required_role(route: Dependant) -> Role:
    direct_role: Role = route.call.role if isinstance(route.call, RoleRequirement) else "viewer"
    return max([direct_role, *map(get_required_role, route.dependencies)], key=ROLES.index)


def get_client_ip(request: Request) -> str:
    return request.client.host[:100] if request.client else ""


@dataclass(frozen=True)
class AuditTrail:
    request: Request

    def __call__(self, action: str, detail: str = "", connection: Connection | None = None) -> None:
        """Write in the request's transaction, so that a change and its entry commit atomically."""
        connection = connection or getattr(self.request.state, "writing", None)
        if connection is None:
            with self.request.app.state.database.write() as write_connection:
                self(action, detail, write_connection)
            return
        actor = self.request.state.principal.actor
        audit_log.insert_entry(connection, actor, action, detail, get_client_ip(self.request))

    def record_export(self, filename: str) -> None:
        query_summary = ", ".join(
            f"{name}={value!r}" for name, value in self.request.query_params.items()
        )
        detail = f"{filename} ({query_summary})" if query_summary else filename
        request = self.request
        if getattr(request.state, "writing", None):
            self("export", detail)
        else:
            actor = request.state.principal.actor
            record_export_entry(request.app.state.database, actor, detail, get_client_ip(request))


async def _get_audit_trail(request: Request) -> AuditTrail:
    return AuditTrail(request)


Audit = Annotated[AuditTrail, Depends(_get_audit_trail)]
