import json
from datetime import date

import numpy as np
import pandas as pd
import pytest

from app.sources.errors import SourceError
from app.sources.kinds.cdc_emergency import CdcEmergency
from app.sources.kinds.cdc_hospitals import CdcHospitals
from app.sources.kinds.cdc_wastewater import CdcWastewater
from tests.sources.server import MockResponse, make_pull_context
from tests.sources.services import make_hospital_weeks, make_socrata_handler
from tests.support.shared_data import SHARED, needs_shared

HOSPITALS, EMERGENCY = "/resource/ua7e-t2fy.json", "/resource/rdmq-nq56.json"


def pull_batch(kind, server, cursor=None, **settings):
    defaults = {"site": "North", "state": "NC", "since": date(2022, 1, 1), "address": server.url}
    (batch,) = kind(**defaults | settings).pull_batches(make_pull_context(cursor))
    return batch


def load_sample(name):
    return json.loads((SHARED / "formats/samples/cdc-socrata" / name).read_text())


def test_every_page_is_read_for_the_one_state(server, monkeypatch):
    monkeypatch.setattr("app.sources.socrata.PAGE_ROWS", 4)
    weeks = make_hospital_weeks("NC", "2026-12-05", 8) + make_hospital_weeks("USA", "2026-12-05", 8)
    server.add_route(HOSPITALS, MockResponse([], 202), make_socrata_handler(weeks))
    rows = pull_batch(CdcHospitals, server, app_token="token").observations
    assert rows.groupby(["site", "cohort", "measure"]).size().to_dict() == {
        ("North", "all", "state_flu_admissions"): 8
    }
    assert [request.query["$offset"] for request in server.requests] == ["0", "0", "4", "8"]
    assert server.requests[-1].headers["X-App-Token"] == "token"


def test_later_pulls_request_only_weeks_that_may_be_revised(server):
    server.add_route(HOSPITALS, make_socrata_handler(make_hospital_weeks("NC", "2026-12-05", 60)))
    first = pull_batch(CdcHospitals, server)
    later = pull_batch(CdcHospitals, server, first.cursor)
    assert (len(first.observations), len(later.observations)) == (60, 14)
    assert (first.lag_days, first.replaces, later.replaces) == (6, True, False)


def test_the_months_of_voluntary_reporting_are_gaps(server):
    server.add_route(HOSPITALS, make_socrata_handler(make_hospital_weeks("NC", "2024-11-09", 29)))
    days = pull_batch(CdcHospitals, server).observations["date"]
    assert days.dt.strftime("%F").tolist() == ["2024-04-27", "2024-11-09"]


@needs_shared
def test_recorded_weeks_become_the_states_own_counts(server):
    server.add_route(HOSPITALS, make_socrata_handler(load_sample("nhsn_ua7e-t2fy.json")))
    rows = pull_batch(CdcHospitals, server, state="California", as_counts=True).observations
    week = rows[rows["known_on"] == "2024-01-12"].set_index(["cohort", "measure", "date"])["value"]
    assert week["covid", "admissions", "2024-01-06"] == 3847
    assert week["all", "census", "2024-01-03"] == 48518.29
    assert set(rows["site"]) == {"California (statewide)"}
    assert "rsv" not in set(rows["cohort"])


@needs_shared
def test_recorded_rows_are_filtered_by_county(server):
    server.add_route(EMERGENCY, make_socrata_handler(load_sample("nssp_rdmq-nq56.json")))
    rows = pull_batch(CdcEmergency, server, state="SC", county="45001").observations
    assert dict(zip(rows["measure"], rows["value"], strict=True)) == {
        "county_covid_ed_percent": 2.07,
        "county_flu_ed_percent": 0.54,
        "county_rsv_ed_percent": 1.87,
    }


@pytest.mark.parametrize(("county", "expected"), [(None, 1.5), ("06037", 2.5)])
def test_emergency_visits_of_a_state_or_a_county_without_its_zero(server, county, expected):
    week = {"week_end": "2026-12-05T00:00:00.000", "geography": "California"}
    rows = [
        week | {"county": "All", "fips": "6000", "percent_visits_rsv": "1.5"},
        week | {"county": "Los Angeles", "fips": "6037", "percent_visits_rsv": "2.5"},
        week | {"county": "Kern", "fips": "6029", "percent_visits_rsv": "3.5"},
    ]
    server.add_route(EMERGENCY, make_socrata_handler(rows))
    batch = pull_batch(CdcEmergency, server, state="CA", county=county)
    assert batch.observations["value"].tolist() == [expected]


@pytest.mark.parametrize("kind", [CdcHospitals, CdcEmergency, CdcWastewater])
def test_no_rows_is_an_error_only_at_first(server, kind):
    server.add_route("/resource/*", "[\n\n]")
    with pytest.raises(SourceError, match="no data"):
        pull_batch(kind, server)
    source = kind(site="North", state="NC", since=date(2022, 1, 1), address=server.url)
    assert list(source.pull_batches(make_pull_context({"through": "2026-12-05"}))) == []


def test_service_error_message_is_reported(server):
    server.add_route(
        "/resource/*", MockResponse({"error": True, "message": "No such column: site"}, 400)
    )
    with pytest.raises(SourceError, match="No such column: site"):
        pull_batch(CdcWastewater, server)


def make_samples(plant, county, levels, last="2026-12-02"):
    days = pd.date_range(end=last, periods=len(levels), freq="7D")
    location = {"site": plant, "state_territory": "nc", "county_fips": county}
    return [
        location | {"sample_collect_date": f"{day:%F}", "pcr_target_avg_conc": str(level)}
        for day, level in zip(days, levels, strict=True)
    ]


def pull_wastewater(server, rows, cursor=None, **settings):
    server.add_route("/resource/j9g8-acpt.json", make_socrata_handler(rows))
    server.add_route("/resource/*", [])
    batch = pull_batch(CdcWastewater, server, cursor, **settings)
    return batch.observations.set_index("date")["value"]


def test_new_plant_with_high_concentrations_does_not_raise_the_level(server):
    rows = make_samples("a", "37119", [10] * 29 + [30]) + make_samples(
        "b", "37001", [9e6] * 12 + [27e6]
    )
    assert pull_wastewater(server, rows).tolist() == [1] * 21 + [3]


def test_a_county_takes_the_plants_that_serve_it(server):
    rows = make_samples("a", "37025,37119", [10] * 8 + [20]) + make_samples("b", "37001", [10] * 9)
    assert pull_wastewater(server, rows, county="37119").tolist() == [2]


def test_a_wastewater_level_depends_on_neither_later_samples_nor_the_pull(server):
    rows = make_samples("a", "37119", np.random.default_rng(0).lognormal(8, 1, 120))
    all_levels = pull_wastewater(server, rows)
    assert pull_wastewater(server, rows[:-30]).equals(all_levels[:-30])
    assert pull_wastewater(server, rows, {"through": "2026-12-05"}).equals(all_levels[-14:])


def test_logarithms_are_converted_and_share_a_baseline_with_concentrations(server):
    rows = make_samples("a", "37119", [1000] * 5 + [3] * 4 + [4])
    for index, row in enumerate(rows):
        row["pcr_target_units"] = f"{'log10 ' if index >= 5 else ''}copies/l wastewater"
    assert pull_wastewater(server, rows).tolist() == [1, 10]


def test_wyoming_zeros_are_missing_values(server):
    week = {"week_end": "2026-12-05T00:00:00.000", "geography": "Wyoming", "county": "All"}
    values = {"fips": "56000", "percent_visits_rsv": "0", "percent_visits_covid": "1.5"}
    server.add_route(EMERGENCY, make_socrata_handler([week | values]))
    assert pull_batch(CdcEmergency, server, state="WY").observations["value"].tolist() == [1.5]


def test_counts_stored_on_saturdays_are_replaced_once(server):
    server.add_route(HOSPITALS, make_socrata_handler(make_hospital_weeks("NC", "2026-12-05", 60)))
    first = pull_batch(CdcHospitals, server, {"through": "2026-12-05"}, as_counts=True)
    later = pull_batch(CdcHospitals, server, first.cursor, as_counts=True)
    assert (first.replaces, later.replaces) == (True, False)
