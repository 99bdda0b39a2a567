from dataclasses import replace
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from app.core.errors import InputError, ModelFitError
from app.core.series_key import SeriesKey
from app.forecasting.engine import ModelSet, forecast_series
from app.forecasting.forecast import MEDIAN
from app.forecasting.model import predict_safely
from app.forecasting.models.patient_forest.auc import (
    compute_auc,
    compute_auc_interval,
    compute_delong_p_value,
)
from app.forecasting.models.patient_forest.evaluation import evaluate_panel
from app.forecasting.models.patient_forest.model import PatientForest
from app.patients.counts import count_stays
from app.patients.panel_builder import PanelCache
from app.patients.records import Records
from app.simulation.health_system import FLU, HOSPITALS, HealthSystem
from app.simulation.patients import extract_records_as_of
from app.timeseries.archive import Archive
from tests.patients.builders import make_random_stays

SITE = HOSPITALS[1].site
ORIGIN = date(2024, 2, 7)


@pytest.fixture(scope="module")
def records():
    end = datetime(2024, 3, 10, 12)
    return HealthSystem(date(2025, 9, 1)).simulate_records(HOSPITALS[1], end)


def make_inputs(records, site=SITE, cohort="all", measure="census"):
    key = SeriesKey(site, cohort, measure)
    inputs = Archive.from_rows(count_stays(records).rows).build_inputs(key)
    return replace(inputs, patients=PanelCache(records).get_patients(key))


def predict_series(records, model=None, origin=ORIGIN, **series):
    return (model or PatientForest()).predict(
        make_inputs(records, **series).build_snapshot(origin), 14
    )


@pytest.mark.parametrize("cohort", ["all", FLU])
def test_a_truncated_extract_gives_the_same_forecast(records, cohort):
    truncated = extract_records_as_of(records, datetime(2024, 2, 7, 23, 59, 59))
    whole, cut = (
        make_inputs(extract, cohort=cohort).build_snapshot(ORIGIN)
        for extract in (records, truncated)
    )
    assert whole.inputs.patients.compute_fingerprint() == cut.inputs.patients.compute_fingerprint()
    np.testing.assert_array_equal(
        *(PatientForest().predict(snapshot, 14).quantiles for snapshot in (whole, cut))
    )


def test_arrivals_keep_the_forecast_at_the_mean_census(records):
    mean_census = make_inputs(records).build_snapshot(ORIGIN).target.values[-28:].mean()
    prediction, uncorrected = (
        predict_series(records),
        predict_series(records, PatientForest(arrivals=False)),
    )
    assert prediction.quantiles[7:, MEDIAN].mean() == pytest.approx(mean_census, rel=0.15)
    assert uncorrected.quantiles[9, MEDIAN] < 0.3 * mean_census
    total = np.add(prediction.parts["here"], prediction.parts["to_come"])
    assert total == pytest.approx(prediction.quantiles[:, MEDIAN], abs=0.5)
    discharges = make_inputs(records, measure="discharges").build_snapshot(ORIGIN).target.values
    assert np.mean(prediction.parts["leaving"]) == pytest.approx(discharges[-28:].mean(), rel=0.15)


def test_units_add_up_to_their_hospital(records):
    units = [
        predict_series(records, site=f"{SITE} / {unit}") for unit in ("Medical", "Surgical", "ICU")
    ]
    total = sum(unit.quantiles[:, MEDIAN] for unit in units)
    assert total == pytest.approx(predict_series(records).quantiles[:, MEDIAN], rel=0.08)


def test_extra_bookings_raise_the_forecast_from_their_day_on(records):
    bookings = records.bookings
    extra = bookings["booked"] + 20 * (bookings["date"] == pd.Timestamp(ORIGIN + timedelta(5)))
    fuller = replace(records, bookings=bookings.assign(booked=extra))
    rise = (
        predict_series(fuller).quantiles[:, MEDIAN] - predict_series(records).quantiles[:, MEDIAN]
    )
    assert np.abs(rise[:4]).max() < 0.01 and 15 < rise[4] <= 20.5 and rise[13] < 3


def test_model_joins_the_ensemble_when_stays_exist(records):
    model_set = replace(ModelSet.from_names(["flat"]), ensemble=True)
    outcome = forecast_series(make_inputs(records, measure="icu"), date(2023, 11, 1), model_set)
    assert "patient-forest" in [weight.model for weight in outcome.forecasts[-1].weights]


def test_small_counts_have_no_breakdown(records):
    inputs = make_inputs(records, measure="ventilated").build_snapshot(ORIGIN)
    assert inputs.target.values[-1] < 5
    assert not PatientForest().predict(inputs, 14).parts


def test_inconsistent_or_stale_stays_are_rejected(records):
    inputs = make_inputs(records)
    doubled = replace(inputs, target=replace(inputs.target, values=2 * inputs.target.values))
    stale = replace(inputs, patients=inputs.patients.filter_as_of(ORIGIN - timedelta(5)))
    for broken, reason in (
        (doubled, "add up"),
        (stale, "end before"),
        (replace(inputs, patients=None), "needs stays"),
    ):
        with pytest.raises(ModelFitError, match=reason):
            PatientForest().predict(broken.build_snapshot(ORIGIN), 14)


BASELINE_STAYS = make_random_stays(days=100)
LAST_DAY = date(2024, 4, 8)
IS_RECENT = BASELINE_STAYS["start"] > pd.Timestamp("2024-03-29")


@pytest.mark.parametrize(
    "table",
    [
        make_random_stays(days=100, daily_admissions=1),
        BASELINE_STAYS[BASELINE_STAYS["start"] > pd.Timestamp("2024-03-04")],
        BASELINE_STAYS[
            ~BASELINE_STAYS["start"].between(pd.Timestamp("2024-02-01"), pd.Timestamp("2024-03-10"))
        ],
        BASELINE_STAYS.assign(end=BASELINE_STAYS["start"] + pd.Timedelta(days=3)),
        BASELINE_STAYS.assign(end=BASELINE_STAYS["end"].mask(BASELINE_STAYS["stay"] % 10 == 0)),
        pd.concat(
            [
                BASELINE_STAYS,
                *(
                    BASELINE_STAYS[IS_RECENT].assign(stay=BASELINE_STAYS["stay"] + n)
                    for n in (1e4, 2e4)
                ),
            ]
        ),
    ],
    ids=["tiny", "five weeks", "a gap", "all alike", "never closed", "record surge"],
)
def test_edge_case_stays_give_a_forecast_near_the_last_count(table):
    snapshot = make_inputs(Records(stays=table), "North").build_snapshot(LAST_DAY)
    quantiles, last = predict_safely(PatientForest(), snapshot, 35).quantiles, snapshot.last_count
    assert len(quantiles) == 35
    assert abs(quantiles[0, MEDIAN] - last) <= 0.15 * last + 2
    assert quantiles[:, MEDIAN].max() <= 2 * np.nanmax(snapshot.target.values) + 2


def test_a_week_of_slow_discharges_raises_the_number_expected_to_stay():
    def compute_staying_fraction(table):
        snapshot = make_inputs(Records(stays=table), "North").build_snapshot(LAST_DAY)
        return PatientForest().predict(snapshot, 1).parts["here"][0] / snapshot.last_count

    slowed = pd.Timestamp("2024-04-02")
    since = BASELINE_STAYS["start"].clip(lower=slowed)
    slower = BASELINE_STAYS["end"].mask(
        BASELINE_STAYS["end"] > slowed, since + 2 * (BASELINE_STAYS["end"] - since)
    )
    assert (
        compute_staying_fraction(BASELINE_STAYS.assign(end=slower))
        > compute_staying_fraction(BASELINE_STAYS) + 0.025
    )


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_the_papers_settings_give_a_bernoulli_interval():
    records, origin = (
        Records(stays=make_random_stays(days=60, daily_admissions=3)),
        date(2024, 2, 20),
    )
    quantiles = predict_series(
        records, PatientForest(paper=True, trees=4), origin, site="North"
    ).quantiles
    present = make_inputs(records, "North").build_snapshot(origin).target.values[-1]
    spread = (quantiles[0, -2] - quantiles[0, MEDIAN]) / norm.ppf(0.975)
    assert 0.5 * present < quantiles[0, MEDIAN] < present
    assert 0 < spread**2 <= present / 4


def test_auc_and_delong_agree_with_independent_arithmetic():
    rng = np.random.default_rng(0)
    labels = rng.random(300) < 0.3
    first, second = (np.round(labels * skill + rng.normal(size=300), 1) for skill in (1.2, 0.8))
    assert compute_auc(labels, first) == pytest.approx(roc_auc_score(labels, first))
    draws = rng.integers(300, size=(1500, 300))
    areas = np.array(
        [[compute_auc(labels[rows], scores[rows]) for scores in (first, second)] for rows in draws]
    )
    gap = compute_auc(labels, first) - compute_auc(labels, second)
    p_value = compute_delong_p_value(labels, first, second, np.arange(300))
    copied = (values.repeat(5) for values in (labels, first, second, np.arange(300)))
    assert compute_delong_p_value(*copied) == pytest.approx(p_value)
    z = norm.isf(p_value / 2)
    assert z == pytest.approx(abs(gap) / np.diff(areas).std(), rel=0.08)
    interval = compute_auc_interval(labels, first, np.arange(300), 1500)
    assert interval == pytest.approx(np.quantile(areas[:, 0], [0.025, 0.975]), abs=0.01)


def test_an_evaluation_scores_every_method(records):
    panel = PanelCache(records).get_panel(SITE, "all")
    report = evaluate_panel(panel, "first-wave", date(2024, 2, 1))
    assert [outcome_report.outcome for outcome_report in report.outcomes] == [
        "census",
        "icu",
        "ventilated",
        "dead",
    ]
    census = report.outcomes[0]
    tenth = {score.method: score for score in census.totals if score.days_ahead == 10}
    assert tenth["forest"].bias < -30 < -10 < tenth["with-arrivals"].bias < 10
    counts = make_inputs(records).build_snapshot(date(2024, 3, 9)).target.values[-38:]
    assert tenth["static"].max_error.value == np.abs(counts[10:] - counts[:-10]).max()
    assert census.rankings[0].auc["forest"].low > 0.6
    assert "At 5 days, Forest with arrivals came closest" in census.verdict
    assert "crp: latest" in census.importance
    with pytest.raises(InputError, match="to test on"):
        evaluate_panel(panel, "monthly", date(2024, 3, 1))
