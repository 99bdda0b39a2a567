import gzip
import logging
import ssl
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
import trustme

from app.sources.errors import SourceError
from app.sources.http.client import HttpClient
from app.sources.http.policy import Credentials, NetworkPolicy
from tests.sources.server import MockResponse, MockServer, make_http_client


def make_credentials(server):
    return Credentials(server.url, {"token": "header-secret"}, {"apikey": "query-secret"})


def test_transient_errors_are_retried_with_backoff(server):
    url = server.add_route(
        "/",
        MockResponse(status=503),
        MockResponse(status=500),
        MockResponse(status=429),
        {"fine": True},
    )
    delays = []
    assert make_http_client(600, delays).get(url).json() == {"fine": True}
    assert delays == [1, 4, 60]


def test_client_error_is_not_retried_and_its_body_is_not_quoted(server):
    with pytest.raises(SourceError, match="403 Forbidden") as raised:
        make_http_client().get(server.add_route("/", MockResponse("Jane Doe", 403)))
    assert len(server.requests) == 1
    assert "Jane" not in str(raised.value)


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed(server, as_date):
    retry_after = (
        format_datetime(datetime.now(UTC) + timedelta(seconds=40), True) if as_date else "40"
    )
    delays = []
    make_http_client(delays=delays).get(
        server.add_route("/", MockResponse("", 429, {"Retry-After": retry_after}), "ok")
    )
    assert delays == [pytest.approx(40, abs=10)]


def test_a_wait_past_the_deadline_is_left_to_the_scheduler(server):
    with pytest.raises(SourceError, match="429") as raised:
        make_http_client().get(
            server.add_route("/", MockResponse("", 429, {"Retry-After": "18000"}))
        )
    assert (raised.value.retry_after, len(server.requests)) == (18000, 1)


@pytest.mark.parametrize(
    "truncated_response",
    [
        lambda _: MockResponse("a,123\n", truncate_at=4),
        lambda _: MockResponse(
            gzip.compress(b"a,123\n")[:-6], headers={"Content-Encoding": "gzip"}
        ),
        lambda _: MockResponse(iter([b"4\r\na,12\r\n"]), headers={"Transfer-Encoding": "chunked"}),
        lambda _: MockResponse(iter([b"a,12"]), headers={"Content-Type": "text/csv"}),
    ],
    ids=["short", "gzip", "chunked", "unframed"],
)
def test_truncated_body_is_never_returned(server, truncated_response):
    complete_response = MockResponse(
        gzip.compress(b"a,123\n"), headers={"Content-Encoding": "gzip"}
    )
    assert (
        make_http_client().get(server.add_route("/", truncated_response, complete_response)).body
        == b"a,123\n"
    )
    with pytest.raises(SourceError, match="cut off"):
        make_http_client().get(server.add_route("/", truncated_response))


def test_stalled_and_slow_responses_time_out_at_the_deadline(server):
    def stream_slowly():
        while not server.closing.wait(0.02):
            yield b"x"

    for response in (lambda _: server.closing.wait() and "", lambda _: stream_slowly()):
        with pytest.raises(SourceError, match=r"did not finish|in time"):
            make_http_client(seconds=0.5).get(server.add_route("/", response))


@pytest.mark.parametrize("is_gzipped", [False, True])
def test_oversized_response_is_rejected(server, is_gzipped):
    body = bytes(3 * 2**20)
    response = (
        MockResponse(gzip.compress(body), headers={"Content-Encoding": "gzip"})
        if is_gzipped
        else body
    )
    with pytest.raises(SourceError, match="over 1 MB"):
        make_http_client().get(server.add_route("/", response), max_bytes=2**20)


def test_credentials_follow_only_same_origin_redirects(server, other_server):
    cross_origin_url = other_server.add_route("/file", "ok") + "?apikey=query-secret&page=2"
    server.add_route("/moved", MockResponse("", 302, {"Location": cross_origin_url}))
    url = server.add_route("/", MockResponse("", 301, {"Location": "/moved"}))
    assert make_http_client().get(url, credentials=make_credentials(server)).body == b"ok"
    for request in server.requests:
        assert (request.headers["token"], request.query["apikey"]) == (
            "header-secret",
            "query-secret",
        )
    (received_request,) = other_server.requests
    assert (received_request.headers["token"], received_request.query) == (None, {"page": "2"})


def test_cross_origin_paging_link_gets_no_credentials(server, other_server):
    make_http_client().get(other_server.add_route("/", "ok"), credentials=make_credentials(server))
    (received_request,) = other_server.requests
    assert (received_request.headers["token"], received_request.query) == (None, {})


def test_post_does_not_follow_redirects(server, other_server):
    url = server.add_route(
        "/", MockResponse("", 307, {"Location": other_server.add_route("/", "ok")})
    )
    with pytest.raises(SourceError, match="307"):
        make_http_client().post(url, data={"client_secret": "s"})
    assert other_server.requests == []


def test_a_redirect_loop_ends(server):
    with pytest.raises(SourceError, match="limit of 5 redirects"):
        make_http_client().get(server.add_route("/", MockResponse("", 302, {"Location": "/"})))


def test_secrets_reach_neither_logs_nor_errors(server, caplog):
    caplog.set_level(logging.DEBUG)
    url = server.add_route(
        "/", MockResponse({"why": "query-secret and header-secret expired"}, 400)
    )
    with pytest.raises(SourceError, match="expired") as raised:
        make_http_client().get(
            url, credentials=make_credentials(server), extract_reason=lambda body: body["why"]
        )
    with pytest.raises(SourceError, match="characters") as malformed:
        make_http_client().get(url, credentials=Credentials(url, {"token": "two\nline-secret"}))
    assert "-secret" not in f"{raised.value}{malformed.value}{caplog.text}"


def test_host_outside_the_allowlist_is_never_contacted(server):
    with pytest.raises(SourceError, match="WARDCAST_SOURCE_HOSTS"):
        HttpClient(NetworkPolicy(hosts=()), 5).get(server.add_route("/", "ok"))
    assert server.requests == []


def test_a_private_authority_is_trusted_only_when_named(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with MockServer(tls) as server:
        url = server.add_route("/", "ok")
        assert make_http_client(ca_bundle=tmp_path / "ca.pem").get(url).body == b"ok"
        with pytest.raises(SourceError, match="WARDCAST_CA_BUNDLE"):
            make_http_client().get(url)


def test_the_proxy_settings_are_honoured(server, other_server, monkeypatch):
    proxy = other_server
    proxy.add_route("/data", "by proxy")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", proxy.url)
    url = server.add_route("/data", "direct")
    assert make_http_client().get(url).body == b"by proxy"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert make_http_client().get(url).body == b"direct"
