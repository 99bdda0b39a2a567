import numpy as np
import pytest

from app.planning.capacity import Pool
from app.planning.data_warnings import WarningKind
from app.planning.overview import build_overview
from app.planning.risk import RiskStatus
from app.planning.risk_grid import build_grid_cells
from app.timeseries.site_lifecycle import SiteLifecycle
from tests.forecasting.builders import make_history
from tests.planning.builders import (
    YESTERDAY,
    find_probability_changes,
    get_day,
    make_ar1_noise,
    make_assessment,
    make_key,
    make_ward,
)

LOW_CENSUS_WARDS = [
    make_ward("S / N / A", 20),
    make_ward("S / N / B", 30),
    make_ward("S / W / A", 10),
]
AMPLE_BEDS = {"S / N / A": 50, "S / N / B": 60, "S / W / A": 40}


def test_the_headline_names_the_worst_unit_the_day_and_the_shortfall():
    wards = [
        *LOW_CENSUS_WARDS,
        make_ward("S / W / Medical", 50, to=65, spread=0.01),
        make_ward("S / W / C", 18),
    ]
    overview = build_overview(
        make_assessment(wards, AMPLE_BEDS | {"S / W / Medical": 60, "S / W / C": 22})
    )
    assert overview.headline.message == (
        "W / Medical is likely to run out of staffed beds by Mon 25 Mar; "
        "expect to be 5 beds short on Sat 30 Mar."
    )
    assert overview.headline.detail.endswith("1 other unit may fill.")
    assert [row.label for row in overview.rows[:2]] == ["W / Medical", "W / C"]
    assert [total.label for total in overview.totals] == ["W", "N"]


def test_headline_mentions_planned_bed_reduction():
    overview = build_overview(
        make_assessment([make_ward("N", 30)], {"N": [(get_day(-9), 50), (get_day(3), 25)]})
    )
    assert "Its staffed beds fall from 50 to 25 on Tue 19 Mar." in overview.headline.detail


def test_valid_counts_and_ample_beds_give_all_clear():
    overview = build_overview(make_assessment(LOW_CENSUS_WARDS, AMPLE_BEDS))
    assert overview.headline.status == RiskStatus.UNLIKELY
    assert overview.notices == []
    [figure] = overview.figures
    assert (figure.latest, figure.beds) == ((60, YESTERDAY), 150)


def test_all_clear_states_that_icu_is_excluded():
    overview = build_overview(
        make_assessment([make_ward("N", 20), make_ward("N", 5, measure="icu")], {"N": 90})
    )
    assert overview.headline.status == RiskStatus.UNLIKELY
    assert overview.headline.detail.endswith("This leaves out ICU beds, which are not all entered.")


def test_hospital_count_above_unit_sum_is_included():
    units = [make_ward("N / A", 60), make_ward("N / B", 40)]
    hospital_counts = units[0].history.values + units[1].history.values
    beds = {"N": 120, "N / A": 80, "N / B": 60}
    assert (
        build_overview(
            make_assessment([*units, make_ward("N", counts=hospital_counts)], beds)
        ).headline.status
        == "unlikely"
    )
    hospital_counts[-1] += 25
    overview = build_overview(
        make_assessment([*units, make_ward("N", counts=hospital_counts)], beds)
    )
    assert overview.headline.message.startswith("N is likely to run out of staffed beds today")
    assert overview.figures[0].latest.value == 125


def test_empty_unit_with_zero_beds_is_labeled_unstaffed():
    overview = build_overview(
        make_assessment([make_ward("N", counts=np.zeros(60), spread=0.01)], {"N": 0})
    )
    assert overview.rows[0].display_text == "No beds staffed"
    assert {cell.display_text for cell in build_grid_cells(overview.rows[0], overview.days)} == {
        "No beds"
    }


def test_headline_prompts_for_missing_beds():
    overview = build_overview(make_assessment(LOW_CENSUS_WARDS, {}))
    assert overview.headline.message.startswith("Enter your staffed beds")
    assert len(overview.rows) == 3


def make_emptied_ward(days):
    return make_ward("S / W / X", counts=np.r_[np.rint(40 + 3 * make_ar1_noise(1)), [0] * days])


def make_partial_ward():
    complete_ward = make_ward("S / W / X", 40, late=1)
    return complete_ward._replace(
        history=make_history([*complete_ward.history.values, 3], site="S / W / X", end=get_day(-1))
    )


@pytest.mark.parametrize(
    ("faulty_ward", "kind"),
    [
        (make_ward("S / W / X", late=2), WarningKind.LATE),
        (make_ward("S / W / X", late=40), WarningKind.STOPPED),
        (
            make_ward("S / W / X", counts=np.r_[np.rint(40 + 5 * make_ar1_noise(1)), [41] * 9]),
            WarningKind.FROZEN,
        ),
        (make_ward("S / W / X", counts=np.arange(1.0, 60)), WarningKind.RUNNING_TOTAL),
        (make_partial_ward(), WarningKind.PARTIAL),
        (make_emptied_ward(2), WarningKind.FALLEN),
        (make_emptied_ward(12), WarningKind.FALLEN),
        (None, WarningKind.NO_COUNTS),
    ],
)
def test_one_faulty_feed_is_reported_and_prevents_all_clear(faulty_ward, kind):
    assessment = make_assessment(
        [*LOW_CENSUS_WARDS, *filter(None, [faulty_ward])], AMPLE_BEDS | {"S / W / X": 500}
    )
    overview = build_overview(assessment)
    assert overview.headline.status == assessment.risks[make_key("S")].status == RiskStatus.UNKNOWN
    assert "not an all-clear" in overview.headline.message
    assert [
        (warning_group.kind, warning_group.warnings[0].site) for warning_group in overview.notices
    ] == [(kind, "S / W / X")]
    assert build_overview(assessment, ["S / N"]).headline.status == RiskStatus.UNLIKELY


def test_level_break_suppresses_drop_warning():
    timeline = SiteLifecycle(breaks={"S / W / X": (get_day(-4),)})
    overview = build_overview(
        make_assessment([make_emptied_ward(4)], {"S / W / X": 50}, timeline=timeline)
    )
    assert (overview.headline.status, overview.notices) == (RiskStatus.UNLIKELY, [])


def test_late_unit_makes_hospital_icu_status_unknown():
    wards = [make_ward("N / A", 5, measure="icu", late=2), make_ward("N / B", 5, measure="icu")]
    assert (
        build_overview(make_assessment(wards, {make_key("N", "icu"): 90})).headline.status
        == RiskStatus.UNKNOWN
    )


def test_late_boarders_in_the_emergency_department_withhold_the_all_clear():
    assessment = make_assessment(
        [*LOW_CENSUS_WARDS, make_ward("S / W / ED", 2, measure="boarders", late=2)], AMPLE_BEDS
    )
    assert build_overview(assessment).headline.status == RiskStatus.UNKNOWN


def test_a_unit_without_beds_withholds_the_all_clear_unless_its_hospital_has_them():
    beds = {"S / N / A": 50, "S / N / B": 60}
    assert (
        "1 unit has no staffed beds"
        in build_overview(make_assessment(LOW_CENSUS_WARDS, beds)).headline.message
    )
    headline = build_overview(make_assessment(LOW_CENSUS_WARDS, beds | {"S / W": 40})).headline
    assert headline.status == RiskStatus.UNLIKELY
    assert "1 unit has no beds entered, and could be full" in headline.detail


def test_late_feed_keeps_status_and_per_figure_dates():
    wards = [make_ward("N", 90), make_ward("N", 8, measure="icu", late=4)]
    overview = build_overview(make_assessment(wards, {"N": 90, make_key("N", "icu"): 30}))
    assert overview.headline.status == RiskStatus.LIKELY
    assert [figure.latest for figure in overview.figures] == [(90, YESTERDAY), (8, get_day(-5))]


def test_hospital_without_current_forecast_is_excluded_with_its_beds():
    wards = [make_ward("N", 90), make_ward("E", 50), make_ward("W", 80, late=60)]
    [figure] = build_overview(make_assessment(wards, {"N": 200, "E": 100, "W": 100})).figures
    assert (figure.latest.value, figure.beds, figure.excluded_sites) == (140, 300, ["W"])
    assert figure.status == RiskStatus.UNKNOWN


def test_boarders_can_fill_a_hospital_whose_wards_have_room():
    overview = build_overview(
        make_assessment([*LOW_CENSUS_WARDS, make_ward("S / W", 45, measure="boarders")], AMPLE_BEDS)
    )
    assert overview.headline.message.startswith("W is likely to run out")


def test_closed_unit_is_excluded_and_warns_if_occupied():
    timeline = SiteLifecycle(closed={"S / N / B": get_day(-5)})
    overview = build_overview(make_assessment(LOW_CENSUS_WARDS, AMPLE_BEDS, timeline=timeline))
    assert [row.name for row in overview.rows] == ["S / N / A", "S / W / A"]
    assert (overview.figures[0].latest.value, overview.figures[0].beds) == (30, 90)
    assert [notice.kind for notice in overview.notices] == [WarningKind.CLOSED]


def test_site_filter_excludes_other_sites():
    assessment = make_assessment(
        LOW_CENSUS_WARDS, AMPLE_BEDS, pools=[Pool("Shared", ("S / N / A", "S / W / A"))]
    )
    assert {row.name for row in build_overview(assessment).rows} == {"Shared", "S / N / B"}
    overview = build_overview(assessment, ["S / W"])
    assert [row.name for row in overview.rows] == ["The bed pool of S / W / A"]
    assert overview.rows[0].members == ("S / W / A",)
    assert overview.figures[0].latest.value == 10


def test_probability_changes_compare_with_previous_forecast():
    before = make_assessment(
        [make_ward("N", 20, origin=YESTERDAY), make_ward("W", 9, origin=YESTERDAY)], {"N": 30}
    )
    now = make_assessment([make_ward("N", 24, to=50), make_ward("W", 9)], {"N": 30})
    [change] = find_probability_changes(now, before.demands)
    assert change.message == "N: the chance of filling by Fri 22 Mar rose from <1% to >99%."
    assert find_probability_changes(now, now.demands) == []
    assert find_probability_changes(now, {}) is None
