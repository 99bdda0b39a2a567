"""Adds an ETag to every API GET response, and returns 304 if If-None-Match matches it."""

import hashlib

from fastapi import Request, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.web.rendering import get_route_path


def build_not_modified_response(etag: str) -> Response:
    return Response(status_code=304, headers={"ETag": etag})


def has_matching_etag(request: Request, etag: str) -> bool:
    client_etags = request.headers.get("if-none-match", "")
    return client_etags == "*" or etag.removeprefix("W/") in client_etags


class ETagMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "GET" or not get_route_path(Request(scope)).startswith("/api/"):
            return await self.app(scope, receive, send)
        start: Message = {}

        async def send_with_etag(message: Message) -> None:
            nonlocal start
            if message["type"] == "http.response.start":
                start = message
                return None
            if start and start["status"] == 200 and not message.get("more_body"):
                # Weak, because the same reply may be sent compressed or not.
                etag = f'W/"{hashlib.blake2b(message["body"], digest_size=16).hexdigest()}"'
                if has_matching_etag(Request(scope), etag):
                    return await build_not_modified_response(etag)(scope, receive, send)
                MutableHeaders(scope=start)["ETag"] = etag
            if start:
                await send(start)
                start = {}
            return await send(message)

        return await self.app(scope, receive, send_with_etag)
