import asyncio
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
import trustme
from fastapi import FastAPI, Request, Response
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from app.services.accounts.one_time_links import create_startup_link
from tests.web.serving import create_credential, create_listener, run_test_server


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 202),
        ({"Sec-Fetch-Site": "same-origin"}, 202),
        ({"Origin": "http://testserver"}, 202),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Origin": "http://testserver"}, 403),
        ({"Origin": "http://testserver.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_cross_origin_writes_are_rejected(anonymous_client, database, headers, status):
    anonymous_client.cookies["wardcast_session"] = create_credential(database, "session", "planner")
    assert anonymous_client.post("/api/v1/refits", headers=headers).status_code == status


def test_every_response_has_security_headers(anonymous_client, viewer):
    responses = [anonymous_client.get(path) for path in ("/healthz", "/sign-in", "/", "/api/v1/me")]
    for response in [*responses, viewer.get("/nowhere"), viewer.get("/api/v1/me")]:
        assert "script-src 'self';" in response.headers["content-security-policy"]
        assert response.headers["x-content-type-options"] == "nosniff"
        assert response.headers["cache-control"] == "no-store"
    assert responses[0].json() == {"status": "ok"}


def test_plotly_is_served_locally_compressed_and_cacheable(anonymous_client):
    response = anonymous_client.get("/static/plotly.min.js")
    assert response.headers["content-encoding"] == "gzip"
    assert "immutable" in response.headers["cache-control"]
    assert "plotly.js" in response.text[:100]
    assert anonymous_client.get("/static/%2e%2e/errors.py").status_code == 404


def test_every_error_has_one_shape(app, viewer, anonymous_client):
    app.get("/api/v1/broken")(lambda: 1 / 0)
    non_raising_client = TestClient(app, headers=viewer.headers, raise_server_exceptions=False)
    responses = {
        400: viewer.get("/api/v1/observations?start=2024-02-01&end=2024-01-01"),
        401: anonymous_client.get("/api/v1/series"),
        403: viewer.get("/api/v1/users"),
        404: viewer.get("/api/v1/nothing"),
        405: viewer.delete("/api/v1/series"),
        413: viewer.post("/api/v1/tokens", content=b" " * 1_000_001),
        422: viewer.get("/api/v1/series?limit=0"),
        500: non_raising_client.get("/api/v1/broken"),
    }
    for status, response in responses.items():
        assert response.status_code == response.json()["error"]["status"] == status
        assert response.json()["error"]["message"].endswith(".")
        assert "content-security-policy" in response.headers


def test_rate_limit_is_per_account(app, settings, viewer, planner):
    settings.requests_per_minute = 3
    # Seven, so that three are left over even if the minute turns meanwhile.
    responses = [viewer.get("/api/v1/me") for _ in range(7)]
    rate_limited = [response for response in responses if response.status_code == 429]
    assert 0 < int(rate_limited[0].headers["retry-after"]) <= 60
    assert planner.get("/api/v1/me").status_code == 200


@pytest.mark.parametrize(("role", "size", "status"), [(None, 10**8, 401), ("planner", 10**9, 413)])
def test_a_large_upload_is_refused_before_it_is_sent(live_url, database, role, size, status):
    token = create_credential(database, "token", role) if role else "none"
    with socket.create_connection(
        ("127.0.0.1", httpx.URL(live_url).port), timeout=30
    ) as connection:
        connection.sendall(
            f"POST /api/v1/imports HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
            "Content-Type: multipart/form-data; boundary=b\r\n"
            f"Content-Length: {size}\r\n\r\n".encode()
        )
        assert int(connection.recv(12).split()[1]) == status


def test_chunked_body_is_rejected_at_size_limit(live_url, database):
    sent = []

    def generate_chunks():
        while len(sent) < 1000:
            sent.append(1)
            yield b" " * 100_000

    headers = {"Authorization": f"Bearer {create_credential(database, 'token', 'admin')}"}
    response = httpx.post(f"{live_url}/api/v1/tokens", content=generate_chunks(), headers=headers)
    assert (response.status_code, response.json()["error"]["status"]) == (413, 413)


def test_deep_nesting_is_refused(planner):
    headers = {"Content-Type": "application/json"}
    response = planner.post("/api/v1/observations", content="[" * 100_000, headers=headers)
    assert response.status_code in (400, 422)


def test_more_callers_than_threads_or_connections_are_all_served(live_url, database):
    headers = {"Authorization": f"Bearer {create_credential(database, 'token', 'viewer')}"}

    async def send_concurrent_requests():
        async with httpx.AsyncClient(base_url=live_url, headers=headers, timeout=100) as client:
            return await asyncio.gather(*(client.get("/api/v1/sites") for _ in range(100)))

    with ThreadPoolExecutor(1) as thread:
        responses = thread.submit(asyncio.run, send_concurrent_requests()).result()
    assert {response.status_code for response in responses} == {200}


@contextmanager
def run_tls_proxy(listener, upstream, strips, certificate_directory):
    """Like a default nginx, it does not pass on the Host that the browser asked for."""
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        certificate_directory / "pem"
    )
    proxy = FastAPI()

    @proxy.api_route("/beds{path:path}", methods=["GET", "POST"])
    async def forward_request(request: Request, path: str):
        headers = {k: v for k, v in request.headers.items() if k not in ("host", "sec-fetch-site")}
        headers |= {"x-forwarded-for": "192.0.2.7", "accept-encoding": "identity"}
        target = f"{upstream}{'' if strips else '/beds'}{path}?{request.url.query}"
        async with httpx.AsyncClient(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)) as client:
            upstream_response = await client.request(
                request.method, target, headers=headers, content=await request.body()
            )
        response = Response(upstream_response.content, upstream_response.status_code)
        response.raw_headers = upstream_response.headers.raw
        return response

    with run_test_server(proxy, listener, ssl_certfile=certificate_directory / "pem"):
        yield


class TestBehindAProxy:
    @pytest.fixture
    def listener(self):
        return create_listener()

    @pytest.fixture
    def settings(self, make_settings, listener):
        return make_settings(public_url=f"https://127.0.0.1:{listener.getsockname()[1]}/beds/")

    @pytest.fixture
    def context_options(self):
        return {"ignore_https_errors": True}

    @pytest.mark.parametrize("strips", [True, False])
    def test_it_works_over_tls_under_a_prefix(
        self, page, live_url, listener, settings, database, tmp_path, strips
    ):
        with run_tls_proxy(listener, live_url, strips, tmp_path):
            response = page.goto(create_startup_link(settings, database, live_url))
            assert "max-age" in response.headers["strict-transport-security"]
            page.get_by_label("Name").fill("Ana")
            page.get_by_label("Password", exact=True).fill("correct horse battery")
            page.get_by_label("Password again").fill("correct horse battery")
            page.get_by_role("button", name="Create admin").click()
            page.get_by_role("link", name="Audit log").click()
            expect(page).to_have_url(f"{settings.public_url}/admin/audit")
            expect(page.get_by_role("row", name="sign_in")).to_contain_text("192.0.2.7")
            (cookie,) = page.context.cookies()
            assert (cookie["secure"], cookie["path"]) == (True, "/beds")
            page.get_by_role("button", name="Sign out").click()
            expect(page).to_have_url(f"{settings.public_url}/sign-in")
            page.goto("about:blank")


def test_forwarded_for_is_ignored_from_untrusted_client(app, admin):
    direct = TestClient(app, client=("192.0.2.1", 1), headers=admin.headers)
    direct.post("/api/v1/refits", headers={"X-Forwarded-For": "192.0.2.99"})
    assert admin.get("/api/v1/audit").json()["items"][0]["address"] == "192.0.2.1"
