"""Clients for each role, a live server, and a browser that allows no error or outside request."""

import re
import shutil
from urllib.parse import urlsplit

import pytest
from fastapi.testclient import TestClient

from app.web.application import create_app
from app.web.auth.sessions import get_session_cookie_name
from tests.web.serving import create_credential, run_test_server

# Chromium logs every 4xx response, such as for a wrong password, as a console error.
CLIENT_ERROR_PATTERN = re.compile(
    r"Failed to load resource: the server responded with a status of 4\d\d"
)


@pytest.fixture
def backend():
    """The store's tests cover both databases. Parametrize `backend` to ask for Postgres too."""
    return "sqlite"


@pytest.fixture
def app(settings, database):
    return create_app(settings, database)


@pytest.fixture
def client_for(app, database):
    def make_client(role, sites=None):
        token = create_credential(database, "token", role, sites)
        return TestClient(app, headers={"Authorization": f"Bearer {token}"})

    return make_client


@pytest.fixture
def viewer(client_for):
    return client_for("viewer")


@pytest.fixture
def planner(client_for):
    return client_for("planner")


@pytest.fixture
def admin(client_for):
    return client_for("admin")


@pytest.fixture
def anonymous_client(app):
    return TestClient(app, follow_redirects=False)


@pytest.fixture
def live_url(app):
    with run_test_server(app) as url:
        yield url


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def context_options():
    """Override to give the browser a time zone or a phone's screen."""
    return {}


@pytest.fixture
def page(browser, live_url, context_options):
    options = {"base_url": live_url, "viewport": {"width": 1280, "height": 900}} | context_options
    context = browser.new_context(**options)
    context.set_default_timeout(30_000)
    errors = []

    def on_console(message):
        is_client_error = (
            CLIENT_ERROR_PATTERN.match(message.text) and "/static/" not in message.location["url"]
        )
        if message.type == "error" and not is_client_error:
            errors.append(message.text)

    def on_request(request):
        url_parts = urlsplit(request.url)
        if url_parts.scheme not in ("data", "blob") and url_parts.hostname != "127.0.0.1":
            errors.append(f"Outside request: {request.url}")

    context.on("console", on_console)
    context.on("weberror", lambda error: errors.append(str(error.error)))
    context.on("request", on_request)
    yield context.new_page()
    context.close()
    assert errors == []


@pytest.fixture
def sign_in(page, live_url, settings, database):
    def add_session_cookie(role, sites=None):
        secret = create_credential(database, "session", role, sites)
        page.context.add_cookies(
            [{"name": get_session_cookie_name(settings), "value": secret, "url": live_url}]
        )
        return page

    return add_session_cookie


@pytest.fixture(scope="session")
def check_accessibility():
    from axe_playwright_python.sync_playwright import Axe

    def assert_accessible(page):
        serious = [
            (violation["id"], [node["html"][:200] for node in violation["nodes"][:3]])
            for violation in Axe().run(page).response["violations"]
            if violation["impact"] in ("serious", "critical")
        ]
        assert serious == []

    return assert_accessible
