"""What follows from changing a series' models, signals and data."""

import re
from dataclasses import replace

import numpy as np
import pytest
from fastapi.testclient import TestClient

from app.core.series_key import SeriesKey
from app.runtime.sandbox import close_sandboxes
from app.store.auth.accounts import list_accounts
from app.store.forecasts.forecasts import read_past_forecasts, read_run_failures
from app.store.forecasts.runs import Kind
from app.store.observations.series import list_series_awaiting_backtest
from app.web.auth.sessions import get_session_cookie_name
from app.worker.runner import run_now
from tests.planning.builders import TODAY, make_ward
from tests.store.builders import load_observations, make_observations, publish_forecasts
from tests.web.serving import create_credential

CENSUS = SeriesKey("North", "all", "census")
SMOOTH = CENSUS._replace(measure="smooth")


@pytest.fixture(autouse=True)
def census(database, settings):
    settings.backtest_weeks = 1
    counts = np.random.default_rng(0).poisson(1.2, 40)
    with database.write() as connection:
        load_observations(connection, settings, make_observations(counts, end=settings.get_today()))


def test_model_that_does_not_apply_is_no_problem_and_new_settings_redo_the_backtest(
    database, settings, planner
):
    run = run_now(database, settings)
    run_now(database, settings, Kind.BACKTEST)
    with database.read() as connection:
        assert (run.failures, read_run_failures(connection, run.id)) == (0, [])
        assert list_series_awaiting_backtest(connection) == []
    assert "vecm does not apply" in planner.get("/series?analysis=true").text

    planner.put("/api/v1/models/ar", params=CENSUS._asdict(), json={}).raise_for_status()
    with database.read() as connection:
        assert [record.key for record in list_series_awaiting_backtest(connection)] == [CENSUS]
    run_now(database, settings, Kind.BACKTEST)
    with database.read() as connection:
        assert read_past_forecasts(connection, *CENSUS, "ar", live=False)


def test_derived_series_is_kept_while_in_use_and_takes_its_forecasts_with_it(database, planner):
    recipe = {"kind": "rolling-mean", "sources": ["census"], "days": 2}
    planner.post("/api/v1/lab/derived", json=SMOOTH._asdict() | {"recipe": recipe})
    with database.write() as connection:
        publish_forecasts(connection, [make_ward("North", measure="smooth").forecast])
    form = {"signals": "smooth", "transforms": "Census=Log"}
    planner.post("/lab/models/vecm", params=CENSUS._asdict(), data=form).raise_for_status()
    response = planner.delete("/api/v1/lab/derived", params=SMOOTH._asdict())
    assert response.status_code == 409 and "vecm model of North" in response.text

    planner.delete("/api/v1/models/vecm", params=CENSUS._asdict())
    planner.delete("/api/v1/lab/derived", params=SMOOTH._asdict()).raise_for_status()
    with database.read() as connection:
        assert read_past_forecasts(connection, *SMOOTH) == []


def test_derived_form_without_sources_has_a_plain_error(planner):
    form = {"name": "merged", "kind": "merged"}
    response = planner.post("/lab/derived", params=CENSUS._asdict(), data=form)
    assert response.status_code == 400 and "Choose the series" in response.text


def test_fit_of_small_values_has_decimals(viewer):
    try:
        page = viewer.get("/series?fit=true").text
    finally:
        close_sandboxes()
    assert re.search(r"\d\.\d\d to \d\.\d\d", page)


def test_split_starts_today_with_the_discharges_forecast(database, settings, viewer):
    ward = make_ward("North")
    parts = dict.fromkeys(("here", "to_come", "leaving"), (15.0,) * len(ward.forecast.days))
    discharges = make_ward("North", 21, measure="discharges").forecast
    with database.write() as connection:
        load_observations(connection, settings, make_observations([21], measure="discharges"))
        split = replace(ward.forecast, model="patient-forest", parts=parts)
        publish_forecasts(connection, [split, discharges])
    first_day = viewer.get("/api/v1/patient-split", params={"site": "North"}).json()[0]
    assert (first_day["day"], first_day["leaving"]) == (str(TODAY), 21)


def test_first_upload_links_to_the_hospital(admin):
    rows = [f"2024-03-0{day},South / {ward},2{day}" for day in range(1, 9) for ward in ("A", "B")]
    content = "\n".join(["date,site,census", *rows])
    response = admin.post("/admin/upload", files={"file": ("a.csv", content)})
    assert (response.status_code, response.url.params["site"]) == (200, "South")


def test_admin_stays_signed_in_after_resetting_their_own_password(app, database, settings):
    secret = create_credential(database, "session", "admin")
    client = TestClient(app, cookies={get_session_cookie_name(settings): secret})
    with database.read() as connection:
        [user] = list_accounts(connection, "user")
    response = client.post(
        f"/admin/users/{user.id}/password-link", headers={"Sec-Fetch-Site": "same-origin"}
    )
    assert "/welcome/" in response.text
    assert client.get("/api/v1/me").status_code == 200
