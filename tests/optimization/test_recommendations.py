from dataclasses import replace

import numpy as np
import pytest

from app.core.errors import InputError
from app.optimization.options import Option
from app.optimization.problem import reseed_forecast, split_periods
from app.optimization.recommendations import PlanContext, recommend_plan, score_plan
from app.optimization.solver import Solver
from app.planning.actions import apply_actions, resolve_action
from app.planning.assessment import assess_capacity
from app.planning.changes import Change
from app.planning.demand import compute_demands
from app.planning.flow import PatientFlow, estimate_survival
from app.planning.scenario import simulate_scenario
from app.planning.staffing import compute_nurse_requirement
from benchmarks.action_plans import build_tiny_program, enumerate_optimum
from tests.planning.builders import (
    TODAY,
    get_day,
    make_assessment,
    make_key,
    make_plan,
    make_ward,
    reconcile_wards,
)

A, B, C = "S / N / A", "S / N / B", "S / W / A"
WARDS = [make_ward(A, 50, to=62), make_ward(B, 20), make_ward(C, 40)]
BEDS = {A: 60, B: 36, C: 70}
FLOWS = {A: PatientFlow(5.0, np.array([4, 4, 4, 4, 4, 0, 0.0]), 10.0)}
OPEN_BEDS = Option(A, "open_beds", 30, 2, 300)


def assess_wards(wards, beds, is_training=False):
    forecasts = reconcile_wards(wards).values()
    demands = compute_demands(
        map(reseed_forecast, forecasts) if is_training else forecasts, {}, TODAY
    )
    return assess_capacity(demands, make_plan(beds), "all", TODAY)


def recommend_for(*options, wards=WARDS, beds=BEDS, site="S / N", **arguments):
    context = PlanContext(assess_wards(wards, beds), site, get_day(14), 0.1, options, FLOWS)
    return recommend_plan(context, assess_wards(wards, beds, is_training=True), **arguments)


def get_patients(assessment, site):
    return assessment.demands[make_key(site)].patients


@pytest.mark.parametrize("seed", range(12))
def test_tiny_program_matches_enumeration(seed):
    program = build_tiny_program(np.random.default_rng(seed))
    solution, expected_cost = (
        Solver(program, 60).find_solution(0.2),
        enumerate_optimum(program, 0.2),
    )
    assert solution.is_feasible == (expected_cost is not None)
    if solution.is_feasible:
        assert program.costs @ solution.amounts == pytest.approx(expected_cost)


def test_training_paths_differ_from_scoring_paths():
    scoring, training = (get_patients(assess_wards(WARDS, BEDS, flag), A) for flag in (False, True))
    assert abs(np.corrcoef(scoring[5], training[5])[0, 1]) < 0.15
    assert (np.sort(scoring) == np.sort(training)).all()


def test_plan_prefers_the_cheaper_option_within_its_limit_and_notice():
    plan = recommend_for(OPEN_BEDS, Option(A, "borrow_beds", 3, 0, 40, B)).plan
    assert plan.before.probability > 0.8 > 0.1 >= plan.after.probability
    assert max(c.amount for c in plan.changes if c.kind == "borrow_beds") == 3
    assert min(c.start for c in plan.changes if c.kind == "open_beds") >= get_day(2)
    assert len(plan.actions) <= 6
    assert plan.cost < recommend_for(OPEN_BEDS).plan.cost


def test_unattainable_limit_gives_the_best_plan_and_says_so():
    plan = recommend_for(OPEN_BEDS._replace(limit=2)).plan
    assert plan.status == "above_limit"
    assert plan.after.patient_days_short < 0.6 * plan.before.patient_days_short


def test_full_or_doubtful_target_is_not_used():
    borrow = Option(A, "borrow_beds", 20, 0, 1, C)
    recommendation = recommend_for(OPEN_BEDS, borrow, beds=BEDS | {C: 41})
    assert {change.kind for change in recommendation.plan.changes} == {"open_beds"}
    assert "may fill itself" in recommendation.notes[0]


def test_late_counts_withhold_the_all_clear():
    assessment = make_assessment([make_ward(A, 20, late=4)], {A: 90})
    assert score_plan(PlanContext(assessment, A, get_day(7), 0.1), []).status == "unknown"


def test_hospital_option_is_shared_among_its_units():
    option = Option("S / N", "open_beds", 6, 0, 100)
    plan = recommend_for(option, beds=BEDS | {B: 21}).plan
    assert {change.site for change in plan.changes} == {A, B}
    for day in map(get_day, range(15)):
        assert sum(c.amount for c in plan.changes if c.start <= day <= c.end) <= 6


def test_small_change_in_the_forecast_keeps_the_previous_plan():
    previous = recommend_for(OPEN_BEDS).plan.changes
    wards = [make_ward(A, 50, to=61.7), *WARDS[1:]]
    assert recommend_for(OPEN_BEDS, wards=wards, previous_changes=previous).plan.changes == previous
    wards = [make_ward(A, 50, to=70), *WARDS[1:]]
    assert recommend_for(OPEN_BEDS, wards=wards, previous_changes=previous).plan.changes != previous


def test_timeout_returns_a_plan_and_says_so():
    recommendation = recommend_for(OPEN_BEDS, timeout_seconds=0)
    assert (recommendation.timed_out, recommendation.is_optimal) == (True, False)
    assert recommendation.plan.status == "within_limit"


def test_diverted_admissions_bring_their_stays_to_the_receiver():
    change = Change("divert_admissions", A, 5, get_day(1), get_day(1), target=C)
    result = simulate_scenario(assess_wards(WARDS, BEDS), A, "census", [change], FLOWS)
    gained, lost = (get_patients(result.changed, s) - get_patients(result.base, s) for s in (C, A))
    assert (gained == -lost).all()
    assert gained[:4, 0].tolist() == [0, 5, 4, 3]


def test_moved_cases_are_admitted_later():
    change = Change("move_electives", A, 4, get_day(2), get_day(2), 1, delay_days=3)
    result = simulate_scenario(assess_wards(WARDS, BEDS), A, "census", [change], FLOWS)
    difference = (get_patients(result.changed, A) - get_patients(result.base, A))[:, 0]
    assert (difference[2], difference[5], difference.sum()) == (-4, 4, 0)


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        (Change("borrow_beds", A, 37, target=B), "only 36 staffed beds"),
        (Change("borrow_beds", A, 2), "need a target"),
        (Change("borrow_beds", A, 2, target="S / N"), "overlap"),
        (Change("divert_admissions", A, 11, target=C), "only 10 admissions"),
        (Change("divert_admissions", B, 1, target=C), "Enter the average stay"),
        (Change("move_electives", A, 5, get_day(2), get_day(2), delay_days=1), "only 4 elective"),
        (Change("open_beds", A, 0.5), "whole number"),
    ],
)
def test_impossible_action_is_refused(change, expected_message):
    with pytest.raises(InputError, match=expected_message):
        simulate_scenario(assess_wards(WARDS, BEDS), "S", "census", [change], FLOWS)


@pytest.mark.parametrize(("first", "last", "expected"), [(-3, -1, 0), (-20, 14, 0), (0, 14, -10)])
def test_effect_that_the_counts_show_is_not_counted_again(first, last, expected):
    assessment = assess_wards(WARDS, BEDS)
    change = Change("divert_admissions", A, 2, get_day(first), get_day(last), target=C)
    actions = [resolve_action(change, FLOWS[A])]
    demands, _ = apply_actions(assessment.demands, assessment.plan, make_key(A), [actions])
    changed = replace(assessment, demands=demands)
    assert (get_patients(changed, A) - get_patients(assessment, A))[-1, 0] == expected


def test_periods_follow_the_steps_in_need():
    assert split_periods([0, 0, 5, 5, 5, 9, 9, 0, 0]) == [(0, 1), (2, 4), (5, 6), (7, 8)]


def test_survival_counts_open_stays_as_censored():
    nights, has_ended = np.repeat([1, 2, 3], 20), np.repeat([True, False, True], 20)
    assert estimate_survival(nights, has_ended) == pytest.approx([1, 2 / 3, 2 / 3, 0])
    assert estimate_survival(nights[:25], has_ended[:25]) is None


def test_icu_beds_take_the_ratio_of_the_icu_and_wards_that_of_the_hospital():
    wards = [make_ward(s, n, spread=0.01) for s, n in (("N / A", 20), ("N / ICU", 6))]
    wards.append(make_ward("N", 6, spread=0.01, measure="icu"))
    assessment = make_assessment(wards, {}, patients_per_nurse={"N": 5, "N / ICU": 1})
    assert compute_nurse_requirement(assessment, "N", "census").expected[0] == 4 + 6
    assert compute_nurse_requirement(assessment, "N", "icu").expected[0] == 6
