import numpy as np
import pytest

from app.core.errors import InputError
from app.planning.changes import Change
from app.planning.flow import PatientFlow, estimate_flow
from app.planning.scenario import simulate_scenario
from app.planning.staffing import compute_nurse_requirement
from tests.forecasting.builders import make_history
from tests.planning.builders import TODAY, YESTERDAY, get_day, make_assessment, make_key, make_ward

STEADY = make_assessment(
    [make_ward("N / A", 1000, spread=0.01), make_ward("N / B", 500, spread=0.01)],
    {"N / A": 1010, "N / B": 600},
    patients_per_nurse={"N / A": 6, "N / B": 7},
)
FLOWS = {
    "N / A": PatientFlow(4.0),
    "N / B": PatientFlow(2.0, np.array([50, 50, 50, 50, 50, 0, 0.0])),
}


def run_changes(*changes, site="N", flows=FLOWS):
    return simulate_scenario(STEADY, site, "census", changes, flows)


def get_expected_patients(result, site):
    return result.changed.risks[make_key(site)].range.expected


def test_no_change_gives_the_forecast_itself():
    noisy = make_assessment(
        [make_ward("N / A", 20, spread=4), make_ward("N / B", 20)], {"N / A": 24, "N / B": 24}
    )
    result = simulate_scenario(noisy, "N", "census", [], {})
    for series_key, risk in noisy.risks.items():
        assert result.changed.risks[series_key].probability == risk.probability


def test_temporary_bed_closure_applies_to_unit_and_hospital():
    result = run_changes(Change("beds", "N / A", -15, get_day(2), get_day(3)))
    unit = result.changed.risks[make_key("N / A")]
    assert (np.flatnonzero(unit.full.daily_probability).tolist(), unit.beds_short) == ([2, 3], 5)
    assert result.changed.risks[make_key("N")].full.level[2] == 1595
    assert result.base.risks[make_key("N / A")].probability == 0
    assert result.assumptions == ["A closes 15 beds from Mon 18 Mar through Tue 19 Mar."]


def test_surge_converges_to_its_full_size():
    result = run_changes(Change("surge", "N", 20, get_day(1)))
    assert get_expected_patients(result, "N / A")[[0, 1, 2]] == pytest.approx(
        [1000, 1050, 1088], abs=1
    )
    assert get_expected_patients(result, "N / B")[-1] == 600
    assert get_expected_patients(result, "N") == pytest.approx(
        get_expected_patients(result, "N / A") + get_expected_patients(result, "N / B"), abs=1
    )


@pytest.mark.parametrize("stay", [0.8, 1.05, 3])
def test_shorter_stays_reduce_steady_state_census_proportionally(stay):
    result = run_changes(Change("shorten_stays", "N / A", 10, stay_nights=stay))
    assert get_expected_patients(result, "N / A")[-1] == pytest.approx(900, abs=1)
    assert get_expected_patients(result, "N / B")[-1] == 500


def test_deferred_electives_free_their_own_nights_in_a_bed():
    monday = get_day(2)
    result = run_changes(Change("defer_electives", "N", 80, TODAY, monday, stay_nights=2))
    freed = 500 - get_expected_patients(result, "N / B")
    assert freed[:4].tolist() == [0, 0, 40, 20]
    assert freed.sum() == pytest.approx(40 * 2, abs=1)
    assert "counts: 250." in result.assumptions[0]


def test_scenario_census_is_never_negative():
    change = Change("defer_electives", "N / B", 100, stay_nights=9, electives_per_weekday=900)
    result = run_changes(change)
    assert (
        get_expected_patients(result, "N / B").min(),
        get_expected_patients(result, "N").min(),
    ) == (0, 1000)


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        (Change("surge", "N", 10), "Enter the average stay"),
        (Change("shorten_stays", "N / A", 10), "Enter the average stay"),
        (Change("defer_electives", "N", 50, stay_nights=3), "how many there are on a weekday"),
        (Change("defer_electives", "N / A", 50, electives_per_weekday=4), "how many nights"),
        (Change("defer_electives", "N", 50, electives_per_weekday=4), "Choose the one unit"),
        (Change("beds", "N", 5), "Choose a unit"),
        (Change("beds", "N / B", -601), "only 600 staffed beds"),
        (Change("beds", "W", 5), "no part of N"),
        (Change("beds", "N / A", 5, end=YESTERDAY), "before it can begin"),
        (Change("shorten_stays", "N / A", 100), "up to 90"),
    ],
)
def test_missing_or_invalid_input_is_named_in_error(change, expected_message):
    with pytest.raises(InputError, match=expected_message):
        run_changes(change, flows={})


def test_stays_and_electives_come_from_the_counts():
    census, admissions = (
        make_history([count] * 60, end=YESTERDAY).to_latest_series() for count in (45, 10)
    )
    electives = make_history([7, 7, 7, 7, 7, 0, 0] * 8, end=get_day(-6)).to_latest_series()
    flow = estimate_flow(census, admissions, electives, TODAY)
    assert (flow.stay_nights, flow.electives.tolist()) == (4.5, [7, 7, 7, 7, 7, 0, 0])
    assert estimate_flow(census, admissions.tail(5), None, TODAY) == PatientFlow()


def test_nurses_are_rounded_up_unit_by_unit():
    nurses = compute_nurse_requirement(STEADY, "N", "census")
    assert (nurses.expected[0], nurses.excluded_sites) == (167 + 72, [])
    partial_assessment = make_assessment(
        [make_ward("N / A"), make_ward("N / B")], {}, patients_per_nurse={"N / A": 4}
    )
    assert compute_nurse_requirement(partial_assessment, "N", "census").excluded_sites == ["N / B"]
    assert compute_nurse_requirement(partial_assessment, "N / B", "census") is None
