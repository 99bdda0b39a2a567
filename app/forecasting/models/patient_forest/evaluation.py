"""Tests the patient forest on a hospital's own past, against Lorenzen et al.'s baselines."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from app.core.errors import InputError
from app.forecasting.models.patient_forest.arrivals import forecast_arrivals
from app.forecasting.models.patient_forest.auc import (
    compute_auc,
    compute_auc_interval,
    compute_delong_p_value,
    compute_roc_curve,
)
from app.forecasting.models.patient_forest.baselines import (
    fit_logistic_baseline,
    predict_lagged_linear,
)
from app.forecasting.models.patient_forest.current_patients import CensusTarget
from app.forecasting.models.patient_forest.forests import Forest, sum_by_group
from app.forecasting.models.patient_forest.report import (
    FOCUS_HORIZONS,
    FOREST,
    LINEAR,
    LOGISTIC,
    STATIC,
    WITH_ARRIVALS,
    Estimate,
    OutcomeReport,
    Ranking,
    Report,
    Retraining,
    TotalScore,
)
from app.forecasting.models.patient_forest.training import (
    HORIZON,
    MIN_PATIENTS,
    PanelClassifiers,
    can_train,
)
from app.patients.panel import OUTCOMES, Indices, Panel
from app.timeseries.series import Floats, Ordinals

FIRST_WAVE_DAYS = 90
MONTHS_TESTED = 6
MAX_TEST_DAYS = 730
BOOTSTRAP_DRAWS = 500
# Curves drawn from fewer patients with the outcome would show them one by one.
MIN_CASES = 10
TOP_FEATURE_COUNT = 15
FALSE_POSITIVE_RATES = np.round(np.linspace(0, 1, 41) ** 2, 4)

type Periods = list[tuple[int, int]]
"""The last day trained on, and the last day forecast from with that training."""


def evaluate_panel(
    panel: Panel,
    retraining: Retraining,
    split: date | None = None,
    track: Callable[[Periods], Iterable[tuple[int, int]]] = iter,
    weights_directory: Path | None = None,
) -> Report:
    """`split` is the first day tested. By default: 6 months back, or after a 90-day first wave."""
    panel = panel.truncate_to_day(panel.last_day)
    periods = _build_periods(panel, retraining, split)
    evaluators = {
        outcome: _OutcomeEvaluator(panel, outcome)
        for outcome in OUTCOMES
        if _count_cases(panel, outcome) >= MIN_CASES
    }
    tested = []
    for trained, last in track(periods):
        training = PanelClassifiers(panel.truncate_to_day(trained))
        rows = np.flatnonzero((panel.days.day > trained) & (panel.days.day <= last))
        features = training.extractor.extract_features(panel, rows)
        days = np.arange(trained + 1, last + 1)
        for evaluator in evaluators.values():
            evaluator.add_predictions(training, rows, features, days)
        for day in days:
            panel_as_of = panel.truncate_to_day(int(day))
            for evaluator in evaluators.values():
                evaluator.add_arrivals(panel_as_of, weights_directory)
        tested.append(rows)
    rows, days = np.concatenate(tested), np.arange(periods[0][0] + 1, periods[-1][1] + 1)
    names = training.extractor.list_feature_names(panel)
    return Report(
        first_day=date.fromordinal(int(days[0])),
        last_day=date.fromordinal(int(days[-1])),
        patients=len(np.unique(panel.episodes.patient[panel.days.episode[rows]])),
        snapshots=len(rows),
        outcomes=[
            evaluator.build_report(rows, days, training.get_forest(name), names)
            for name, evaluator in evaluators.items()
        ],
    )


def _build_periods(panel: Panel, retraining: Retraining, split: date | None) -> Periods:
    insufficient_data_error = InputError(
        f"An evaluation needs {MIN_PATIENTS} patients to train on, over {FIRST_WAVE_DAYS} days "
        f"unless you choose the first day to test, and {2 * HORIZON} days after them to test on."
    )
    if not len(panel.covered):
        raise insufficient_data_error
    first = int(panel.covered[0]) + FIRST_WAVE_DAYS
    if split:
        first = split.toordinal()
    elif retraining == "monthly":
        first = max(first, panel.last_day - 31 * MONTHS_TESTED)
    last = min(panel.last_day - 1, first + MAX_TEST_DAYS)
    if first + 2 * HORIZON > panel.last_day or not can_train(panel.truncate_to_day(first - 1)):
        raise insufficient_data_error
    months = pd.date_range(date.fromordinal(first + 1), date.fromordinal(last), freq="MS")
    retrained = [month.toordinal() - 1 for month in months if retraining == "monthly"]
    return list(pairwise([first - 1, *retrained, last]))


def _count_cases(panel: Panel, outcome: str) -> int:
    if outcome == "dead":
        return int(np.sum(panel.episodes.died <= panel.last_day))
    return len(np.unique(panel.days.episode[panel.get_state_flags(outcome)]))


class _OutcomeEvaluator:
    """Collects every method's forecasts of one outcome."""

    def __init__(self, panel: Panel, outcome: str) -> None:
        self._panel, self._outcome = panel, outcome
        self._sums: dict[str, list[Floats]] = defaultdict(list)
        self._probabilities: dict[str, list[Floats]] = defaultdict(list)
        self._arrivals: list[Floats] = []
        self._counts = self._compute_true_counts()

    def add_predictions(
        self, training: PanelClassifiers, rows: Indices, features: Floats, days: Ordinals
    ) -> None:
        panel, outcome = self._panel, self._outcome
        now = (
            np.zeros(len(rows)) if outcome == "dead" else panel.get_state_flags(outcome)[rows] * 1.0
        )
        probabilities = {
            FOREST: training.get_forest(outcome).predict_probabilities(features),
            LOGISTIC: fit_logistic_baseline(training, outcome).predict_probabilities(features),
            STATIC: np.tile(now[:, None], HORIZON),
        }
        for method, predictions in probabilities.items():
            self._sums[method].append(
                sum_by_group(panel.days.day[rows] - days[0], len(days), predictions)
            )
            self._probabilities[method].append(predictions[:, np.array(FOCUS_HORIZONS) - 1])
        origins = days - panel.covered[0]
        linear = [
            predict_lagged_linear(counts, ahead, origins[0] - 1, origins)
            for ahead, counts in enumerate(self._counts, 1)
        ]
        self._sums[LINEAR].append(np.column_stack(linear))

    def add_arrivals(self, panel_as_of: Panel, weights_directory: Path | None) -> None:
        if self._outcome != "dead":
            self._arrivals.append(
                forecast_arrivals(
                    panel_as_of,
                    CensusTarget(self._outcome),
                    HORIZON,
                    weights_directory=weights_directory,
                ).present
            )

    def build_report(
        self, rows: Indices, days: Ordinals, forest: Forest, names: list[str]
    ) -> OutcomeReport:
        sums = {method: np.concatenate(parts) for method, parts in self._sums.items()}
        if self._arrivals:
            sums = {WITH_ARRIVALS: sums[FOREST] + np.array(self._arrivals), **sums}
        covered, scores = self._panel.covered, []
        for ahead, counts in enumerate(self._counts, 1):
            is_covered = np.isin(days, covered) & np.isin(days + ahead, covered)
            actual = counts[days[is_covered] + ahead - covered[0]]
            scores += [
                _score_totals(method, ahead, predictions[is_covered, ahead - 1], actual)
                for method, predictions in sums.items()
                if is_covered.any()
            ]
        top = np.argsort(-forest.importance)[:TOP_FEATURE_COUNT]
        return OutcomeReport(
            outcome=self._outcome,
            totals=scores,
            rankings=[
                ranking for ahead in FOCUS_HORIZONS if (ranking := self._build_ranking(rows, ahead))
            ],
            importance={
                names[index]: forest.importance[index] for index in top if forest.importance[index]
            },
            depth=forest.depth,
        )

    def _compute_true_counts(self) -> list[np.ndarray]:
        """For each day ahead, a count for every day. Deaths are those of the last so many days."""
        panel = self._panel
        days = np.arange(panel.covered[0], panel.last_day + 1)
        if self._outcome == "dead":
            died = np.sort(
                panel.episodes.died[np.unique(panel.episodes.patient, return_index=True)[1]]
            )
            spans = range(1, HORIZON + 1)
            return [
                np.searchsorted(died, days + 1) - np.searchsorted(died, days + 1 - span)
                for span in spans
            ]
        occupied_days = np.sort(panel.days.day[panel.get_state_flags(self._outcome)])
        return [
            np.searchsorted(occupied_days, days + 1) - np.searchsorted(occupied_days, days)
        ] * HORIZON

    def _build_ranking(self, rows: Indices, ahead: int) -> Ranking | None:
        outcomes = self._panel.get_outcomes(self._outcome, rows, ahead)[:, -1]
        known = np.isfinite(outcomes)
        labels, episodes = outcomes[known] > 0, self._panel.days.episode[rows[known]]
        if (
            min(len(np.unique(episodes[class_mask])) for class_mask in (labels, ~labels))
            < MIN_CASES
        ):
            return None
        scores = {
            method: np.concatenate(self._probabilities[method])[known, FOCUS_HORIZONS.index(ahead)]
            for method in (FOREST, LOGISTIC)
        }
        return Ranking(
            days_ahead=ahead,
            auc={
                method: _build_estimate(
                    compute_auc(labels, predictions),
                    compute_auc_interval(labels, predictions, episodes, BOOTSTRAP_DRAWS),
                )
                for method, predictions in scores.items()
            },
            delong_p=compute_delong_p_value(labels, scores[FOREST], scores[LOGISTIC], episodes),
            false_alarms=FALSE_POSITIVE_RATES.tolist(),
            caught={
                method: compute_roc_curve(labels, predictions, FALSE_POSITIVE_RATES)
                .round(3)
                .tolist()
                for method, predictions in scores.items()
            },
        )


def _score_totals(method: str, ahead: int, predicted: Floats, actual: Floats) -> TotalScore:
    """Weeks are resampled rather than days, since neighbouring days' errors are alike."""
    count = len(actual)
    starts = np.random.default_rng(0).integers(count, size=(BOOTSTRAP_DRAWS, -(-count // 7), 1))
    draws = np.vstack(
        [np.arange(count), (starts + np.arange(7)).reshape(BOOTSTRAP_DRAWS, -1)[:, :count] % count]
    )
    errors, variance = (predicted - actual)[draws], actual[draws].var(axis=1)
    r2 = 1 - np.mean(errors**2, axis=1)[variance > 0] / variance[variance > 0]
    max_errors = np.abs(errors).max(axis=1)
    return TotalScore(
        method=method,
        days_ahead=ahead,
        r2=_build_estimate(r2[0], np.quantile(r2, [0.025, 0.975])) if variance[0] else None,
        max_error=_build_estimate(max_errors[0], np.quantile(max_errors, [0.025, 0.975])),
        bias=errors[0].mean(),
    )


def _build_estimate(value: float, interval: Floats) -> Estimate:
    return Estimate(value=round(value, 4), low=round(interval[0], 4), high=round(interval[1], 4))
