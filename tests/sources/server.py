"""A scriptable local HTTP server, and a `PullContext` restricted to 127.0.0.1."""

import json
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from app.sources.http.client import HttpClient
from app.sources.http.policy import NetworkPolicy
from app.sources.source import PullContext

NOW = datetime(2026, 12, 16, 12, tzinfo=UTC)


@dataclass
class Request:
    method: str
    path: str
    query_lists: dict[str, list[str]]
    headers: Message
    body: bytes

    @property
    def query(self):
        return {name: values[-1] for name, values in self.query_lists.items()}

    @property
    def form(self):
        return {name: values[-1] for name, values in parse_qs(self.body.decode()).items()}

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class MockResponse:
    """`body` is text, bytes, anything JSON, or a generator of bytes sent with no stated length."""

    body: object = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    truncate_at: int | None = None

    def encode_body(self) -> tuple[Iterable[bytes], dict[str, str]]:
        body = json.dumps(self.body) if isinstance(self.body, dict | list) else self.body
        body = body.encode() if isinstance(body, str) else body
        if isinstance(body, bytes):
            return [body[: self.truncate_at]], {"Content-Length": str(len(body)), **self.headers}
        return body, self.headers


class Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        target = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, target.path, parse_qs(target.query), self.headers, body)
        response = self.server.dispatch_request(request)
        chunks, headers = response.encode_body()
        with suppress(OSError):
            self.send_response(response.status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in chunks:
                self.wfile.write(chunk)

    do_GET = do_POST = do_DELETE = do_CONNECT = handle_request

    def log_message(self, *_):
        pass


class MockServer(ThreadingHTTPServer):
    """Use in a `with` block. `closing` is set at its end, for handlers that hang until then."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        self.closing = threading.Event()
        self._routes = {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def add_route(self, path, *responses):
        """Serve `responses` in order, repeating the last. A `path` ending in * is a prefix.

        Each is a MockResponse, the body of a 200, or a function from the Request to either.
        """
        self._routes[path] = list(responses)
        return self.url + path.rstrip("*")

    def dispatch_request(self, request):
        self.requests.append(request)
        for path, responses in self._routes.items():
            if request.path == path or (path.endswith("*") and request.path.startswith(path[:-1])):
                response = responses.pop(0) if len(responses) > 1 else responses[0]
                response = response(request) if callable(response) else response
                return response if isinstance(response, MockResponse) else MockResponse(response)
        return MockResponse(status=404)


def make_http_client(seconds=60, delays=None, ca_bundle=None):
    """Return a client that appends to `delays` instead of sleeping."""
    delays = [] if delays is None else delays
    return HttpClient(NetworkPolicy(("127.0.0.1",), ca_bundle), seconds, sleep=delays.append)


def make_pull_context(cursor=None, now=NOW, preview=False, **client_options):
    cursor = json.loads(json.dumps(cursor or {}))
    return PullContext(make_http_client(**client_options), now, cursor, preview)
