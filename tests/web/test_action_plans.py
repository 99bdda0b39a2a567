"""Options, recommended and adopted plans, electives and staffing, through the API and pages."""

import io
from datetime import timedelta

import pandas as pd
import pytest

from tests.planning.builders import NOON, TODAY, get_day, make_ward
from tests.planning.stored import MEDICAL, SURGICAL, freeze_time, store_forecasts

OPTIONS = f"""site,action,limit,lead_days,unit_cost,target
{MEDICAL},open_beds,20,2,300,
{MEDICAL},borrow_beds,4,0,50,Surgical
"""


@pytest.fixture(autouse=True)
def forecasts(app, database, settings):
    store_forecasts(database, settings)
    freeze_time(app)


def upload_text(client, text):
    return client.post("/api/v1/imports", files={"file": ("plan.csv", text)})


def request_plan(client, **fields):
    response = client.post("/api/v1/action-plans", json={"site": "North", **fields})
    assert response.status_code == 200, response.text
    return response.json()


def get_probability(client, site="North"):
    items = client.get("/api/v1/capacity-risk", params={"site": site}).json()["items"]
    return items[0]["any_pool_probability"]


def undo_latest_entry(client):
    entry_id = client.get("/api/v1/ledger").json()["items"][0]["id"]
    assert client.post(f"/api/v1/ledger/{entry_id}/undo").is_success
    return entry_id


def test_without_options_spare_beds_are_suggested_at_no_cost(viewer):
    plan = request_plan(viewer)
    assert (plan["is_suggestion"], plan["cost"], plan["status"]) == (True, None, "within_limit")
    assert {(a["kind"], a["target"], a["cost"]) for a in plan["actions"]} == {
        ("borrow_beds", SURGICAL, None)
    }
    assert "shared their beds" in viewer.get("/plan").text


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_adopted_plan_enters_the_risk_until_it_is_undone(planner):
    assert upload_text(planner, OPTIONS).is_success
    plan = request_plan(planner)
    assert plan["before"]["probability"] == get_probability(planner) > 0.9
    assert plan["after"]["probability"] <= 0.1
    assert plan["cost"] == sum(action["cost"] for action in plan["actions"])
    body = {"site": "North", "actions": plan["actions"]}
    adopted = planner.post("/api/v1/adopted-plans", json=body)
    assert adopted.status_code == 201, adopted.text
    assert get_probability(planner) == plan["after"]["probability"]
    assert request_plan(planner)["status"] == "not_needed"
    assert planner.post("/api/v1/adopted-plans", json=body).status_code == 409
    assert "Adopted, and counted above" in planner.get("/plan").text

    assert planner.delete(f"/api/v1/adopted-plans/{adopted.json()['id']}").status_code == 204
    assert get_probability(planner) == plan["before"]["probability"]
    assert planner.post(f"/api/v1/ledger/{adopted.json()['id']}/redo").is_success
    assert get_probability(planner) == plan["after"]["probability"]


def test_plan_scores_the_same_as_a_what_if(planner):
    upload_text(planner, OPTIONS)
    plan = request_plan(planner)
    changes = [
        {name: action[name] for name in ("kind", "site", "target", "amount")}
        | {"start": action["first_day"], "end": action["last_day"]}
        for action in plan["actions"]
    ]
    what_if = planner.post("/api/v1/what-if", json={"site": "North", "changes": changes}).json()
    assert what_if["scenario"]["risk"]["any_pool_probability"] == plan["after"]["probability"]


def test_hospital_option_serves_a_plan_for_one_unit(planner):
    upload_text(planner, "site,action,limit,lead_days,unit_cost\nNorth,open_beds,20,0,100\n")
    plan = request_plan(planner, site=MEDICAL)
    assert plan["status"] == "within_limit"
    assert {(a["kind"], a["site"]) for a in plan["actions"]} == {("open_beds", MEDICAL)}


def test_forms_save_and_clear_options_and_rosters(planner):
    option = {"site": MEDICAL, "action": "open_beds", "target": "", "stay_nights": ""}
    page = planner.post("/plan/options", data=option | {"limit": 5, "lead_days": 0, "unit_cost": 0})
    assert "Recorded options" in page.text
    assert "No options are recorded" in planner.post("/plan/options/remove", data=option).text
    roster = {"unit": MEDICAL, "shift": "Late", "first_day": TODAY, "last_day": get_day(2)}
    for value, expected_count in ((7, 3), ("", 0)):
        assert planner.post("/staffing/roster", data=roster | {"rostered": value}).is_success
        items = planner.get("/api/v1/staffing").json()["items"]
        assert sum(item["rostered"] == 7 for item in items) == expected_count


def test_staffing_is_unknown_after_a_planned_merge(planner):
    planner.put("/api/v1/nurse-ratios", json={"site": "North", "patients_per_nurse": 4})
    merge = {"kind": "merge", "site": SURGICAL, "target": MEDICAL, "day": str(get_day(3))}
    response = planner.post("/api/v1/unit-changes", json=merge)
    assert response.is_success, response.text
    items = planner.get("/api/v1/staffing", params={"site": MEDICAL}).json()["items"]
    assert max(item["date"] for item in items if item["needed"]) == str(get_day(2))
    assert "no count from after its change" in str(request_plan(planner)["warnings"])


def test_options_file_is_undone_and_round_trips(planner):
    upload_text(planner, OPTIONS)
    options = planner.get("/api/v1/action-options").json()["items"]
    assert [option["target"] for option in options] == [SURGICAL, None]
    exported = planner.get("/api/v1/action-options", params={"format": "csv"}).text
    assert upload_text(planner, exported.replace(",20,", ",9,")).is_success
    assert planner.get("/api/v1/action-options").json()["items"][1]["limit"] == 9
    undo_latest_entry(planner)
    assert planner.get("/api/v1/action-options").json()["items"] == options


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        (f"{MEDICAL},open_doors,1,0,1,", "is none of open_beds"),
        (f"{MEDICAL},borrow_beds,1,0,1,", "needs a target"),
        (f"{MEDICAL},open_beds,1.5,0,1,", "limit must be a whole number"),
        (f"{MEDICAL},open_beds,1,0,,", "unit_cost must be"),
        ("North / Medicl,open_beds,1,0,1,", "no site North / Medicl"),
    ],
)
def test_invalid_option_is_refused_by_name(planner, row, expected_message):
    response = upload_text(planner, f"{OPTIONS.splitlines()[0]}\n{row}\n")
    assert response.is_client_error
    assert expected_message in response.text
    assert planner.get("/api/v1/action-options").json()["total"] == 0


def test_site_limits_hold_for_the_target(planner, client_for):
    option = {"site": MEDICAL, "action": "borrow_beds", "target": "South", "limit": 30}
    option |= {"lead_days": 0, "unit_cost": 10}
    north = client_for("planner", ["North"])
    assert north.put("/api/v1/action-options", json=option).status_code == 404
    assert upload_text(north, OPTIONS.replace("Surgical", "South")).status_code == 403
    assert planner.put("/api/v1/action-options", json=option).is_success
    plan = request_plan(planner)
    assert [pool["name"] for pool in plan["pools"] if pool["is_target"]] == ["South"]
    assert "South" not in str(request_plan(north))
    body = {"site": "North", "actions": plan["actions"]}
    assert north.post("/api/v1/adopted-plans", json=body).status_code == 404
    assert planner.post("/api/v1/adopted-plans", json=body).is_success
    assert "1 adopted plan made together" in north.get("/plan").text
    for path in ("/plan", "/plan/options", "/api/v1/adopted-plans", "/api/v1/action-options"):
        assert "South" not in north.get(path).text


def test_staffing_compares_needs_with_the_roster(planner):
    for site, ratio in (("North", 4), (MEDICAL, 5)):
        planner.put("/api/v1/nurse-ratios", json={"site": site, "patients_per_nurse": ratio})
    planner.put("/api/v1/agency-rates", json={"site": "North", "shift_cost": 400})
    roster = f"date,site,shift,rostered\n{TODAY},{MEDICAL},Night,8\n{TODAY},{MEDICAL},Early,13\n"
    assert upload_text(planner, roster).is_success
    items = planner.get("/api/v1/staffing", params={"site": "North", "days": 1}).json()["items"]
    assert [(i["shift"], i["needed"], i["gap"], i["agency_cost"]) for i in items] == [
        ("early", 11, -2, 0),
        ("night", 11, 3, 1200),
        ("day", 6, None, None),
        ("night", 6, None, None),
    ]
    assert "Book 3 agency shifts" in planner.get("/staffing").text
    workbook = planner.get("/api/v1/staffing", params={"format": "xlsx"}).content
    sheet = pd.read_excel(io.BytesIO(workbook), "Agency shifts to book", engine="calamine")
    assert sheet[["Unit", "Agency shifts"]].to_numpy().tolist() == [[MEDICAL, 3]]
    undo_latest_entry(planner)
    assert {item["rostered"] for item in planner.get("/api/v1/staffing").json()["items"]} == {None}


def test_staffing_reaches_twelve_weeks(planner):
    planner.put("/api/v1/nurse-ratios", json={"site": "South", "patients_per_nurse": 4})
    items = planner.get("/api/v1/staffing", params={"site": "South", "days": 84}).json()["items"]
    assert (items[-1]["date"], items[-1]["is_long_range"]) == (str(get_day(83)), True)
    assert all(9 <= item["needed"] <= 16 for item in items)


def test_electives_show_room_and_adopted_moves(planner, database, settings):
    store_forecasts(database, settings, [make_ward("East", 30, to=20)], {"East": 32})
    rows = "".join(f"{get_day(offset)},East,6,{TODAY}\n" for offset in range(2, 12))
    assert upload_text(planner, f"date,site,booked,known_on\n{rows}").is_success
    option = {"site": "East", "action": "move_electives", "limit": 2, "lead_days": 1}
    planner.put("/api/v1/action-options", json=option | {"unit_cost": 9, "stay_nights": 2})

    def get_calendar():
        return planner.get("/api/v1/electives", params={"site": "East"}).json()["items"]

    days = get_calendar()
    assert days[2]["room"] < days[11]["room"]
    assert sum(day["move_out"] for day in days) == sum(day["move_in"] for day in days) > 0
    assert "Review these moves" in planner.get("/electives").text
    move = {"kind": "move_electives", "site": "East", "amount": 2, "delay_days": 7}
    move |= {"first_day": str(get_day(2)), "last_day": str(get_day(2))}
    adopted = planner.post("/api/v1/adopted-plans", json={"site": "East", "actions": [move]})
    assert adopted.is_success, adopted.text
    assert [get_calendar()[index]["cases"] for index in (2, 9)] == [4, 8]


def test_what_if_shows_thresholds_and_marks_a_past_scenario(app, planner):
    planner.put("/api/v1/thresholds", json={"site": MEDICAL, "name": "Busy", "percent": 85})
    change = {"kind": "beds", "amount": 5, "end": str(get_day(1))}
    body = {"site": MEDICAL, "name": "Short", "changes": [change]}
    path = f"/what-if?scenario={planner.post('/api/v1/scenarios', json=body).json()['id']}"
    assert "Chance of reaching Busy" in planner.get(path).text
    freeze_time(app, NOON + timedelta(2))
    assert "This scenario is past" in planner.get(path).text


def test_what_if_address_follows_a_rename(planner):
    rename = {"kind": "rename", "site": MEDICAL, "name": "Acute", "day": str(TODAY)}
    response = planner.post("/api/v1/unit-changes", json=rename)
    assert response.is_success, response.text
    assert "North / Acute opens 5 beds" in planner.get(f"/what-if?site={MEDICAL}&beds=5").text


def test_planner_edits_shares_and_adopts_a_plan(planner, sign_in, check_accessibility):
    upload_text(planner, OPTIONS)
    page = sign_in("planner")
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto("/plan")
    check_accessibility(page)
    page.get_by_text("Edit or share").click()
    page.get_by_label("Amount of action 1", exact=True).fill("1")
    page.get_by_role("button", name="Score this plan").click()
    page.get_by_role("heading", name="Your plan").wait_for()
    page.get_by_text("Edit or share").click()
    page.get_by_label("Name this plan").fill("Fewer beds")
    page.get_by_role("button", name="Save and share").click()
    page.get_by_role("heading", name="Fewer beds").wait_for()
    page.get_by_role("button", name="Adopt this plan").click()
    page.get_by_role("heading", name="Adopted, and counted above").wait_for()
    assert planner.get("/api/v1/adopted-plans").json()["items"][0]["actions"][0]["amount"] == 1
