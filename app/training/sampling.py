"""Samples training examples from sites, with inputs truncated, dropped and delayed at random."""

from collections.abc import Iterable
from dataclasses import fields
from itertools import batched
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter

from app.core.series_key import FORECAST_MEASURES
from app.forecasting.models.pretrained.features import Features, extract_features
from app.forecasting.models.pretrained.windows import (
    COVARIATE_WEEKS,
    SIGNAL,
    STEPS_AHEAD,
    TARGET_WEEKS,
    Windows,
    get_role_index,
)
from app.timeseries.calendar import is_holiday
from app.timeseries.series import WEEKLY, Floats, interpolate_gaps
from app.training.datasets import TrainingSite

COVARIATE_COUNT = 4
SITES_PER_BATCH = 40
TARGET_WEIGHTS = {"census": 3.0, "admissions": 1.5, "icu": 1.2, "cases": 0.3}


class Examples(NamedTuple):
    features: Features
    outcomes: Floats
    """(rows, steps ahead) in the network's units; NaN where unknown."""


def sample_examples(
    sites: Iterable[TrainingSite], examples_per_site: int, rng: np.random.Generator
) -> Examples:
    """Stored as half-precision floats, which halves the memory that training needs."""
    samples = (
        sample for site in sites if (sample := _sample_windows(site, examples_per_site, rng))
    )
    parts = []
    for batch in batched(samples, SITES_PER_BATCH, strict=False):
        columns = [field.name for field in fields(Windows)][1:]
        joined = (
            np.concatenate([getattr(sample, name) for sample, _ in batch]) for name in columns
        )
        features, scale = extract_features(Windows(batch[0][0].step, *joined))
        outcomes = scale.encode_counts(np.concatenate([future for _, future in batch])).clip(
            -40, 40
        )
        parts.append([part.astype(np.float16) for part in (*features, outcomes)])
    *inputs, outcomes = (np.concatenate(column) for column in zip(*parts, strict=True))
    return Examples(Features(*inputs), outcomes)


def _sample_windows(
    site: TrainingSite, count: int, rng: np.random.Generator
) -> tuple[Windows, Floats] | None:
    week, ahead = 7 // site.step, STEPS_AHEAD[site.step]
    names = list(site.measures)
    past, covariate_past = TARGET_WEEKS * week, COVARIATE_WEEKS * week
    table = np.array(
        [*site.measures.values(), simulate_noise_signal(site, rng), np.full(site.length, np.nan)]
    )
    roles = np.array([*map(get_role_index, names), SIGNAL, SIGNAL])
    weights = np.array([_compute_origin_weights(name, site.measures[name], week) for name in names])
    if not weights.sum():
        return None
    drawn = rng.choice(weights.size, count, p=weights.ravel() / weights.sum())
    target, origin = np.divmod(drawn, site.length)
    padded = np.pad(table.astype(np.float32), ((0, 0), (past, ahead)), constant_values=np.nan)
    last = origin[:, None] + past

    history = padded[target[:, None], last + np.arange(1 - past, 1)]
    future = padded[target[:, None], last + np.arange(1, ahead + 1)]
    history_length = np.where(
        rng.random(count) < 0.2, np.exp(rng.uniform(0, 3.5, count)) * week, past
    )
    history[np.arange(past, 0, -1) > history_length[:, None]] = np.nan
    gap_mask = (rng.random((count, 1)) < 0.05) & (rng.random((count, past - 1)) < 0.25)
    history[:, :-1][gap_mask] = np.nan
    if site.step == WEEKLY:
        # Training data is final, whereas the newest week in use is an estimate.
        error = rng.normal(0, 0.08, count) * (rng.random(count) < 0.5)
        history[:, -1] *= np.exp(error)

    covariate_probability = rng.choice([0, 1, 2, 6], (count, 1), p=[0.17, 0.15, 0.23, 0.45]) / max(
        len(names) - 1, 1
    )
    is_available = rng.random((count, len(names) + 1)) < covariate_probability.clip(max=0.9)
    is_available[:, -1] = rng.random(count) < 0.2
    is_available[np.arange(count), target] = False
    covariate_indices = np.argsort(rng.random(is_available.shape) - is_available, axis=1)
    covariate_indices = np.where(
        np.take_along_axis(is_available, covariate_indices, axis=1),
        covariate_indices,
        len(table) - 1,
    )
    covariate_indices = np.pad(
        covariate_indices, ((0, 0), (0, COVARIATE_COUNT)), constant_values=len(table) - 1
    )[:, :COVARIATE_COUNT]
    covariates = padded[
        covariate_indices[..., None], last[..., None] + np.arange(1 - covariate_past, 1)
    ]
    age = np.arange(covariate_past, 0, -1)
    late = (rng.random(covariate_indices.shape) < 0.15) * rng.integers(
        1, 2 * week, covariate_indices.shape
    )
    covariates[(age <= late[..., None]) | (age > history_length[:, None, None])] = np.nan
    # Any measure may arrive under a name that we do not know.
    covariate_roles = np.where(
        rng.random(covariate_indices.shape) < 0.08, SIGNAL, roles[covariate_indices]
    )

    last_day = site.start.toordinal() + site.step * origin
    days = last_day[:, None] + site.step * np.arange(-1, ahead + 1)
    country = site.country if rng.random() < 0.6 else None
    holidays = (is_holiday(country, days) & (week > 1)).astype(np.float32)
    windows = Windows(
        site.step, last_day, history, roles[target], covariates, covariate_roles, holidays
    )
    return windows, future


def _compute_origin_weights(name: str, values: Floats, week: int) -> Floats:
    """Return each day's sampling weight as an origin, which grows with the trailing mean count."""
    weights = TARGET_WEIGHTS.get(name, 0.5 * (name in FORECAST_MEASURES))
    usable = np.isfinite(values) & (np.cumsum(np.isfinite(values)) > week)
    usable[-week:] = False
    if not weights or not usable.any():
        return np.zeros(len(values))
    level = uniform_filter1d(interpolate_gaps(values).clip(0), week, origin=(week - 1) // 2).clip(0)
    busy = usable * (level + 0.1) ** 0.6
    return weights * busy / busy.sum() * min(1, level.mean() / 5 + 0.05)


def simulate_noise_signal(site: TrainingSite, rng: np.random.Generator) -> Floats:
    """Return an uninformative signal: white or autocorrelated noise, signed or positive."""
    autocorrelation = rng.choice([0, 0.7, 0.97, 0.995]) ** site.step
    noise = lfilter(
        [np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], rng.normal(size=site.length)
    )
    noise += rng.normal(0, rng.uniform(0, 0.5), site.length)
    return noise if rng.random() < 0.3 else 50 * np.exp(rng.uniform(0.05, 1) * noise)
