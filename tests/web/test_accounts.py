from urllib.parse import urlsplit

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from typer.testing import CliRunner

from app.cli import build_cli
from app.core.errors import InputError
from app.store.auth.credentials import credentials
from app.store.forecasts.runs import Kind
from app.store.sites.sites import ensure_sites, sites
from app.worker.runner import run_now

PASSWORD = "correct horse battery"


@pytest.fixture(autouse=True)
def hospitals(database):
    with database.write() as connection:
        ensure_sites(connection, ["North / ICU", "North Shore", "South"])


def add_user(admin, name="Ana", role="viewer", **extra_fields):
    return admin.post("/api/v1/users", json={"name": name, "role": role, **extra_fields})


def redeem_link(app, link):
    client = TestClient(app, follow_redirects=False)
    assert (
        client.post(urlsplit(link).path, data={"password": PASSWORD, "again": PASSWORD}).status_code
        == 303
    )
    return client


def list_visible_sites(client, **options):
    return [site["site"] for site in client.get("/api/v1/sites", **options).json()["items"]]


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_a_users_access_changes_at_once(app, admin):
    user = add_user(admin, sites=["north"]).json()
    ana, path = redeem_link(app, user["link"]), f"/api/v1/users/{user['id']}"
    assert list_visible_sites(ana) == ["North", "North / ICU"]
    assert ana.post("/api/v1/refits").status_code == 403
    admin.put(path, json={"role": "planner", "sites": ["South"]})
    assert list_visible_sites(ana) == ["South"]
    assert ana.post("/api/v1/refits").status_code == 202
    link = admin.post(f"{path}/password-link").json()["link"]
    assert ana.get("/api/v1/me").status_code == 401
    ana = redeem_link(app, link)
    admin.delete(path)
    assert ana.get("/api/v1/me").status_code == 401
    log = admin.get("/api/v1/audit?format=csv").text
    assert "user.change,Ana: planner of South" in log
    assert PASSWORD not in log
    assert link.rpartition("/")[2] not in log


def test_site_restriction_persists_after_site_rename_and_deletion(client_for, database):
    client = client_for("viewer", ["South"])
    with database.write() as connection:
        connection.execute(sites.update().where(sites.c.path == "South").values(path="Southside"))
    assert list_visible_sites(client) == ["Southside"]
    with database.write() as connection:
        connection.execute(sites.delete().where(sites.c.path == "Southside"))
    assert list_visible_sites(client) == []


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"name": "ANA"}, "already a user"),
        ({"name": " "}, "A name needs"),
        ({"name": "Bo", "sites": ["West"]}, "no site named West"),
        ({"name": "Bo", "role": "admin", "sites": ["North"]}, "cannot be limited"),
    ],
)
def test_a_refused_user_is_not_created(admin, fields, cause):
    add_user(admin)
    assert cause in add_user(admin, **fields).json()["error"]["message"]
    assert admin.get("/api/v1/users").json()["total"] == 1


def test_last_admin_cannot_be_removed_or_demoted(admin):
    path = f"/api/v1/users/{add_user(admin, role='admin').json()['id']}"
    assert admin.delete(path).status_code == 400
    assert admin.put(path, json={"role": "viewer"}).status_code == 400
    add_user(admin, "Bo", "admin")
    assert admin.delete(path).status_code == 204


def test_token_is_stored_hashed_and_valid_only_as_bearer_token(admin, anonymous_client, database):
    token = admin.post("/api/v1/tokens", json={"name": "etl", "role": "viewer"}).json()["token"]
    assert list_visible_sites(anonymous_client, headers={"Authorization": f"Bearer {token}"})
    with database.read() as connection:
        assert token not in str(connection.execute(credentials.select()).all())
    assert anonymous_client.get(f"/welcome/{token}").status_code == 404
    link = add_user(admin).json()["link"].rpartition("/")[2]
    for headers in ({"Cookie": f"wardcast_session={token}"}, {"Authorization": f"Bearer {link}"}):
        assert anonymous_client.get("/api/v1/me", headers=headers).status_code == 401


def test_commands_make_users_and_tokens(app, anonymous_client, settings):
    def run_command(*arguments, stdin=""):
        environment = {"WARDCAST_DATA_DIR": str(settings.data_dir)}
        return CliRunner().invoke(build_cli(), arguments, input=stdin, env=environment)

    (token,) = run_command(
        "token", "create", "etl", "--role", "planner", "--site", "South"
    ).stdout.split()
    assert list_visible_sites(anonymous_client, headers={"Authorization": f"Bearer {token}"}) == [
        "South"
    ]
    run_command("user", "create", "Ana", "--role", "admin", stdin=f"{PASSWORD}\n")
    assert (
        anonymous_client.post("/sign-in", data={"name": "Ana", "password": PASSWORD}).status_code
        == 303
    )
    link = run_command("user", "reset", "Ana").stdout.split()[-1]
    assert anonymous_client.get("/api/v1/me").status_code == 401
    assert redeem_link(app, link).get("/api/v1/me").json()["role"] == "admin"
    assert isinstance(run_command("user", "reset", "Nobody").exception, InputError)


def test_units_inherit_site_settings(admin):
    form = {"site": "North", "timezone": "America/Chicago", "census_time": "07:00", "country": ""}
    admin.post("/admin/sites", data=form)
    unit = admin.get("/api/v1/sites").json()["items"][1]
    assert (unit["timezone"], unit["census_time"]) == ("America/Chicago", "07:00")
    assert 'name="timezone"' in (page := admin.get("/admin/sites/edit?site=North / ICU").text)
    assert 'value="07:00"' not in page
    assert admin.put("/api/v1/sites", json={"site": "West", "timezone": "Mars"}).status_code == 400
    assert "West" not in list_visible_sites(admin)


def test_admin_manages_users_and_tokens_in_browser(sign_in, anonymous_client, check_accessibility):
    page = sign_in("admin")
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto("/admin/users")
    page.get_by_label("Name").fill("<b>Ana</b>")
    page.get_by_label("All sites").uncheck()
    page.get_by_label("North / ICU").check()
    page.get_by_role("button", name="Add user").click()
    assert anonymous_client.get(page.get_by_label("One-time link").input_value()).status_code == 200
    expect(page.get_by_role("row", name="<b>Ana</b>")).to_contain_text("North / ICU")
    check_accessibility(page)

    page.get_by_role("link", name="Tokens").click()
    page.get_by_label("Name").fill("Warehouse")
    page.get_by_role("button", name="Make token").click()
    bearer = {"Authorization": f"Bearer {page.get_by_label('Token', exact=True).input_value()}"}
    assert anonymous_client.get("/api/v1/me", headers=bearer).status_code == 200
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("status")).to_have_text("The token no longer works.")
    assert anonymous_client.get("/api/v1/me", headers=bearer).status_code == 401

    page.get_by_role("link", name="Audit log").click()
    expect(page.get_by_role("row", name="token.revoke")).to_contain_text("Warehouse")


def test_empty_installation_prompts_for_data_after_nightly_run(admin, database, settings):
    run_now(database, settings, Kind.NIGHTLY)
    page = admin.get("/admin").text

    assert "There is nothing to forecast yet" in page
    assert "The last refit finished" not in page
