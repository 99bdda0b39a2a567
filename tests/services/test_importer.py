from dataclasses import replace

import pytest

from app.core.errors import InputError
from app.services.ingestion.importer import import_data
from app.sources.files import read_file
from app.store.observations.quarantine import list_unresolved_values
from app.store.observations.series import list_series
from app.store.planning.capacity import read_schedules
from app.store.sites.sites import read_sites, read_unfitted_changes
from tests.store.builders import TEST_PROVENANCE, make_observations

SHEET = b"date,site,census,staffed beds\n2024-01-13,North,5,9\n2024-01-14,North,-999999,9\n"
STAYS = b"stay,site,admitted,discharged\nA1,North,2024-01-13 08:00,2024-01-20 09:00\n"


def test_import_stores_counts_capacity_and_quarantined_values_and_marks_site_changed(
    connection, settings
):
    result = import_data(connection, settings, read_file(SHEET, "sheet.csv"), TEST_PROVENANCE)

    assert (result.added, result.quarantined, len(list_unresolved_values(connection))) == (1, 1, 1)
    assert len(read_schedules(connection)) == len(read_unfitted_changes(connection)) == 1


def test_rejected_import_is_rolled_back(connection, settings):
    future = make_observations([1], "South", known_on="2199-01-01")
    sheet = read_file(SHEET, "sheet.csv")
    with pytest.raises(InputError, match="future"):
        import_data(
            connection, settings, [sheet, replace(sheet, observations=future)], TEST_PROVENANCE
        )

    assert (
        read_sites(connection),
        list_series(connection),
        list_unresolved_values(connection),
    ) == ({}, [], [])


def test_stays_are_rejected_under_a_different_secret_key(connection, settings, make_settings):
    stays = read_file(STAYS, "stays.csv")
    assert import_data(connection, settings, stays, TEST_PROVENANCE).added
    assert import_data(connection, settings, stays, TEST_PROVENANCE).series == []

    with pytest.raises(InputError, match="another secret key"):
        import_data(connection, make_settings(), stays, TEST_PROVENANCE)


def test_reimport_corrects_a_mistyped_bed_count(connection, settings):
    def import_beds(*beds):
        rows = "".join(f"2026-03-1{day},North,5,{count}\n" for day, count in enumerate(beds))
        parsed_file = read_file(f"date,site,census,staffed beds\n{rows}".encode(), "beds.csv")
        return import_data(connection, settings, parsed_file, TEST_PROVENANCE).capacity

    assert [
        import_beds(24, 42, 24, 24),
        import_beds(24, 24, 24, 24),
        import_beds(24, 24, 24, 24),
    ] == [3, 1, 0]
    (schedule,) = read_schedules(connection).values()
    assert [beds for _, beds in schedule] == [24]
