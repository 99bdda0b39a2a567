"""The overview and series pages: criteria, disclosure, notes, tooltips and exports."""

import time
from dataclasses import replace

import httpx
import pytest
from playwright.sync_api import expect

from app.store.auth import audit_log
from tests.planning.builders import YESTERDAY, get_day, make_ward, reconcile_wards
from tests.planning.stored import BEDS, MEDICAL, WARDS, freeze_time, store_forecasts
from tests.store.builders import load_observations, make_observations, publish_forecasts


@pytest.fixture(autouse=True)
def hospitals(app, database, settings):
    freeze_time(app)
    store_forecasts(database, settings)


def test_window_and_risk_level_carry_over_to_other_pages(viewer):
    assert "is likely to run out" in viewer.get("/").text
    assert "under 30% for each one" in viewer.get("/?within_days=1&percent=30").text
    for path in ("/", "/briefing", "/alerts", f"/series?site={MEDICAL}"):
        assert "is likely to run out" not in viewer.get(path).text
    assert "30% or more of running out within 1 day" in viewer.get("/alerts").text
    assert "is likely to run out" in viewer.get("/alerts?within_days=0").text
    assert viewer.get("/?percent=5").status_code == 422


def test_backtest_is_not_yesterdays_forecast(database, viewer):
    with database.write() as connection:
        for days in (-1, -2):
            wards = [make_ward("South", 90, origin=get_day(days))]
            publish_forecasts(
                connection, reconcile_wards(wards, today=get_day(days)).values(), False
            )
    assert viewer.get("/api/v1/overview").json()["changes"] is None


def test_limited_user_sees_no_signal_name_of_a_parent_site(database, settings, client_for):
    forecast = reconcile_wards(WARDS)[WARDS[0].history.key]
    forecast = replace(forecast, inputs=("sewage",), notes=("sewage is 1 day late.",))
    with database.write() as connection:
        signal = make_observations([1, 2, 3], "North", "sewage", end=YESTERDAY)
        load_observations(connection, settings, signal, today=YESTERDAY)
        publish_forecasts(connection, [forecast, replace(forecast, model="vecm")])
    query = {"site": MEDICAL, "measure": "census"}
    for path in ("/series", "/api/v1/timeline", "/api/v1/forecasts", "/api/v1/models"):
        assert "sewage" in client_for("viewer").get(path, params=query).text
        response = client_for("viewer", [MEDICAL]).get(path, params=query)
        assert response.status_code == 200 and "sewage" not in response.text.lower()


def test_note_added_during_a_replay_returns_to_it(planner):
    note = {"site": MEDICAL, "day": str(get_day(0)), "text": "Strike"}
    query = {"site": MEDICAL, "origin": str(get_day(0))}
    assert (
        f"origin={get_day(0)}" in planner.get("/series", params=query).text.split("/notes")[1][:200]
    )
    page = planner.post("/series/notes", params=query, data=note).text
    assert "Replay of the" in page and "Strike" in page


def test_export_does_not_wait_for_a_writer_and_is_still_audited(database, viewer, live_url):
    with database.write():
        response = httpx.get(
            f"{live_url}/api/v1/forecasts?format=csv&model=flat", headers=viewer.headers, timeout=30
        )
    assert "forecasts-flat.csv" in response.headers["Content-Disposition"]
    for _ in range(300):
        with database.read() as connection:
            entries, _ = audit_log.read_entries(connection, None, None, 10)
        if any(entry.action == "export" for entry in entries):
            return
        time.sleep(0.1)
    pytest.fail("The export has no audit entry.")


@pytest.mark.parametrize("context_options", [{"viewport": {"width": 390, "height": 1600}}])
def test_tooltip_has_only_the_values_of_the_hovered_day(sign_in):
    page = sign_in("viewer")
    page.goto(f"/series?site={MEDICAL}")
    page.wait_for_selector("figure.chart[data-drawn]")
    for offset in range(-4, 4):
        day = get_day(offset)
        position = page.evaluate(
            """(day) => {
              const plot = document.querySelector(".plot"), axis = plot._fullLayout.xaxis;
              const box = plot.getBoundingClientRect();
              return [box.x + axis._offset + axis.d2p(day), box.y + 100];
            }""",
            str(day),
        )
        page.mouse.move(*position)
        tooltip = page.locator(".hoverlayer")
        expect(tooltip).to_contain_text(f"{day:%a} {day.day} {day:%b}")
        text = tooltip.text_content()
        assert ("Counted" in text, "Forecast" in text) == (offset < 0, offset >= -1)
        assert f"Staffed beds : {BEDS[MEDICAL]}" in text
