import re
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from app.charts.html_export import write_forecasts
from app.store.sites.notes import add_note
from app.store.sites.sites import read_sites
from app.web.dependencies import get_current_time
from tests.notifications.builders import make_timestamp, publish_wards
from tests.planning.builders import get_day, make_ward
from tests.store.builders import publish_forecasts

MARKUP = "<b>Bay 3</b> & <a href='/'>4</a>"


@pytest.fixture(autouse=True)
def elm(app, database, settings):
    app.dependency_overrides[get_current_time] = lambda: make_timestamp("12:00")
    unit = make_ward("Elm", 24, to=39)
    publish_wards(database, settings, unit, beds={"Elm": 30})
    past = [make_ward("Elm", 24, origin=get_day(-7 * week)).forecast for week in (1, 2, 3)]
    flat = [replace(forecast, model="flat") for forecast in past]
    with database.write() as connection:
        publish_forecasts(connection, [*past, *flat], live=False)
    return unit


def hover_day(page, target_day):
    """Hover over `target_day` on the chart and return the tooltip's locator."""
    plot = page.locator("figure[data-drawn] .plot").first
    plot.scroll_into_view_if_needed()
    x = plot.evaluate(
        "({_fullLayout: {xaxis}}, day) => xaxis._offset + xaxis.d2p(day)", str(target_day)
    )
    plot.hover(position={"x": x, "y": 150})
    return page.locator(".hoverlayer .legend")


@pytest.mark.parametrize(
    "context_options", [{"timezone_id": "Pacific/Kiritimati"}, {"timezone_id": "Pacific/Honolulu"}]
)
def test_tooltip_table_and_csv_name_the_same_day_in_any_time_zone(sign_in):
    page = sign_in("viewer")
    page.goto("/series")
    expect(hover_day(page, get_day(4))).to_contain_text(
        re.compile("Wed 20 Mar 2024.*Forecast : 29")
    )
    row = page.get_by_role("row", name="Wed 20 Mar 2024")
    expect(row.get_by_role("cell").first).to_have_text("29")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    [median] = re.findall(r"2024-03-20,,([\d.]+)", Path(download.value.path()).read_text())
    assert round(float(median)) == 29
    assert page.locator(".modebar-btn").count() == 2


@pytest.mark.parametrize("context_options", [{"viewport": {"width": 390, "height": 800}}])
def test_a_viewer_replays_by_keyboard_on_a_phone_and_reads_the_record(sign_in, check_accessibility):
    page = sign_in("viewer")
    page.goto("/series?analysis=true")
    page.get_by_role("link", name="Replay").press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Sat 2 Mar 2024")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Sat 24 Feb 2024")
    page.get_by_role("link", name="flat", exact=True).click()
    expect(page).to_have_url(re.compile("origin=2024-02-24.*model=flat"))
    page.go_back()
    expect(page.locator("#model-ensemble")).to_have_attribute("aria-current", "true")
    expect(page.locator("figure[data-drawn] .legend")).to_contain_text("What happened")
    check_accessibility(page)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.locator("#view").get_by_role("link", name="Track record").click()
    expect(page.locator(".headline")).to_contain_text("A week ahead we usually miss by")
    expect(page.locator("figure[data-drawn]")).to_have_count(2)
    check_accessibility(page)


def test_a_planner_adds_a_note_and_subscribes_to_the_briefing(sign_in, check_accessibility):
    page = sign_in("planner")
    page.goto("/series")
    page.get_by_label("Note", exact=True).fill(MARKUP)
    page.get_by_role("button", name="Add note").click()
    expect(page.locator(".note")).to_contain_text(MARKUP)
    expect(hover_day(page, get_day(0))).to_contain_text(MARKUP)

    page.goto("/briefing")
    check_accessibility(page)
    page.get_by_label("Window").select_option("3")
    page.wait_for_url(re.compile("within_days=3"))
    page.get_by_label("Risk level").select_option("30")
    page.wait_for_url(re.compile("percent=30"))
    page.get_by_role("link", name="Email it daily").click()
    page.get_by_label("Email address").fill("beds@hospital.example")
    page.get_by_role("button", name="Add recipient").click()
    page.get_by_text("alerts at 30% within 3 days").click()
    page.locator("#recipients").get_by_label("Briefing at").fill("")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#recipients summary")).not_to_contain_text("briefing at")
    page.locator("#recipients summary").click()
    page.get_by_role("button", name="Send a test").click()
    expect(page.get_by_role("row").filter(has_text="Wardcast test")).to_contain_text("Waiting")
    check_accessibility(page)


def test_an_admin_adds_a_webhook_and_sees_its_secret(sign_in):
    page = sign_in("admin")
    page.goto("/alerts")
    page.get_by_text("Add a webhook").click()
    page.get_by_label("Webhook address").fill("https://127.0.0.1:9/hook")
    page.get_by_role("button", name="Add webhook").click()
    expect(page.get_by_label("Signing secret")).to_have_value(re.compile("^whsec_"))


@pytest.mark.parametrize(
    ("hospital", "late"), [("N", 0), ("Royal Infirmary of the Northern Counties", 9)]
)
def test_a_busy_briefing_prints_on_one_sheet(sign_in, database, settings, hospital, late):
    names = [f"{hospital} / Acute Medicine {index}" for index in range(36)]
    wards = [
        make_ward(name, 28, to=40, late=late * (index % 3)) for index, name in enumerate(names)
    ]
    publish_wards(database, settings, *wards, beds=dict.fromkeys(names, 30))
    with database.write() as connection:
        for name in names[:5]:
            add_note(
                connection, read_sites(connection)[name], get_day(1), "A long note. " * 23, "me"
            )
    page = sign_in("viewer")
    page.goto("/briefing")
    for paper in ("A4", "Letter"):
        assert re.findall(rb"/Count (\d+)", page.pdf(format=paper))[0] == b"1"


def test_a_forecast_file_draws_with_no_network(browser, elm, tmp_path):
    key, path = elm.forecast.key, tmp_path / "forecast.html"
    write_forecasts(path, [elm.forecast], {key: elm.history.to_latest_series()})
    page = browser.new_page(offline=True)
    page.goto(path.as_uri())
    expect(page.locator("figure[data-drawn] .legend")).to_contain_text("95% range")
    page.close()
