import httpx
import pytest
from fastapi.testclient import TestClient
from joserfc.jwk import OctKey, RSAKey
from pydantic import ValidationError

from app.services.accounts.one_time_links import create_startup_link
from app.settings import Settings
from app.store.sites.sites import ensure_sites
from tests.web.provider import CLIENT_ID, CLIENT_SECRET, KEY, FakeOidcProvider
from tests.web.serving import run_test_server

ANA = {"sub": "17", "preferred_username": "Ana", "groups": ["staff"]}
OPTIONS = {
    "public_url": "https://testserver/beds",
    "oidc_client_id": CLIENT_ID,
    "oidc_client_secret": CLIENT_SECRET,
    "oidc_roles": {"staff": "viewer", "north": "planner", "south": "planner", "it": "admin"},
    "oidc_sites": {"north": ["North"], "south": ["South", "Not yet open"]},
}


@pytest.fixture(scope="module")
def provider_server():
    provider = FakeOidcProvider()
    with run_test_server(provider) as issuer:
        yield provider, issuer


@pytest.fixture
def provider(provider_server):
    provider_server[0].claims, provider_server[0].key, provider_server[0].algorithm = (
        dict(ANA),
        KEY,
        "RS256",
    )
    provider_server[0].userinfo = {}
    return provider_server[0]


@pytest.fixture
def settings(make_settings, provider_server):
    return make_settings(oidc_issuer=provider_server[1], **OPTIONS)


@pytest.fixture
def sso_client(app, provider):
    return TestClient(app, "https://testserver/beds", follow_redirects=False)


def get_callback_url(sso_client):
    authorization_url = sso_client.get("/sign-in/provider?next=/account?a=1").headers["location"]
    return httpx.get(authorization_url).headers["location"]


@pytest.mark.parametrize(
    ("groups", "role", "sites"),
    [
        ("staff", "viewer", None),
        (["staff", "north", "choir"], "planner", ["North"]),
        (["north", "south"], "planner", ["North", "South"]),
        (["north", "it"], "admin", None),
    ],
)
def test_groups_give_the_role_and_sites(sso_client, provider, database, groups, role, sites):
    with database.write() as connection:
        ensure_sites(connection, ["North", "South"])
    provider.claims["groups"] = groups
    assert sso_client.get(get_callback_url(sso_client)).headers["location"] == "/beds/account?a=1"
    assert sso_client.get("/api/v1/me").json() == {"name": "Ana", "role": role, "sites": sites}


def test_leaving_the_groups_ends_access_at_the_next_sign_in(sso_client, provider):
    sso_client.get(get_callback_url(sso_client))
    provider.claims["groups"] = ["choir"]
    assert sso_client.get(get_callback_url(sso_client)).status_code == 403
    assert sso_client.get("/api/v1/me").status_code == 401


def test_thin_token_is_completed_from_userinfo_of_the_same_subject(sso_client, provider):
    provider.claims, provider.userinfo = {"sub": "17"}, ANA | {"sub": "18"}
    assert sso_client.get(get_callback_url(sso_client)).status_code == 502
    provider.userinfo = ANA
    sso_client.get(get_callback_url(sso_client))
    assert sso_client.get("/api/v1/me").json()["role"] == "viewer"


@pytest.mark.parametrize(
    ("claims", "cause"),
    [({"_claim_names": {"groups": "src1"}}, "too many groups"), ({}, "sent no groups")],
)
def test_missing_groups_claim_keeps_the_account(sso_client, provider, admin, claims, cause):
    sso_client.get(get_callback_url(sso_client))
    provider.claims = {"sub": "17"} | claims
    response = sso_client.get(get_callback_url(sso_client))
    assert response.status_code == 403
    assert cause in response.text
    assert "Ana" in [user["name"] for user in admin.get("/api/v1/users").json()["items"]]


def test_a_name_at_the_provider_never_takes_over_a_password_user(sso_client, admin):
    admin.post("/api/v1/users", json={"name": "Ana", "role": "admin"})
    sso_client.get(get_callback_url(sso_client))
    users = admin.get("/api/v1/users").json()["items"]
    assert {user["kind"]: user["role"] for user in users} == {
        "user": "admin",
        "single_sign_on": "viewer",
    }


@pytest.mark.parametrize(
    "wrong",
    [{"aud": "another"}, {"iss": "https://elsewhere.example"}, {"exp": 1}, {"nonce": "stale"}],
)
def test_id_token_with_invalid_claims_is_rejected(sso_client, provider, wrong):
    provider.claims |= wrong
    assert sso_client.get(get_callback_url(sso_client)).status_code == 502
    assert sso_client.get("/api/v1/me").status_code == 401


@pytest.mark.parametrize(("kind", "algorithm"), [(RSAKey, "RS256"), (OctKey, "HS256")])
def test_a_token_signed_with_another_key_is_refused(sso_client, provider, kind, algorithm):
    provider.key, provider.algorithm = kind.generate_key(2048), algorithm
    assert sso_client.get(get_callback_url(sso_client)).status_code == 502


def test_callback_is_single_use_and_bound_to_browser(app, sso_client):
    callback_url = get_callback_url(sso_client)
    other = TestClient(app, "https://testserver/beds", follow_redirects=False)
    get_callback_url(other)
    assert other.get(callback_url).status_code == 400
    assert sso_client.get(callback_url).status_code == 303
    assert sso_client.get(callback_url).status_code == 400


def test_no_first_admin_link_is_printed_when_the_provider_has_admins(settings, database):
    assert create_startup_link(settings, database, "http://testserver") is None


@pytest.mark.parametrize(
    "wrong",
    [{"oidc_issuer": "http://login.example"}, {"oidc_roles": {}}, {"oidc_sites": {"typo": ["A"]}}],
)
def test_unsafe_oidc_settings_are_rejected(wrong):
    with pytest.raises(ValidationError):
        Settings(**{"oidc_issuer": "https://login.example"} | OPTIONS | wrong)
