"""HTTP for every source: retries, one deadline, and errors that are safe to show."""

import logging
import ssl
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from functools import cached_property
from typing import Any

import httpx

from app.sources.errors import SourceError, redact_secrets
from app.sources.http.policy import Credentials, NetworkPolicy, is_secure_url
from app.sources.http.response import (
    MEGABYTE,
    HttpResponse,
    ResponseLimits,
    TruncatedResponseError,
    read_response,
)

MAX_BYTES = 256 * MEGABYTE
MAX_REDIRECTS = 5
CONNECT_TIMEOUT_SECONDS = 15
READ_TIMEOUT_SECONDS = 200
RETRY_DELAYS = (1, 4, 15)
RATE_LIMIT_SECONDS = 60
RETRYABLE_STATUS_CODES = (408, 429, 500, 502, 503, 504)
STATUS_HINTS = {401: "Check the credentials.", 403: "Check the credentials and their permissions."}

# These loggers write full URLs and headers, including keys.
logging.getLogger("httpx").setLevel(logging.WARNING)
logging.getLogger("httpcore").setLevel(logging.WARNING)


class HttpClient:
    """One pull's connections and cookies, with a deadline of `timeout_seconds` for all requests."""

    def __init__(
        self,
        network: NetworkPolicy,
        timeout_seconds: float,
        retries: bool = True,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.network = network
        self._timeout_seconds = timeout_seconds
        self._deadline = time.monotonic() + timeout_seconds
        self._retry_delays = RETRY_DELAYS if retries else ()
        self._sleep = sleep

    @cached_property
    def _client(self) -> httpx.Client:
        headers = {"User-Agent": "Wardcast", "Accept-Encoding": "gzip"}
        return httpx.Client(verify=self.network.build_ssl_context(), headers=headers)

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    def get_remaining_seconds(self) -> float:
        """Return the seconds until the deadline. Raise SourceError once it has passed."""
        remaining_seconds = self._deadline - time.monotonic()
        if remaining_seconds <= 0:
            raise self.build_timeout_error()
        return remaining_seconds

    def build_timeout_error(self) -> SourceError:
        return SourceError(f"The source did not finish within {self._timeout_seconds:g} seconds.")

    def wait(self, seconds: float) -> None:
        """Sleep for `seconds`, or raise SourceError if that would pass the deadline."""
        if seconds >= self.get_remaining_seconds():
            raise SourceError(f"The service asks for a wait of {seconds:.0f} seconds.", seconds)
        self._sleep(seconds)

    def get(self, url: str, **options: Any) -> HttpResponse:
        return self.request("GET", url, **options)

    def post(self, url: str, **options: Any) -> HttpResponse:
        return self.request("POST", url, **options)

    def request(
        self,
        method: str,
        url: str,
        *,
        credentials: Credentials | None = None,
        accept: Collection[int] = (),
        extract_reason: Callable[[Any], object] | None = None,
        max_bytes: int = MAX_BYTES,
        line_filter: bytes | None = None,
        **request_options: Any,
    ) -> HttpResponse:
        """Return the response if its status is 2xx or in `accept`; otherwise raise SourceError.

        `request_options` are httpx's `params`, `headers`, `data` and `json`. Error bodies are never
        quoted, unless `extract_reason` selects the service's explanation from their JSON.
        """
        limits, retry_delays = ResponseLimits(max_bytes, line_filter), iter(self._retry_delays)
        while True:
            try:
                response = self._send_with_redirects(
                    method, url, request_options, credentials, limits
                )
            except (httpx.HTTPError, TruncatedResponseError) as error:
                self.get_remaining_seconds()
                failure = SourceError(_describe_transport_error(httpx.URL(url).host, error))
            except httpx.InvalidURL, UnicodeError:
                raise SourceError("An address or credential has characters it may not.") from None
            else:
                if httpx.codes.is_success(response.status) or response.status in accept:
                    return response
                failure = _build_status_error(response, extract_reason, credentials)
                if response.status not in RETRYABLE_STATUS_CODES:
                    raise failure
            retry_delay = next(retry_delays, None)
            if (
                retry_delay is None
                or max(retry_delay, failure.retry_after) >= self.get_remaining_seconds()
            ):
                raise failure
            self._sleep(max(retry_delay, failure.retry_after))

    def _send_with_redirects(
        self,
        method: str,
        url: str,
        request_options: dict[str, Any],
        credentials: Credentials | None,
        limits: ResponseLimits,
    ) -> HttpResponse:
        for _ in range(MAX_REDIRECTS + 1):
            remaining_seconds = self.get_remaining_seconds()
            timeout = httpx.Timeout(
                min(READ_TIMEOUT_SECONDS, remaining_seconds),
                connect=min(CONNECT_TIMEOUT_SECONDS, remaining_seconds),
            )
            request = self._client.build_request(method, url, timeout=timeout, **request_options)
            if not is_secure_url(request.url):
                raise SourceError(f"The link to {request.url.host or 'the service'} is not HTTPS.")
            self.network.require_host(request.url.host)
            if credentials:
                credentials.apply(request)
            with closing(self._client.send(request, stream=True)) as response:
                # The body of a POST may contain a secret, so only a GET follows redirects.
                if method != "GET" or response.next_request is None:
                    return read_response(response, limits, self.get_remaining_seconds)
                url, request_options = (
                    str(response.next_request.url),
                    {"headers": request_options.get("headers")},
                )
        raise SourceError(f"{request.url.host} exceeded the limit of {MAX_REDIRECTS} redirects.")


def _build_status_error(
    response: HttpResponse,
    extract_reason: Callable[[Any], object] | None,
    credentials: Credentials | None,
) -> SourceError:
    explanation = STATUS_HINTS.get(response.status, "")
    if extract_reason:
        with suppress(SourceError, LookupError, TypeError, AttributeError):
            explanation = str(extract_reason(response.json()) or explanation)
    explanation = redact_secrets(explanation, credentials.secrets if credentials else ())
    status = f"{response.status} {httpx.codes.get_reason_phrase(response.status)}".strip()
    message = f"{response.url.host} answered {status}. {explanation}"
    default_delay = RATE_LIMIT_SECONDS if response.status == httpx.codes.TOO_MANY_REQUESTS else 0
    requested_delay = response.retry_after
    return SourceError(
        message.strip(), default_delay if requested_delay is None else requested_delay
    )


def _describe_transport_error(host: str, error: BaseException) -> str:
    """Describe `error` without its message, since httpx quotes URLs and header values."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return (
            f"The certificate of {host} is not trusted ({cause.verify_message}). "
            "For a private authority, set WARDCAST_CA_BUNDLE."
        )
    match error:
        case httpx.TimeoutException():
            return f"{host} did not answer in time."
        case httpx.ProxyError():
            return f"The proxy refused the connection to {host}."
        case httpx.ConnectError():
            return f"Could not connect to {host}."
        case httpx.LocalProtocolError():
            return f"A header or credential for {host} has characters it may not."
    return f"The reply from {host} was cut off."
