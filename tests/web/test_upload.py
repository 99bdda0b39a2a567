import json
from datetime import timedelta

import openpyxl
import pytest
from playwright.sync_api import expect

from app.services.accounts.one_time_links import create_startup_link
from app.worker.runner import execute_queued_runs
from tests.forecasting.builders import make_epidemic_series

AMBIGUOUS = b"date,census\n01/02/2024,5\n"


def upload_file(client, content, route="imports", **fields):
    return client.post(f"/api/v1/{route}", files={"file": ("counts.csv", content)}, data=fields)


def test_a_file_loads_once_under_the_given_site(planner):
    content = b"Date;Census;ICU\n2024-03-01;10;2\n2024-03-02;11;-999999\n"
    result = upload_file(planner, content, site="North", cohort="flu").json()
    assert (result["added"], result["held"]) == (3, 1)
    assert upload_file(planner, content, site="North", cohort="flu").json()["added"] == 0
    assert planner.get("/api/v1/observations?site=North&cohort=flu").json()["total"] == 3


def test_an_error_names_the_row_and_column_and_loads_nothing(planner):
    response = upload_file(planner, b"date,census\n2024-03-01,10\n2024-03-02,1o\n2024-03-03,12\n")
    assert response.status_code == 400
    assert "row 3" in response.text
    assert "census" in response.text
    assert planner.get("/api/v1/series").json()["total"] == 0


def test_ambiguous_dates_are_resolved_by_the_mapping(planner):
    assert upload_file(planner, AMBIGUOUS).status_code == 400
    (question,) = upload_file(planner, AMBIGUOUS, "imports/preview").json()["questions"]
    upload_file(planner, AMBIGUOUS, mapping=json.dumps({question["field"]: "dmy"}))
    assert planner.get("/api/v1/series").json()["items"][0]["last_day"] == "2024-02-01"


@pytest.mark.parametrize(
    "content",
    [
        b"date,site,census\n2024-03-01,North / ICU,1\n2024-03-01,South,2\n",
        b"from,site,measure,staffed_beds\n2024-03-01,South,census,20\n",
        b"stay,site,admitted,discharged\n1,South,2024-03-01 10:00,2024-03-03 10:00\n",
    ],
)
def test_site_restricted_planner_cannot_import_another_site(client_for, admin, content):
    planner = client_for("planner", ["North"])
    assert upload_file(planner, content).status_code == 403
    assert admin.get("/api/v1/sites").json()["total"] == 1
    assert upload_file(planner, b"date,site,census\n2024-03-01,North / ICU,1\n").status_code == 200


def test_empty_install_reaches_a_forecast_from_an_uploaded_workbook(
    page, live_url, settings, database, tmp_path, check_accessibility
):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Midnight bed state"])
    workbook.active.append(["Day", "Elm", "Oak", "Yew"])
    for days_ago, beds in enumerate(make_epidemic_series(40)[0][::-1], start=1):
        workbook.active.append(
            [settings.get_today() - timedelta(days_ago), beds, beds // 2, beds // 3]
        )
    workbook.save(tmp_path / "beds.xlsx")

    page.goto(create_startup_link(settings, database, live_url))
    page.get_by_label("Name").fill("Ana")
    page.get_by_label("Password", exact=True).fill("correct horse battery")
    page.get_by_label("Password again").fill("correct horse battery")
    # As on a slow connection, the file is chosen before the page's script arrives.
    script_requests = []
    page.route("**/upload.js*", lambda route: script_requests.append(route))
    page.get_by_role("button", name="Create admin").click()

    page.get_by_label("Hospital or system").fill("St Mary's")
    page.get_by_label("CSV or Excel file").set_input_files(tmp_path / "beds.xlsx")
    while not script_requests:
        page.wait_for_timeout(10)
    script_requests[0].continue_()
    page.unroute("**/upload.js*")
    page.get_by_label("Nothing in this file can be forecast").select_option("census")
    series = page.get_by_role("region", name="Series in the file")
    expect(series).to_contain_text("St Mary's / Oak")
    page.get_by_label("Oak holds").select_option("ignore")
    expect(series).not_to_contain_text("Oak")
    check_accessibility(page)
    page.get_by_role("button", name="Load the file").click()

    expect(page.get_by_role("progressbar")).to_be_visible()
    execute_queued_runs(database, settings)
    expect(page.get_by_role("main")).to_contain_text("Your forecast is ready")
    page.get_by_role("link", name="See the forecast").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Census")
    expect(page.locator("figure.chart[data-drawn]").first).to_be_visible()
