"""Cases in which the outlook must not give a false all-clear or a false warning."""

import pytest

from app.planning.capacity import Pool
from app.planning.criteria import RiskCriteria
from app.planning.data_warnings import WarningKind
from app.planning.overview import build_overview
from app.planning.risk import RiskStatus
from app.planning.risk_grid import build_grid_cells
from app.timeseries.site_lifecycle import SiteLifecycle
from tests.planning.builders import (
    LONG_AGO,
    TODAY,
    YESTERDAY,
    find_probability_changes,
    get_day,
    make_assessment,
    make_key,
    make_ward,
)

NORTH_ELM, WEST_OAK = "S / North / Elm", "S / West / Oak"


@pytest.mark.parametrize("late", [17, 150])
@pytest.mark.parametrize(
    ("site", "measure"),
    [("N / Elm", "boarders"), ("N / Elm", "peak_census"), ("N / ED", "boarders")],
)
def test_stopped_supplement_withholds_the_all_clear(site, measure, late):
    census, beds = make_ward("N / Elm", 84), {"N / Elm": 100}
    assert build_overview(make_assessment([census], beds)).headline.status == RiskStatus.UNLIKELY
    assessment = make_assessment([census, make_ward(site, 20, measure=measure, late=late)], beds)
    overview = build_overview(assessment)
    assert overview.headline.status == assessment.risks[make_key("N")].status == RiskStatus.UNKNOWN
    assert [notice.kind for notice in overview.notices] == [WarningKind.STOPPED]


def assess_shared_pool(elm_beds, oak_beds, oak_late=0):
    wards = [
        make_ward(NORTH_ELM, 30),
        make_ward(WEST_OAK, 30, late=oak_late),
        make_ward("S / North / Ash", 10),
        make_ward("S / West / Yew", 10),
    ]
    beds = {NORTH_ELM: elm_beds, WEST_OAK: oak_beds, "S / North / Ash": 90, "S / West / Yew": 90}
    return make_assessment(wards, beds, pools=[Pool("North and West", (NORTH_ELM, WEST_OAK))])


def test_pool_across_hospitals_warns_both_and_is_counted_once():
    assessment = assess_shared_pool(10, 40)
    [pool] = assessment.pools
    totals = build_overview(assessment).totals
    assert [total.status for total in totals] == [RiskStatus.LIKELY] * 2
    assert {total.extra_beds for total in totals} == {pool.extra_beds}
    assert assessment.risks[make_key("S")].extra_beds == pool.extra_beds


def test_pooled_ward_shows_its_pool_and_names_no_other_site():
    assessment = assess_shared_pool(20, 70, oak_late=2)
    assert assessment.risks[make_key(NORTH_ELM)].probability > 0.99
    overview = build_overview(assessment, [NORTH_ELM])
    [row] = overview.rows
    assert row.probability == assessment.pools[0].probability < 0.1
    assert overview.headline.status == overview.figures[0].status == RiskStatus.UNKNOWN
    assert "West" not in repr((row.name, row.members, row.warnings, overview.notices))


def test_forecasts_are_not_compared_across_a_break():
    before = make_assessment([make_ward("N", 40, origin=YESTERDAY)], {"N": 30}).demands
    wards, beds = [make_ward("N", 20)], {"N": 30}
    assert find_probability_changes(make_assessment(wards, beds), before)
    timeline = SiteLifecycle(breaks={"N": (YESTERDAY,)})
    assessment = make_assessment(wards, beds, timeline=timeline)
    assert find_probability_changes(assessment, before) is None


@pytest.mark.parametrize(
    ("levels", "expected"),
    [((80, 70, 20), "from 70 to 20"), ((80, 20, 18), "from 80 to 20"), ((20, 80, 70), None)],
)
def test_headline_names_the_bed_reduction_that_causes_the_shortage(levels, expected):
    schedule = list(zip((LONG_AGO, get_day(2), get_day(6)), levels, strict=True))
    detail = build_overview(make_assessment([make_ward("N", 30)], {"N": schedule})).headline.detail
    assert expected in detail if expected else "fall" not in detail


@pytest.mark.parametrize("final_census", [36, 45, 70])
def test_headline_figure_is_the_worst_cell_of_its_row(final_census):
    wards = [make_ward("N", 30, to=final_census, spread=5)]
    overview = build_overview(make_assessment(wards, {"N": 40}))
    worst = min(build_grid_cells(overview.rows[0], overview.days), key=lambda cell: cell.beds_free)
    count, word = worst.balance_text.split()
    assert f" {count} beds {word} on " in overview.headline.message


def test_criteria_set_the_window_and_the_risk_level():
    assessment = make_assessment([make_ward("N", 30, to=36)], {"N": 38})

    def build_with(*criteria):
        return build_overview(assessment.apply_criteria(RiskCriteria(*criteria)))

    assert 0.1 < build_with().rows[0].probability < 0.5
    assert build_with().headline.status == RiskStatus.POSSIBLE
    assert build_with(None, 0.5).headline.status == RiskStatus.UNLIKELY
    assert build_with(1).headline.status == RiskStatus.UNLIKELY
    assert build_with(1).days == [TODAY, get_day(1)]
