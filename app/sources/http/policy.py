"""Where sources may connect, and which hosts receive their credentials."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import certifi
import httpx

from app.sources.errors import SourceError

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class NetworkPolicy:
    """Policy for outbound connections. Proxies come from HTTPS_PROXY and NO_PROXY."""

    hosts: tuple[str, ...] | None = None
    """The only hosts that may be contacted; None allows any."""
    ca_bundle: Path | None = None

    def require_host(self, host: str) -> None:
        if self.hosts is not None and host.lower() not in map(str.lower, self.hosts):
            raise SourceError(f"{host} is not among the hosts in WARDCAST_SOURCE_HOSTS.")

    def build_ssl_context(self) -> ssl.SSLContext:
        """Trust the system's certificate authorities, certifi's and those in `ca_bundle`."""
        context = ssl.create_default_context()
        context.load_verify_locations(certifi.where())
        if self.ca_bundle:
            try:
                context.load_verify_locations(self.ca_bundle)
            except OSError:
                raise SourceError("WARDCAST_CA_BUNDLE names no readable PEM file.") from None
        return context


def is_secure_url(url: httpx.URL) -> bool:
    """Whether `url` is HTTPS, or HTTP to a loopback host."""
    return bool(url.host) and (
        url.scheme == "https" or (url.scheme == "http" and url.host in LOOPBACK_HOSTS)
    )


@dataclass(frozen=True)
class Credentials:
    """Sent only to the scheme, host and port of `origin_url`, whatever the links and redirects."""

    origin_url: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    params: Mapping[str, str] = field(default_factory=dict, repr=False)

    def apply(self, request: httpx.Request) -> None:
        origin_url, url = httpx.URL(self.origin_url), request.url
        if (url.scheme, url.host, url.port) == (
            origin_url.scheme,
            origin_url.host,
            origin_url.port,
        ):
            request.headers.update(self.headers)
            if missing := {n: v for n, v in self.params.items() if n not in url.params}:
                request.url = url.copy_merge_params(missing)
        elif all(url.params.get(name) == value for name, value in self.params.items()):
            # A redirect has copied our query string into its target.
            for name in self.params:
                request.url = request.url.copy_remove_param(name)

    @property
    def secrets(self) -> list[str]:
        """Each value, less any scheme word such as "Bearer"."""
        values = (*self.headers.values(), *self.params.values())
        return [value.rpartition(" ")[2] for value in values]
