import io
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from app.core.series_key import SeriesKey
from app.forecasting.forecast import NORMAL_SCORES, Forecast
from app.store.auth import audit_log
from app.store.forecasts.runs import fail_run, request_run, start_run
from app.worker.runner import execute_queued_runs
from tests.store.builders import load_observations, make_observations, publish_forecasts

both_databases = pytest.mark.parametrize("backend", ["sqlite", "postgres"])
KEY = SeriesKey("North", "all", "census")


def make_forecast(origin, lag_days=0, key=KEY, model="ensemble", level=50):
    quantiles = level + np.arange(lag_days + 3)[:, None] + NORMAL_SCORES
    return Forecast(key, model, origin, origin - timedelta(lag_days), level, 1, quantiles)


def make_row(day, value, site="North", **overrides):
    return {
        "date": f"2024-03-{day:02}",
        "site": site,
        "measure": "census",
        "value": value,
        **overrides,
    }


@pytest.fixture
def store_data(database, settings):
    def store_in_transaction(*tables, forecasts=(), today=None):
        with database.write() as connection:
            if tables:
                load_observations(connection, settings, *tables, today=today)
            if forecasts:
                publish_forecasts(connection, forecasts)

    return store_in_transaction


def test_series_list_reports_data_age(viewer, store_data, settings):
    store_data(
        make_observations([5, 6], end=settings.get_today() - timedelta(2)),
        make_observations([1, 2], "Old", "searches"),
    )
    recent, old = viewer.get("/api/v1/series").json()["items"]
    assert (recent["last_value"], recent["age_days"], recent["historical"]) == (6, 2, False)
    assert (old["last_day"], old["historical"], old["is_target"]) == ("2024-03-31", True, False)


@pytest.mark.parametrize("route", ["series", "observations", "forecasts"])
def test_a_mistyped_site_is_an_error_and_a_blank_one_is_no_filter(viewer, store_data, route):
    store_data(make_observations([5, 6]), forecasts=[make_forecast(date(2024, 3, 31))])
    assert viewer.get(f"/api/v1/{route}?site=Nort").status_code == 404
    assert viewer.get(f"/api/v1/{route}?site=North&measure=icu").json()["items"] == []
    assert viewer.get(f"/api/v1/{route}?site=&cohort=&measure=census").json()["items"]


@both_databases
def test_pushed_rows_load_once_and_keep_their_revisions(planner):
    def push_rows(*rows, **query):
        response = planner.post("/api/v1/observations", json=list(rows), params=query).json()
        return response["added"], response["revised"], response["unchanged"]

    def get_values(**query):
        page = planner.get("/api/v1/observations", params=query).json()
        assert page["total"] == len(page["items"])
        return [item["value"] for item in page["items"]]

    assert push_rows(make_row(1, 10), make_row(2, 12), dry_run=True) == (2, 0, 0)
    assert get_values() == []
    assert push_rows(make_row(1, 10), make_row(2, 12)) == (2, 0, 0)
    assert push_rows(make_row(1, 10), make_row(2, 12)) == (0, 0, 2)
    assert push_rows(make_row(2, 13.125, known_on="2024-03-05")) == (0, 1, 0)
    assert get_values() == [10, 13.125]
    assert get_values(as_of="2024-03-04") == [10, 12]
    assert get_values(as_of="2024-03-01") == get_values(end="2024-03-01") == [10]


@pytest.mark.parametrize(
    ("invalid_row", "cause"),
    [
        (make_row(2, "many"), "1.value"),
        (make_row(2, 5, date="31/03/2024"), "1.date"),
        (make_row(2, 5, site="a\0b"), "1.site"),
        (make_row(2, 5, unit="ICU"), "1.unit"),
        (make_row(2, 5, known_on="2199-01-01"), "future"),
    ],
)
def test_invalid_row_is_identified_and_nothing_is_imported(planner, invalid_row, cause):
    response = planner.post("/api/v1/observations", json=[make_row(1, 10), invalid_row])
    assert response.json()["error"]["status"] == response.status_code in (400, 422)
    assert cause in response.json()["error"]["message"]
    assert planner.get("/api/v1/sites").json()["total"] == 0


@both_databases
def test_concatenated_pages_equal_the_csv_export(viewer, store_data):
    store_data(
        make_observations(range(7), "A"),
        make_observations(range(3), "B"),
        make_observations(range(5), "C"),
    )
    store_data(make_observations([np.nan, 9], "A"), make_observations([np.nan] * 3, "B"))
    csv_table = pd.read_csv(io.StringIO(viewer.get("/api/v1/observations?format=csv").text))
    assert len(csv_table) == 11
    for limit in (1, 4, 6, 11):
        rows, offset = [], 0
        while offset is not None:
            page = viewer.get(f"/api/v1/observations?limit={limit}&offset={offset}").json()
            rows, offset = rows + page["items"], page["next_offset"]
        assert rows == csv_table.to_dict("records")


def test_a_late_forecast_lists_only_the_days_after_its_origin(viewer, store_data, settings):
    today = settings.get_today()
    store_data(
        make_observations([50], end=today - timedelta(2)),
        forecasts=[make_forecast(today, lag_days=2)],
    )
    (item,) = viewer.get("/api/v1/forecasts?site=North&measure=census").json()["items"]
    assert (item["origin"], item["last_data_day"]) == (str(today), str(today - timedelta(2)))
    assert not item["historical"]
    days = [(day["date"], day["horizon"], day["median"]) for day in item["days"]]
    assert days == [(str(today + timedelta(n)), n, 51 + n) for n in (1, 2, 3)]
    table = pd.read_csv(io.StringIO(viewer.get("/api/v1/forecasts?format=csv").text))
    assert table["value"].tolist() == [q for day in item["days"] for q in day["quantiles"].values()]


def test_model_and_origin_choose_other_forecasts(viewer, store_data):
    def get_last_values(query):
        items = viewer.get(f"/api/v1/forecasts?{query}").json()["items"]
        assert all(item["historical"] for item in items)
        return [item["last_value"] for item in items]

    first, second = date(2024, 3, 30), date(2024, 3, 31)
    store_data(make_observations([50, 60]), forecasts=[make_forecast(first)])
    store_data(
        forecasts=[make_forecast(second, level=60), make_forecast(second, model="flat", level=61)]
    )
    assert (
        get_last_values(""),
        get_last_values("model=flat"),
        get_last_values(f"origin={first}"),
    ) == ([60], [61], [50])
    assert get_last_values("model=vecm") == []
    assert viewer.get("/api/v1/forecasts?model=magic").status_code == 422


def test_refit_status_and_failures_are_reported(admin, store_data, database, settings):
    store_data(make_observations([50, 52, 51, 53]))
    response = admin.post("/api/v1/refits")
    assert (response.status_code, response.json()["status"]) == (202, "queued")
    assert admin.post("/api/v1/refits").json()["id"] == response.json()["id"]
    execute_queued_runs(database, settings)
    run = admin.get(response.headers["location"]).json()
    assert (run["status"], run["issued"]) == ("done", 1)
    failures = admin.get("/api/v1/forecasts/failures?site=North&measure=census").json()["items"]
    (vecm,) = [failure for failure in failures if failure["model"] == "vecm"]
    # The VECM has no second series here, which is expected and so not a problem of the run.
    failures.remove(vecm)
    assert admin.get(f"{response.headers['location']}/failures").json()["items"] == failures
    assert failures[0]["reason"][:20] in admin.get(f"/admin/refits/{run['id']}").text


def test_run_error_is_hidden_from_site_restricted_principals(admin, client_for, database):
    with database.write() as connection:
        run = request_run(connection)
        start_run(connection, run.id)
        fail_run(connection, run.id, "South <broke>.")
    assert "South &lt;broke&gt;." in admin.get("/admin").text
    assert "South" not in client_for("viewer", ["North"]).get("/api/v1/refits").text


def test_exports_are_audited_and_escape_formulas(viewer, store_data, database):
    store_data(
        make_observations([-1], "=HYPERLINK(1)", "@temperature"), make_observations([3], "Ávila")
    )
    response = viewer.get("/api/v1/observations?format=csv")
    assert response.content.decode("utf-8-sig").splitlines()[1:] == [
        "'=HYPERLINK(1),all,'@temperature,2024-03-31,-1.0,2024-03-31",
        "Ávila,all,census,2024-03-31,3.0,2024-03-31",
    ]
    with database.read() as connection:
        (entry,), _ = audit_log.read_entries(connection, None, None, 10)
    assert (entry.actor, entry.action) == ("viewer (token)", "export")


@both_databases
def test_conditional_get_returns_304_until_data_changes(viewer, admin, store_data):
    def start_polling(path):
        conditional_headers = {"If-None-Match": viewer.get(path).headers["etag"]}
        assert [viewer.get(path, headers=conditional_headers).status_code for _ in range(3)] == [
            304
        ] * 3
        return lambda: viewer.get(path, headers=conditional_headers).status_code

    store_data(make_observations([50, 60]))
    poll = start_polling("/api/v1/forecasts")
    store_data(forecasts=[make_forecast(date(2024, 3, 31))])
    assert poll() == 200
    poll = start_polling("/api/v1/observations")
    store_data(make_observations([61]))
    assert poll() == 200
    poll = start_polling("/api/v1/series")
    tokens = {token["name"]: token["id"] for token in admin.get("/api/v1/tokens").json()["items"]}
    admin.delete(f"/api/v1/tokens/{tokens['viewer']}")
    assert poll() == 401


def test_the_reference_lists_every_operation(viewer):
    page = viewer.get("/docs").text
    operations = [
        operation
        for methods in viewer.get("/openapi.json").json()["paths"].values()
        for operation in methods.values()
    ]
    assert [
        operation for operation in operations if page.count(f'id="{operation["operationId"]}"') != 1
    ] == []
