"""Requests every route unauthenticated, with each role, and with a site restriction."""

import re
from pprint import pformat

import pytest
from fastapi.testclient import TestClient

from app.core.roles import ROLES
from app.store.auth.audit_log import read_entries
from tests.web.routes import list_routes
from tests.web.seed_data import (
    ACCESSIBLE_HOSPITAL,
    HIDDEN_HOSPITAL,
    SYSTEM,
    Installation,
    block_network,
    build_request_values,
    is_source_write_route,
)

ROUTES = list_routes()
PUBLIC_PATH_PATTERN = re.compile(r"/(healthz|readyz|static/.*|sign-in.*|sign-out|welcome/.*)")
ADMIN_PATH_PATTERN = re.compile(r"/admin(?!/upload).*|/api/v1/(users|tokens|audit|source).*")
# They store nothing, or only the caller's own password.
VIEWER_POST_PATHS = {"/account/password", "/api/v1/what-if", "/api/v1/action-plans"}
# /capacity saves only changed fields, and these tests change none.
NO_WRITE_PATH_PATTERN = re.compile(r".*/preview|/capacity")
HIDDEN_IDS = dict.fromkeys(("id", "run", "scenario"), 1)
PROTECTED_ROUTES = [route for route in ROUTES if not PUBLIC_PATH_PATTERN.fullmatch(route.path)]


@pytest.fixture(scope="module")
def site(make_settings):
    with block_network():
        installation = Installation(make_settings(source_hosts=())).seed_data(ROUTES)
        yield installation
        installation.database.close()


def build_hospital_values(site, hospital):
    return build_request_values(hospital, site.settings.get_today())


def test_each_route_requires_expected_role():
    for route in PROTECTED_ROUTES:
        if ADMIN_PATH_PATTERN.fullmatch(route.path):
            assert route.role == "admin", route
        elif route.method != "GET" and route.path not in VIEWER_POST_PATHS:
            assert route.role != "viewer", route


def test_unauthenticated_request_is_rejected(site):
    anonymous_client = TestClient(site.app)
    for route in ROUTES:
        response = route.send_request(
            anonymous_client, **build_hospital_values(site, ACCESSIBLE_HOSPITAL)
        )
        if route not in PROTECTED_ROUTES:
            assert response.status_code != 500, route
            assert SYSTEM not in response.text, route
        elif route.path.startswith(("/api/", "/metrics")):
            assert response.status_code == 401, route
        else:
            assert response.headers["location"].startswith("/sign-in"), route


@pytest.mark.parametrize("role", ["viewer", "planner"])
def test_site_restricted_account_reads_no_hidden_data(site, role):
    client, leaks = site.make_client(role, [ACCESSIBLE_HOSPITAL]), []
    for route in PROTECTED_ROUTES:
        if route.method == "GET":
            for values in ({}, build_hospital_values(site, ACCESSIBLE_HOSPITAL), HIDDEN_IDS):
                for format in {"json", "csv"} if "format" in route.get_field_names() else {"json"}:
                    response = route.send_request(client, format=format, **values)
                    if "Hidden" in response.text or response.status_code >= 500:
                        leaks.append((route, bool(values), response.status_code))
    assert not leaks, pformat(leaks)


def test_seed_data_includes_hidden_hospital(site):
    admin = site.make_client("admin")
    lists = ("series", "forecasts", "capacity", "notes", "pools", "scenarios", "recipients")
    for path in ("/", "/review", *(f"/api/v1/{name}" for name in lists)):
        assert "Hidden" in admin.get(path).text, path


@pytest.mark.parametrize("elsewhere", [HIDDEN_HOSPITAL, SYSTEM])
def test_site_restricted_account_cannot_query_or_modify_other_sites(site, elsewhere):
    client, values = (
        site.make_client("planner", [ACCESSIBLE_HOSPITAL]),
        build_hospital_values(site, HIDDEN_HOSPITAL),
    )
    if elsewhere == SYSTEM:
        values |= {"site": SYSTEM, "sites": [ACCESSIBLE_HOSPITAL, SYSTEM]}
    allowed = [
        route
        for route in PROTECTED_ROUTES
        if route.get_field_names() & {"site", "sites"}
        or (route.get_field_names() and route.method != "GET")
        if not NO_WRITE_PATH_PATTERN.fullmatch(route.path) or route.method == "GET"
        if not 400 <= route.send_request(client, **values).status_code < 500
    ]
    assert not allowed, pformat(allowed)


@pytest.mark.parametrize("role", ROLES)
def test_roles_are_enforced_and_writes_are_audited(site, role):
    def count_audit_entries():
        with site.database.read() as connection:
            return read_entries(connection, None, None, 0)[1]

    # Account 1, which these requests may delete, is the one that seeded the data.
    client, failures = site.make_client(role), []
    for route in sorted(PROTECTED_ROUTES, key=lambda route: route.method != "GET"):
        is_permitted = ROLES.index(role) >= ROLES.index(route.role)
        if is_permitted and is_source_write_route(route):
            continue
        before = count_audit_entries()
        response = route.send_request(client, **build_hospital_values(site, ACCESSIBLE_HOSPITAL))
        is_write = route.method != "GET" and route.role != "viewer"
        is_write &= not NO_WRITE_PATH_PATTERN.fullmatch(route.path)
        if (
            response.status_code in (401, 403, 500)
            if is_permitted
            else response.status_code not in (403, 404)
        ):
            failures.append((route, response.status_code))
        elif is_write and response.status_code < 400 and count_audit_entries() == before:
            failures.append((route, "not in the audit log"))
    assert not failures, pformat(failures)
