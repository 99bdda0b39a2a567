from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from app.services.accounts import passwords
from app.services.accounts.one_time_links import create_startup_link
from app.store.auth import accounts, audit_log
from app.store.auth.credentials import credentials
from app.store.db.schema import get_utc_now
from app.web.application import create_app

PASSWORD = "correct horse battery"
NEW_ADMIN_FORM = {"name": "Ana", "password": PASSWORD, "again": PASSWORD}


@pytest.fixture(autouse=True)
def cheap_hashes(monkeypatch):
    monkeypatch.setattr(passwords, "_hasher", passwords.PasswordHasher(1, 8, 1))


@pytest.fixture
def ana(database):
    with database.write() as connection:
        user = accounts.create_account(connection, "user", "Ana", "planner")
        accounts.set_password_hash(connection, user.id, passwords.hash_password(PASSWORD))
    return user


def post_sign_in(client, name="Ana", password=PASSWORD, **extra_fields):
    return client.post("/sign-in", data={"name": name, "password": password, **extra_fields})


def is_signed_in(client):
    return client.get("/api/v1/me").status_code == 200


def age_sessions(database, **columns):
    with database.write() as connection:
        connection.execute(credentials.update().values(**columns))


def list_audit_actions(database):
    with database.read() as connection:
        entries, _ = audit_log.read_entries(connection, None, None, 100)
    return [(entry.actor, entry.action) for entry in reversed(entries)]


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_the_first_admin_comes_from_a_link_that_works_once(anonymous_client, settings, database):
    link, spare = (create_startup_link(settings, database, "http://testserver") for _ in range(2))
    assert "first admin" in anonymous_client.get(link).text
    assert anonymous_client.post(link, data=NEW_ADMIN_FORM).status_code == 303
    assert anonymous_client.get("/api/v1/me").json() == {
        "name": "Ana",
        "role": "admin",
        "sites": None,
    }
    for used in (link, spare):
        assert anonymous_client.post(used, data=NEW_ADMIN_FORM | {"name": "Bo"}).status_code == 404
    assert create_startup_link(settings, database, "http://testserver") is None


@pytest.mark.parametrize("wrong", [{"again": "other"}, {"password": "short", "again": "short"}])
def test_rejected_password_does_not_consume_link(anonymous_client, settings, database, wrong):
    link = create_startup_link(settings, database, "http://testserver")
    assert anonymous_client.post(link, data=NEW_ADMIN_FORM | wrong).status_code == 400
    assert anonymous_client.post(link, data=NEW_ADMIN_FORM).status_code == 303


def test_the_demo_link_signs_in_once_and_pages_say_simulated(settings, database):
    demo = settings.model_copy(update={"demo": True})
    app, link = create_app(demo, database), create_startup_link(demo, database, "http://testserver")
    first, second = (TestClient(app, follow_redirects=False) for _ in range(2))
    assert first.get(link).status_code == 303
    assert "Simulated data" in first.get("/account").text
    assert first.get(link).status_code == 303
    assert second.get(link).status_code == 404
    assert not is_signed_in(second)


def test_signing_in_and_out_is_logged_and_ends_the_session(anonymous_client, ana, database):
    cookie = post_sign_in(anonymous_client, " ANA ").headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    saved_cookies = dict(anonymous_client.cookies)
    assert is_signed_in(anonymous_client)
    anonymous_client.post("/sign-out")
    anonymous_client.cookies.update(saved_cookies)
    assert not is_signed_in(anonymous_client)
    assert list_audit_actions(database) == [("Ana", "sign_in"), ("Ana", "sign_out")]


def test_wrong_name_and_wrong_password_are_indistinguishable(anonymous_client, ana, database):
    responses = [
        post_sign_in(anonymous_client, password="wrong"),
        post_sign_in(anonymous_client, name=PASSWORD),
    ]
    assert responses[0].status_code == responses[1].status_code == 400
    assert responses[0].text == responses[1].text
    assert list_audit_actions(database) == [
        ("Ana", "sign_in.failed"),
        ("(unknown name)", "sign_in.failed"),
    ]


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_login_rate_limit_does_not_block_other_ips(app, anonymous_client, ana):
    assert [post_sign_in(anonymous_client, password="wrong").status_code for _ in range(6)] == [
        400
    ] * 5 + [429]
    assert post_sign_in(anonymous_client).status_code == 429
    other_ip_client = TestClient(app, client=("192.0.2.7", 1), follow_redirects=False)
    assert post_sign_in(other_ip_client).status_code == 303


@pytest.mark.parametrize(
    "lapse",
    [
        {"used_at": get_utc_now() - timedelta(minutes=31)},
        {"expires_at": get_utc_now() - timedelta(seconds=1)},
    ],
)
def test_idle_or_expired_session_is_rejected(anonymous_client, ana, database, lapse):
    post_sign_in(anonymous_client)
    age_sessions(database, **lapse)
    assert (
        anonymous_client.get("/account?a=1").headers["location"]
        == "/sign-in?next=%2Faccount%3Fa%3D1"
    )


def test_opening_a_page_keeps_a_session_alive_and_polling_does_not(anonymous_client, ana, database):
    def read_used_at():
        with database.read() as connection:
            return connection.execute(credentials.select()).one().used_at

    post_sign_in(anonymous_client)
    before = get_utc_now() - timedelta(minutes=20)
    age_sessions(database, used_at=before)
    assert is_signed_in(anonymous_client)
    assert read_used_at() == before
    anonymous_client.get("/account")
    assert read_used_at() > before


@pytest.mark.parametrize(
    ("next_path", "expected_location"),
    [("/series?site=A", "/series?site=A")]
    + [
        (external_url, "/")
        for external_url in ("//example.org", "/\\example.org", "https://example.org", "/\t/x")
    ],
)
def test_sign_in_has_no_open_redirect(anonymous_client, ana, next_path, expected_location):
    assert post_sign_in(anonymous_client, next=next_path).headers["location"] == expected_location


def test_a_new_password_signs_out_other_devices(app, anonymous_client, ana):
    other = TestClient(app, follow_redirects=False)
    post_sign_in(other)
    post_sign_in(anonymous_client)
    new = {"password": "a different one", "again": "a different one"}
    assert (
        anonymous_client.post("/account/password", data=new | {"current": "wrong"}).status_code
        == 400
    )
    assert (
        anonymous_client.post("/account/password", data=new | {"current": PASSWORD}).status_code
        == 303
    )
    assert is_signed_in(anonymous_client)
    assert not is_signed_in(other)
    assert post_sign_in(other).status_code == 400
    assert post_sign_in(other, password=new["password"]).status_code == 303


def test_a_refused_form_keeps_what_was_typed(page, ana, check_accessibility):
    page.goto("/account")
    page.get_by_label("Name").fill("Ana")
    page.get_by_label("Password").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The name or the password is wrong.")
    expect(page.get_by_label("Name")).to_have_value("Ana")
    check_accessibility(page)
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Your account")).to_be_visible()
