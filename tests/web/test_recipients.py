import pytest

from app.web.dependencies import get_current_time
from tests.notifications.builders import make_timestamp, publish_wards
from tests.planning.builders import make_ward

RECIPIENTS = "/api/v1/recipients"
EMAIL = {"address": "beds@hospital.example"}
WEBHOOK = {"channel": "webhook", "address": "https://127.0.0.1:9/private-path"}


@pytest.fixture(autouse=True)
def wards(app, database, settings):
    app.dependency_overrides[get_current_time] = lambda: make_timestamp("12:00")
    publish_wards(
        database, settings, make_ward("Elm", 40), make_ward("Oak", 10), beds={"Elm": 30, "Oak": 30}
    )


def test_a_recipient_is_added_changed_tested_and_removed(planner):
    added = planner.post(RECIPIENTS, json=EMAIL).json()
    assert (added["wants"]["chance"], added["wants"]["within_days"]) == (0.3, 3)
    assert planner.post(RECIPIENTS, json=EMAIL).status_code == 400
    recipient_url = f"{RECIPIENTS}/{added['id']}"
    planner.put(f"{recipient_url}/wants", json={"briefing_time": "06:45"})
    assert planner.get(RECIPIENTS).json()["items"][0]["wants"]["briefing_time"] == "06:45:00"
    assert (
        planner.post(f"{recipient_url}/test").json() == planner.post(f"{recipient_url}/test").json()
    )
    assert [message["status"] for message in planner.get("/api/v1/messages").json()["items"]] == [
        "waiting"
    ]
    assert planner.delete(recipient_url).status_code == 204
    assert planner.get("/api/v1/messages").json()["items"] == []


def test_a_limited_planner_can_neither_widen_nor_see_beyond_their_sites(client_for, planner):
    unrestricted_recipient = planner.post(
        RECIPIENTS, json={"address": "chief@hospital.example"}
    ).json()
    planner.post(f"{RECIPIENTS}/{unrestricted_recipient['id']}/test")
    oak = client_for("planner", ["Oak"])
    assert oak.post(RECIPIENTS, json=EMAIL | {"sites": ["Elm"]}).status_code == 404
    assert oak.post(RECIPIENTS, json=EMAIL).json()["sites"] == ["Oak"]
    assert oak.delete(f"{RECIPIENTS}/{unrestricted_recipient['id']}").status_code == 404
    assert oak.get("/api/v1/messages").json()["items"] == []
    for path in ("/alerts", "/briefing", "/api/v1/alerts", "/api/v1/briefing", RECIPIENTS):
        assert not any(name in oak.get(path).text for name in ("Elm", "chief"))


def test_a_webhook_is_for_admins_and_its_secrets_are_not_shown_again(admin, planner):
    assert planner.post(RECIPIENTS, json=WEBHOOK).status_code == 403
    assert admin.post(RECIPIENTS, json=WEBHOOK).json()["secret"].startswith("whsec_")
    for path in (RECIPIENTS, "/alerts", "/admin/audit"):
        response_text = admin.get(path).text
        assert (
            "127.0.0.1" in response_text
            and "whsec_" not in response_text
            and "private-path" not in response_text
        )
    assert planner.get(RECIPIENTS).json()["items"] == []


def test_unusable_recipients_are_refused_with_the_cause(admin):
    invalid_bodies = {
        "one plain email address": {"address": "a@hospital.example, b@hospital.example"},
        "must start with https": WEBHOOK | {"address": "ftp://127.0.0.1/hook"},
        "by email, Teams or Slack": WEBHOOK | {"wants": {"briefing_time": "07:00"}},
        "no such site": EMAIL | {"sites": ["Ash"]},
    }
    for cause, body in invalid_bodies.items():
        assert cause in admin.post(RECIPIENTS, json=body).json()["error"]["message"]
    assert admin.get(RECIPIENTS).json()["items"] == []


def test_the_briefing_and_the_alerts_are_in_the_api(viewer):
    [alert] = viewer.get("/api/v1/alerts").json()["items"]
    assert (alert["site"], alert["through"], alert["probability"]) == ("Elm", "2024-03-19", 1)
    briefing = viewer.get("/api/v1/briefing").json()
    assert [row["outlook"] for row in briefing["rows"]] == ["Likely to fill", "Room to spare"]
    assert viewer.get("/api/v1/briefing?site=Oak").json()["verdict"] == "unlikely"
    assert viewer.get("/api/v1/briefing?format=xlsx").content.startswith(b"PK")
