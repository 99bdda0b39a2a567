"""Taking mistakes back, and planning changes to units, through the API and the pages."""

from datetime import date, timedelta

import numpy as np
import pytest

from app.core.series_key import SeriesKey
from app.services.ingestion.importer import import_data
from app.services.ledger.totals import refresh_sums
from app.sources.files import read_file
from app.store.ledger.entries import Provenance
from app.store.observations.observations import read_series
from app.store.planning.plan import read_plan

TODAY = date.today()
MEDICAL, ELDERLY = "South / Medical", "South / Elderly"


def get_day(offset):
    return str(TODAY + timedelta(offset))


def make_csv(header, *rows):
    lines = [f"{get_day(index - len(rows))},{row}" for index, row in enumerate(rows)]
    return "\n".join([f"date,{header}", *lines]).encode()


def upload(client, content, site, path="/api/v1/imports", **params):
    files = {"file": ("counts.csv", content)}
    data = {"site": site, "mapping": "" if b"census" in content else "measure=census"}
    response = client.post(path, files=files, data=data, params=params)
    assert response.is_success, response.text
    return response


def load(client, content, site):
    return upload(client, content, site).json()["import_id"]


def post(client, path, **body):
    response = client.post(f"/api/v1/{path}", json=body)
    assert response.is_success, response.text
    return response.json()


def list_field(client, path, name, **params):
    return [item[name] for item in client.get(f"/api/v1/{path}", params=params).json()["items"]]


def list_changes(changes):
    return {(line["topic"], line["site"], line["old"], line["new"]) for line in changes}


def test_undoing_the_first_file_keeps_what_the_second_repeated(planner):
    first = load(planner, make_csv("census", 50, 99, 52), "North")
    load(planner, make_csv("census", 50, 51, 52), "North")
    assert post(planner, f"ledger/{first}/undo")["changes"] == []
    assert list_field(planner, "observations", "value") == [50, 51, 52]
    assert list_field(planner, "observations", "known_on") == list(map(get_day, (-3, -2, -1)))


def test_a_replaced_sum_is_previewed_and_returns(planner, database):
    load(planner, make_csv("Elm,Oak", "10,20", "11,21"), "North")
    with database.write() as connection:
        refresh_sums(connection, ["North"])
    content = make_csv("census", 90, 96)
    assert list_changes(upload(planner, content, "North", dry_run=True).json()["changes"]) == {
        ("Totals", "North", "The sum of its units", "Its own counts"),
        ("Counts changed", "North", 32, 96),
    }
    entry_id = load(planner, content, "North")
    for action, expected in (("undo", [30, 32]), ("redo", [90, 96]), ("undo", [30, 32])):
        post(planner, f"ledger/{entry_id}/{action}")
        assert (
            list_field(planner, "observations", "value", site="North", measure="census") == expected
        )


def test_undo_restores_beds_and_removes_new_sites_and_held_values(planner):
    load(planner, make_csv("census,staffed beds", "9,14", "9,14"), "ICU")
    wrong_beds = load(planner, make_csv("census,staffed beds", "40,53", "-3,53"), "ICU")
    wrong_site = load(planner, make_csv("Elm,Oak", "10,20", "11,21"), "Nroth")
    preview = post(planner, f"ledger/{wrong_beds}/undo?dry_run=true")["changes"]
    assert ("Staffed beds", "ICU", 53, 14) in list_changes(preview)
    assert list_field(planner, "capacity", "staffed_beds") == [53]
    assert list_field(planner, "review/held", "value") == [-3]
    for entry_id in (wrong_beds, wrong_site):
        post(planner, f"ledger/{entry_id}/undo")
    assert list_field(planner, "capacity", "staffed_beds") == [14]
    assert list_field(planner, "review/held", "value") == []
    assert list_field(planner, "sites", "site") == ["ICU"]


def test_a_source_does_not_deliver_undone_rows_again(planner, database, settings):
    def pull(*rows):
        lines = [f"{get_day(index - 9)},{row}" for index, row in enumerate(rows)]
        content = "\n".join(["date,site,census,staffed beds", *lines]).encode()
        with database.write() as connection:
            provenance = Provenance("pull", "Drop", source_id=1)
            return import_data(connection, settings, read_file(content, "a.csv"), provenance)

    wrong_rows = ("North,99,120", "Nroth,99,120", "Nroth,-3,120")
    post(planner, f"ledger/{pull(*wrong_rows).import_id}/undo")
    assert pull(*wrong_rows).import_id is None
    pull(*wrong_rows, "North,50,60")
    assert list_field(planner, "sites", "site") == ["North"]
    assert list_field(planner, "review/held", "value") == []
    assert list_field(planner, "observations", "value") == [50]
    assert list_field(planner, "capacity", "staffed_beds") == [60]


def test_a_limited_planner_sees_and_undoes_only_their_own_entries(planner, client_for):
    north, south = (load(planner, make_csv("census", 5, 6), site) for site in ("North", "South"))
    limited = client_for("planner", ["North"])
    assert list_field(limited, "ledger", "id") == [north]
    assert limited.post(f"/api/v1/ledger/{south}/undo").status_code == 404
    assert "Counts removed" in limited.get(f"/history/{north}").text
    limited.post(f"/history/{north}", data={"is_undone": "true"})
    assert list_field(planner, "observations", "site") == ["South", "South"]


@pytest.mark.parametrize("slip", [{"day": "2017-03-01", "value": 17}, {"value": 17.5}])
def test_a_correction_that_looks_like_a_slip_needs_confirming(planner, slip):
    load(planner, make_csv("census", 15, 16), "North")
    body = {"site": "North", "measure": "census", "day": get_day(-1), "reason": "Recount"} | slip
    assert "confirm" in planner.post("/api/v1/review/corrections", json=body).text
    assert post(planner, "review/corrections", **body, confirmed=True)["new_value"] == slip["value"]


def test_the_upload_preview_shows_old_against_new(planner):
    load(planner, make_csv("census", 41, 42), "North")
    changed = upload(planner, make_csv("census", 123, 126), "North", "/admin/upload/preview").text
    assert all(text in changed for text in ("Counts changed", ">42<", ">126<"))
    assert (
        "New site"
        in upload(planner, make_csv("census", 1, 2), "West", "/admin/upload/preview").text
    )
    assert list_field(planner, "sites", "site") == ["North"]


@pytest.fixture
def read_beds(planner, database):
    """Loads South with 52 and 36 beds. The result sums beds on the given days from today."""
    load(planner, make_csv("Medical,Elderly", *["45,30"] * 6), "South")
    for site, beds in ((MEDICAL, 52), (ELDERLY, 36)):
        post(planner, "capacity", site=site, staffed_beds=beds, start=get_day(-30))

    def sum_beds(*offsets, sites=(MEDICAL, ELDERLY)):
        with database.read() as connection:
            plan = read_plan(connection)
        days = TODAY.toordinal() + np.array(offsets)
        return sum(plan.get_beds(SeriesKey(site, "all", "census"), days) for site in sites).tolist()

    return sum_beds


def merge_units(client, offset):
    body = {"kind": "merge", "site": ELDERLY, "target": MEDICAL, "day": get_day(offset)}
    return post(client, "unit-changes", **body)[0]


def test_a_closure_lasts_until_the_reopening(planner, read_beds):
    post(planner, "unit-changes", kind="close", site=ELDERLY, day=get_day(2))
    post(planner, "unit-changes", kind="open", site=ELDERLY, day=get_day(10))
    assert read_beds(1, 2, 9, 10) == [88, 52, 52, 88]
    assert "<strong>0</strong> from" in planner.get("/capacity", params={"site": ELDERLY}).text


def test_a_merge_follows_both_schedules_and_can_be_cancelled(planner, read_beds):
    post(planner, "capacity", site=ELDERLY, staffed_beds=30, start=get_day(3), end=get_day(5))
    change = merge_units(planner, 4)
    assert read_beds(2, 3, 5, 6) == [88, 82, 82, 88]
    post(planner, "capacity", site=MEDICAL, staffed_beds=40)
    assert read_beds(0, 6, sites=[MEDICAL]) == [40, 76]
    assert "Cancel" in planner.get("/capacity", params={"site": MEDICAL}).text
    planner.delete(f"/api/v1/unit-changes/{change['id']}").raise_for_status()
    assert read_beds(6) == [76] and read_beds(6, sites=[MEDICAL]) == [40]


def test_a_backdated_merge_keeps_beds_and_counts(planner, read_beds, database):
    post(planner, "capacity", site=ELDERLY, staffed_beds=38)
    merge_units(planner, -3)
    assert read_beds(-1, 0, sites=[MEDICAL]) == [88, 90]
    with database.write() as connection:
        refresh_sums(connection, ["South"])
        total, unit = (
            read_series(connection, SeriesKey(site, "all", "census")).values.tolist()
            for site in ("South", MEDICAL)
        )
    assert (total, unit) == ([75] * 6, [45] * 3 + [75] * 3)


def test_a_merge_asks_for_missing_beds(planner, read_beds):
    planner.delete("/api/v1/capacity", params={"site": MEDICAL, "start": get_day(-30)})
    body = {"kind": "merge", "site": ELDERLY, "target": MEDICAL}
    assert "How many staffed beds" in planner.post("/api/v1/unit-changes", json=body).text


def test_a_split_invents_no_beds_and_can_be_cancelled(planner, read_beds):
    post(planner, "capacity", site=MEDICAL, staffed_beds=10, start=get_day(6), end=get_day(7))
    body = {"kind": "split", "site": MEDICAL, "name": "Annex", "staffed_beds": 20}
    change = post(planner, "unit-changes", **body, day=get_day(4))[0]
    assert read_beds(3, 4, 6, 8, sites=[MEDICAL, "South / Annex"]) == [52, 52, 10, 52]
    planner.delete(f"/api/v1/unit-changes/{change['id']}").raise_for_status()
    assert read_beds(4, sites=[MEDICAL]) == [52]
    assert "South / Annex" not in list_field(planner, "sites", "site")


def test_an_override_never_restores_an_old_usual_figure(planner, read_beds):
    for offset in (2, 6):
        days = {"start": get_day(offset), "end": get_day(offset + 1)}
        post(planner, "capacity", site=MEDICAL, staffed_beds=30, **days)
    planner.delete("/api/v1/capacity", params={"site": MEDICAL, "start": get_day(2)})
    post(planner, "capacity", site=MEDICAL, staffed_beds=44)
    assert read_beds(0, 2, 4, 6, 8, sites=[MEDICAL]) == [44, 44, 44, 30, 44]


def test_a_hospitals_own_figure_can_be_blanked(planner, read_beds, database):
    post(planner, "capacity", site="South", staffed_beds=80, start=get_day(-30))
    preview = post(planner, f"ledger/{list_field(planner, 'ledger', 'id')[0]}/undo?dry_run=true")
    assert list_changes(preview["changes"]) == {
        ("Staffed beds", "South", 80, "The sum of its units")
    }
    planner.post("/capacity", data={"census-1": "", "was-census-1": "80"})
    assert list_field(planner, "capacity", "staffed_beds", site="South") == [80, None]
    assert np.isnan(read_beds(0, sites=["South"])[0])
