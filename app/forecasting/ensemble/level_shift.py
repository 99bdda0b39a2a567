"""Mixes the blended forecast with one in which a recent change of level lasts.

The baseline is an AR(1) process on the square root of the count. A change in demand shifts the
mean of its innovations, and the Bayes factor of that shift gives the mixture weight.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import expit, ndtri

from app.forecasting.forecast import LEVELS, NORMAL_SCORES
from app.forecasting.model import compute_normal_quantiles
from app.timeseries.calendar import compute_year_end_effect, is_holiday
from app.timeseries.series import DAILY, Floats, Series, interpolate_gaps

HISTORY_DAYS, MIN_BASELINE_DAYS = 182, 21
CANDIDATE_AGES = np.array([2, 3, 4, 5, 7, 9, 12, 15, 18, 21, 25, 30, 36, 42])
DAILY_SHIFT_PROBABILITY = 1 / 80
# The prior standard deviation of a shift, as a fraction of the square root of the level.
SHIFT_SIZE = 0.2
DEGREES_OF_FREEDOM = 60
# A change this many days old is as likely to pass as to last.
PASSING_DAYS = 0.6
# A baseline with more autocorrelation than this has no level to shift from.
AUTOCORRELATION_RANGE = (0.9, 0.96)
MIN_PROBABILITY = 0.02
_SAMPLE_SCORES = ndtri((np.arange(200) + 0.5) / 200)
_TO_SAMPLES = np.array([np.interp(_SAMPLE_SCORES, NORMAL_SCORES, row) for row in np.eye(23)])


class LevelShift(NamedTuple):
    probability: float
    """That the level has shifted and that the shift lasts."""
    is_rise: bool
    age_days: int
    quantiles: Floats
    """The forecast if it lasts."""


def detect_level_shift(target: Series, country: str | None, steps: int) -> LevelShift | None:
    """Return the recent shift, or None if its probability is below `MIN_PROBABILITY`."""
    target = target.tail(HISTORY_DAYS)
    length = len(target.values)
    ages = CANDIDATE_AGES[length - CANDIDATE_AGES >= MIN_BASELINE_DAYS]
    if target.step != DAILY or not len(ages):
        return None
    roots = np.sqrt(interpolate_gaps(target.values).clip(0) + 0.375)
    days = target.ordinals
    anomalies = (roots - uniform_filter1d(roots, 7, mode="nearest"))[:-3]
    profile = np.bincount(days[:-3] % 7, anomalies) / (np.bincount(days[:-3] % 7) + 0.5)
    roots = roots - profile[days % 7]

    # Each row is one candidate age; each column is the transition to one day.
    is_after = np.arange(1, length) >= length - ages[:, None]
    is_observed = np.isfinite(target.values[1:])
    before = ~is_after & is_observed
    before_count = before.sum(axis=1).clip(1)

    def average_before(values: Floats) -> Floats:
        return (before * values).sum(axis=1) / before_count

    baseline = average_before(roots[1:])
    previous, current = roots[:-1] - baseline[:, None], roots[1:] - baseline[:, None]
    decay = average_before(previous * current) / (average_before(previous**2) + 1e-9)
    decay = (decay + 3 / before_count).clip(0, 0.97)
    innovations = (current - decay[:, None] * previous) * is_observed
    noise = average_before(innovations**2) + 0.005
    # Slow drift makes means of innovations vary more than independent ones would.
    drift = average_before(14 * uniform_filter1d(innovations * before, 14, axis=1) ** 2)
    long_run_noise = np.maximum(noise, drift)

    after_count = (is_after & is_observed).sum(axis=1).clip(1)
    shift = (is_after * innovations).sum(axis=1) / after_count
    variance = long_run_noise * (1 / after_count + 1 / before_count)
    prior_variance = (SHIFT_SIZE * baseline * (1 - decay)) ** 2
    log_odds = _compute_log_density(shift, variance + prior_variance)
    log_odds -= _compute_log_density(shift, variance)
    log_odds += np.log(DAILY_SHIFT_PROBABILITY * np.diff(ages, prepend=1))
    odds = np.exp(log_odds.clip(max=200))
    posterior = odds / (1 + odds.sum())

    best = int(posterior.argmax())
    is_rise = bool(shift[best] > 0)
    # The last days show whether the change has already ended.
    last_days = np.minimum(ages, 5)
    latest = innovations[:, ::-1].cumsum(axis=1)[np.arange(len(ages)), last_days - 1] / last_days
    ongoing = expit(4 + last_days * shift * (latest - shift / 2) / long_run_noise)
    weights = posterior * ongoing * ages / (ages + PASSING_DAYS) * ((shift > 0) == is_rise)
    weights *= np.interp(decay, AUTOCORRELATION_RANGE, [1, 0])
    # A recovery from a dip is not a shift, so the count must be clear of the baseline. Holidays
    # cause dips and rebounds that the networks expect, so near them it must be further.
    distances = np.sign(shift) * current[:, -2:].mean(axis=1)
    distances /= np.sqrt(average_before(current**2) + 1e-9)
    is_year_end = compute_year_end_effect(days[-1] + np.array([-7, 0, 7])).any()
    holiday_fractions = (is_after & is_holiday(country, days[1:])).sum(axis=1) / ages
    weights *= (distances - 2 * (is_year_end | (holiday_fractions > 0.08))).clip(0, 1)
    if is_year_end and not is_rise:
        return None
    if (probability := float(weights.sum())) < MIN_PROBABILITY:
        return None

    shrinkage = prior_variance / (prior_variance + variance)
    remaining = decay[:, None] ** np.arange(1, steps + 1)
    gain = (1 - remaining) / (1 - decay[:, None])
    means = baseline[:, None] + remaining * current[:, -1:] + gain * (shrinkage * shift)[:, None]
    variances = noise[:, None] * (1 - remaining**2) / (1 - decay[:, None] ** 2)
    variances += gain**2 * (shrinkage * variance)[:, None]
    mean = weights @ means / probability
    std = np.sqrt(weights @ (variances + (means - mean) ** 2) / probability)
    mean += profile[target.get_future_ordinals(steps) % 7]
    quantiles = (compute_normal_quantiles(mean, std).clip(0) ** 2 - 0.375).clip(0)
    return LevelShift(probability, is_rise, int(ages[best]), quantiles)


def mix_level_shift(quantiles: Floats, shift: LevelShift) -> Floats:
    """Return the quantiles of the mixture. They move only in the direction of the shift, so a
    forecast that already expects further growth is kept.
    """
    lasting = (np.maximum if shift.is_rise else np.minimum)(quantiles, shift.quantiles)
    samples = np.hstack([quantiles @ _TO_SAMPLES, lasting @ _TO_SAMPLES])
    masses = np.repeat([1 - shift.probability, shift.probability], len(_SAMPLE_SCORES))
    mixed = []
    for row in samples:
        order = np.argsort(row)
        levels = (np.cumsum(masses[order]) - masses[order] / 2) / masses.sum()
        mixed.append(np.interp(LEVELS, levels, row[order]))
    return np.array(mixed)


def _compute_log_density(value: Floats, variance: Floats) -> Floats:
    """Return Student's t log density, up to a constant."""
    tail = np.log1p(value**2 / variance / DEGREES_OF_FREEDOM)
    return -(np.log(variance) + (DEGREES_OF_FREEDOM + 1) * tail) / 2
