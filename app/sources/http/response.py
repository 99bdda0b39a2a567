"""Fully buffered HTTP responses, with size limits and truncation checks."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from io import BufferedIOBase, BufferedReader, BytesIO, RawIOBase
from typing import Any, NamedTuple

import httpx
import orjson

from app.sources.errors import SourceError

MEGABYTE = 2**20


class TruncatedResponseError(Exception):
    """The body ended early."""


class ResponseLimits(NamedTuple):
    max_bytes: int
    line_filter: bytes | None
    """Keeps only the first line and those holding this, so that a huge table needs no memory."""


@dataclass(frozen=True)
class HttpResponse:
    url: httpx.URL
    status: int
    headers: httpx.Headers
    body: bytes

    def __repr__(self) -> str:
        return f"<{self.status} from {self.url.host}>"

    def json(self) -> Any:
        try:
            return orjson.loads(self.body)
        except orjson.JSONDecodeError:
            raise SourceError(
                f"{self.url.host} did not answer in JSON. A sign-in page may be in the way."
            ) from None

    @property
    def retry_after(self) -> float | None:
        """Seconds to wait, whether the header gives seconds or a date."""
        text = self.headers.get("Retry-After", "").strip()
        if text.isdecimal():
            return float(text)
        try:
            retry_at = parsedate_to_datetime(text)
        except ValueError:
            return None
        retry_at = retry_at.replace(tzinfo=retry_at.tzinfo or UTC)
        return max((retry_at - datetime.now(UTC)).total_seconds(), 0)


class _ChunkStream(RawIOBase):
    """A response's chunks as a file."""

    def __init__(self, chunks: Iterator[bytes], check_deadline: Callable[[], object]) -> None:
        self._chunks, self._check_deadline, self._remainder = chunks, check_deadline, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._check_deadline()
        chunk = self._remainder or next(self._chunks, b"")
        size = min(len(buffer), len(chunk))
        buffer[:size], self._remainder = chunk[:size], chunk[size:]
        return size


def read_response(
    response: httpx.Response, limits: ResponseLimits, check_deadline: Callable[[], object]
) -> HttpResponse:
    """Decompress gzip here, since httpx neither bounds its output nor detects truncation."""
    stream: BufferedIOBase = BufferedReader(_ChunkStream(response.iter_raw(), check_deadline))
    is_gzipped = response.headers.get("Content-Encoding", "").lower() == "gzip"
    if is_gzipped:
        stream = gzip.GzipFile(fileobj=stream)
    line_filter = limits.line_filter if response.is_success else None
    body = BytesIO()
    try:
        for chunk in iter(partial(stream.readline if line_filter else stream.read, MEGABYTE), b""):
            if (
                not line_filter
                or line_filter in chunk
                or not body.tell()
                or not chunk.endswith(b"\n")
            ):
                body.write(chunk)
            if body.tell() > limits.max_bytes:
                raise SourceError(
                    f"The reply from {response.url.host} is over "
                    f"{limits.max_bytes / MEGABYTE:g} MB."
                )
    except EOFError, gzip.BadGzipFile, zlib.error:
        raise TruncatedResponseError from None
    http_response = HttpResponse(
        response.url, response.status_code, response.headers, body.getvalue()
    )
    if (
        response.is_success
        and not is_gzipped
        and _is_truncated_table(http_response.headers, http_response.body)
    ):
        raise TruncatedResponseError
    return http_response


def _is_truncated_table(headers: httpx.Headers, body: bytes) -> bool:
    """With no stated length, a dropped connection looks like the end, and 123 would load as 12."""
    framed = "Content-Length" in headers or "Transfer-Encoding" in headers
    is_table = headers.get("Content-Type", "").startswith(("text/csv", "text/plain"))
    return is_table and not framed and bool(body) and not body.endswith((b"\n", b"\r", b"\n\0"))
