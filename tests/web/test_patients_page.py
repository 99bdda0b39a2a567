import pytest

from app.patients.records import Records
from app.services.forecasting.patient_evaluation import run_pending_evaluations
from app.services.ingestion.importer import import_data
from app.services.ingestion.patient_records import import_patient_records
from app.store.ledger.entries import Provenance
from app.worker.runner import run_now
from tests.patients.builders import make_random_stays

EVALUATION_REQUEST = {"site": "North", "retraining": "first-wave", "split": "2024-02-05"}


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def hospital(database, settings):
    stays = make_random_stays(days=70, daily_admissions=4).assign(unit="")
    records = Records(stays=stays.assign(stay="MRN" + stays["stay"].astype(str)))
    with database.write() as connection:
        rows = import_patient_records(connection, settings, records).rows
        import_data(
            connection, settings, rows[rows["measure"] == "census"], Provenance("test", "stays")
        )


def test_page_without_stays_shows_empty_state(viewer):
    assert "No hospital has stays yet" in viewer.get("/patients").text


def test_requested_evaluation_is_visible_to_users_of_the_site(
    hospital, database, settings, planner, viewer, client_for
):
    other_site_client = client_for("planner", sites=["South"])
    assert viewer.post("/api/v1/patient-evaluations", json=EVALUATION_REQUEST).status_code == 403
    assert (
        other_site_client.post("/api/v1/patient-evaluations", json=EVALUATION_REQUEST).status_code
        == 404
    )
    assert planner.post("/api/v1/patient-evaluations", json=EVALUATION_REQUEST).status_code == 202
    planner.post("/patients", data={"site": "North"})
    assert "under way" in viewer.get("/patients").text

    run_pending_evaluations(database, settings)
    assert "An evaluation needs" in viewer.get("/patients").text
    page = viewer.get("/patients", params={"retraining": "first-wave"}).text
    assert "Forest with arrivals" in page and "DeLong" in page and "MRN" not in page
    evaluations = viewer.get("/api/v1/patient-evaluations").json()["items"]
    assert {evaluation["retraining"]: evaluation["status"] for evaluation in evaluations} == {
        "first-wave": "done",
        "monthly": "failed",
    }
    assert other_site_client.get("/api/v1/patient-evaluations").json()["items"] == []

    for split, status in (("2019-01-01", 400), ("2030-01-01", 400), ("2024-03-05", 202)):
        request = EVALUATION_REQUEST | {"split": split}
        assert planner.post("/api/v1/patient-evaluations", json=request).status_code == status
    run_pending_evaluations(database, settings)
    page = viewer.get("/patients", params={"retraining": "first-wave"}).text
    assert "The last finished evaluation is shown" in page and "DeLong" in page


def test_the_refit_splits_the_forecast_of_a_site_with_stays(hospital, database, settings, viewer):
    assert viewer.get("/api/v1/patient-split", params={"site": "North"}).status_code == 404
    run_now(database, settings.model_copy(update={"workers": 0}))
    days = viewer.get("/api/v1/patient-split", params={"site": "North"}).json()
    assert len(days) == 14
    assert days[0]["here"] > days[-1]["here"] and days[0]["to_come"] < days[-1]["to_come"]
    assert (
        "Already here" in viewer.get("/series", params={"site": "North", "measure": "census"}).text
    )
