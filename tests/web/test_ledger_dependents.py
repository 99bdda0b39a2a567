"""Undo and redo of the state that depends on an entry: forecasts, derived series and pulls."""

import pytest

from app.services.ingestion.derived_series import refresh_derived_series
from app.services.ingestion.importer import import_data
from app.sources.files import read_file
from app.store.forecasts.runs import Kind
from app.store.ledger.entries import Provenance
from app.store.planning.options import read_options
from app.store.planning.plan import read_thresholds
from app.store.planning.rosters import read_roster
from app.worker.runner import run_now
from tests.planning.stored import freeze_time, store_forecasts
from tests.web.test_action_plans import OPTIONS, request_plan, upload_text
from tests.web.test_ledger import TODAY, list_field, load, make_csv, post

SETTINGS_FILES = {
    "thresholds": (
        "site,measure,threshold,percent\nNorth,census,Amber,85\n",
        "North,census,Red,95\n",
        lambda connection: read_thresholds(connection)["North", "census"],
    ),
    "options": (
        "site,action,limit,lead_days,unit_cost\nNorth,open_beds,5,1,100\n",
        "South,open_beds,5,1,100\n",
        read_options,
    ),
    "roster": (
        f"date,site,shift,rostered\n{TODAY},North,Night,8\n",
        f"{TODAY},North,Early,9\n",
        lambda connection: read_roster(connection, TODAY, TODAY),
    ),
}


@pytest.mark.parametrize("kind", SETTINGS_FILES)
def test_a_changed_source_file_omits_undone_settings(planner, database, settings, kind):
    content, added_row, read_rows = SETTINGS_FILES[kind]

    def pull_file(text):
        with database.write() as connection:
            provenance = Provenance("pull", "Drop", source_id=1)
            return import_data(connection, settings, read_file(text.encode(), "a.csv"), provenance)

    load(planner, make_csv("site,census", "North,5", "South,6"), "")
    entry_id = pull_file(content).import_id
    post(planner, f"ledger/{entry_id}/undo")
    pull_file(content + added_row)
    with database.read() as connection:
        assert len(read_rows(connection)) == 1
    post(planner, f"ledger/{entry_id}/redo")
    with database.read() as connection:
        assert len(read_rows(connection)) == 2


def test_a_derived_series_follows_its_source(planner, database, settings):
    first = load(planner, make_csv("census", 10, 20, 30), "North")
    wrong = load(planner, make_csv("census", 90), "North")
    recipe = {"kind": "rolling-mean", "sources": ["census"], "days": 2}
    post(planner, "lab/derived", site="North", measure="smooth", recipe=recipe)
    steps = [(wrong, "undo", [15, 25]), (first, "undo", []), (first, "redo", [15, 25])]
    for entry_id, action, expected in [*steps, (wrong, "redo", [15, 55])]:
        post(planner, f"ledger/{entry_id}/{action}")
        assert list_field(planner, "observations", "value", measure="smooth") == expected
        refresh_derived_series(database, settings)
        assert list_field(planner, "observations", "value", measure="smooth") == expected


def test_the_forecast_of_a_sum_returns_after_an_undo(planner, database, settings):
    def refit_and_read_median():
        run_now(database, settings, Kind.UPDATE)
        params = {"site": "North", "measure": "census", "model": "ensemble"}
        return list_field(planner, "forecasts", "days", **params)[0][0]["median"]

    wards = [f"{10 + day % 3},{20 + day % 2}" for day in range(16)]
    load(planner, make_csv("Elm,Oak", *wards), "North")
    wrong = load(planner, make_csv("census", *(90 + day % 3 for day in range(16))), "North")
    assert refit_and_read_median() == pytest.approx(91, abs=5)
    post(planner, f"ledger/{wrong}/undo")
    assert refit_and_read_median() == pytest.approx(31, abs=5)


def test_redo_does_not_count_a_replaced_plan_twice(app, planner, database, settings):
    store_forecasts(database, settings)
    freeze_time(app)
    upload_text(planner, OPTIONS)
    action = next(item for item in request_plan(planner)["actions"] if item["kind"] == "open_beds")

    def adopt_beds(amount):
        return post(planner, "adopted-plans", site="North", actions=[action | {"amount": amount}])

    first_id = adopt_beds(8)["id"]
    post(planner, f"ledger/{first_id}/undo")
    # The option's limit is 20.
    for amount, expected_status in ((8, 409), (13, 409), (12, 200)):
        second_id = adopt_beds(amount)["id"]
        assert planner.post(f"/api/v1/ledger/{first_id}/redo").status_code == expected_status
        post(planner, f"ledger/{second_id}/undo")
