from datetime import date

import numpy as np
import pandas as pd
import pytest

from app.forecasting.models.patient_forest.features import FeatureExtractor
from app.patients.comorbidities import get_condition
from app.patients.panel_builder import PanelCache
from app.patients.records import Records
from tests.patients.builders import make_events, make_stays

# Keeps the hospital's records running to the end of June.
LAST = ("z", "Ward", "2024-06-30 09:00", None)
POSITIVE = ("a", "test", "covid", "2024-03-01 09:00", 1)


def build_feature_table(rows, event_rows, cohort="covid", patient=0, **columns):
    records = Records(
        stays=make_stays(*rows, LAST, cohort=cohort, **columns), events=make_events(*event_rows)
    )
    panel = PanelCache(records).get_panel("North", cohort)
    extractor = FeatureExtractor.from_panel(panel)
    row_indices = np.flatnonzero(panel.episodes.patient[panel.days.episode] == patient)
    days = [f"{date.fromordinal(day):%m-%d}" for day in panel.days.day[row_indices]]
    return pd.DataFrame(
        extractor.extract_features(panel, row_indices), days, extractor.list_feature_names(panel)
    )


@pytest.mark.parametrize(
    ("rows", "happened", "last_day"),
    [
        ([], [], "03-30"),
        ([], [("a", "test", "covid", "2024-03-11 09:00", 0)], "03-10"),
        ([], [("a", "test", "flu", "2024-03-11 09:00", 0)], "03-30"),
        ([], [("a", "test", "covid", "2024-03-20 09:00", 1)], "03-30"),
        ([], [("a", "death", "", "2024-03-06 09:00", 1)], "03-05"),
        ([("a", "Ward", "2024-03-05 09:00", "2024-03-15 09:00")], [], "04-13"),
        (
            [("a", "Ward", "2024-03-05 09:00", "2024-03-15 09:00")],
            [("a", "test", "covid", "2024-03-11 09:00", 0)],
            "03-14",
        ),
    ],
    ids=["30 days", "negative", "other test", "retested", "death", "admitted", "negative in a bed"],
)
def test_follow_up_runs_from_the_positive_test_to_censoring(rows, happened, last_day):
    features = build_feature_table(rows, [POSITIVE, *happened])
    assert (features.index[0], features.index[-1]) == ("03-01", last_day)
    assert features["days since positive test"].tolist() == list(range(len(features)))


def test_features_contain_state_durations_and_past_results_only():
    rows = [
        ("a", "Ward", "2024-03-01 09:00", "2024-03-03 09:00"),
        ("a", "ICU", "2024-03-03 09:00", "2024-03-05 09:00"),
    ]
    results = [
        ("a", "measurement", "crp", f"2024-03-0{day} 12:00", value)
        for day, value in ((2, 10), (3, 40), (4, 40))
    ]
    features = build_feature_table(
        rows, [*results, ("a", "code", "I50.9", "2024-03-04 08:00", None)], "all"
    )
    assert features["days in hospital"].tolist() == [1, 2, 3, 4]
    assert features["days in ICU"].tolist() == [0, 0, 1, 2]
    assert features["heart failure"].tolist() == [0, 0, 0, 1]
    summaries = features[["crp: latest", "crp: mean", "crp: slope", "crp: count"]]
    assert summaries.to_numpy().tolist() == [
        [0, 0, 0, 0],
        [10, 10, 0, 1],
        [40, 25, 30, 2],
        [40, 30, 15, 3],
    ]


def test_a_missing_bmi_comes_from_patients_of_the_same_sex():
    rows = [(name, "Ward", "2024-03-01 09:00", "2024-03-02 09:00") for name in "abcd"]
    demographics = {"female": [1, 1, 1, 0, 0], "bmi": [np.nan, 20, 24, 40, 40], "age": 60}
    born = [("a", "trait", "birth_year", None, 1950)]
    assert build_feature_table(rows, born, "all", **demographics)[
        ["BMI", "age"]
    ].to_numpy().tolist() == [[22, 60]]


def test_outcomes_that_lie_after_the_records_are_unknown():
    rows = (
        ("a", "Ward", "2024-03-01 09:00", "2024-03-03 09:00"),
        ("b", "Ward", "2024-03-02 09:00", None),
    )
    panel = PanelCache(Records(stays=make_stays(*rows, LAST))).get_panel("North", "all")
    outcomes = panel.truncate_to_day(date(2024, 3, 3).toordinal()).get_outcomes(
        "census", np.arange(4), 2
    )
    np.testing.assert_equal(outcomes, [[1, 0], [0, np.nan], [1, np.nan], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("code", "condition"),
    [
        ("e11.9", "diabetes"),
        ("A10BA02", "diabetes"),
        ("C09AA05", "hypertension"),
        ("C09.9", "cancer"),
        ("R03.0", ""),
        ("C44.3", ""),
    ],
)
def test_similar_icd_and_atc_codes_are_distinguished(code, condition):
    assert get_condition(code) == condition
