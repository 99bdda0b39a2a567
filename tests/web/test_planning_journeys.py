"""End-to-end tests of the overview, capacity and what-if pages."""

import re
from html import unescape

import pytest
from playwright.sync_api import expect

from tests.planning.builders import get_day, make_ward
from tests.planning.stored import MEDICAL, SURGICAL, WARDS, freeze_time, store_forecasts

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def context_options():
    """UTC+14, where a date parsed as a timestamp would be off by one day."""
    return {"timezone_id": "Pacific/Kiritimati"}


def test_a_planner_goes_from_no_beds_to_a_saved_scenario(
    app, database, settings, sign_in, check_accessibility
):
    freeze_time(app)
    store_forecasts(database, settings, beds={})
    page = sign_in("planner")
    page.goto("/")
    page.get_by_role("link", name="Enter staffed beds").click()
    for site, beds in {MEDICAL: "60", SURGICAL: "50", "South": "80"}.items():
        page.get_by_label(f"Staffed beds, {site}", exact=True).fill(beds)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("3 figures saved")
    check_accessibility(page)

    page.get_by_role("link", name="Medical").click()
    page.get_by_label("Patients per nurse").fill("5")
    page.get_by_role("button", name="Save ratio").click()
    expect(page.get_by_role("status")).to_have_text("Saved.")
    page.get_by_text("Rename", exact=True).click()
    page.get_by_label("New name").fill(MARKUP)
    page.get_by_role("button", name="Rename it").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"North / {MARKUP}")
    check_accessibility(page)

    page.goto("/")
    expect(page.locator(".headline")).to_contain_text(f"{MARKUP} is likely to run out")
    page.get_by_role("link", name="What can we do?").click()
    page.get_by_label("Percent more admissions").fill("5")
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("alert")).to_contain_text("Enter the average stay")
    page.get_by_label("Average stay in nights").fill("4")
    page.get_by_label("Beds to open").fill("25")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".answer").last).to_contain_text("unlikely to run out")
    expect(page.locator(".answer").last).to_contain_text("Up to 14")
    page.get_by_label("Name this scenario").fill("Open the spare ward")
    page.get_by_role("button", name="Save and share").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Open the spare ward")
    expect(page.get_by_label("Beds to open")).to_have_value("25")
    page.wait_for_selector("figure.chart[data-drawn]")
    check_accessibility(page)


def test_a_viewer_on_a_phone_sees_the_answer_and_the_stale_feed(
    app, database, settings, sign_in, check_accessibility
):
    freeze_time(app)
    store_forecasts(database, settings, [*WARDS, make_ward("North / Stroke", late=3)])
    page = sign_in("viewer")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/")
    expect(page.locator(".notice.danger")).to_contain_text("Stroke was last counted on Tue 12 Mar")
    expect(page.locator(".notice.danger")).to_be_in_viewport()
    expect(page.locator(".headline")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    check_accessibility(page)

    risk = page.request.get("/api/v1/capacity-risk", params={"site": MEDICAL}).json()["items"][0]
    headers = page.locator(".units th.day small").all_inner_texts()
    assert headers == [f"{get_day(offset).day} Mar" for offset in range(15)]
    cells = page.locator(".units tbody tr").first.locator("td.day").all_inner_texts()
    beds_free = [int(cell.split()[0]) * (-1 if "short" in cell else 1) for cell in cells]
    assert beds_free == [60 - row["expected"] for row in risk["days"]]
    assert cells[0].split() == ["9", "free", "85%"] and cells[-1].endswith("Full")

    page.goto("/capacity")
    expect(page.locator("main").get_by_role("button")).to_have_count(0)


def test_every_capacity_form_is_accepted(app, database, settings, planner):
    freeze_time(app)
    store_forecasts(database, settings)
    site_fields = {"site": MEDICAL}
    beds = site_fields | {"measure": "census", "cohort": "all", "start": str(get_day(2))}
    forms = [
        ("beds", beds | {"staffed_beds": "55", "end": ""}, "Planned"),
        ("beds/remove", beds, "Removed."),
        ("thresholds", site_fields | {"name": "Amber", "percent": "85", "patients": ""}, "85% of"),
        (
            "thresholds/remove",
            site_fields | {"name": "Amber", "measure": "census"},
            "Amber is removed",
        ),
        ("nurses", site_fields | {"patients_per_nurse": ""}, "Saved."),
        ("pools", {"name": "Wards", "sites": [MEDICAL, SURGICAL]}, f"{MEDICAL}; {SURGICAL}"),
        ("pools/remove", {"name": "Wards"}, "There are none"),
        ("units", site_fields | {"kind": "break", "day": str(get_day(0))}, "its level restarts"),
        ("units/remove-break", site_fields | {"id": "1"}, "runs on"),
        ("units", {"kind": "open", "site": "North / New", "staffed_beds": ""}, "Opened"),
    ]
    for path, fields, expected_text in forms:
        assert expected_text in planner.post(f"/capacity/{path}", data=fields).text, path


def test_long_unit_list_is_paginated_worst_first(app, database, settings, viewer):
    freeze_time(app)
    wards = [make_ward(f"Ward {index}", counts=[20.0] * 3) for index in range(60)]
    store_forecasts(database, settings, wards, {f"Ward {index}": 80 - index for index in range(60)})
    first, second = viewer.get("/").text, viewer.get("/?offset=50").text
    assert "Ward 59 is likely to run out" in first
    assert (first.count('<th scope="row">'), second.count('<th scope="row">')) == (50, 10)


def test_closed_site_shows_closure_notice(app, database, settings, planner):
    freeze_time(app)
    store_forecasts(database, settings)
    planner.post(
        "/api/v1/unit-changes", json={"kind": "close", "site": "South", "day": str(get_day(0))}
    )
    assert "This site closed on Sat 16 Mar 2024" in planner.get("/?site=South").text


def test_a_suggested_number_of_beds_makes_the_unit_safe(app, database, settings, viewer):
    freeze_time(app)
    store_forecasts(database, settings)
    [url] = re.findall(r'href="([^"]+)">Add \d+ beds', viewer.get("/what-if").text)
    assert "Medical is unlikely to run out" in viewer.get(unescape(url)).text


def test_empty_installation_shows_setup_instructions(admin):
    assert "Upload a spreadsheet" in admin.get("/").text
    assert "no sites yet" in admin.get("/capacity").text
    assert admin.get("/api/v1/capacity-risk").json()["items"] == []
