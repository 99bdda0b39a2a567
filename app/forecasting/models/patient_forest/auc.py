"""The area under the ROC curve, and DeLong's test between two of them."""

import numpy as np
from scipy.special import ndtr

from app.patients.panel import Flags, Indices
from app.timeseries.series import Floats


def _compute_fraction_below(scores: Floats, others: Floats) -> Floats:
    """Return, for each score, the fraction of `others` below it. A tie counts half."""
    others = np.sort(others)
    rank_sum = np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")
    return rank_sum / (2 * len(others))


def compute_auc(labels: Flags, scores: Floats) -> float:
    """Return NaN when `labels` has only one class."""
    if labels.all() or not labels.any():
        return np.nan
    return float(_compute_fraction_below(scores[labels], scores[~labels]).mean())


def compute_auc_interval(
    labels: Flags, scores: Floats, episodes: Indices, draw_count: int
) -> Floats:
    """A 95% bootstrap interval that resamples whole episodes, each score keeping its rank."""
    _, episodes = np.unique(episodes, return_inverse=True)
    count = episodes.max() + 1
    class_sums = [
        [
            np.bincount(episodes[class_mask], weights, count)
            for weights in (_compute_fraction_below(scores[class_mask], scores[~class_mask]), None)
        ]
        for class_mask in (labels, ~labels)
    ]
    rng = np.random.default_rng(0)
    resampled = np.array(
        [np.dot(class_sums, rng.exponential(size=count)) for _ in range(draw_count)]
    )
    cases, controls = (resampled[..., 0] / resampled[..., 1]).T
    return np.quantile(cases + 1 - controls - compute_auc(labels, scores), [0.025, 0.975]).clip(
        0, 1
    )


def compute_roc_curve(labels: Flags, scores: Floats, false_positive_rates: Floats) -> Floats:
    """Return the true positive rate at each of `false_positive_rates`."""
    from sklearn.metrics import roc_curve

    return np.interp(false_positive_rates, *roc_curve(labels, scores)[:2])


def compute_delong_p_value(
    labels: Flags, scores: Floats, other_scores: Floats, episodes: Indices
) -> float:
    """The two-sided p-value that both have the same area (DeLong et al., Biometrics 1988).

    One episode's days are near copies, so its terms are added up before they are squared.
    """
    if min(labels.sum(), (~labels).sum()) < 2:
        return np.nan
    cases, controls = (
        _compute_fraction_below(scores[class_mask], scores[~class_mask])
        - _compute_fraction_below(other_scores[class_mask], other_scores[~class_mask])
        for class_mask in (labels, ~labels)
    )
    influence = np.empty(len(labels))
    influence[labels] = (cases - cases.mean()) / len(cases)
    influence[~labels] = (controls.mean() - controls) / len(controls)
    variance = np.sum(np.bincount(episodes, influence) ** 2)
    return float(2 * ndtr(-abs(cases.mean()) / np.sqrt(variance + 1e-300)))
