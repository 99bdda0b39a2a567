"""Normalizes each request's path prefix and query, and adds security headers to each response."""

import re

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.settings import Settings

CONTENT_SECURITY_POLICY = "; ".join(
    (
        "default-src 'none'",
        "script-src 'self'",
        # Plotly styles its charts inline, and draws the picture to download through these two URLs.
        "style-src 'self' 'unsafe-inline'",
        "img-src 'self' data: blob:",
        "connect-src 'self'",
        "form-action 'self'",
        "base-uri 'none'",
        "frame-ancestors 'none'",
    )
)
SECURITY_HEADERS = {
    "content-security-policy": CONTENT_SECURITY_POLICY,
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "permissions-policy": "camera=(), microphone=(), geolocation=()",
}
_HEADERS = [(name.encode(), value.encode()) for name, value in SECURITY_HEADERS.items()]
_HSTS_HEADER = (b"strict-transport-security", b"max-age=31536000")
# A ward's shared computer must not show a page again after its reader has signed out.
_NO_STORE_HEADER = (b"cache-control", b"no-store")
_BLANK_PARAMETER = re.compile(rb"(?:^|&)[^=&]*=(?=&|$)")


class SecurityHeadersMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app = app
        self.prefix = settings.path_prefix
        self.always_https = (settings.public_url or "").startswith("https:")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        # Some proxies pass the prefix on and some strip it.
        if scope["path"] == self.prefix:
            scope["path"] += "/"
        elif not scope["path"].startswith(f"{self.prefix}/"):
            scope["path"] = self.prefix + scope["path"]
        scope["root_path"] = self.prefix
        if self.always_https:
            scope["scheme"] = "https"
        # Forms submit empty fields too; drop those parameters.
        scope["query_string"] = _BLANK_PARAMETER.sub(b"", scope["query_string"]).lstrip(b"&")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = [*message.get("headers", ()), *_HEADERS]
                if scope["scheme"] == "https":
                    headers.append(_HSTS_HEADER)
                if all(name != _NO_STORE_HEADER[0] for name, _ in headers):
                    headers.append(_NO_STORE_HEADER)
                message["headers"] = headers
            await send(message)

        return await self.app(scope, receive, send_with_headers)
