"""The bed plan, from uploaded counts to the API, the pages and the workbook."""

import io
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

from app.services.planning.long_range import read_long_range_demands
from tests.planning.builders import NOON, TODAY, YESTERDAY
from tests.planning.stored import MEDICAL, freeze_time, store_forecasts
from tests.store.builders import load_observations, make_observations
from tests.support.long_range import simulate_seasonal_counts

LARGE, SMALL = "East / Large", "East / =Small"


@pytest.fixture
def hospital(app, database, settings, planner):
    freeze_time(app)
    with database.write() as connection:
        tables = [
            make_observations(
                simulate_seasonal_counts(mean, 0.15, 760, mean, YESTERDAY), site, end=YESTERDAY
            )
            for site, mean in ((LARGE, 100), (SMALL, 10))
        ]
        load_observations(connection, settings, *tables, today=TODAY)
    for site, beds in ((LARGE, 125), (SMALL, 30)):
        body = {"site": site, "staffed_beds": beds, "start": str(TODAY - timedelta(800))}
        assert planner.post("/api/v1/capacity", json=body).is_success


def list_items(client, path="", **query):
    response = client.get(f"/api/v1/bed-plan{path}", params=query)
    assert response.status_code == 200, response.text
    return pd.DataFrame(response.json()["items"])


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_plan_and_look_back_need_no_refit(hospital, viewer):
    items = list_items(viewer, site="East", full_nights=0.05, core_cost=400, escalation_cost=600)
    assert items.groupby("pool").size().to_dict() == {"=Small": 12, "Large": 12}
    large = items[items.pool == "Large"]
    assert large.loc[large.beds_needed.idxmax(), "month"][-2:] in ("12", "01", "02")
    assert (large.staffed_beds == 125).all() and (large.cost > 0).all()
    assert (items.mild_winter_beds <= items.bad_winter_beds).all()
    stricter = list_items(viewer, site="East", full_nights=0.01)
    assert stricter.beds_needed.sum() > items.beds_needed.sum()
    past = list_items(viewer, "/history", site=LARGE)
    counts = simulate_seasonal_counts(100, 0.15, 760, 100, YESTERDAY)[-365:]
    assert (past.night_count.sum(), past.nights_full.sum()) == (365, (counts >= 125).sum())


def test_saved_scenario_is_shared_compared_and_removed(hospital, planner, client_for):
    form = {"site": "East", "growth": 20, "name": "<b>Growth</b>"}
    assert "&lt;b&gt;Growth" in planner.post("/bed-plan", data=form).text
    [saved] = planner.get("/api/v1/scenarios").json()["items"]
    base, grown = list_items(planner, site="East"), list_items(planner, scenario=saved["id"])
    assert grown.expected_census.iloc[-1] / base.expected_census.iloc[-1] == pytest.approx(
        1.18, abs=0.03
    )
    comparison = planner.get("/bed-plan", params={"site": "East", "compare": saved["id"]}).text
    assert '<th scope="row">&lt;b&gt;Growth' in comparison
    other = client_for("viewer", [SMALL])
    assert other.get("/bed-plan", params={"scenario": saved["id"]}).status_code == 404
    assert set(list_items(other).pool) == {"=Small"}
    planner.post("/bed-plan/remove", data={"id": saved["id"]})
    assert planner.get("/api/v1/scenarios").json()["total"] == 0


def test_exports_match_api_and_keep_names_as_text(hospital, viewer):
    query = {"site": "East", "occupancy": 0.85}
    items = list_items(viewer, **query)
    content = viewer.get("/api/v1/bed-plan", params=query | {"format": "xlsx"}).content
    rows = list(load_workbook(io.BytesIO(content))["Pools by month"].iter_rows(min_row=2))
    assert [row[3].value for row in rows] == items.beds_needed.tolist()
    assert {row[0].data_type for row in rows} == {"s"}
    text = viewer.get("/api/v1/bed-plan", params=query | {"format": "csv"}).text
    assert pd.read_csv(io.StringIO(text)).beds_needed.tolist() == items.beds_needed.tolist()


def test_track_record_scores_past_origins(hospital, viewer):
    scores = list_items(viewer, "/track-record", site=LARGE)
    assert len(scores) == 4 and scores.error.mean() < scores.last_year_error.mean()
    assert "How the long-range forecast has done" in viewer.get("/bed-plan/track-record").text


def test_boarders_raise_demand_and_short_unit_is_reported(hospital, viewer, database, settings):
    before = list_items(viewer, site=LARGE).expected_census.mean()
    with database.write() as connection:
        boarders = make_observations([8] * 60, LARGE, "boarders", end=YESTERDAY)
        new_unit = make_observations([5] * 10, "East / New", end=YESTERDAY)
        load_observations(connection, settings, boarders, new_unit, today=TODAY)
    items = list_items(viewer, site="East")
    assert items[items.pool == "Large"].expected_census.mean() == pytest.approx(before + 8, abs=1)
    assert "New: left out of every figure" in items.warnings[0][0]


def test_hospital_boarders_are_shared_among_units(hospital, viewer, database, settings):
    before = list_items(viewer, site="East").groupby("pool").expected_census.mean()
    with database.write() as connection:
        boarders = make_observations([10, 11, 12] * 30, "East", "boarders", end=YESTERDAY)
        load_observations(connection, settings, boarders, today=TODAY)
    added = list_items(viewer, site="East").groupby("pool").expected_census.mean() - before
    assert added.to_dict() == pytest.approx({"Large": 10, "=Small": 1}, abs=0.5)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"full_nights": 0.05, "occupancy": 0.8}, "not both"),
        ({"service": 2, "service_nights": 4}, "Choose the one unit"),
        ({"replay_start": "2001-01-01", "replay_end": "2001-03-01"}, "too few counts"),
        ({"surge": 10, "start": "2199-01-01"}, "the plan's last day"),
    ],
)
def test_invalid_question_names_its_cause(hospital, viewer, query, message):
    response = viewer.get("/api/v1/bed-plan", params={"site": "East", **query})
    assert response.status_code == 400 and message in response.text


def test_what_if_beyond_outlook_is_answered_by_bed_plan(app, database, settings, planner):
    freeze_time(app)
    store_forecasts(database, settings)
    start = str(TODAY + timedelta(100))
    page = planner.get("/what-if", params={"site": MEDICAL, "surge": 30, "start": start})
    assert page.url.path == "/bed-plan" and "admissions are 30% above the forecast" in page.text
    body = {"site": MEDICAL, "changes": [{"kind": "surge", "amount": 30, "start": start}]}
    assert "/bed-plan" in planner.post("/api/v1/what-if", json=body).text
    saved = planner.post("/api/v1/scenarios", json=body | {"name": "Late surge"}).json()
    assert planner.get("/what-if", params={"scenario": saved["id"]}).url.path == "/bed-plan"


def test_long_range_paths_start_from_outlook(app, database, settings, viewer):
    freeze_time(app)
    store_forecasts(database, settings)
    with database.read() as connection:
        [demand] = read_long_range_demands(connection, settings, NOON, MEDICAL).values()
    [risk, *_] = viewer.get("/api/v1/capacity-risk", params={"site": MEDICAL}).json()["items"]
    outlook = [day["expected"] for day in risk["days"]]
    assert demand.range.expected[: len(outlook)] == pytest.approx(outlook, abs=1)
    assert abs(np.diff(demand.range.expected)).max() <= 5


def test_board_paper_prints_on_two_pages(hospital, page, sign_in, live_url, check_accessibility):
    sign_in("planner")
    page.goto(f"{live_url}/bed-plan?site=East")
    page.get_by_text("Try a change").click()
    page.get_by_label("Growth in admissions").fill("5")
    page.get_by_role("button", name="Update").click()
    check_accessibility(page)
    page.get_by_role("link", name="Board paper").click()
    page.wait_for_selector(".plot .main-svg")
    assert "grow by a further 5%" in page.content()
    assert b"/Count 2" in page.pdf(format="A4")
