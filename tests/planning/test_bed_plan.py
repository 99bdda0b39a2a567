"""Bed sizing, levers and the look-back, on sample paths with known distributions."""

from datetime import date, timedelta

import numpy as np
import pytest
from scipy.stats import poisson

from app.planning.bed_plan import messages
from app.planning.bed_plan.levers import apply_changes
from app.planning.bed_plan.plan import build_bed_plan
from app.planning.bed_plan.queueing import (
    compute_blocking_probability,
    compute_erlang_beds,
    estimate_offered_load,
)
from app.planning.bed_plan.sizing import Costs, Target, choose_core_beds, compute_budget
from app.planning.bed_plan.units import UnitDemand, mask_reduced_capacity
from app.planning.capacity import Plan, Pool
from app.planning.changes import Change
from tests.support.long_range import LAST_DAY, make_series, simulate_seasonal_counts

TODAY = LAST_DAY + timedelta(1)
DAYS = TODAY.toordinal() + np.arange(367)


def make_unit(mean, site="North / A", counts=None):
    history = make_series(simulate_seasonal_counts(mean, 0) if counts is None else counts, site)
    paths = np.random.default_rng(mean).poisson(mean, (len(DAYS), 500)).astype(np.float32)
    return UnitDemand(history.key, history, history, frozenset(), DAYS, paths)


def build_plan(units, plan=None, changes=(), target=None):
    units, plan, _ = apply_changes(units, plan or Plan(), changes, {})
    return build_bed_plan("North", units, plan, target or Target(), None, "north")


@pytest.mark.parametrize("mean", [4, 30, 300])
def test_beds_match_poisson_formula(mean):
    assert build_plan([make_unit(mean)]).total.beds_needed == pytest.approx(
        poisson.ppf(0.95, mean) + 1, abs=1
    )
    assert build_plan(
        [make_unit(mean)], target=Target(occupancy=0.85)
    ).total.beds_needed == pytest.approx(mean / 0.85, abs=1.5)


def test_erlang_formulas_match_published_table():
    # Erlang B tables: 10 servers carry 6.216 erlangs at 5% blocking.
    assert compute_blocking_probability(10, 6.216) == pytest.approx(0.05, abs=1e-4)
    assert compute_erlang_beds(6.2, 0.05) == 10
    assert estimate_offered_load(10, 0.95 * 6.216) == pytest.approx(6.216, abs=0.01)


def test_pooling_saves_beds_and_small_pools_run_emptier():
    units = [make_unit(10), make_unit(90, "North / B")]
    separate = build_plan(units)
    pooled = build_plan(units, Plan(pools=[Pool("Wards", ("North / A", "North / B"))]))
    assert separate.pools[0].safe_occupancy < separate.pools[1].safe_occupancy
    [saving] = separate.savings
    assert (
        saving.separate_beds
        > saving.pooled_beds
        == pytest.approx(pooled.total.beds_needed.max(), abs=1)
    )


@pytest.mark.parametrize("seed", range(10))
def test_core_beds_minimise_cost(seed):
    rng = np.random.default_rng(seed)
    needed, day_counts, costs = (
        rng.integers(20, 60, 12),
        rng.integers(28, 32, 12),
        Costs(*rng.uniform(100, 900, 2)),
    )

    def compute_cost(core_beds):
        return compute_budget(core_beds, (needed - core_beds).clip(0), day_counts, costs).total_cost

    assert compute_cost(choose_core_beds(needed, day_counts, costs)) == pytest.approx(
        min(map(compute_cost, range(needed.min(), 61)))
    )


@pytest.mark.parametrize(
    ("kind", "amount", "final_mean"),
    [("surge", 20, 120), ("stay_change", -25, 75), ("service", 4, 120), ("service", -4, 80)],
)
def test_lever_gives_poisson_beds_for_new_load_from_its_start(kind, amount, final_mean):
    change = Change(kind, "North", amount, date(2026, 12, 1), stay_nights=5)
    base, changed = (
        build_plan([make_unit(100)], changes=changes).total.beds_needed
        for changes in ((), [change])
    )
    assert (changed[:3] == base[:3]).all()
    assert changed[-1] == pytest.approx(poisson.ppf(0.95, final_mean) + 1, abs=1)


def test_replay_repeats_past_wave_at_current_level():
    counts = np.r_[np.full(700, 50.0), np.full(400, 100.0)]
    first_index = len(counts) - 1 - (LAST_DAY - date(2025, 1, 1)).days
    counts[first_index : first_index + 31] = 75
    change = Change("replay", "North", 100, date(2024, 12, 1), date(2025, 2, 28))
    expected = build_plan([make_unit(100, counts=counts)], changes=[change]).total.expected_census
    assert expected[[2, 4, 7]] == pytest.approx([100, 150, 100], rel=0.03)


@pytest.mark.parametrize(("beds", "is_constrained"), [(32, True), (60, False)])
def test_census_pressed_against_beds_is_reported(beds, is_constrained):
    unit = make_unit(30, counts=simulate_seasonal_counts(30, 0).clip(max=beds))
    plan = Plan({unit.key: [(date(2020, 1, 1), beds)]})
    bed_plan = build_plan([unit], plan)
    assert bed_plan.total.look_back.year.nights_full == (unit.census.values[-365:] >= beds).sum()
    assert (
        "understated" in "".join(messages.list_warnings(bed_plan, [unit], {}, plan))
    ) == is_constrained


def test_only_finished_bed_reductions_are_masked():
    beds = np.array([30, 30, 10, 30, 30, 30, 15, 15], float)
    masked = mask_reduced_capacity(make_series([9] * 8), beds)
    assert np.flatnonzero(np.isnan(masked.values)).tolist() == [2]
