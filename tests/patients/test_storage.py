from datetime import UTC, datetime, time, timedelta

import pandas as pd
import pytest
from sqlalchemy import func, select

from app.core.errors import InputError
from app.core.series_key import SeriesKey
from app.patients.records import Records
from app.patients.renumbering import resolve_event_patients
from app.services.ingestion.patient_records import import_patient_records, maintain_patient_records
from app.store.db.schema import load_metadata
from app.store.observations.observations import read_series
from app.store.patients import records as store
from app.store.sites.sites import configure_site, find_site
from tests.patients.builders import make_events, make_random_stays, make_stays, parse_times

NOW = datetime(2024, 5, 1, 12, tzinfo=UTC)
ADMITTED = ("MRN-a", "Ward", "2024-03-01 10:00", None)
OTHER = ("MRN-b", "Ward", "2024-03-04 10:00", None)


def import_and_count(connection, settings, measure="census", site="North", now=NOW, **tables):
    rows = import_patient_records(connection, settings, Records(**tables), now).rows
    return rows.loc[(rows["site"] == site) & (rows["measure"] == measure), "value"].tolist()


def count_rows(connection, table):
    return connection.scalar(select(func.count()).select_from(table))


def test_later_batches_transfer_discharge_and_cancel_stays(connection, settings):
    assert import_and_count(connection, settings, stays=make_stays(ADMITTED, OTHER)) == [1, 1, 1, 2]
    moved = make_stays(("MRN-a", "ICU", "2024-03-02 10:00", "2024-03-03 10:00")).assign(
        site="NORTH"
    )
    assert import_and_count(connection, settings, "icu", stays=moved) == [0, 1, 0, 0]
    assert import_and_count(connection, settings, cancelled=pd.DataFrame({"stay": ["MRN-b"]})) == [
        1,
        1,
        0,
    ]


def test_a_corrected_admission_time_replaces_the_old_one(connection, settings):
    import_and_count(connection, settings, stays=make_stays(ADMITTED, OTHER))
    corrected = make_stays(("MRN-a", "Ward", "2024-03-02 10:00", None))
    assert import_and_count(connection, settings, "admissions", stays=corrected) == [1, 0, 1]


def test_discharge_message_matches_previously_imported_admission(connection, settings):
    def make_movement(action, timestamp):
        row = {"stay": "a", "site": "North", "unit": "Ward", "action": action}
        return pd.DataFrame(row | {"time": parse_times([timestamp])})

    import_and_count(connection, settings, movements=make_movement("admit", "2024-03-01 10:00"))
    discharge = make_movement("discharge", "2024-03-03 10:00")
    assert import_and_count(connection, settings, movements=discharge) == [1, 1, 0]
    assert import_and_count(
        connection, settings, movements=make_movement("cancel_discharge", "2024-03-03 11:00")
    ) == [1]


def test_ventilation_events_imported_separately_are_counted(connection, settings):
    import_and_count(connection, settings, stays=make_stays(ADMITTED, OTHER))
    started = make_events(("MRN-a", "ventilation", "", "2024-03-03 10:00", 1))
    assert import_and_count(connection, settings, "ventilated", events=started) == [0, 0, 1, 1]


def test_no_identifier_or_code_is_stored_and_a_repeat_changes_nothing(connection, settings):
    def dump_database():
        return repr(
            [connection.execute(select(table)).all() for table in load_metadata().sorted_tables]
        )

    tables = {
        "stays": make_stays(ADMITTED, age=70.0, surname="Okafor"),
        "events": make_events(
            ("MRN-a", "code", "E11.9", None, None), ("MRN-a", "code", "F20", None, None)
        ),
        "bookings": pd.DataFrame(
            {"site": "North", "date": parse_times(["2024-05-03"]), "booked": 4}
        ),
    }
    import_and_count(connection, settings, **tables)
    stored = dump_database()
    assert "diabetes" in stored
    assert not any(secret in stored for secret in ("MRN", "Okafor", "E11", "F20"))
    import_and_count(connection, settings, **tables)
    assert dump_database() == stored


def test_stay_ids_are_scoped_to_their_hospital(connection, settings):
    import_and_count(connection, settings, stays=make_stays(ADMITTED))
    import_and_count(connection, settings, stays=make_stays(ADMITTED).assign(site="South"))
    assert count_rows(connection, store.stays) == 2


@pytest.mark.parametrize("shift", [timedelta(-90), timedelta(90)])
def test_row_numbers_as_identifiers_never_overwrite_other_stays(connection, settings, shift):
    table = make_random_stays(days=10, daily_admissions=5)
    import_and_count(connection, settings, stays=table)
    shifted_stays = table.assign(start=table["start"] + shift, end=table["end"] + shift)
    with pytest.raises(InputError, match="row number"):
        import_and_count(connection, settings, stays=shifted_stays)


def test_old_records_are_deleted_and_their_days_never_recounted(database, settings):
    old = ("old", "Ward", "2024-01-01 10:00", "2024-01-05 10:00")
    results = make_events(
        *((patient, "trait", "bmi", None, 30) for patient in ("old", "MRN-a", "never"))
    )
    settings = settings.model_copy(update={"patient_retention_days": 90})
    with database.write() as connection:
        import_and_count(connection, settings, stays=make_stays(old, ADMITTED), events=results)
    maintain_patient_records(database, settings, NOW)
    with database.read() as connection:
        assert count_rows(connection, store.stays) == 2
    later = NOW + timedelta(91)
    maintain_patient_records(database, settings, later)
    with database.write() as connection:
        assert (count_rows(connection, store.stays), count_rows(connection, store.events)) == (1, 1)
        assert import_and_count(connection, settings, stays=make_stays(old), now=later) == []


def test_a_new_census_time_recounts_the_hospital(database, settings):
    with database.write() as connection:
        import_and_count(connection, settings, stays=make_stays(ADMITTED, OTHER))
        configure_site(connection, find_site(connection, "North"), census_time=time(8))
    maintain_patient_records(database, settings, NOW)
    with database.read() as connection:
        census = read_series(connection, SeriesKey("North", "all", "census"))
    assert (census.start.day, census.values.tolist()) == (2, [1, 1, 1, 2])


def test_events_follow_a_patient_merge(connection, settings):
    stays = make_stays(ADMITTED, OTHER).assign(patient=["old", "other"])
    events = make_events(
        ("old", "ventilation", "", "2024-03-02 10:00", 1),
        ("old", "measurement", "crp", "2024-03-02 10:00", 80),
    )
    import_and_count(connection, settings, stays=stays, events=events)
    merge = {"stay": "merge", "site": "North", "action": "merge_patient", "prior": "old"}
    movements = pd.DataFrame(merge | {"patient": "new", "time": parse_times(["2024-03-04 11:00"])})
    ventilated = import_and_count(connection, settings, "ventilated", movements=movements)
    assert ventilated == [0, 1, 1, 1]
    records = store.read_records(connection, find_site(connection, "North"))
    patients = resolve_event_patients(records)["patient"]
    assert len(patients) == 2 and patients.isin(records.stays["patient"]).all()
