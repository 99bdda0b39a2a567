"""The paper's logistic and lagged linear baselines. Its static one is the present state."""

from typing import Any

import numpy as np

from app.forecasting.models.patient_forest.forests import PerHorizonClassifier
from app.forecasting.models.patient_forest.training import PanelClassifiers
from app.timeseries.series import Floats

LAGS = np.array([0, 1, 2, 4, 8, 12])
MIN_LOGISTIC_ROWS = 20_000


def fit_logistic_baseline(training: PanelClassifiers, outcome: str) -> PerHorizonClassifier:
    """Logistic regressions on standardised features, from a tenth of a large training set."""
    count = len(training.rows)
    rows = np.random.default_rng(0).permutation(count)[: max(MIN_LOGISTIC_ROWS, count // 10)]
    features = training.features[rows].astype(float)
    return PerHorizonClassifier.fit(
        _fit_logistic_regression, features, training.compute_outcomes(outcome)[rows]
    )


def _fit_logistic_regression(features: Floats, labels: Floats) -> Any:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    regression = LogisticRegression(solver="newton-cholesky")
    return make_pipeline(StandardScaler(), regression).fit(features, labels)


def predict_lagged_linear(counts: Floats, ahead: int, trained: int, origins: np.ndarray) -> Floats:
    """`counts[origins + ahead]` from its lags, by least squares on `counts[: trained + 1]`."""

    def build_design_matrix(days: np.ndarray) -> Floats:
        return np.column_stack([np.ones(len(days)), counts[(days[:, None] - LAGS).clip(0)]])

    past = np.arange(LAGS.max(), trained - ahead + 1)
    return (
        build_design_matrix(origins)
        @ np.linalg.lstsq(build_design_matrix(past), counts[past + ahead])[0]
    )
