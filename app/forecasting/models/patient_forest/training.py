"""Trains on a panel, using only the outcomes that it already knows."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from app.core.errors import ModelFitError
from app.forecasting.models.patient_forest.features import FeatureExtractor
from app.forecasting.models.patient_forest.forests import (
    PAPER_TREES,
    SPLIT_HORIZONS,
    Forest,
    PerHorizonClassifier,
    fit_paper_forest,
)
from app.patients.panel import Indices, Panel
from app.timeseries.series import Floats

HORIZON = 15
TRAINING_DAYS = 730
MIN_PATIENTS = 50


def can_train(panel: Panel) -> bool:
    """Whether enough patients have been followed for long enough."""
    age = panel.last_day - panel.days.day
    followed = panel.days.episode[(age >= SPLIT_HORIZONS.max()) & (age < TRAINING_DAYS)]
    return bool(np.count_nonzero(np.diff(followed, prepend=-1)) >= MIN_PATIENTS)


@dataclass(eq=False)
class PanelClassifiers:
    """The classifiers for one panel, each fitted on first use."""

    panel: Panel
    horizon: int = HORIZON
    paper: bool = False
    trees: int | None = None
    _forests: dict[str, Forest] = field(default_factory=dict)
    _paper_forests: dict[str, PerHorizonClassifier] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not can_train(self.panel):
            raise ModelFitError(
                f"It needs {MIN_PATIENTS} patients from at least {SPLIT_HORIZONS.max()} days ago."
            )
        self.extractor = FeatureExtractor.from_panel(self.panel)
        self.rows: Indices = np.flatnonzero(
            self.panel.days.day > self.panel.last_day - TRAINING_DAYS
        )

    @cached_property
    def features(self) -> Floats:
        return self.extractor.extract_features(self.panel, self.rows)

    def compute_outcomes(self, outcome: str) -> Floats:
        return self.panel.get_outcomes(outcome, self.rows, self.horizon)

    def get_forest(self, outcome: str) -> Forest:
        if outcome not in self._forests:
            episodes = self.panel.days.episode[self.rows]
            forest = Forest.fit(self.features, self.compute_outcomes(outcome), episodes, self.trees)
            self._forests[outcome] = forest
        return self._forests[outcome]

    def get_classifier(self, outcome: str) -> Forest | PerHorizonClassifier:
        if not self.paper:
            return self.get_forest(outcome)
        if outcome not in self._paper_forests:
            fit_classifier = partial(fit_paper_forest, trees=self.trees or PAPER_TREES)
            self._paper_forests[outcome] = PerHorizonClassifier.fit(
                fit_classifier, self.features, self.compute_outcomes(outcome)
            )
        return self._paper_forests[outcome]
