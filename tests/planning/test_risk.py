import numpy as np
import pytest
from scipy.stats import norm

from app.planning.capacity import Pool, Threshold
from app.planning.data_warnings import WarningKind
from app.planning.messages import describe_counted_measures
from app.planning.overview import build_overview
from app.planning.risk import RiskStatus
from app.planning.risk_grid import build_grid_cells
from app.planning.scenario import simulate_scenario
from app.timeseries.site_lifecycle import SiteLifecycle
from tests.planning.builders import (
    LONG_AGO,
    TODAY,
    get_day,
    make_ar1_noise,
    make_assessment,
    make_key,
    make_ward,
)


def assess_site(wards, beds, site="N", **plan_fields):
    return make_assessment(wards, beds, **plan_fields).risks[make_key(site)]


def make_deterministic_ward(site, level, to=None, **ward_fields):
    return make_ward(site, level, to=to, spread=0.01, **ward_fields)


def test_daily_probability_matches_forecast_distribution():
    risk = assess_site([make_ward("N", 50, to=65, spread=4)], {"N": 60})
    assert risk.days == [get_day(offset) for offset in range(15)]
    assert risk.full.daily_probability == pytest.approx(
        norm.sf(59.5, np.arange(51, 66), 4), abs=0.004
    )


@pytest.mark.parametrize("autocorrelation", [0.0, 0.9])
def test_cumulative_probability_is_between_daily_maximum_and_independent_bound(autocorrelation):
    risk = assess_site(
        [
            make_ward(
                "N",
                counts=np.rint(50 + 4 * make_ar1_noise(1, autocorrelation=autocorrelation)),
                spread=4,
            )
        ],
        {"N": 56},
    )
    independent = 1 - np.prod(1 - risk.full.daily_probability)
    assert risk.full.daily_probability.max() < risk.probability < independent + 0.05
    assert (risk.probability > 0.85 * independent) == (autocorrelation == 0)


def test_shortage_day_and_size_are_not_clipped_at_capacity():
    risk = assess_site([make_deterministic_ward("N", 50, to=65)], {"N": 60})
    assert (risk.first_likely_day, risk.beds_short) == (get_day(9), 5)
    assert (risk.extra_beds, risk.beds_needed) == (6, 66)
    assert risk.truncate_after(get_day(8)).probability == 0


def test_demand_equal_to_beds_counts_as_full():
    risk = assess_site([make_deterministic_ward("N", 30)], {"N": 30})
    assert (risk.probability, risk.beds_short, risk.first_likely_day) == (1, 0, TODAY)


@pytest.mark.parametrize("seed", range(5))
def test_the_extra_beds_are_the_fewest_that_make_it_ninety_percent_safe(seed):
    wards = [make_ward("N", 40, to=40 + 3 * seed, spread=2 + seed)]
    extra = assess_site(wards, {"N": 41}).extra_beds
    sufficient_probability, insufficient_probability = (
        assess_site(wards, {"N": 41 + extra - reduction}).probability for reduction in (0, 1)
    )
    assert sufficient_probability <= 0.1 < insufficient_probability


def test_planned_closure_applies_only_to_its_days():
    schedule = [(LONG_AGO, 40), (get_day(5), 25), (get_day(7), 40)]
    risk = assess_site([make_deterministic_ward("N", 30)], {"N": schedule})
    assert np.flatnonzero(risk.full.daily_probability).tolist() == [5, 6]


def test_thresholds_are_set_by_unit_or_taken_from_the_site_above():
    thresholds = {
        ("N", "census"): [Threshold("Amber", 85), Threshold("Divert", patients=70)],
        ("N / B", "census"): [Threshold("Busy", 60)],
    }
    wards = [make_deterministic_ward("N / A", 26), make_deterministic_ward("N / B", 17)]
    risks = make_assessment(wards, {"N / A": 30, "N / B": 30}, thresholds=thresholds).risks
    probabilities = {
        site: {
            name: exceedance.cumulative_probability[-1]
            for name, exceedance in risks[make_key(site)].thresholds.items()
        }
        for site in ("N", "N / A", "N / B")
    }
    assert probabilities == {
        "N": {"Amber": 0, "Divert": 0},
        "N / A": {"Amber": 1},
        "N / B": {"Busy": 0},
    }
    assert build_grid_cells(risks[make_key("N / A")], [TODAY])[0].display_text == "Amber"


WARDS = [
    make_deterministic_ward("N / Med 1", 33),
    make_deterministic_ward("N / Med 2", 29),
    make_deterministic_ward("N / Maternity", 5),
]
BEDS = {"N / Med 1": 30, "N / Med 2": 25, "N / Maternity": 40}


def test_spare_maternity_beds_do_not_hide_full_medical_wards():
    total = assess_site(WARDS, BEDS)
    assert (total.beds_now, total.probability) == (95, 0)
    assert (total.status, total.beds_short) == (RiskStatus.LIKELY, 3 + 4)
    assert total.worst_pool.name == "N / Med 2"


def test_pooled_units_share_beds():
    pools = [Pool("Medicine", ("N / Med 1", "N / Med 2"))]
    assessment = make_assessment(WARDS, BEDS | {"N / Med 1": 35}, pools=pools)
    assert [(pool.name, pool.beds_now, pool.beds_short) for pool in assessment.pools] == [
        ("Medicine", 60, 2)
    ]
    assert assessment.risks[make_key("N")].beds_short == 2


def test_hospital_beds_are_unknown_unless_all_occupied_units_have_beds():
    assert assess_site(WARDS, {"N / Maternity": 40}).probability is None
    unlisted = assess_site(
        [make_deterministic_ward("N", 300), make_deterministic_ward("N / A", 10)], {"N / A": 20}
    )
    assert (unlisted.probability, unlisted.status) == (None, RiskStatus.UNKNOWN)


def test_the_daytime_peak_and_boarders_are_used_where_they_are_known():
    midnight = [make_deterministic_ward("N / A", 25), make_deterministic_ward("N / B", 10)]
    beds = {"N / A": 30, "N / B": 14}
    census_only_risk = assess_site(midnight, beds, "N / A")
    assert census_only_risk.probability == 0
    assert "at census time" in describe_counted_measures([census_only_risk])

    peak = make_deterministic_ward("N / A", 31, measure="peak_census")
    risks = make_assessment(
        [*midnight, peak, make_deterministic_ward("N", 4, measure="boarders")], beds
    ).risks
    assert risks[make_key("N / A")].probability == 1
    assert risks[make_key("N")].range.expected[3] == 31 + 10 + 4
    assert "peak" in describe_counted_measures([risks[make_key("N")]])
    assert "waiting for a bed" in describe_counted_measures([risks[make_key("N")]])


def test_a_peak_feed_that_has_stopped_is_not_used():
    risk = assess_site(
        [
            make_deterministic_ward("N", 25),
            make_deterministic_ward("N", 40, measure="peak_census", late=30),
        ],
        {"N": 30},
    )
    assert (risk.probability, risk.includes) == (0, frozenset())


def test_late_counts_do_not_shift_the_days_and_give_no_all_clear():
    risk = assess_site([make_deterministic_ward("N", 20, to=38, late=3)], {"N": 100})
    assert (risk.days[0], risk.days[-1], risk.range.expected[0]) == (TODAY, get_day(14), 24)
    assert (risk.probability, risk.status) == (0, RiskStatus.UNKNOWN)
    assert {cell.display_text for cell in build_grid_cells(risk, risk.days)} == {"Unsure"}


def test_late_counts_still_warn():
    assert (
        assess_site([make_deterministic_ward("N", 40, late=3)], {"N": 30}).status
        == RiskStatus.LIKELY
    )


def test_weekly_counts_are_not_read_as_daily():
    risk = assess_site([make_deterministic_ward("N", 20, step=7)], {"N": 100})
    assert risk.days == [get_day(6), get_day(13)]
    assert risk.truncate_after(get_day(3)).probability is None
    assert [warning.kind for warning in risk.warnings] == [WarningKind.WEEKLY]


def test_historical_forecast_has_unknown_status():
    risk = assess_site([make_deterministic_ward("N", 40, late=100)], {"N": [(TODAY, 30)]})
    assert (risk.historical, risk.probability, risk.status) == (True, 1, RiskStatus.UNKNOWN)


def test_one_cohort_against_all_of_the_beds_is_no_all_clear():
    assessment = make_assessment(
        [make_deterministic_ward("N", 10, cohort="covid")], {"N": 100}, cohort="covid"
    )
    risk = assessment.risks[make_key("N", cohort="covid")]
    assert (risk.probability, risk.status) == (0, RiskStatus.UNKNOWN)


def test_unobserved_merge_preserves_total_and_gives_unknown_status():
    timeline = SiteLifecycle(closed={"N / A": TODAY}, breaks={"N / B": (TODAY,)})
    beds = {"N / A": 20, "N / B": [(LONG_AGO, 30), (TODAY, 50)]}
    risks = make_assessment(
        [make_deterministic_ward("N / A", 18), make_deterministic_ward("N / B", 25)],
        beds,
        timeline=timeline,
    ).risks
    assert make_key("N / A") not in risks
    assert (risks[make_key("N / B")].days, risks[make_key("N / B")].status) == (
        [],
        RiskStatus.UNKNOWN,
    )
    assert (risks[make_key("N")].range.expected[5], risks[make_key("N")].beds_now) == (43, 50)


@pytest.mark.parametrize("split_day", [TODAY, get_day(4)])
def test_a_split_takes_no_beds_from_the_hospital(split_day):
    timeline = SiteLifecycle(opened={"N / New": split_day}, breaks={"N / A": (split_day,)})
    beds = {"N / A": [(LONG_AGO, 40), (split_day, 20)], "N / New": [(split_day, 20)], "N / B": 30}
    assessment = make_assessment(
        [make_deterministic_ward("N / A", 30), make_deterministic_ward("N / B", 25)],
        beds,
        timeline=timeline,
    )
    for candidate in (assessment, simulate_scenario(assessment, "N", "census", [], {}).base):
        assert set(candidate.risks[make_key("N")].full.level) == {70}
    assert build_overview(assessment).headline.status == RiskStatus.UNKNOWN


def test_beds_without_counts_are_excluded_from_hospital_total():
    assessment = make_assessment(
        [make_deterministic_ward("N / A", 30)], {"N / A": 40, "N / Uncounted": 50}
    )
    for candidate in (assessment, simulate_scenario(assessment, "N", "census", [], {}).base):
        assert candidate.risks[make_key("N")].beds_now == 40
