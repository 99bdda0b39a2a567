"""The FastAPI application factory."""

import asyncio
import pkgutil
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from fastapi import APIRouter, Depends, FastAPI
from fastapi.middleware import Middleware
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.security import HTTPBearer
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from app.settings import Settings
from app.store.db.connection import Database
from app.web import api, assets, pages
from app.web.error_handlers import (
    ERROR_RESPONSES,
    PayloadTooLargeMiddleware,
    register_error_handlers,
)
from app.web.middleware.access_control import AccessControlMiddleware
from app.web.middleware.conditional_get import ConditionalGetMiddleware
from app.web.middleware.etag import ETagMiddleware
from app.web.middleware.security_headers import SecurityHeadersMiddleware

MAX_BODY_BYTES = 1_000_000
# Fewer than there are threads or pooled connections, so that some of each are always free.
MAX_OPEN_TRANSACTIONS = 16
DESCRIPTION = (
    "Lists come in pages: pass `next_offset` as `offset` until it is null. Every read has an "
    "`ETag`: send it back as `If-None-Match`, and an unchanged reply is a 304 with no body. "
    'Every error is `{"error": {"status", "message"}}`.'
)


def create_app(settings: Settings, database: Database) -> FastAPI:
    app = FastAPI(
        title="Wardcast",
        version=version("wardcast"),
        summary="Will we run out of staffed beds, when, and by how many?",
        description=DESCRIPTION,
        # Traces would export URLs, including one-time links, to any local collector.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        middleware=[
            Middleware(ProxyHeadersMiddleware, trusted_hosts=settings.trusted_proxies),
            Middleware(SecurityHeadersMiddleware, settings),
            Middleware(ConditionalGetMiddleware, database),
            Middleware(AccessControlMiddleware, settings, database),
            Middleware(GZipMiddleware, minimum_size=4096, compresslevel=1),
            Middleware(ETagMiddleware),
            Middleware(PayloadTooLargeMiddleware),
        ],
    )
    app.state.settings = settings
    app.state.database = database
    app.state.transaction_semaphore = asyncio.Semaphore(MAX_OPEN_TRANSACTIONS)
    app.state.upload_lock = asyncio.Lock()
    register_error_handlers(app)
    # AccessControlMiddleware checks the token. This dependency only documents it in OpenAPI.
    bearer = Depends(HTTPBearer(scheme_name="token", auto_error=False))
    for router in discover_routers(api):
        app.include_router(
            router,
            prefix="/api/v1",
            dependencies=[bearer],
            responses=ERROR_RESPONSES,
            max_body_size=MAX_BODY_BYTES,
        )
    for router in (assets.router, *discover_routers(pages)):
        app.include_router(router, include_in_schema=False, max_body_size=MAX_BODY_BYTES)
    return app


def discover_routers(package: ModuleType) -> Iterator[APIRouter]:
    for module_info in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if router := getattr(import_module(module_info.name), "router", None):
            yield router
