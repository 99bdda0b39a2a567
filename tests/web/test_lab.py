from datetime import timedelta

import numpy as np
import pytest

from app.core.series_key import SeriesKey
from app.services.ingestion.derived_series import refresh_derived_series
from app.store.forecasts.model_settings import read_model_settings
from app.store.observations.observations import read_series
from app.store.observations.series import find_series
from app.worker.runner import run_now
from tests.signals.builders import make_leading_signal
from tests.store.builders import load_observations, make_observations

NORTH = {"site": "System / North"}
CENSUS, SEARCHES = make_leading_signal(days=200)
XSS_PAYLOAD = "<img src=x onerror=alert(1)>"


@pytest.fixture(autouse=True)
def hospital(database, settings):
    end = settings.get_today()
    with database.write() as connection:
        load_observations(
            connection,
            settings,
            make_observations(CENSUS, "System / North", end=end),
            make_observations(SEARCHES, "System", "searches", end=end),
            make_observations(
                np.random.default_rng(0).normal(size=200), "System / North", XSS_PAYLOAD, end=end
            ),
        )


def read_stored_settings(database):
    with database.read() as connection:
        series_record = find_series(connection, SeriesKey("System / North", "all", "census"))
        return read_model_settings(connection, [series_record.id])[series_record.id]


def test_the_api_gives_verdicts_best_first_and_a_signals_profile(viewer):
    survey = viewer.get("/api/v1/lab/signals", params=NORTH).json()
    assert [item["signal"] for item in survey["findings"]] == ["searches", XSS_PAYLOAD]
    assert survey["findings"][0]["verdict"]["kind"] == "helps"
    profile = viewer.get("/api/v1/lab/signal", params=NORTH | {"signal": "searches"}).json()
    assert np.argmax(profile["pearson_by_lag"]) == 10
    assert [test["lags"] for test in profile["granger"]] == [2, 7, 14]
    assert viewer.get("/api/v1/lab/signal", params=NORTH | {"signal": "other"}).status_code == 400
    assert viewer.get("/api/v1/lab/signals", params={"site": "South"}).status_code == 404


def test_ancestor_signals_are_hidden_from_restricted_user(client_for):
    restricted_client = client_for("planner", ["System / North"])
    for path in ("/api/v1/lab/signals", "/api/v1/models/vecm/inspection", "/lab"):
        response = restricted_client.get(path, params=NORTH)
        assert response.status_code == 200
        assert "searches" not in response.text.lower()
    recipe = {"kind": "rolling-mean", "sources": ["searches"]}
    body = {"site": "System", "measure": "mean", "recipe": recipe}
    assert restricted_client.post("/api/v1/lab/derived", json=body).status_code == 404
    ancestor_params = {"site": "System", "measure": "searches"}
    assert restricted_client.put("/api/v1/targets", params=ancestor_params).status_code == 404


@pytest.mark.parametrize(
    ("model", "model_settings", "message"),
    [
        ("nothing", {}, "no model"),
        ("ensemble", {}, "no model"),
        ("vecm", {"speed": 1}, "no setting"),
        ("vecm", {"lags": 0}, "vecm.lags"),
        ("var", {"signals": ["serches"]}, "no signal named"),
    ],
)
def test_invalid_model_settings_are_rejected_and_not_stored(
    planner, database, model, model_settings, message
):
    response = planner.put(
        f"/api/v1/models/{model}", params=NORTH, json={"settings": model_settings}
    )
    assert message in response.json()["error"]["message"]
    assert read_stored_settings(database) == {}


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_refit_runs_enabled_models_and_detects_trend_alert(planner, viewer, database, settings):
    body = {"settings": {"lags": 3, "window": 180}}
    assert viewer.put("/api/v1/models/ar", params=NORTH, json=body).status_code == 403
    planner.put("/api/v1/models/ar", params=NORTH, json=body).raise_for_status()
    assert read_stored_settings(database) == {"ar": {"lags": 3}}
    run_now(database, settings.model_copy(update={"workers": 0}))

    states = {item["model"]: item for item in viewer.get("/api/v1/models", params=NORTH).json()}
    assert "Fitted as AR(3)." in states["ar"]["last_fit"]["notes"]
    assert states["ar"]["last_fit"]["share"] > 0
    assert (states["arima"]["on"], states["arima"]["last_fit"]) == (False, None)
    [alert] = viewer.get("/api/v1/lab/turns").json()["items"]
    assert (alert["site"], alert["signal"], alert["expected"]) == (
        "System / North",
        "searches",
        "rising",
    )
    assert alert["sentence"] in viewer.get("/lab", params=NORTH).text
    planner.delete("/api/v1/models/ar", params=NORTH).raise_for_status()
    assert read_stored_settings(database) == {}


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_a_derived_series_follows_its_source_until_it_is_removed(planner, database, settings):
    key = SeriesKey("System", "all", "smooth")
    body = key._asdict() | {"recipe": {"kind": "rolling-mean", "sources": ["searches"], "days": 2}}

    def read_derived_series():
        refresh_derived_series(database, settings)
        with database.read() as connection:
            return read_series(connection, key)

    def revise_source(value):
        with database.write() as connection:
            load_observations(
                connection,
                settings,
                make_observations([value], "System", "searches", end=settings.get_today()),
            )

    assert planner.post("/api/v1/lab/derived", json=body).status_code == 201
    assert "is taken" in planner.post("/api/v1/lab/derived", json=body).text
    assert read_derived_series().values[-1] == SEARCHES[-2:].mean()
    revise_source(0)
    assert read_derived_series().values[-1] == SEARCHES[-2] / 2
    revise_source(np.nan)
    assert read_derived_series().last_day == settings.get_today() - timedelta(1)

    source = key._asdict() | {"measure": "searches"}
    assert planner.delete("/api/v1/lab/derived", params=source).status_code == 404
    planner.delete("/api/v1/lab/derived", params=key._asdict()).raise_for_status()
    assert read_derived_series() is None
    assert planner.get("/api/v1/lab/derived").json()["items"] == []
    assert planner.post("/api/v1/lab/derived", json=body).status_code == 201


def test_only_a_signal_that_is_never_negative_becomes_a_target(planner):
    searches = {"site": "System", "measure": "searches"}
    assert (
        planner.put("/api/v1/targets", params=NORTH | {"measure": XSS_PAYLOAD}).status_code == 400
    )
    assert planner.delete("/api/v1/targets", params=NORTH).status_code == 400
    for send_request, expected in ((planner.put, True), (planner.delete, False)):
        send_request("/api/v1/targets", params=searches).raise_for_status()
        [series_item] = planner.get("/api/v1/series", params=searches).json()["items"]
        assert series_item["is_target"] is expected


def test_every_model_page_renders_and_accepts_its_default_form(planner, database):
    for state in planner.get("/api/v1/models", params=NORTH).json():
        page = planner.get("/lab/models", params=NORTH | {"model": state["model"]})
        assert page.status_code == 200
        assert XSS_PAYLOAD not in page.text
        form = {name: item["default"] for name, item in state["settings_schema"].items()}
        planner.post(f"/lab/models/{state['model']}", params=NORTH, data=form).raise_for_status()
        assert read_stored_settings(database)[state["model"]] == {}


def test_an_analyst_tests_a_signal_sets_a_model_and_derives_a_series(
    sign_in, database, check_accessibility
):
    page = sign_in("planner")
    page.goto("/lab?site=System / North")
    page.locator("figure.chart[data-drawn]").nth(3).wait_for()
    check_accessibility(page)
    page.get_by_role("link", name=XSS_PAYLOAD).click()
    page.locator("figure.chart[data-drawn]").nth(3).wait_for()
    assert page.locator("main img").count() == 0

    page.get_by_role("link", name="Models").click()
    page.get_by_role("link", name="var", exact=True).click()
    page.get_by_label("Searches", exact=True).check()
    page.get_by_label("Transforms").fill("census log")
    page.get_by_role("button", name="Switch on").click()
    page.get_by_text("Write transforms as name=choice").wait_for()
    page.get_by_label("Transforms").fill("census=log")
    page.get_by_role("button", name="Switch on").click()
    page.get_by_text("equation for log(census)").wait_for()
    assert read_stored_settings(database) == {
        "var": {"signals": ["searches"], "transforms": {"census": "log"}}
    }
    page.get_by_role("button", name="Switch off").click()
    page.get_by_text("Models for this series").wait_for()
    assert read_stored_settings(database) == {}

    page.goto("/lab/derived?site=System&measure=searches")
    card = page.locator("section", has_text="14-day incidence")
    card.get_by_label("Population").fill("250000")
    card.get_by_label("Name").fill("Search rate")
    card.get_by_role("button", name="Add").click()
    page.get_by_text("per 100,000 of 250,000 people").wait_for()
    page.get_by_role("row", name="Search rate").get_by_role("button", name="Forecast it").click()
    page.get_by_role("button", name="Stop forecasting").wait_for()


def test_models_of_an_aggregated_forecast_have_no_weight(viewer, database, settings):
    with database.write() as connection:
        ward = make_observations(CENSUS, "System / North / Ward", end=settings.get_today())
        load_observations(connection, settings, ward)
    run_now(database, settings.model_copy(update={"workers": 0}))
    flat, *_ = viewer.get("/api/v1/models", params=NORTH).json()
    assert flat["last_fit"]["share"] is None
    assert "sum of those for the sites under it" in viewer.get("/lab/models", params=NORTH).text
    assert "for comparison only" in viewer.get("/lab/models", params=NORTH | {"model": "flat"}).text
