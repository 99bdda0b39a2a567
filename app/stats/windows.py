"""Sliding windows and recency weights over arrays."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from app.timeseries.series import Floats

NOISE_HALF_LIFE = 21


def compute_noise_weights(residual_count: int, parameter_count: int) -> Floats:
    """Return recency weights that turn squared residuals into a forecast variance, inflated for
    `parameter_count` estimated coefficients.
    """
    weights = 0.5 ** (np.arange(residual_count)[::-1] / NOISE_HALF_LIFE)
    return (
        weights
        * (residual_count + parameter_count)
        / max(residual_count - parameter_count, 1)
        / weights.sum()
    )


def build_trailing_windows(values: Floats, length: int) -> Floats:
    """Return rows in which row i holds the `length` values ending at i, padded with the first
    value.
    """
    return sliding_window_view(np.pad(values, (length - 1, 0), mode="edge"), length)


def build_future_windows(values: Floats, steps: int) -> Floats:
    """Return rows in which row i holds the `steps` values after i, padded with NaN."""
    return sliding_window_view(np.r_[values[1:], np.full(steps, np.nan)], steps)
