"""Capacity, risk, unit changes and what-ifs, from stored forecasts to the API."""

import io
from datetime import datetime, timedelta

import pandas as pd
import pytest

from app.services.ingestion.importer import import_bed_table
from app.services.planning.unit_changes import apply_due_unit_changes
from app.sources.files import read_file
from app.store.sites.sites import configure_site, find_site
from tests.planning.builders import TODAY, YESTERDAY, get_day, make_ward
from tests.planning.stored import BEDS, MEDICAL, SURGICAL, freeze_time, store_forecasts
from tests.store.builders import load_observations, make_observations


@pytest.fixture(autouse=True)
def hospital(app, database, settings):
    freeze_time(app)
    store_forecasts(database, settings)


def list_risks(client, **query):
    response = client.get("/api/v1/capacity-risk", params=query)
    assert response.status_code == 200, response.text
    return response.json()["items"]


def get_risk(client, site=MEDICAL, **query):
    return list_risks(client, site=site, **query)[0]


def list_items(client, path, **query):
    return client.get(f"/api/v1/{path}", params=query).json()["items"]


def get_schedule(client, site=MEDICAL):
    return [
        (row["start"], row["staffed_beds"]) for row in list_items(client, "capacity", site=site)
    ]


def post_unit_change(client, kind, site, **fields):
    return client.post("/api/v1/unit-changes", json={"kind": kind, "site": site, **fields})


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_risk_follows_capacity_at_once_without_a_refit(planner):
    before = get_risk(planner)
    assert (before["status"], before["staffed_beds"]) == ("likely", 60)
    assert [row["date"] for row in before["days"]] == [str(get_day(n)) for n in range(15)]
    assert before["probability"] >= max(row["probability"] for row in before["days"])
    planner.post("/api/v1/capacity", json={"site": MEDICAL, "staffed_beds": 200})
    after = get_risk(planner)
    assert (after["status"], after["probability"], after["beds_short"]) == ("unlikely", 0, 0)


def test_risk_matches_issued_forecast_quantiles(viewer):
    [forecast] = list_items(viewer, "forecasts", site="North", measure="census")
    days = {row["date"]: row for row in get_risk(viewer, "North")["days"]}
    for row in forecast["days"]:
        assert days[row["date"]]["expected"] == pytest.approx(row["median"], abs=0.55)
        assert days[row["date"]]["high"] == pytest.approx(row["quantiles"]["0.9"], abs=0.55)


def test_days_and_threshold_parameters_are_applied(planner):
    assert len(get_risk(planner, days=3)["days"]) == 4
    assert get_risk(planner, days=3)["probability"] < 0.1
    assert get_risk(planner, days=3, threshold=45)["probability"] == 1
    planner.put("/api/v1/thresholds", json={"site": "North", "name": "Amber", "percent": 80})
    [amber] = get_risk(planner, days=3)["thresholds"]
    assert (amber["name"], amber["days"][0]["level"]) == ("Amber", 48)
    assert amber["first_likely_day"] == str(TODAY)
    planner.delete("/api/v1/thresholds", params={"site": "North", "name": "Amber"})
    assert get_risk(planner)["thresholds"] == []


def test_csv_matches_json(viewer):
    response = viewer.get("/api/v1/capacity-risk", params={"site": MEDICAL, "format": "csv"})
    table, days = pd.read_csv(io.StringIO(response.text)), get_risk(viewer)["days"]
    assert table["date"].tolist() == [row["date"] for row in days]
    assert table["probability"].tolist() == [row["probability"] for row in days]


def test_temporary_closure_restores_beds(planner):
    closure = {
        "site": MEDICAL,
        "staffed_beds": 40,
        "start": str(get_day(2)),
        "end": str(get_day(3)),
    }
    assert planner.post("/api/v1/capacity", json=closure).status_code == 200
    assert get_schedule(planner)[1:] == [(str(get_day(2)), 40), (str(get_day(4)), 60)]
    assert get_risk(planner)["first_likely_day"] == str(get_day(2))
    planner.delete("/api/v1/capacity", params={"site": MEDICAL, "start": str(get_day(2))})
    assert len(get_schedule(planner)) == 1
    error_response = planner.post("/api/v1/capacity", json=closure | {"measure": "icu"})
    assert "usual staffed beds first" in error_response.json()["error"]["message"]


def test_an_entry_that_repeats_the_usual_beds_still_ends_a_later_closure(planner):
    for start, beds in [(get_day(9), 60), (get_day(2), 40)]:
        body = {"site": MEDICAL, "staffed_beds": beds, "start": str(start)}
        planner.post("/api/v1/capacity", json=body)
    assert get_schedule(planner)[1:] == [(str(get_day(2)), 40), (str(get_day(9)), 60)]


def test_a_total_is_not_given_the_beds_of_a_unit_that_its_forecast_lacks(planner):
    post_unit_change(planner, "move", "South", target="North", day=str(get_day(-30)))
    assert get_risk(planner, "North")["probability"] is None


def test_exported_capacity_imports_again_and_changes_nothing(admin, database, settings):
    exported = admin.get("/api/v1/capacity", params={"format": "csv"}).content
    table = read_file(exported, "capacity.csv").capacity
    assert len(table) == len(BEDS)
    with database.write() as connection:
        assert import_bed_table(connection, table) == 0
        assert import_bed_table(connection, table.assign(staffed_beds=7)) == len(BEDS)
    assert get_risk(admin)["staffed_beds"] == 7


def test_a_pool_shares_its_beds(planner):
    pool = {"name": "Wards", "sites": [MEDICAL, SURGICAL]}
    assert planner.put("/api/v1/pools", json=pool).status_code == 200
    assert list_risks(planner, site=MEDICAL)[1]["pool"] == "Wards"
    assert planner.get("/api/v1/overview").json()["status"] == "unlikely"
    for sites, message in [([MEDICAL, "South"], "another pool"), (["North", MEDICAL], "part of")]:
        error_response = planner.put("/api/v1/pools", json={"name": "Other", "sites": sites})
        assert message in error_response.json()["error"]["message"]
    planner.delete("/api/v1/pools", params={"name": "Wards"})
    assert planner.get("/api/v1/overview").json()["status"] == "likely"


def test_a_limited_planner_sees_and_changes_only_their_own_sites(client_for, planner):
    planner.put("/api/v1/pools", json={"name": "Shared", "sites": [MEDICAL, "South"]})
    planner.put("/api/v1/nurse-ratios", json={"site": MEDICAL, "patients_per_nurse": 5})
    saved = planner.post("/api/v1/scenarios", json={"name": "Plan", "site": MEDICAL}).json()
    post_unit_change(planner, "break", MEDICAL)
    south = client_for("planner", ["South"])
    reads = "capacity-risk overview capacity pools nurse-ratios scenarios unit-changes"
    for path in ["/", "/capacity", "/what-if", *(f"/api/v1/{name}" for name in reads.split())]:
        response = south.get(path)
        assert response.status_code == 200
        assert "North" not in response.text and "Shared" not in response.text
    error_responses = [
        south.post("/api/v1/capacity", json={"site": MEDICAL, "staffed_beds": 1}),
        south.post("/api/v1/what-if", json={"site": MEDICAL}),
        south.get(f"/api/v1/scenarios/{saved['id']}"),
        south.delete("/api/v1/pools", params={"name": "Shared"}),
        post_unit_change(south, "move", "South", target="North"),
        post_unit_change(south, "open", "North / New"),
    ]
    assert {response.status_code for response in error_responses} == {404}


def test_counts_newer_than_forecast_prevent_all_clear(viewer, database, settings):
    assert get_risk(viewer, "South")["status"] == "unlikely"
    with database.write() as connection:
        load_observations(
            connection, settings, make_observations([75], "South", end=TODAY), today=TODAY
        )
    south = get_risk(viewer, "South")
    assert (south["status"], south["last_value"]) == ("unknown", 75)
    assert south["warnings"][0]["kind"] == "not_refitted"


@pytest.mark.parametrize(
    ("timestamp", "status"),
    [("2024-03-17T03:59Z", "unlikely"), ("2024-03-17T04:00Z", "unknown")],
)
def test_today_uses_each_sites_timezone(app, viewer, database, timestamp, status):
    with database.write() as connection:
        configure_site(connection, find_site(connection, "South"), timezone="America/New_York")
    assert get_risk(viewer, "South")["days"][0]["date"] == str(TODAY)
    freeze_time(app, datetime.fromisoformat(timestamp))
    assert get_risk(viewer, "South")["status"] == status
    assert get_risk(viewer)["days"][0]["date"] == str(get_day(1))


def test_old_forecasts_are_marked_historical(app, viewer):
    freeze_time(app, datetime.fromisoformat(f"{get_day(40)}T12:00Z"))
    assert viewer.get("/api/v1/overview").json()["headline"] == "There is no forecast for today."
    assert (get_risk(viewer)["historical"], get_risk(viewer)["status"]) == (True, "unknown")
    assert "Historical" in viewer.get("/").text
    assert "no forecast for today" in viewer.get("/what-if").text


def test_the_overview_compares_with_yesterdays_forecast(viewer, database, settings):
    assert viewer.get("/api/v1/overview").json()["changes"] is None
    store_forecasts(database, settings, [make_ward("South", 40, to=140, origin=YESTERDAY)], {})
    store_forecasts(database, settings)
    [probability_change] = viewer.get("/api/v1/overview").json()["changes"]
    assert (probability_change["name"], probability_change["probability"]) == ("South", 0)
    assert probability_change["probability_before"] > 0.9


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_renamed_or_moved_site_retains_data_and_alias(planner, database, settings):
    saved = {"name": "Plan", "site": MEDICAL, "changes": [{"kind": "beds", "amount": 5}]}
    planner.post("/api/v1/scenarios", json=saved)
    assert post_unit_change(planner, "rename", "North", name="Northern").status_code == 201
    assert get_risk(planner, "Northern / Medical")["status"] == "likely"
    assert (
        post_unit_change(planner, "move", "Northern / Medical", target="South").status_code == 201
    )
    with database.write() as connection:
        load_observations(
            connection, settings, make_observations([55], MEDICAL, end=TODAY), today=TODAY
        )
    assert get_risk(planner, "South / Medical")["last_value"] == 55
    assert list_items(planner, "scenarios")[0]["changes"][0]["site"] == "South / Medical"


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_future_rename_or_move_is_pending_until_due(planner, database, settings):
    def post_future_change(kind, site, **fields):
        return post_unit_change(planner, kind, site, day=str(get_day(2)), **fields)

    assert post_future_change("rename", MEDICAL, name="Surgical").status_code == 400
    post_future_change("rename", "North", name="Northern")
    post_future_change("move", MEDICAL, target="South")
    post_future_change("rename", SURGICAL, name="Stroke")
    [mistake] = post_future_change("rename", "South", name="Sud").json()
    assert planner.delete(f"/api/v1/unit-changes/{mistake['id']}").status_code == 204
    post_unit_change(planner, "open", "North / Stroke")
    assert get_risk(planner)["site"] == MEDICAL

    # The real clock is later than the frozen time that the API uses.
    apply_due_unit_changes(database, settings)
    assert get_risk(planner, "South / Medical")["status"] == "likely"
    [failed] = list_items(planner, "unit-changes", site="Northern / Surgical")
    assert "but was not" in failed["description"]
    assert not any(unit_change["is_waiting"] for unit_change in list_items(planner, "unit-changes"))


def upload_csv(client, text):
    return client.post("/api/v1/imports", files={"file": ("levels.csv", text.encode())})


@pytest.mark.parametrize(
    "text",
    [
        "site,measure,threshold,percent,patients\nNorth,census,Amber,82.5,\nNorth,icu,Red,,11\n",
        "Escalation\n\nHospital;Threshold;Percent;Patients;Measure\n"
        "north;Amber;82,5%;;\n\nNorth;Red;;11;ICU\n",
        "site,measure,threshold,percent,patients\nNorth,census,Amber,0.825,\nNorth,icu,Red,,11\n",
    ],
)
def test_thresholds_import_from_a_file_once(planner, text):
    assert upload_csv(planner, text).json()["summary"] == "New thresholds: 2."
    assert upload_csv(planner, text).json()["summary"] == "Nothing new."
    stored = {tuple(row.values()) for row in list_items(planner, "thresholds")}
    assert stored == {("North", "census", "Amber", 82.5, None), ("North", "icu", "Red", None, 11)}


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("North,census,Red,95,50", "row 3: give either"),
        ("North,census,Red,900,", "row 3: percent must"),
        ("North,admissions,Red,,5", "row 3, column “measure”"),
        ("North,census,Staffed beds,95,", "always a threshold"),
    ],
)
def test_invalid_threshold_rolls_back_import(planner, row, expected_message):
    response = upload_csv(
        planner, f"site,measure,threshold,percent,patients\nNorth,,Amber,80,\n{row}\n"
    )
    assert expected_message in response.json()["error"]["message"]
    assert list_items(planner, "thresholds") == []


def test_merge_and_split_transfer_beds(planner):
    post_unit_change(planner, "merge", SURGICAL, target=MEDICAL, day=str(get_day(3)))
    assert get_schedule(planner)[-1] == (str(get_day(3)), 110)
    assert {row["level"] for row in get_risk(planner, "North")["days"]} == {110}
    assert len(get_risk(planner)["days"]) == len(get_risk(planner, SURGICAL)["days"]) == 3
    post_unit_change(
        planner, "split", MEDICAL, name="Stroke", staffed_beds=20, day=str(get_day(30))
    )
    assert get_schedule(planner)[-1] == (str(get_day(30)), 90)
    assert get_schedule(planner, "North / Stroke") == [(str(get_day(30)), 20)]


def test_a_closure_can_be_cancelled(planner):
    post_unit_change(planner, "close", "South", day=str(YESTERDAY))
    assert list_risks(planner, site="South") == []
    post_unit_change(planner, "open", "South", day=str(YESTERDAY))
    assert get_risk(planner, "South")["status"] == "unlikely"


def test_level_break_can_be_removed(planner):
    [marked] = post_unit_change(planner, "break", "South").json()
    assert get_risk(planner, "South")["warnings"][0]["kind"] == "changed"
    planner.delete(f"/api/v1/unit-changes/{marked['id']}/break")
    assert get_risk(planner, "South")["status"] == "unlikely"


def test_invalid_unit_change_is_rejected_and_rolled_back(planner):
    post_unit_change(planner, "close", "North", day=str(get_day(90)))
    recorded = list_items(planner, "unit-changes")
    for kind, site, fields, message in [
        ("rename", MEDICAL, {"name": "surgical"}, "name of another site"),
        ("rename", MEDICAL, {"name": "A / B"}, "name alone"),
        ("rename", MEDICAL, {}, "Give the new name"),
        ("move", "North", {"target": MEDICAL, "day": str(get_day(1))}, "into itself"),
        ("move", "North", {"target": MEDICAL}, "into itself"),
        ("merge", "North", {"target": "South"}, "units of its own"),
        ("merge", MEDICAL, {"target": MEDICAL}, "another unit"),
        ("split", MEDICAL, {"name": "X", "staffed_beds": 61}, "its 60 staffed beds"),
        ("open", "South", {}, "open already"),
        ("open", MEDICAL, {}, "the site above it"),
    ]:
        assert message in post_unit_change(planner, kind, site, **fields).json()["error"]["message"]
    assert list_items(planner, "unit-changes") == recorded


def test_a_what_if_takes_stays_from_the_counts_and_changes_nothing(planner, database, settings):
    request_body = {"site": MEDICAL, "changes": [{"kind": "shorten_stays", "amount": 30}]}
    error_response = planner.post("/api/v1/what-if", json=request_body)
    assert "Enter the average stay" in error_response.json()["error"]["message"]
    with database.write() as connection:
        load_observations(
            connection, settings, make_observations([10] * 60, MEDICAL, "admissions", end=YESTERDAY)
        )
    planner.put("/api/v1/nurse-ratios", json={"site": MEDICAL, "patients_per_nurse": 5})
    comparison = planner.post("/api/v1/what-if", json=request_body).json()
    assert "from the last eight weeks' counts" in comparison["assumptions"][0]
    assert comparison["base"]["risk"] == get_risk(planner)
    assert comparison["scenario"]["risk"]["probability"] < 0.1
    assert (
        comparison["base"]["nurses"][-1]["expected"]
        > comparison["scenario"]["nurses"][-1]["expected"]
    )


def test_a_saved_scenario_is_shared_and_can_be_removed(planner, viewer):
    changes = [{"kind": "beds", "amount": 20, "end": str(TODAY + timedelta(30))}]
    body = {"name": "Open <b>ward</b> 7", "site": MEDICAL, "changes": changes}
    saved = planner.post("/api/v1/scenarios", json=body).json()
    assert viewer.get(f"/api/v1/scenarios/{saved['id']}").json() == saved
    page = viewer.get("/what-if", params={"scenario": saved["id"]}).text
    assert "opens 20 beds" in page and "<b>ward" not in page
    assert planner.delete(f"/api/v1/scenarios/{saved['id']}").status_code == 204
    assert list_items(viewer, "scenarios") == []
