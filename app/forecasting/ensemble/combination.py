"""Combines the members: the default ones by the trained gate, any others by validation error."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from app.forecasting.ensemble.gate import blend_default_members
from app.forecasting.ensemble.level_shift import detect_level_shift, mix_level_shift
from app.forecasting.evaluation.scores import compute_wis
from app.forecasting.forecast import LEVELS, MEDIAN, Weight
from app.forecasting.model import Prediction
from app.forecasting.models.registry import DEFAULT_MEMBERS, ENSEMBLE, PATIENT_FOREST
from app.forecasting.preprocessing.stability import compute_stability_score
from app.forecasting.preprocessing.winter_evidence import compute_winter_evidence
from app.timeseries.series import DAILY, WEEKLY, Floats, Series
from app.timeseries.snapshot import Snapshot

# Prior weights before validation. `ENSEMBLE` is the blend of the default members.
PRIOR_WEIGHTS = {ENSEMBLE: 1.0, PATIENT_FOREST: 0.8, "seasonal": 0.2}
# In a long stable series these also compete with the blend on the series' own record.
VALIDATED_MEMBERS = ("seasonal", "pretrained")
MIN_VALIDATED_DAYS, MIN_VALIDATED_LEVEL = 182, 50
OPTIONAL_MEMBER_PRIOR_WEIGHT = 0.15
MIN_NOTED_SHIFT_PROBABILITY = 0.5
# The gate is fitted on data sets that the networks were trained on, so it trusts them too much.
# These constants correct that: the most weight moved to `seasonal` in a long stable series, and the
# widening of a forecast made by `pretrained` alone, with a further factor for its winter network.
SEASONAL_FRACTION, PRETRAINED_WIDENING, WINTER_WIDENING = 0.25, 1.27, 1.15
# The exponent on each member's relative error, and the prior's weight in folds.
SCORE_EXPONENT, PRIOR_FOLDS = 5.0, 4.0
HALF_LIFE_WEEKS = 8.0
CALIBRATION_PRIOR_FOLDS = 16.0
_SCALE_FACTORS = np.exp(np.linspace(-0.5, 0.9, 15))
_OUTER_LEVEL_INDICES = [LEVELS.index(level) for level in (0.025, 0.1, 0.9, 0.975)]


@dataclass(frozen=True, eq=False)
class ValidationFold:
    """The members' forecasts from a past origin, and what has been observed since."""

    weeks_ago: float
    quantiles: Mapping[str, Floats]
    observed: Floats
    """A value for each row of the quantiles; NaN where it is not known yet."""


def needs_validation(target: Series, member_names: Iterable[str]) -> bool:
    """Return whether the combination uses the members' forecasts from past origins."""
    return not set(member_names) <= set(DEFAULT_MEMBERS) or _is_long_and_stable(target)


def _is_long_and_stable(target: Series) -> bool:
    return (
        target.step == DAILY
        and len(target.values) >= MIN_VALIDATED_DAYS
        and bool(np.nanmean(target.values[-28:]) >= MIN_VALIDATED_LEVEL)
        and compute_stability_score(target) >= 0.8
    )


def combine_predictions(
    snapshot: Snapshot,
    members: Mapping[str, Prediction],
    folds: Sequence[ValidationFold],
    weights_directory: Path | None = None,
) -> Prediction:
    """`folds` may be empty unless `needs_validation` is true."""
    candidates = {name: members[name].quantiles for name in members if name not in DEFAULT_MEMBERS}
    default_fractions: dict[str, float] = {}
    notes: tuple[str, ...] = ()
    if len(candidates) < len(members):
        candidates[ENSEMBLE], default_fractions = _correct_in_sample_bias(
            *blend_default_members(snapshot, members, weights_directory), snapshot, members
        )
    if _is_long_and_stable(snapshot.target):
        candidates |= {
            name: members[name].quantiles for name in VALIDATED_MEMBERS if name in members
        }
    quantiles, fractions = _blend_by_validation(
        candidates, [_add_default_blend(fold, default_fractions) for fold in folds]
    )
    shift = detect_level_shift(snapshot.target, snapshot.inputs.country, len(quantiles))
    if shift and default_fractions:
        quantiles = mix_level_shift(quantiles, shift)
        if shift.probability >= MIN_NOTED_SHIFT_PROBABILITY:
            notes = (
                f"Counts have been {'above' if shift.is_rise else 'below'} their usual level "
                f"for about {shift.age_days} days. The forecast allows for that to last.",
            )
    blend_fraction = fractions.pop(ENSEMBLE, 0)
    fractions |= {
        name: fractions.get(name, 0) + blend_fraction * fraction
        for name, fraction in default_fractions.items()
    }
    ranked = [
        Weight(name, round(fractions[name], 3))
        for name in sorted(fractions, key=lambda name: -fractions[name])
    ]
    inputs = dict.fromkeys(name for weight in ranked for name in members[weight.model].inputs)
    return Prediction(quantiles, tuple(inputs), notes, tuple(ranked))


def _correct_in_sample_bias(
    quantiles: Floats,
    fractions: dict[str, float],
    snapshot: Snapshot,
    members: Mapping[str, Prediction],
) -> tuple[Floats, dict[str, float]]:
    target = snapshot.target
    stability = compute_stability_score(target)
    # Both corrections lengthen the upper tail of small counts too much.
    size_factor = float(np.interp(np.nanmean(target.values[-28:]), [15, 50], [0, 1]))
    if "seasonal" in members:
        year_fraction = min(len(target.values) * target.step / 364, 1)
        moved = SEASONAL_FRACTION * stability * year_fraction * size_factor
        quantiles = (1 - moved) * quantiles + moved * members["seasonal"].quantiles
        fractions = {name: (1 - moved) * fraction for name, fraction in fractions.items()}
        fractions["seasonal"] += moved
    widening_factor = np.interp(stability, [0.8, 1], [1, size_factor])
    widening = PRETRAINED_WIDENING ** (fractions.get("pretrained", 0) * widening_factor)
    if target.step == WEEKLY:
        widening *= WINTER_WIDENING ** compute_winter_evidence(target)
    return _scale_intervals(quantiles, np.array(widening)), fractions


def _add_default_blend(fold: ValidationFold, fractions: Mapping[str, float]) -> ValidationFold:
    """Add the default members' average at today's `fractions` to `fold`, as `ENSEMBLE`."""
    names = [name for name in fractions if name in fold.quantiles]
    if not names:
        return fold
    blend = np.average(
        [fold.quantiles[name] for name in names], 0, [fractions[name] + 1e-9 for name in names]
    )
    return replace(fold, quantiles={**fold.quantiles, ENSEMBLE: blend})


def _blend_by_validation(
    candidates: Mapping[str, Floats], folds: Sequence[ValidationFold]
) -> tuple[Floats, dict[str, float]]:
    """Return the blended quantiles and each candidate's mean weight."""
    names, stacked = list(candidates), np.array(list(candidates.values()))
    steps = stacked.shape[1]
    prior = np.array([PRIOR_WEIGHTS.get(name, OPTIONAL_MEMBER_PRIOR_WEIGHT) for name in names])
    folds = [fold for fold in folds if np.isfinite(fold.observed).any()]
    weights: Floats = np.tile(prior / prior.sum(), (steps, 1))
    interval_scale: Floats = np.ones(steps)
    if folds:
        validation = _ValidationArrays.from_folds(folds, names)
        weights = validation.compute_weights(prior)
        interval_scale = validation.compute_interval_scale(np.sqrt(weights * prior))
        rows = np.arange(steps).clip(max=len(interval_scale) - 1)
        weights, interval_scale = weights[rows], interval_scale[rows]
    quantiles = _scale_intervals(np.einsum("hm,mhq->hq", weights, stacked), interval_scale[:, None])
    return quantiles, dict(zip(names, weights.mean(axis=0).tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class _ValidationArrays:
    """Validation folds as arrays. Axes: t fold, m member, h step ahead, q quantile."""

    quantiles: Floats  # t m h q
    fitted: Floats  # t m: 1 where the member gave a forecast
    observed: Floats  # t h
    sample_weights: Floats  # t h: 0 where the outcome is unknown, and less for older folds

    @classmethod
    def from_folds(cls, folds: Sequence[ValidationFold], names: Sequence[str]) -> _ValidationArrays:
        observed = np.array([fold.observed for fold in folds])
        zeros = np.zeros((observed.shape[1], len(LEVELS)))
        recency = 0.5 ** (np.array([fold.weeks_ago for fold in folds]) / HALF_LIFE_WEEKS)
        return cls(
            np.array([[fold.quantiles.get(name, zeros) for name in names] for fold in folds]),
            np.array([[name in fold.quantiles for name in names] for fold in folds], float),
            np.nan_to_num(observed),
            np.isfinite(observed) * recency[:, None],
        )

    def compute_weights(self, prior: Floats) -> Floats:
        """(h, m): the prior, moved by each member's error relative to the default blend's."""
        errors = compute_wis(self.quantiles, self.observed[:, None])
        prior_errors = compute_wis(self._blend_quantiles(prior[None]), self.observed)
        # Halfway between absolute and relative errors, so that one peak does not decide all.
        error_weights = self.sample_weights / np.sqrt(
            prior_errors.mean(axis=1, keepdims=True) + 1e-9
        )
        error_weights = self.fitted[:, :, None] * error_weights[:, None]
        kernel = self._build_horizon_kernel()
        member_loss, prior_loss = (
            (error_weights * part).sum(axis=0) @ kernel + 1e-9
            for part in (errors, prior_errors[:, None])
        )
        fold_counts = self.fitted.T @ self.sample_weights @ kernel
        scores = (
            -SCORE_EXPONENT
            * np.log(member_loss / prior_loss)
            * fold_counts
            / (fold_counts + PRIOR_FOLDS)
        )
        weights = prior[:, None] * np.exp(scores - scores.max(axis=0))
        return (weights / weights.sum(axis=0)).T

    def compute_interval_scale(self, weights: Floats) -> Floats:
        """Return (h,): the best-scoring factor on the interval width, shrunk towards 1."""
        blended = self._blend_quantiles(weights)
        candidates = _scale_intervals(blended, _SCALE_FACTORS[:, None, None, None])[
            ..., _OUTER_LEVEL_INDICES
        ]
        error, level = self.observed[..., None] - candidates, np.array(LEVELS)[_OUTER_LEVEL_INDICES]
        width = (
            blended[..., _OUTER_LEVEL_INDICES[-1]] - blended[..., _OUTER_LEVEL_INDICES[0]] + 1e-9
        )
        loss = np.maximum(level * error, (level - 1) * error).sum(axis=-1) / width
        kernel = self._build_horizon_kernel()
        best = _SCALE_FACTORS[((loss * self.sample_weights).sum(axis=1) @ kernel).argmin(axis=0)]
        fold_counts = self.sample_weights.sum(axis=0) @ kernel
        return np.exp(
            (np.log(best) * fold_counts / (fold_counts + CALIBRATION_PRIOR_FOLDS)) @ kernel
        )

    def _blend_quantiles(self, weights: Floats) -> Floats:
        member_weights = weights[None] * self.fitted[:, None] + 1e-12
        member_weights = member_weights / member_weights.sum(axis=2, keepdims=True)
        return (member_weights.transpose(0, 2, 1)[..., None] * self.quantiles).sum(axis=1)

    def _build_horizon_kernel(self) -> Floats:
        """Return (h, h) columns that average over nearby horizons, since each has few folds."""
        log_horizons = np.log(np.arange(self.observed.shape[1]) + 2)
        kernel = np.exp(-0.5 * ((log_horizons[:, None] - log_horizons) / 0.6) ** 2)
        return kernel / kernel.sum(axis=0)


def _scale_intervals(quantiles: Floats, factor: Floats) -> Floats:
    """Wider or narrower about the median, on the square-root scale that suits counts."""
    roots = np.sqrt(quantiles)
    median = roots[..., [MEDIAN]]
    return (median + factor * (roots - median)).clip(0) ** 2
