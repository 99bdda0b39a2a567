"""Figures from stays, and their suppression."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

from app.patients.counts import iter_hospitals
from app.patients.records import Records
from app.performance.stays import compute_stay_figures

NOW = datetime(2024, 4, 20, tzinfo=UTC)
MARCH = date(2024, 3, 1)


def make_stays(unit, first_day, count, nights, hour):
    """One admission a day, at 16:00."""
    days = pd.date_range(first_day, periods=count)
    return pd.DataFrame(
        {
            "stay": [f"{unit}{first_day}-{index}" for index in range(count)],
            "site": "North",
            "unit": unit,
            "start": days + pd.Timedelta(hours=16),
            "end": days + pd.Timedelta(days=nights, hours=hour),
        }
    )


def compute_figures(*tables, first_retained_day=0):
    background = [
        make_stays("Elm", "2024-01-01", 110, 3, 10),
        make_stays("Oak", "2024-01-01", 110, 5, 14),
    ]
    stays = pd.concat([*background, *tables], ignore_index=True)
    stays["end"] = stays["end"].where(stays["end"] < "2024-04-20")
    (hospital,) = iter_hospitals(Records(stays), now=NOW)
    return {
        key: {name: numerator / denominator for name, (numerator, denominator) in ratios.items()}
        for key, ratios in compute_stay_figures(hospital, first_retained_day).items()
    }


def test_figures_match_known_stays():
    figures = compute_figures()
    assert figures["North", MARCH] == {
        "length_of_stay": 4,
        "long_stay_patients": 0,
        "discharged_before_noon": 0.5,
    }
    assert figures["North / Elm", MARCH]["length_of_stay"] == 3
    assert figures["North / Oak", MARCH]["discharged_before_noon"] == 0


def test_unfinished_and_expired_months_have_no_figures():
    figures = compute_figures(first_retained_day=date(2024, 2, 2).toordinal())
    assert {month for _, month in figures} == {MARCH}


def test_long_stays_count_from_night_21():
    figures = compute_figures(make_stays("Rehab", "2024-02-15", 6, 30, 10))
    assert figures["North / Rehab", MARCH]["long_stay_patients"] == pytest.approx(6 * 10 / 31)


def test_transfer_splits_unit_stays_but_not_the_hospital_stay():
    first = make_stays("ICU", "2024-03-02", 6, 2, 16)
    second = first.assign(unit="Ash", start=first["end"], end=first["end"] + pd.Timedelta(days=7))
    figures = compute_figures(first, second)
    assert figures["North / ICU", MARCH]["length_of_stay"] == 2
    assert figures["North / Ash", MARCH]["length_of_stay"] == 7
    assert figures["North", MARCH]["length_of_stay"] == (31 * 3 + 31 * 5 + 6 * 9) / 68
    assert "discharged_before_noon" not in figures["North / ICU", MARCH]


def test_discharges_with_a_date_alone_are_not_before_noon():
    figures = compute_figures(make_stays("Ash", "2024-03-02", 20, 2, 0))
    assert figures["North", MARCH]["discharged_before_noon"] == 0.5


@pytest.mark.parametrize("patient_count", [1, 4])
def test_small_unit_cannot_be_derived_from_the_total(patient_count):
    figures = compute_figures(make_stays("Rehab", "2024-02-15", patient_count, 30, 10))
    assert np.isnan(list(figures["North / Rehab", MARCH].values())).all()
    assert np.isnan(figures["North", MARCH]["long_stay_patients"])
    for name in ("length_of_stay", "discharged_before_noon"):
        others = [figures[f"North / {unit}", MARCH][name] for unit in ("Elm", "Oak")]
        assert np.isnan(others).sum() == 1
        assert np.isfinite(figures["North", MARCH][name])


def test_readmissions_of_one_patient_are_suppressed():
    stays = make_stays("Renal", "2024-03-02", 12, 0, 20).assign(patient="one")
    assert np.isnan(compute_figures(stays)["North / Renal", MARCH]["length_of_stay"])
