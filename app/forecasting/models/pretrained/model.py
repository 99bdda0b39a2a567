"""Our own small network, trained across many hospitals. docs/model-card.md describes it."""

from dataclasses import dataclass, replace

import numpy as np

from app.core.errors import ModelFitError
from app.core.series_key import DEMAND_MEASURES, HOSPITAL_COUNTS
from app.forecasting.model import Prediction, PretrainedWeightsMixin
from app.forecasting.models.pretrained.features import extract_features
from app.forecasting.models.pretrained.layers import KNOTS_TO_LEVELS, run_forward_pass
from app.forecasting.models.pretrained.windows import (
    COVARIATE_WEEKS,
    STEPS_AHEAD,
    TARGET_WEEKS,
    Windows,
    get_role_index,
)
from app.forecasting.preprocessing.stability import compute_stability_score
from app.forecasting.preprocessing.winter_evidence import compute_winter_evidence
from app.forecasting.weights import (
    DAILY_FILE,
    WEEKLY_FILE,
    WINTER_FILE,
    compute_weights_digest,
    load_networks,
)
from app.signals.screening import compute_freshness, select_correlated_covariates
from app.timeseries.calendar import is_holiday
from app.timeseries.series import DAILY, WEEKLY, Series
from app.timeseries.snapshot import Snapshot

# Earlier waves predict the next poorly, so the network also runs on the recent weeks alone.
RECENT_WEEKS, RECENT_WEIGHT_IN_WAVES = 7, {DAILY: 0.6, WEEKLY: 0.0}
SCREENED_STEPS = 140


@dataclass(frozen=True, repr=False)
class Pretrained(PretrainedWeightsMixin):
    """A small network trained on many other hospitals, so it works from a site's first weeks."""

    def predict(self, snapshot: Snapshot, steps: int) -> Prediction:
        target = snapshot.target
        if np.isfinite(target.values).sum() < 3:
            raise ModelFitError("It needs at least three counts.")
        if steps > STEPS_AHEAD[target.step]:
            raise ModelFitError(
                f"steps={steps} exceeds the trained horizon of {STEPS_AHEAD[target.step]}."
            )
        snapshot = _drop_uncorrelated_signals(snapshot)
        features, scale = extract_features(_build_windows(snapshot))
        freshness = np.array(
            [compute_freshness(series, target) for series in snapshot.related] or [1], np.float32
        )
        knots = sum(
            fraction * run_forward_pass(weights, features, freshness=freshness) / len(networks)
            for file_name, fraction in _select_weight_files(target).items()
            if fraction > 0 and (networks := load_networks(self.weights_directory, file_name))
            for weights in networks
        )
        levels = np.einsum("vkh,kq->qvh", np.asarray(knots)[..., :steps], KNOTS_TO_LEVELS)
        recent_weight = RECENT_WEIGHT_IN_WAVES[target.step] * (1 - compute_stability_score(target))
        quantiles = np.einsum(
            "qvh,v->hq", scale.decode_counts(levels), [1 - recent_weight, recent_weight]
        )
        usable = features.covariates[0, : len(snapshot.related), 0]
        inputs = (
            series.key.measure
            for series, used in zip(snapshot.related, usable, strict=True)
            if used
        )
        return Prediction(quantiles, tuple(inputs))

    def __repr__(self) -> str:
        """Include the weights' digest, so forecasts cached with other weights are not reused."""
        return f"Pretrained({compute_weights_digest(self.weights_directory)})"


def _select_weight_files(target: Series) -> dict[str, float]:
    """Return each file's fraction of the forecast. Only `WINTER_FILE` expects a winter peak."""
    if target.step == DAILY:
        return {DAILY_FILE: 1.0}
    winter_weight = compute_winter_evidence(target)
    return {WINTER_FILE: winter_weight, WEEKLY_FILE: 1 - winter_weight}


def _drop_uncorrelated_signals(snapshot: Snapshot) -> Snapshot:
    """Drop uncorrelated signals, since the network would read flat noise as no growth."""
    signals = (series for series in snapshot.related if series.key.measure not in HOSPITAL_COUNTS)
    correlated = select_correlated_covariates(snapshot.target.tail(SCREENED_STEPS), signals)
    retained_measures = {*HOSPITAL_COUNTS, *(signal.name for signal in correlated)}
    related = tuple(
        series for series in snapshot.related if series.key.measure in retained_measures
    )
    return replace(snapshot, related=related)


def _build_windows(snapshot: Snapshot) -> Windows:
    """Two rows: with the target's whole history, and with its recent weeks alone."""
    target = snapshot.target
    steps_per_week, last_day = 7 // target.step, target.last_day.toordinal()
    past_days = last_day - target.step * np.arange(TARGET_WEEKS * steps_per_week)[::-1]
    covariates = np.full((max(len(snapshot.related), 1), COVARIATE_WEEKS * steps_per_week), np.nan)
    roles = np.full(len(covariates), get_role_index("signal"))
    for slot, series in enumerate(snapshot.related):
        aligned = series.align_to(target.tail(covariates.shape[1]))
        covariates[slot, -len(aligned) :] = aligned
        roles[slot] = get_role_index(series.key.measure)
    days = last_day + target.step * np.arange(-1, STEPS_AHEAD[target.step] + 1)
    holidays = is_holiday(snapshot.inputs.country, days) & (target.step == DAILY)
    role = get_role_index("census" if target.key.measure in DEMAND_MEASURES else target.key.measure)
    views = (target, target.tail(RECENT_WEEKS * steps_per_week))
    rows = [
        (last_day, view.get_values_at(past_days), role, covariates, roles, holidays * 1.0)
        for view in views
    ]
    return Windows(target.step, *map(np.array, zip(*rows, strict=True)))
