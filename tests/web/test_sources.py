import json
import re
from datetime import timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from app.services.ingestion.pull import pull_due_sources
from app.sources.kinds import get_source_kinds
from tests.sources.server import MockResponse, MockServer

COUNTS = "date,census\n2026-12-01,41\n2026-12-02,43\n"
SOURCES = "/api/v1/sources"
GUIDE = Path(__file__).parents[2] / "docs/sources.md"


@pytest.fixture
def server():
    with MockServer() as test_server:
        yield test_server


def make_source_body(server, **settings):
    source_settings = {"address": server.add_route("/a.csv", COUNTS), "site": "North"} | settings
    return {"name": "Extract", "kind": "https-file", "settings": source_settings}


def test_running_pull_is_shown(admin, server, database, settings):
    source_url = f"{SOURCES}/{admin.post(SOURCES, json=make_source_body(server)).json()['id']}"
    states = []

    def record_state(_):
        states.append((admin.get(source_url).json()["status"], admin.get("/admin/sources").text))
        return COUNTS

    server.add_route("/a.csv", record_state)
    pull_due_sources(database, settings)
    [(status, page)] = states
    assert (status, "Pulling" in page) == ("pulling", True)
    assert admin.get(source_url).json()["status"] == "working"


def test_a_source_is_added_pulled_changed_and_removed(admin, server, database, settings):
    added = admin.post(SOURCES, json=make_source_body(server, authorization="open-sesame")).json()
    assert (added["status"], added["credentials"]) == ("waiting", ["authorization"])
    pull_due_sources(database, settings)
    source_url = f"{SOURCES}/{added['id']}"
    state = admin.get(source_url).json()
    assert (state["status"], state["last_day"]) == ("working", "2026-12-02")
    assert state["lag_days"] > 0
    assert admin.post(f"{source_url}/pulls").json()["next_pull"]
    assert (
        admin.put(source_url, json=make_source_body(server) | {"enabled": False}).json()["status"]
        == "off"
    )
    assert admin.post(f"{source_url}/pulls").status_code == 400
    for path in (SOURCES, "/admin/sources", f"/admin/sources/{added['id']}", "/api/v1/audit"):
        response = admin.get(path)
        assert ("Extract" in response.text, "open-sesame" in response.text) == (True, False)
    assert admin.delete(source_url).status_code == 204
    (inbox,) = admin.get(SOURCES).json()["items"]
    assert admin.delete(f"{SOURCES}/{inbox['id']}").status_code == 400
    assert admin.get("/api/v1/series").json()["total"] == 1


def test_source_preview_stores_nothing_and_never_sends_saved_secret_to_a_new_url(admin, server):
    saved = admin.post(SOURCES, json=make_source_body(server, authorization="open-sesame")).json()
    body = {"id": saved["id"], "kind": "https-file", "settings": saved["settings"]}
    (series,) = admin.post("/api/v1/source-tests", json=body).json()["series"]
    assert (series["site"], series["count"], series["latest"]) == ("North", 2, 43)
    assert admin.get("/api/v1/series").json()["total"] == 0
    with MockServer() as other_server:
        body["settings"]["address"] = other_server.add_route("/a.csv", COUNTS)
        assert admin.post("/api/v1/source-tests", json=body).status_code == 400
        assert other_server.requests == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"address": "ftp://files"}, "Address: The address must start with https://."),
        ({"mapping": "date_order=sideways"}, "date_order"),
        ({"adress": "x"}, "'adress': Extra inputs"),
        ({"authorization": 5}, "must be text"),
        ({"authorization": "\ud800"}, "Authorization header"),
        ({"site": "North /  / ICU"}, "cannot be empty"),
    ],
)
def test_invalid_settings_are_named_in_the_error(admin, server, change, cause):
    body = json.dumps(make_source_body(server, **change))
    response = admin.post(SOURCES, content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == 400
    assert cause in response.json()["error"]["message"]


def test_only_admins_see_sources(planner):
    for path in (SOURCES, "/api/v1/source-kinds", "/admin/sources"):
        assert planner.get(path).status_code == 403


def test_every_kind_has_a_form_with_each_of_its_settings(admin):
    kinds = admin.get("/api/v1/source-kinds").json()
    assert [kind["kind"] for kind in kinds] == list(get_source_kinds())
    for kind in kinds:
        form = admin.get("/admin/sources/new", params={"kind": kind["kind"]}).text
        for setting in kind["settings_schema"]["properties"]:
            assert f'name="setting.{setting}"' in form
        assert f"`{kind['kind']}`" in GUIDE.read_text()


def test_suggestions_are_ready_to_save_together(admin):
    location = {"site": "North", "state": "nc", "county": "37119", "market": "517"}
    location |= {"latitude": 35.2, "longitude": -80.8}
    suggestions = admin.get("/api/v1/source-suggestions", params=location).json()
    assert {"US-NC-517"} == {suggestion["settings"].get("region") for suggestion in suggestions} - {
        None
    }
    for suggestion in suggestions:
        if suggestion["kind"] == "wikipedia":
            suggestion["settings"]["contact"] = "it@hospital.example"
        assert admin.post(SOURCES, json=suggestion | {"enabled": False}).status_code == 201
    non_us_response = admin.get(
        "/api/v1/source-suggestions", params={"site": "Nord", "country": "de"}
    )
    assert {suggestion["kind"] for suggestion in non_us_response.json()} == {
        "google-trends",
        "wikipedia",
        "open-meteo",
    }


def test_an_admin_connects_a_suggested_source_in_the_browser(
    sign_in, server, database, settings, check_accessibility
):
    yesterday = str(settings.get_today() - timedelta(days=1))
    weather = {"daily": {"time": [yesterday], "temperature_2m_mean": [7.25]}}
    error_response = MockResponse({"reason": "<b>Key expired</b>"}, 400)
    server.add_route("/v1/archive", error_response, weather, weather, error_response)
    page = sign_in("admin")
    page.goto("/admin/sources")
    page.get_by_label("Site").fill("North")
    page.get_by_label("Latitude").fill("35.2")
    page.get_by_label("Longitude").fill("-80.8")
    page.get_by_role("button", name="Suggest sources").click()
    page.get_by_role("link", name="Weather, for North").click()
    page.get_by_label("Address").fill(server.url)
    page.get_by_label("API key").fill("open-sesame")
    page.get_by_role("button", name="Test").click()
    expect(page.locator("#preview")).to_contain_text("<b>Key expired</b>")
    page.get_by_role("button", name="Test").click()
    expect(page.get_by_role("row", name="Temperature")).to_contain_text("7.25")
    check_accessibility(page)
    page.get_by_role("button", name="Save").click()
    row = page.get_by_role("listitem").filter(has_text="Weather, for North")
    expect(row).to_contain_text("Waiting")

    pull_due_sources(database, settings)
    page.reload()
    expect(row).to_contain_text(re.compile("Working.*yesterday", re.S))
    row.get_by_role("link").click()
    expect(page.get_by_label("API key")).to_have_value("")
    page.get_by_role("button", name="Save").click()
    expect(row).to_contain_text("yesterday")
    pull_due_sources(database, settings)
    page.reload()
    expect(row).to_contain_text(re.compile("Failing.*Key expired", re.S))
    assert {request.query["apikey"] for request in server.requests} == {"open-sesame"}
    check_accessibility(page)
