"""The Performance page, its routes and the unit-by-day table."""

import io
import re
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest

from tests.performance.test_stay_figures import make_stays
from tests.planning.builders import NOON, TODAY, get_day
from tests.planning.stored import MEDICAL, SURGICAL, freeze_time, store_forecasts
from tests.store.builders import load_observations, make_observations


@pytest.fixture
def forecasts(app, database, settings):
    store_forecasts(database, settings)
    freeze_time(app)


@pytest.fixture
def load_outcome(app, database, settings, forecasts):
    def load_next_week():
        tables = [
            make_observations([52, 55, 58, 60, 62, 64, 66], MEDICAL, end=get_day(6)),
            make_observations([20, 21, 19, 20, 22, 20, 21], SURGICAL, end=get_day(6)),
        ]
        with database.write() as connection:
            load_observations(connection, settings, *tables, today=get_day(7))
        freeze_time(app, NOON + timedelta(7))

    return load_next_week


def get_items(client, path, **params):
    response = client.get(f"/api/v1/{path}", params=params)
    assert response.status_code == 200, response.text
    return response.json()["items"]


def upload_text(client, text, **fields):
    response = client.post("/api/v1/imports", files={"file": ("data.csv", text)}, data=fields)
    assert response.is_success, response.text


def adopt_extra_beds(client):
    upload_text(client, f"site,action,limit,lead_days,unit_cost\n{MEDICAL},open_beds,20,0,300\n")
    days = {"first_day": str(TODAY), "last_day": str(get_day(10))}
    body = {
        "site": "North",
        "actions": [{"kind": "open_beds", "site": MEDICAL, "amount": 5} | days],
    }
    response = client.post("/api/v1/adopted-plans", json=body)
    assert response.status_code == 201, response.text
    return response.json()["id"]


def test_counts_alone_give_occupancy_and_name_what_is_missing(planner):
    rows = (f"2024-02-{day:02},Elm,{18 + day % 3},4,20\n" for day in range(1, 30) if day != 9)
    upload_text(planner, "date,site,census,admissions,staffed_beds\n" + "".join(rows))
    (month,) = get_items(planner, "performance/months")
    assert (month["nights_counted"], month["nights_full"]) == (28, 10)
    assert month["occupancy"] == pytest.approx(534 / 560, abs=1e-4)
    assert month["length_of_stay"] == pytest.approx(534 / 112, abs=1e-3)
    assert month["is_stay_estimated"] and month["long_stay_patients"] is None
    assert "A file or feed of stays" in planner.get("/performance").text


def test_weekly_counts_are_not_read_as_nights(planner):
    rows = (
        f"{day.date()},Elm,20,20\n" for day in pd.date_range("2024-01-06", periods=12, freq="7D")
    )
    upload_text(planner, "date,site,census,staffed_beds\n" + "".join(rows))
    month = get_items(planner, "performance/months")[1]
    assert (month["nights_counted"], month["occupancy"], month["nights_full"]) == (4, 1, None)


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_stay_figures_follow_undo_and_site_limits(planner, client_for):
    def upload_stays(*arguments):
        stays = make_stays(*arguments)
        stays["end"] = stays["end"].where(stays["end"] < "2024-04-20")
        names = {"stay": "stay_id", "start": "admitted", "end": "discharged"}
        upload_text(planner, stays.rename(columns=names).to_csv(index=False))

    def get_stay_lengths(client):
        items = get_items(client, "performance/months", months=1, end="2024-03-31")
        return {item["site"]: item["length_of_stay"] for item in items}

    upload_stays("Elm", "2024-01-01", 110, 3, 10)
    upload_stays("Oak", "2024-01-01", 110, 5, 14)
    assert get_stay_lengths(planner) == {"North": 4, "North / Elm": 3, "North / Oak": 5}
    assert get_stay_lengths(client_for("viewer", ["North / Elm"])) == {"North / Elm": 3}
    entry_id = get_items(planner, "ledger")[0]["id"]
    assert planner.post(f"/api/v1/ledger/{entry_id}/undo").is_success
    assert get_stay_lengths(planner) == {"North": 3, "North / Elm": 3}


def test_misses_and_warnings_use_the_issued_forecast(viewer, load_outcome):
    load_outcome()
    (miss,) = get_items(viewer, "performance/misses", site=MEDICAL)
    assert (miss["origin"], miss["actual"]) == (str(TODAY), 66)
    assert miss["miss"] == miss["net_flow_effect"] == 66 - miss["expected"]
    (risk,) = get_items(viewer, "performance/warnings", site=MEDICAL)
    assert (risk["days"], risk["full_days"], risk["is_backtest"]) == (4, 4, False)
    assert 0 < risk["came_true"] == risk["warnings"] == 4 - risk["missed"] < 4


def test_plan_outcome_counts_its_beds_until_withdrawn(planner, load_outcome):
    plan_id = adopt_extra_beds(planner)
    load_outcome()
    days = get_items(planner, "performance/plans")
    assert {day["pool"] for day in days} == {MEDICAL}
    assert [day["was_full"] for day in days[:8]] == [False] * 6 + [True, None]
    assert (days[6]["beds"], days[6]["actual_beds"], days[6]["actual"]) == (60, 65, 66)
    assert planner.delete(f"/api/v1/adopted-plans/{plan_id}").is_success
    assert get_items(planner, "performance/plans") == []
    assert get_items(planner, "unit-days", site=MEDICAL, start=TODAY)[0]["staffed_beds"] == 60


def test_unit_days_agree_with_the_risk_and_staffing_routes(planner, forecasts):
    ratio = {"site": "North", "patients_per_nurse": 5}
    assert planner.put("/api/v1/nurse-ratios", json=ratio).is_success
    roster = (
        f"{get_day(offset)},{MEDICAL},{shift}\n"
        for offset in (-1, 3)
        for shift in ("day,20", "night,8")
    )
    upload_text(planner, "date,site,shift,rostered\n" + "".join(roster))
    rows = {item["date"]: item for item in get_items(planner, "unit-days", site=MEDICAL)}
    for day in get_items(planner, "capacity-risk", site=MEDICAL)[0]["days"]:
        row = rows[day["date"]]
        assert (row["probability_full"], row["expected_patients"], row["census"]) == (
            day["probability"],
            day["expected"],
            None,
        )
    needed = get_items(planner, "staffing", site=MEDICAL, days=4)[-1]["needed"]
    future, past = rows[str(get_day(3))], rows[str(get_day(-1))]
    assert (future["nurse_shifts_needed"], future["nurse_shifts_short"]) == (2 * needed, needed - 8)
    assert (past["census"], past["beds_free"], past["status"]) == (50, 10, None)
    assert (past["nurse_shifts_needed"], past["nurse_shifts_rostered"]) == (20, 28)


def test_unit_days_omit_totals_and_give_no_all_clear_on_late_counts(app, viewer, forecasts):
    assert {item["site"] for item in get_items(viewer, "unit-days")} == {MEDICAL, SURGICAL, "South"}
    total = get_items(viewer, "unit-days", totals=True, start=get_day(14))[0]
    assert (total["site"], total["staffed_beds"], total["status"]) == ("North", 110, "likely")
    freeze_time(app, NOON + timedelta(5))
    rows = get_items(viewer, "unit-days", site="South", start=get_day(5))
    assert {row["status"] for row in rows} == {"unknown"}


def test_power_query_recipe_types_every_column(viewer, forecasts):
    recipe = (Path(__file__).parents[2] / "docs" / "excel-and-power-bi.md").read_text()
    path = re.search(r'RelativePath = "(.*?)"', recipe)[1]
    table = pd.read_csv(io.BytesIO(viewer.get(f"/{path}?format=csv").content))
    assert all(f"`{name}`" in recipe for name in table)
    types = dict(re.findall(r'\{"(\w+)", type (\w+)\}', recipe))
    assert types.keys() == set(table.select_dtypes(exclude="number"))
    assert {name for name in types if types[name] == "logical"} == set(table.select_dtypes(bool))


def test_reversed_range_is_refused(viewer, forecasts):
    response = viewer.get("/api/v1/unit-days", params={"start": TODAY, "end": get_day(-1)})
    assert response.status_code == 400


def test_page_explains_a_chosen_day(planner, load_outcome, sign_in, check_accessibility):
    adopt_extra_beds(planner)
    load_outcome()
    page = sign_in("viewer")
    page.goto("/performance")
    check_accessibility(page)
    page.locator("#months").get_by_role("link", name="Medical").click()
    page.wait_for_url("**/performance?site=*")
    page.get_by_label("Day", exact=True).fill(str(get_day(4)))
    page.get_by_role("button", name="Explain").click()
    page.get_by_text("Medical had 62 patients").wait_for()
    assert "does not show that the plan caused it" in page.locator("#plans").inner_text()
