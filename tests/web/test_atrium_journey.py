"""End-to-end test on the Atrium files, through the real command, server and worker."""

import os
import re
import subprocess
import sys

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.shared_data import SHARED, needs_shared

WARDCAST = [sys.executable, "-m", "app"]


@pytest.fixture
def environment(tmp_path):
    return os.environ | {"WARDCAST_DATA_DIR": str(tmp_path), "WARDCAST_WORKERS": "1"}


@pytest.fixture
def welcome_url(environment):
    command = [*WARDCAST, "serve", "--port", "0"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            matches = (re.search(r"\S+/welcome/\S+", line) for line in server.stdout)
            yield next(filter(None, matches))[0]
        finally:
            server.terminate()


@pytest.fixture
def live_url(welcome_url):
    return welcome_url.partition("/welcome/")[0]


@needs_shared
def test_atrium_is_imported_refitted_and_shown_as_historical(
    page, welcome_url, live_url, environment
):
    def run_command(*arguments):
        return subprocess.check_output([*WARDCAST, *arguments], env=environment, text=True)

    files = sorted((SHARED / "data/atrium/raw").glob("*.csv"))
    run_command("import", *files, "--site", "Atrium Health", "--cohort", "covid")
    token = run_command("token", "create", "analyst", "--role", "viewer").strip()

    password = "correct horse battery"
    page.request.post(welcome_url, form={"name": "Ana", "password": password, "again": password})
    page.goto("/admin")
    page.get_by_role("button", name="Refit now").click()
    expect(page.get_by_role("row", name="Refit on request")).to_contain_text(
        "Done", timeout=180_000
    )

    key = {"site": "Atrium Health", "cohort": "covid", "measure": "census"}
    page.goto(f"/series?{httpx.QueryParams(key)}")
    expect(page.locator("figure.chart[data-drawn]").first).to_be_visible()
    expect(page.get_by_text("Historical data")).to_be_visible()

    with httpx.Client(
        base_url=live_url, params=key, headers={"Authorization": f"Bearer {token}"}
    ) as api:
        (series,) = api.get("/api/v1/series").json()["items"]
        (forecast,) = api.get("/api/v1/forecasts").json()["items"]
        (vecm,) = api.get("/api/v1/forecasts", params={"model": "vecm"}).json()["items"]
    assert series["last_day"].startswith("2020")
    assert forecast["origin"] == forecast["last_data_day"] == series["last_day"]
    assert forecast["historical"]
    assert vecm["inputs"]
    assert [day["horizon"] for day in forecast["days"]] == list(range(1, 15))
    first = forecast["days"][0]
    assert first["quantiles"]["0.025"] < series["last_value"] < first["quantiles"]["0.975"]
    assert f"{first['median']:.0f}" in page.get_by_label("Forecast, as a table").inner_text()
