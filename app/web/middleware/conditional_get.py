"""Answers a repeated poll with 304 without running its route, when nothing has changed."""

import asyncio
import hashlib
import time

from fastapi.concurrency import run_in_threadpool
from sqlalchemy.exc import SQLAlchemyError
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.runtime.cache import VersionedCache
from app.store.db.connection import Database
from app.store.db.data_version import get_data_version
from app.web.middleware.etag import build_not_modified_response

# Their responses change only with the data version or the date.
POLLED_PATHS = ("/api/v1/forecasts", "/api/v1/series", "/api/v1/observations")
# Every time zone's midnight falls on a quarter of an hour.
_QUARTER_HOUR_SECONDS = 900
_MAX_CACHE_ENTRIES = 50_000


class ConditionalGetMiddleware:
    """Runs before access control, so it confirms only ETags already sent for the same token."""

    def __init__(self, app: ASGIApp, database: Database) -> None:
        self.app = app
        self.database = database
        self._etags = VersionedCache[str](_MAX_CACHE_ENTRIES)
        self._pending_query: asyncio.Task[object] | None = None
        self._query_lock = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "GET" or not scope["path"].endswith(POLLED_PATHS):
            return await self.app(scope, receive, send)
        headers = Headers(scope=scope)
        client_etag, token = headers.get("if-none-match"), headers.get("authorization", "")
        if not (client_etag and token.startswith("Bearer ")):
            return await self.app(scope, receive, send)
        key = hashlib.blake2b(repr((token, scope["path"], scope["query_string"])).encode()).digest()
        data_version = await self._get_data_version()
        if self._etags.get(key, data_version) == client_etag:
            return await build_not_modified_response(client_etag)(scope, receive, send)

        async def send_and_cache_etag(message: Message) -> None:
            if message.get("status") in (200, 304):
                self._etags.put(key, data_version, Headers(scope=message).get("etag", ""))
            await send(message)

        return await self.app(scope, receive, send_and_cache_etag)

    async def _get_data_version(self) -> object:
        """Return the version from a query started after this call. Concurrent callers share it."""
        self._pending_query = self._pending_query or asyncio.create_task(self._query_data_version())
        return await asyncio.shield(self._pending_query)

    async def _query_data_version(self) -> object:
        async with self._query_lock:
            self._pending_query = None
            return await run_in_threadpool(self._read_data_version)

    def _read_data_version(self) -> object:
        try:
            with self.database.read() as connection:
                return get_data_version(connection), time.time() // _QUARTER_HOUR_SECONDS
        except SQLAlchemyError:
            return object()  # Matches no version, so the route runs and reports the error.
