"""Forecasts how many current patients will be in a census target on each day ahead."""

from typing import NamedTuple

import numpy as np

from app.forecasting.models.patient_forest.anonymity import predict_anonymized
from app.forecasting.models.patient_forest.forests import sum_by_group
from app.forecasting.models.patient_forest.training import PanelClassifiers
from app.patients.panel import Flags, Indices, Panel
from app.timeseries.series import Floats

RECENT_DAYS = 84
TRANSFER_DAYS = 180
# Recent residuals get weight 0.5 at this many independent samples.
PRIOR_SAMPLE_SIZE = 8
# A hospital discharges faster or slower than usual for days on end, by about 0.1 in log odds.
SHIFT_HALF_LIFE_DAYS, SHIFT_PRIOR_STD = 5, 0.1


class CensusTarget(NamedTuple):
    """What a series counts: a state, in one unit or in the whole hospital."""

    measure: str
    unit: int | None = None

    def compute_mask(self, panel: Panel) -> Flags:
        state = panel.get_state_flags(self.measure)
        return state if self.unit is None else state & (panel.days.unit == self.unit)


class CurrentPatientForecast(NamedTuple):
    here: Floats
    """Expected count from the patients now in the target."""
    elsewhere: Floats
    """Expected of those in other beds, or tested positive and at home."""
    variance: Floats


def compute_bernoulli_sums(
    training: PanelClassifiers, panel: Panel, target: CensusTarget
) -> CurrentPatientForecast:
    """The paper's forecast: a sum of independent, calibrated Bernoulli probabilities."""
    rows = np.flatnonzero(panel.days.day == panel.last_day)
    return _sum_probabilities(
        _predict_probabilities(training, panel, target, rows), target.compute_mask(panel)[rows]
    )


def compute_corrected_sums(
    training: PanelClassifiers, panel: Panel, target: CensusTarget
) -> CurrentPatientForecast:
    """Return the Bernoulli sums with mean and variance corrected by recent residuals."""
    rows = np.flatnonzero(panel.days.day > panel.last_day - RECENT_DAYS)
    probabilities, target_mask = (
        _predict_probabilities(training, panel, target, rows),
        target.compute_mask(panel),
    )
    age = panel.last_day - panel.days.day[rows]
    today = _sum_probabilities(probabilities[age == 0], target_mask[rows[age == 0]])

    horizons = np.arange(1, training.horizon + 1)
    residuals = sum_by_group(
        age,
        RECENT_DAYS,
        np.nan_to_num(panel.get_future_flags(target_mask, rows, training.horizon) - probabilities),
    )
    ages = np.arange(RECENT_DAYS)[:, None]
    weights = (ages >= horizons) * 0.5 ** ((ages - horizons) / 42)
    variances = sum_by_group(age, RECENT_DAYS, probabilities * (1 - probabilities))
    total_variance = (weights * variances).sum(axis=0) + 1e-6
    # Residuals of overlapping horizons are strongly correlated.
    independent = (weights * (variances > 0)).sum(axis=0) / np.minimum(horizons, 7)
    data_weight = independent / (independent + PRIOR_SAMPLE_SIZE)
    long_term_shift = data_weight * (weights * residuals).sum(axis=0) / total_variance
    recent_shift = _estimate_recent_log_odds_shift(
        residuals[1:, 0] - long_term_shift[0] * variances[1:, 0], variances[1:, 0]
    )
    shift = (long_term_shift + recent_shift) * today.variance
    variance_inflation = (
        data_weight * (weights * residuals**2).sum(axis=0) / total_variance
        + (1 - data_weight) * 1.5
    )
    scale = (1 + shift / (today.here + today.elsewhere + 1e-9)).clip(0)
    here = np.minimum(today.here * scale, target_mask[rows[age == 0]].sum())
    return CurrentPatientForecast(
        here, today.elsewhere * scale, today.variance * variance_inflation.clip(1)
    )


def _estimate_recent_log_odds_shift(residuals: Floats, variances: Floats) -> float:
    """In log odds, how much likelier than expected patients have lately been to stay a night."""
    weights = 0.5 ** (np.arange(len(residuals)) / SHIFT_HALF_LIFE_DAYS)
    return float(weights @ residuals / (weights @ variances + SHIFT_PRIOR_STD**-2))


def _sum_probabilities(probabilities: Floats, here: Flags) -> CurrentPatientForecast:
    parts = (probabilities[here], probabilities[~here], probabilities * (1 - probabilities))
    return CurrentPatientForecast(*(part.sum(axis=0, dtype=float) for part in parts))


def _predict_probabilities(
    training: PanelClassifiers, panel: Panel, target: CensusTarget, rows: Indices
) -> Floats:
    features = training.extractor.extract_features(panel, rows)

    def predict_outcome(outcome: str) -> Floats:
        def predict_rows(indices: Indices) -> Floats:
            return training.get_classifier(outcome).predict_probabilities(
                features if indices is rows else training.extractor.extract_features(panel, indices)
            )

        return predict_anonymized(predict_rows, panel, rows)

    probabilities = predict_outcome(target.measure)
    if target.unit is None:
        return probabilities
    state, icu = panel.get_state_flags(target.measure), panel.days.icu
    if target.measure != "census" or not icu.any():
        return probabilities * _estimate_unit_fraction(
            panel, state, target.unit, rows, training.horizon
        )
    critical = np.minimum(predict_outcome("icu"), probabilities)
    of_critical, of_others = (
        _estimate_unit_fraction(panel, flags, target.unit, rows, training.horizon)
        for flags in (icu, state & ~icu)
    )
    return critical * of_critical + (probabilities - critical) * of_others


def _estimate_unit_fraction(
    panel: Panel, state: Flags, unit: int, rows: Indices, horizon: int
) -> Floats:
    """Of patients from each row's unit who were later in this state, the share found in `unit`."""
    recent = np.flatnonzero(panel.days.day > panel.last_day - TRANSFER_DAYS)
    unit_mask = state & (panel.days.unit == unit)
    origins = panel.days.unit + 1
    anywhere, in_unit = (
        sum_by_group(
            origins[recent],
            len(panel.units) + 1,
            np.nan_to_num(panel.get_future_flags(flags, recent, horizon)),
        )
        for flags in (state, unit_mask)
    )
    overall = unit_mask[recent].sum() / max(int(state[recent].sum()), 1)
    return ((in_unit + overall) / (anywhere + 1))[origins[rows]]
