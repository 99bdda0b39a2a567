"""Input requirements and output limits shared by the papers' models."""

import numpy as np

from app.core.errors import ModelFitError
from app.timeseries.series import Floats, Series


def require_counts(target: Series, min_count: int) -> None:
    finite_count = int(np.isfinite(target.values).sum())
    if finite_count < min_count:
        raise ModelFitError(f"It needs at least {min_count} counts, and has {finite_count}.")
    if finite_count < len(target.values) / 2:
        raise ModelFitError("More than half of the recent counts are missing.")
    if np.nanmin(target.values) == np.nanmax(target.values):
        raise ModelFitError("The count has not changed, so there is nothing to learn from.")


def clip_quantiles(quantiles: Floats, target: Series) -> Floats:
    """Clip to a ceiling that starts at twice the maximum of `target` and grows by that maximum
    weekly.
    """
    weeks = target.step * np.arange(1, len(quantiles) + 1) / 7
    return quantiles.clip(0, ((np.nanmax(target.values) + 5) * (2 + weeks))[:, None])
