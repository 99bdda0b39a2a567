"""Integration tests from counts, through a real refit, to the assessment."""

from datetime import timedelta

import numpy as np
import pytest

from app.planning.data_warnings import WarningKind
from app.planning.risk import RiskStatus
from app.services.accounts.principal import COMMAND_LINE
from app.services.planning.assessment import read_assessment, read_overview
from app.services.planning.unit_changes import UnitChangeRequest, change_unit
from app.store.db.schema import get_utc_now
from app.store.forecasts.forecasts import read_latest_forecasts
from app.store.forecasts.runs import Kind
from app.store.observations.observations import read_series
from app.store.sites.sites import read_sites
from app.worker.runner import run_now
from tests.planning.builders import LONG_AGO, make_ar1_noise, make_key
from tests.store.builders import load_observations, make_observations, set_beds

pytestmark = pytest.mark.parametrize("backend", ["sqlite"])


def make_census(site, level, days=70):
    return np.rint(level + 2 * make_ar1_noise(site, days))


def load_and_refit(
    database, settings, tables, beds, apply_unit_changes=lambda connection, sites: None
):
    with database.write() as connection:
        load_observations(connection, settings, *tables)
        sites = read_sites(connection)
        for site, bed_count in beds.items():
            set_beds(connection, sites[site], "all", "census", bed_count, LONG_AGO)
        apply_unit_changes(connection, sites)
    assert run_now(database, settings, Kind.PREVIEW).error is None


def test_a_merge_restarts_the_units_level_and_keeps_the_hospitals_total(database, settings):
    yesterday, merged_on = (settings.get_today() - timedelta(days) for days in (1, 4))
    target_counts, source_counts = make_census("N / A", 40), make_census("N / B", 25)
    target_counts[-4:] += source_counts[-4:]
    tables = [
        make_observations(target_counts, "N / A", end=yesterday),
        make_observations(source_counts[:-4], "N / B", end=merged_on - timedelta(1)),
    ]

    def merge_units(connection, sites):
        request = UnitChangeRequest("merge", "N / B", merged_on, target="N / A")
        change_unit(connection, COMMAND_LINE, merged_on, request)

    load_and_refit(database, settings, tables, {"N / A": 70, "N / B": 50}, merge_units)
    with database.read() as connection:
        total = read_series(connection, make_key("N")).values
        assessment, overview = (
            read(connection, settings, get_utc_now()) for read in (read_assessment, read_overview)
        )
    assert np.abs(np.diff(total)).max() < 8
    for site in ("N", "N / A"):
        assert assessment.risks[make_key(site)].range.expected == pytest.approx([65] * 15, abs=6)
        assert assessment.risks[make_key(site)].beds_now == 120
    assert ([row.name for row in overview.rows], overview.notices) == (["N / A"], [])


def test_partial_last_count_is_excluded_with_warning(database, settings):
    yesterday = settings.get_today() - timedelta(1)
    tables = [
        make_observations([*make_census("N / A", 80), 9], "N / A", end=yesterday),
        make_observations(make_census("N / B", 30), "N / B", end=yesterday),
    ]
    load_and_refit(database, settings, tables, {"N / A": 200, "N / B": 100})
    with database.read() as connection:
        overview = read_overview(connection, settings, get_utc_now())
        [issued] = read_latest_forecasts(connection, "N")
    assert [warning_group.kind for warning_group in overview.notices] == [WarningKind.PARTIAL]
    assert overview.headline.status == RiskStatus.UNKNOWN
    [figure] = overview.figures
    assert figure.latest.value == pytest.approx(110, abs=4)
    assert figure.risk.range.expected == pytest.approx(issued.forecast.median[1:], abs=0.6)
