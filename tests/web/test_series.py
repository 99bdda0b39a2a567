import csv
import json
import re
from dataclasses import replace
from io import StringIO

import pytest

from app.forecasting.forecast import Failure, Weight
from app.runtime.sandbox import close_sandboxes
from app.store.forecasts.forecasts import add_failures
from app.store.observations.series import list_series
from app.web.dependencies import get_current_time
from tests.notifications.builders import make_timestamp, publish_wards
from tests.planning.builders import TODAY, get_day, make_ward
from tests.store.builders import load_observations, make_observations, publish_forecasts

ELM = {"site": "Elm"}


@pytest.fixture(autouse=True)
def clock(app):
    def set_time(timestamp):
        app.dependency_overrides[get_current_time] = lambda: timestamp

    set_time(make_timestamp("12:00"))
    return set_time


@pytest.fixture
def elm(database, settings):
    unit = make_ward("Elm", 24, to=39)
    publish_wards(database, settings, unit, beds={"Elm": 30})
    return unit


def get_traces(page):
    figure = json.loads(re.search(r'type="application/json">(.*?)</script>', page.text)[1])
    return {trace["name"]: trace for trace in figure["data"]}


def test_page_shows_risk_summary_fan_chart_and_capacity(viewer, elm):
    page = viewer.get("/series")
    assert "Elm is likely to run out of staffed beds" in page.text
    assert "Fri 15 Mar 2024, yesterday" in page.text
    assert "beds occupied at census time" in page.text
    page_traces = get_traces(page)
    assert {name for name in page_traces if "range" in name} == {"80% range"}
    assert "ensemble" not in page.text
    analysis_traces = get_traces(viewer.get("/series?analysis=true"))
    assert {"Counted", "50% range", "80% range", "95% range"} < analysis_traces.keys()
    assert set(page_traces["Staffed beds"]["y"]) == {30}
    assert page_traces["Forecast"]["y"][-1] == pytest.approx(39, abs=0.2)


def test_csv_has_observations_intervals_and_beds(viewer, elm):
    response = viewer.get("/api/v1/timeline", params=ELM | {"format": "csv"})
    rows = {row["date"]: row for row in csv.DictReader(StringIO(response.text))}
    assert (rows["2024-03-15"]["counted"], rows["2024-03-15"]["median"]) == ("24.0", "")
    last = rows["2024-03-30"]
    assert (last["origin"], last["staffed_beds"], last["counted"]) == ("2024-03-16", "30.0", "")
    assert float(last["low_95"]) < float(last["low_50"]) < 39 < float(last["high_50"])
    assert float(last["probability_full"]) > 0.99


def test_stale_forecast_shows_its_age(viewer, elm, clock):
    assert "out of date" not in viewer.get("/series").text
    clock(make_timestamp("00:01", 3))
    page = viewer.get("/series").text
    assert "This forecast is out of date" in page and "Counts are late" in page
    assert "Fri 15 Mar 2024, 4 days ago" in page and '"Today"' not in page


def test_ended_series_is_labelled_historical(viewer, database, settings):
    publish_wards(database, settings, make_ward("Elm", 40, late=400), beds={"Elm": 30})
    page = viewer.get("/series").text
    assert "Historical data" in page
    assert not any(phrase in page for phrase in ('"Today"', "likely to run out", "Chance full"))
    assert viewer.get("/api/v1/timeline", params=ELM).json()["historical"]


def test_failed_model_shows_its_reason_and_no_fallback_forecast(viewer, database, elm):
    with database.write() as connection:
        run = publish_forecasts(connection, [elm.forecast, replace(elm.forecast, model="flat")])
        ids = {series_record.key: series_record.id for series_record in list_series(connection)}
        failure = Failure(elm.forecast.key, "vecm", TODAY, "No signal is alive.")
        add_failures(connection, run, ids, [failure])
    assert "vecm" not in viewer.get("/series").text
    assert "vecm failed" in viewer.get("/series?analysis=true").text
    page = viewer.get("/series", params={"model": "vecm"})
    assert "No signal is alive." in page.text and "Forecast" not in get_traces(page)
    assert "flat" in get_traces(viewer.get("/series", params={"compare": "true"}))


def test_excluded_observation_is_drawn_separately_and_explained(viewer, database, settings, elm):
    with database.write() as connection:
        load_observations(
            connection, settings, make_observations([2], "Elm", end=TODAY), today=TODAY
        )
        publish_forecasts(
            connection, [replace(elm.forecast, notes=("The count of 2 is held back.",))]
        )
    page = viewer.get("/series")
    assert "The count of 2 is held back." in page.text
    assert get_traces(page)["Not in this forecast"]["y"] == [2]
    assert get_traces(page)["Forecast"]["y"][0] == 24


def test_cumulative_series_shows_a_warning(viewer, database, settings):
    with database.write() as connection:
        load_observations(
            connection, settings, make_observations(range(10, 400, 7), "Elm", end=get_day(-1))
        )
    page = viewer.get("/series").text
    assert "may be a running total" in page and "No forecast yet" in page


def test_replay_compares_past_forecast_with_observations(viewer, database, elm):
    past = [make_ward("Elm", 24, origin=get_day(day_offset)).forecast for day_offset in (-21, -14)]
    with database.write() as connection:
        publish_forecasts(connection, past, live=False)
    page = viewer.get("/series", params={"origin": get_day(-10)})
    assert "Replay of the backtest from Sat 2 Mar 2024" in page.text
    assert "likely to run out" not in page.text
    assert get_traces(page)["What happened"]["y"] == elm.history.values[-14:].tolist()
    body = viewer.get("/api/v1/timeline", params=ELM | {"origin": "2000-01-01"}).json()
    assert (body["origin"], body["live"], len(body["origins"])) == ("2024-02-24", False, 3)


def test_drivers_omit_low_weight_members_and_their_inputs(viewer, database, elm):
    members = [
        replace(elm.forecast, model="vecm", inputs=("flu_searches",)),
        replace(elm.forecast, model="forest", inputs=("humidity",)),
    ]
    weights = (Weight("forest", 0.04), Weight("vecm", 0.96))
    with database.write() as connection:
        publish_forecasts(connection, [replace(elm.forecast, weights=weights), *members])
    drivers_text = " ".join(viewer.get("/api/v1/timeline", params=ELM).json()["drivers"])
    assert "96% of it comes from vecm" in drivers_text and "Flu searches" in drivers_text
    assert "forest" not in drivers_text and "Humidity" not in drivers_text


def test_in_sample_fit_runs_in_a_child_process(viewer, elm, monkeypatch):
    monkeypatch.delattr("app.forecasting.inspection.in_sample_task.compute_in_sample_fit")
    try:
        assert "In-sample fit (ar)" in get_traces(viewer.get("/series", params={"fit": "true"}))
        body = viewer.get("/api/v1/timeline", params=ELM | {"fit": True, "history": 150}).json()
    finally:
        close_sandboxes()
    is_covered = [
        row["fit_low"] <= row["counted"] <= row["fit_high"] for row in body["days"] if row["fit"]
    ]
    assert len(is_covered) > 100 and 0.88 < sum(is_covered) / len(is_covered) < 1


def test_missing_measure_is_reported(viewer, elm):
    assert "has no counts of the kind" in viewer.get("/series?site=Elm&measure=icu").text
    assert viewer.get("/api/v1/timeline?site=Elm&measure=icu").status_code == 404
    assert viewer.get("/series?site=Oak").status_code == 404


@pytest.mark.parametrize("path", ["/series", "/track-record", "/briefing", "/alerts"])
def test_an_empty_installation_has_each_page(admin, path):
    assert admin.get(path).status_code == 200


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_notes_apply_to_descendant_sites_within_user_access(
    client_for, planner, viewer, database, settings
):
    publish_wards(database, settings, make_ward("North / Elm"))
    note = {"site": "North", "day": str(get_day(2)), "text": "Strike"}
    assert viewer.post("/api/v1/notes", json=note).status_code == 403
    note_url = f"/api/v1/notes/{planner.post('/api/v1/notes', json=note).json()['id']}"
    assert get_traces(viewer.get("/series"))["Note"]["x"] == ["2024-03-18"]

    restricted_client = client_for("planner", ["North / Elm"])
    assert (
        "Strike"
        not in restricted_client.get("/series").text + restricted_client.get("/api/v1/notes").text
    )
    assert restricted_client.delete(note_url).status_code == 404
    assert planner.delete(note_url).status_code == 204
    assert viewer.get("/api/v1/notes").json()["items"] == []


def test_track_record_separates_live_from_backtest_and_flags_outliers(viewer, database, settings):
    def make_forecasts(day_offset, error):
        forecast = make_ward("Elm", counts=[100 + error] * 9, origin=get_day(-day_offset)).forecast
        return [forecast, replace(forecast, model="flat", quantiles=forecast.quantiles + 4)]

    with database.write() as connection:
        load_observations(
            connection, settings, make_observations([100] * 300, "Elm", end=get_day(-1))
        )
        publish_forecasts(
            connection,
            [forecast for week in range(2, 26) for forecast in make_forecasts(7 * week, 5)],
            live=False,
        )
        publish_forecasts(connection, make_forecasts(8, 30))
    body = viewer.get("/api/v1/track-record", params=ELM).json()
    assert "miss by 5 beds; assuming no change misses by 9" in body["backtest"]["sentences"]["7"]
    assert "miss by 30 beds" in body["live"]["sentences"]["7"]
    assert (body["median_mape"], body["week_errors"][-1]["unusual"]) == (5, True)
    page = viewer.get("/track-record").text
    assert "was out by 30.0% on average" in page and "too few to judge by" in page
    table = viewer.get("/api/v1/track-record", params=ELM | {"format": "csv"}).text
    assert "Elm,all,census,backtest,ensemble,7,24,5.0," in table
