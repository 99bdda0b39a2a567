from datetime import date

import pytest

from app.core.series_key import SeriesKey
from app.services.ingestion.importer import import_data
from app.store.observations.observations import read_series
from tests.store.builders import TEST_PROVENANCE, make_observations

NORTH = {"site": "North", "measure": "census"}
LAST_DAY = NORTH | {"day": "2024-03-31", "reason": "Typed twice"}
both_databases = pytest.mark.parametrize("backend", ["sqlite", "postgres"])


@pytest.fixture
def import_values(database, settings):
    def import_in_transaction(values, **options):
        with database.write() as connection:
            return import_data(
                connection, settings, make_observations(values, **options), TEST_PROVENANCE
            )

    return import_in_transaction


@pytest.fixture
def read_stored_values(database):
    def read_values():
        with database.read() as connection:
            series = read_series(connection, SeriesKey("North", "all", "census"))
        return series and series.values.tolist()

    return read_values


def list_fields(client, resource, *fields):
    items = client.get(f"/api/v1/review/{resource}").json()["items"]
    return [tuple(item[field] for field in fields) for item in items]


def post_review(client, resource, body):
    return client.post(f"/api/v1/review/{resource}", json=body)


@both_databases
def test_invalid_value_is_quarantined_once_until_replaced_or_dismissed(
    planner, import_values, read_stored_values
):
    for _ in range(2):
        assert import_values([50, -3, -999999]).quarantined == 2
    assert read_stored_values() == [50]
    assert list_fields(planner, "held", "day", "value") == [
        ("2024-03-31", -999999),
        ("2024-03-30", -3),
    ]
    import_values([50, 51, -999999])
    assert list_fields(planner, "held", "day") == [("2024-03-31",)]
    assert post_review(planner, "dismissals", NORTH).json() == {"values": 1}
    import_values([50, 51, -999999])
    assert list_fields(planner, "held", "day") == []


@both_databases
@pytest.mark.parametrize(("value", "expected"), [(52, [50, 51, 52]), (None, [50, 51])])
def test_correction_survives_reimport_of_old_value_but_not_of_a_new_value(
    planner, import_values, read_stored_values, value, expected
):
    import_values([50, 51, 5200])
    assert post_review(planner, "corrections", LAST_DAY | {"value": value}).status_code == 201
    import_values([50, 51, 5200], site="NORTH")
    assert read_stored_values() == expected
    past_rows = planner.get("/api/v1/observations", params={"as_of": "2024-04-01"}).json()["items"]
    assert past_rows[-1]["value"] == 5200
    import_values([50, 51, 53])
    assert read_stored_values() == [50, 51, 53]


def test_correction_can_be_undone_and_stays_in_the_history(
    planner, import_values, read_stored_values
):
    import_values([50, 51, 90])
    correction = post_review(planner, "corrections", LAST_DAY | {"value": 52}).json()
    post_review(planner, "undo", {"import_id": correction["import_id"]})
    assert read_stored_values() == [50, 51, 90]
    ((old, new, undone_by),) = list_fields(
        planner, "corrections", "old_value", "new_value", "undone_by"
    )
    assert (old, new) == (90, 52) and undone_by


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"value": -1}, "negative count"),
        ({"value": 52}, "is 52 already"),
        ({"day": "2199-01-01"}, "has not come yet"),
        ({"day": "2024-03-30"}, "dated on Sundays"),
        ({"measure": "icu"}, "no such series"),
    ],
)
def test_invalid_correction_is_rejected(planner, import_values, change, message):
    import_values([50, 51, 52], step=7)
    response = post_review(planner, "corrections", LAST_DAY | {"value": 1} | change)
    assert response.status_code == 400 and message in response.json()["error"]["message"]


@both_databases
def test_undoing_an_import_restores_revised_values_and_keeps_later_imports(
    planner, import_values, read_stored_values, database
):
    import_values([50, 51], end=date(2024, 3, 30))
    wrong_import_id = import_values([7, 8, 9]).import_id
    import_values([52])
    assert post_review(planner, "undo", {"import_id": wrong_import_id}).json() == {"values": 3}
    assert read_stored_values() == [50, 51, 52]
    assert post_review(planner, "undo", {"import_id": wrong_import_id}).status_code == 400


def test_after_an_undone_first_load_backtests_see_only_the_right_file(planner, import_values):
    post_review(planner, "undo", {"import_id": import_values([7, 8, 9]).import_id})
    import_values([50, 51, 52])
    past_rows = planner.get("/api/v1/observations", params={"as_of": "2024-03-30"}).json()["items"]
    assert [item["value"] for item in past_rows] == [50, 51]


def test_flagged_value_is_stored_and_flag_clears_after_correction(
    planner, import_values, read_stored_values
):
    import_values([50, 53, 51, 55, 52] * 8 + [520])
    assert read_stored_values()[-1] == 520
    assert list_fields(planner, "flags", "kind", "last") == [("jump", "2024-03-31")]
    post_review(planner, "corrections", LAST_DAY | {"value": 54})
    assert list_fields(planner, "flags", "kind") == []


def test_other_sites_are_neither_shown_nor_changed(
    client_for, viewer, import_values, read_stored_values
):
    import_id = import_values([50, 53, 51, 55, 52] * 8 + [520, -1]).import_id
    restricted_planner = client_for("planner", sites=["South"])
    assert (
        list_fields(restricted_planner, "held", "day")
        == list_fields(restricted_planner, "flags", "kind")
        == []
    )
    assert "North" not in restricted_planner.get("/review").text
    changes = {"corrections": LAST_DAY | {"value": 1}, "dismissals": NORTH}
    for resource, body in (changes | {"undo": {"import_id": import_id}}).items():
        assert post_review(restricted_planner, resource, body).status_code == 404
        assert post_review(viewer, resource, body).status_code == 403
    assert read_stored_values()[-1] == 520


def test_planner_corrects_a_quarantined_day_in_the_browser(
    sign_in, import_values, read_stored_values, check_accessibility
):
    import_values([50, 51, -999999])
    page = sign_in("planner")
    page.goto("/review")
    check_accessibility(page)
    page.get_by_role("link", name="North: Census").click()
    page.get_by_label("Right value").fill("52")
    page.get_by_label("Why").fill("<b>Counted</b> on the ward")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("cell", name="<b>Counted</b> on the ward").wait_for()
    check_accessibility(page)
    assert read_stored_values() == [50, 51, 52]
