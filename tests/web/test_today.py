import io
import re
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from playwright.sync_api import expect

from app.web.dependencies import get_current_time
from tests.support.hourly_data import (
    NOW,
    format_readings,
    import_beds,
    import_text,
    simulate_readings,
)

MEDICAL, SURGICAL = "North / Medical", "North / Surgical"


@pytest.fixture
def clock(app, database, settings):
    """Loads two wards up to 23:00, and returns the server's clock, which reads 23:50."""
    state = {"now": NOW.replace(hour=23, minute=50)}
    app.dependency_overrides[get_current_time] = lambda: state["now"]
    wards = {
        site: simulate_readings(state["now"], 21, seed=seed)
        for seed, site in enumerate([MEDICAL, SURGICAL])
    }
    import_text(database, settings, format_readings(wards))
    import_beds(database, settings, {MEDICAL: 60, SURGICAL: 60})
    return state


def test_intraday_route(clock, viewer, client_for):
    items = viewer.get("/api/v1/intraday").json()["items"]
    by_site = {item["site"]: item for item in items}
    assert (
        by_site["North"]["occupied"] == by_site[MEDICAL]["occupied"] + by_site[SURGICAL]["occupied"]
    )
    assert (by_site["North"]["staffed_beds"], by_site["North"]["discharges_needed"]) == (120, 0)
    assert by_site[MEDICAL]["hours"][0]["time"] == "2026-03-11T00:00:00Z"
    table = pd.read_csv(io.StringIO(viewer.get("/api/v1/intraday?format=csv").text))
    assert table["expected"].tolist() == [
        hour["expected"] for item in items for hour in item["hours"]
    ]
    limited = client_for("viewer", [SURGICAL])
    for path in ("intraday", "intraday/quantiles?measure=discharges"):
        assert {item["site"] for item in limited.get(f"/api/v1/{path}").json()["items"]} == {
            SURGICAL
        }
    assert "Medical" not in limited.get("/today").text


def test_single_pushed_counts_become_hourly_data(planner):
    now = datetime.now(UTC).replace(second=1, microsecond=0) - timedelta(minutes=1)
    # Any three readings 40 minutes apart have two in one day.
    for minutes_ago, value in ((80, 20), (40, 21), (0, 25)):
        time = (now - timedelta(minutes=minutes_ago)).isoformat()
        row = {"date": time, "site": "North", "measure": "census", "value": value}
        assert planner.post("/api/v1/observations", json=[row]).status_code == 200
    (item,) = planner.get("/api/v1/intraday").json()["items"]
    assert (item["occupied"], item["status"]) == (25, "unknown")
    assert planner.get(f"/api/v1/observations?start={now.date()}").json()["items"] == []


def test_ward_reports_are_validated(clock, planner, client_for):
    def post_report(client, **fields):
        return client.post(
            "/api/v1/ward-reports", json={"site": MEDICAL, "occupied": 30} | fields
        ).status_code

    assert post_report(planner) == 201
    assert (
        post_report(planner, confirmed_discharges=31) == post_report(planner, site="North") == 400
    )
    assert post_report(client_for("planner", [SURGICAL])) == 404


def test_daily_counts_alone_explain_what_would_give_hours(database, settings, viewer):
    import_text(database, settings, "date,site,census\n2026-03-01,North,5\n2026-03-02,North,6\n")
    text = viewer.get("/today").text
    assert "Expected today" in text
    assert "To see beds by the hour" in text


@pytest.mark.parametrize(
    "context_options", [{"viewport": {"width": 390, "height": 800}, "timezone_id": "Asia/Tokyo"}]
)
def test_a_report_and_the_page_across_midnight(clock, sign_in, check_accessibility):
    page = sign_in("planner")
    page.goto("/today")
    headline = page.locator("[data-headline]")
    expect(headline).to_contain_text("Every unit should have a bed")
    page.get_by_role("link", name="Ward report").click()
    page.get_by_label("Unit").select_option(MEDICAL)
    page.get_by_label("Occupied now").fill("66")
    page.get_by_label("Expected admissions").fill("2")
    page.get_by_role("button", name="Send report").click()
    expect(headline).to_contain_text(re.compile(r"Medical needs \d+ more discharges.* tomorrow\."))
    expect(page.get_by_text("Ward reported at 23:50")).to_be_visible()
    check_accessibility(page)

    clock["now"] += timedelta(minutes=20)
    expect(page.locator("[data-clock]")).to_contain_text(re.compile("11 Mar.*00:10"))
    expect(headline).not_to_contain_text("tomorrow")
    expect(page.get_by_text("Ward reported at")).to_have_count(0)

    page.get_by_text("Change the checkpoints").click()
    page.get_by_label("Show beds free at").fill("9, 15:00")
    page.get_by_role("button", name="Save checkpoints").click()
    expect(page.locator("td[data-label='15:00']")).to_have_count(1)

    clock["now"] += timedelta(hours=4)
    page.goto(f"/today?site={SURGICAL}&wall=true")
    expect(headline).to_contain_text("Cannot tell")
    page.route(re.compile("wall=true"), lambda route: route.fulfill(status=429))
    expect(page.get_by_text("Not updating.")).to_be_visible()
