from datetime import date, datetime

import pandas as pd
import pytest

from app.patients.counts import count_stays
from app.simulation.health_system import HOSPITALS, HealthSystem
from app.simulation.random_unit import simulate_random_unit


@pytest.mark.parametrize("seed", range(12))
def test_random_unit_census_balances_admissions_and_discharges(seed):
    unit = simulate_random_unit(seed, 200)
    assert len(unit) == 200
    assert (unit["census"].diff() == unit["admissions"] - unit["discharges"])[1:].all()
    assert unit["icu"].between(unit["ventilated"], unit["census"]).all()
    pd.testing.assert_frame_equal(unit, simulate_random_unit(seed, 200))


def test_random_units_differ_widely_in_size():
    sizes = [simulate_random_unit(seed, 30)["census"].mean() for seed in range(40)]
    assert min(sizes) < 5 and max(sizes) > 500


def test_simulated_history_is_reproducible_on_a_later_day():
    system = HealthSystem(date(2025, 6, 1))
    early, late = datetime(2025, 6, 1, 12), datetime(2025, 8, 20, 12)
    counts = [count_stays(system.simulate_records(HOSPITALS[2], now)).rows for now in (early, late)]
    for before, after in (
        counts,
        (system.simulate_signals(early.date()), system.simulate_signals(late.date())),
    ):
        assert before["date"].max() == pd.Timestamp("2025-05-31")
        assert len(before.merge(after)) == len(before) < len(after)
