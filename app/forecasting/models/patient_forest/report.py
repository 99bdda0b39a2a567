"""Evaluation results, stored and served unchanged. They contain no patient-level data."""

from collections.abc import Collection
from datetime import date
from operator import itemgetter
from typing import Literal

from pydantic import BaseModel

from app.core import formatting
from app.patients.panel import OUTCOMES

Retraining = Literal["monthly", "first-wave"]
RETRAINING = {"monthly": "Retrained monthly", "first-wave": "Trained once, on the first wave"}

WITH_ARRIVALS, FOREST, LOGISTIC, STATIC, LINEAR = (
    "with-arrivals",
    "forest",
    "logistic",
    "static",
    "linear",
)
METHODS = {
    WITH_ARRIVALS: "Forest with arrivals",
    FOREST: "Forest",
    LOGISTIC: "Logistic",
    STATIC: "Static",
    LINEAR: "Lagged linear",
}
# The days ahead that the paper looks at closely.
FOCUS_HORIZONS = (5, 10)


class Estimate(BaseModel):
    """A figure with its 95% bootstrap interval."""

    value: float
    low: float
    high: float


class TotalScore(BaseModel):
    """How one method's daily totals matched the true counts."""

    method: str
    days_ahead: int
    r2: Estimate | None
    max_error: Estimate
    bias: float


class Ranking(BaseModel):
    """How well the forest and the logistic baseline tell patients apart."""

    days_ahead: int
    auc: dict[str, Estimate]
    delong_p: float
    false_alarms: list[float]
    caught: dict[str, list[float]]

    @property
    def verdict(self) -> str:
        better = METHODS[max(self.auc, key=lambda method: self.auc[method].value)].lower()
        finding = (
            f"the {better} model ranks patients better"
            if self.delong_p < 0.05
            else "neither model is clearly better"
        )
        p_value = "p < 0.001" if self.delong_p < 0.001 else f"p = {self.delong_p:.3f}"
        return f"At {self.days_ahead} days {finding} (DeLong's test, {p_value})."


class OutcomeReport(BaseModel):
    outcome: str
    totals: list[TotalScore]
    rankings: list[Ranking]
    importance: dict[str, float]
    """The last forest's most useful features, by their share of the fall in impurity."""
    depth: int

    @property
    def name(self) -> str:
        return OUTCOMES[self.outcome]

    @property
    def verdict(self) -> str:
        """The method with the best R² at each of the days that the paper looks at."""
        messages = []
        for ahead in FOCUS_HORIZONS:
            scores = [(s.r2.value, s) for s in self.totals if s.days_ahead == ahead and s.r2]
            if scores:
                best = max(scores, key=itemgetter(0))[1]
                worst = formatting.format_count(best.max_error.value, "patient")
                messages.append(
                    f"At {ahead} days, {METHODS[best.method]} came closest; "
                    f"its worst miss was {worst}."
                )
        return " ".join(messages)

    def format_table(self, days_ahead: Collection[int]) -> dict[str, list[str]]:
        """The scores by column, spelled out for the page and the terminal alike."""
        scores = [score for score in self.totals if score.days_ahead in days_ahead]
        areas = {
            (ranking.days_ahead, method): area
            for ranking in self.rankings
            for method, area in ranking.auc.items()
        }
        return {
            "Method": [METHODS[score.method] for score in scores],
            "Days ahead": [str(score.days_ahead) for score in scores],
            "R²": [_format_estimate(score.r2, 2) for score in scores],
            "Largest error": [_format_estimate(score.max_error, 0) for score in scores],
            "Mean error": [f"{score.bias:+.1f}" for score in scores],
            "ROC-AUC": [
                _format_estimate(areas.get((score.days_ahead, score.method)), 3) for score in scores
            ],
        }


class Report(BaseModel):
    first_day: date
    last_day: date
    patients: int
    snapshots: int
    outcomes: list[OutcomeReport]


def _format_estimate(estimate: Estimate | None, digits: int) -> str:
    if estimate is None:
        return "–"
    return f"{estimate.value:.{digits}f} ({estimate.low:.{digits}f} to {estimate.high:.{digits}f})"
