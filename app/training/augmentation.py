"""Augments real sites, since the network would overfit a few pandemic waves."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from app.core.series_key import FORECAST_MEASURES, LEVEL_MEASURES
from app.simulation.demand import simulate_drift
from app.timeseries.series import WEEKLY, Floats, interpolate_gaps
from app.training.datasets import TrainingSite


def sample_augmented_site(
    sites: Sequence[TrainingSite], epidemic: bool, rng: np.random.Generator
) -> TrainingSite:
    """Return one of `sites`, randomly merged with others, time-warped or thinned."""
    site = sites[int(rng.integers(len(sites)))]
    if rng.random() < 0.25:
        others = rng.choice(len(sites), rng.integers(1, 6))
        site = _merge_sites(site, [sites[index] for index in others])
    if epidemic and rng.random() < 0.6:
        site = _warp_time(site, np.exp(rng.uniform(-0.35, 0.35)), rng.uniform(0.6, 1.2))
    if rng.random() < 0.35:
        site = thin_counts(site, np.exp(rng.uniform(-3, -0.5)), rng)
    if not epidemic and rng.random() < 0.5:
        site = add_reporting_noise(site, rng)
    if epidemic and rng.random() < 0.7:
        # When in the year a pandemic wave came is chance, and must not be learned.
        site = replace(
            site, start=site.start - timedelta(weeks=int(rng.integers(52))), country=None
        )
    return site


def add_reporting_noise(site: TrainingSite, rng: np.random.Generator) -> TrainingSite:
    """Add reporting artifacts: level drift, step changes and under-reported days."""
    length, days = site.length, site.length * site.step
    level = simulate_drift(rng, length, np.exp(rng.uniform(-4.5, -2)), 400 / site.step)
    for start in rng.integers(length, size=rng.poisson(days / 700)):
        level[start:] += rng.normal(0, 0.07)
    for start in rng.integers(length, size=rng.poisson(days / 400)):
        level[start : start + rng.geometric(0.3)] -= rng.exponential(0.06)
    measures = {
        name: (values * np.exp(level)).round() if name in FORECAST_MEASURES else values
        for name, values in site.measures.items()
    }
    return replace(site, measures=measures)


def resample_weekly(site: TrainingSite, rng: np.random.Generator) -> TrainingSite:
    """Flows summed and levels averaged over weeks that end on a random weekday."""
    if site.step == WEEKLY:
        return site
    skip = int(rng.integers(7))
    end = skip + (site.length - skip) // 7 * 7
    measures = {}
    for name, values in site.measures.items():
        weeks = values[skip:end].reshape(-1, 7)
        known = np.isfinite(weeks).sum(axis=1)
        mean = np.where(known >= 5, np.nansum(weeks, axis=1) / known.clip(1), np.nan)
        total = mean if name in LEVEL_MEASURES else 7 * mean
        measures[name] = total.round() if name in FORECAST_MEASURES else total
    return TrainingSite(site.start + timedelta(days=skip + 6), WEEKLY, site.country, measures)


def _merge_sites(site: TrainingSite, others: Sequence[TrainingSite]) -> TrainingSite:
    compatible_sites = [other for other in others if other.measures.keys() >= site.measures.keys()]
    measures = {
        name: values + sum(other.measures[name] for other in compatible_sites)
        for name, values in site.measures.items()
    }
    return replace(site, measures=measures)


def _warp_time(site: TrainingSite, speed: float, power: float) -> TrainingSite:
    """Rescale the trend in time by `speed` and in log amplitude by `power`, keeping residuals."""
    steps = np.arange(min(site.length, int(site.length / speed)))
    # Whole weeks, so that each day borrows the noise of the same weekday at a like stage.
    week = 7 // site.step
    noise_indices = (
        steps + week * np.round(steps // 28 * 28 * (speed - 1) / week).astype(int)
    ).clip(0, site.length - 1)
    measures = {}
    for name, values in site.measures.items():
        logs = np.log1p(interpolate_gaps(values))
        trend = gaussian_filter1d(logs, 5 / site.step, mode="nearest")
        middle = np.quantile(trend, 0.7)
        new_trend = middle + power * (
            np.interp(steps * speed, np.arange(site.length), trend) - middle
        )
        warped = np.expm1(new_trend + (logs - trend)[noise_indices]).clip(0).round()
        measures[name] = np.where(np.isfinite(values[noise_indices]), warped, np.nan)
    return replace(site, measures=measures, country=None)


def thin_counts(site: TrainingSite, fraction: float, rng: np.random.Generator) -> TrainingSite:
    """Keep a random `fraction` of the patients, with the matching sampling noise."""
    autocorrelation = rng.uniform(0.8, 0.92) ** site.step

    def thin_measure(name: str, values: Floats) -> Floats:
        if name not in LEVEL_MEASURES:
            drawn = rng.binomial(np.nan_to_num(values).astype(int), fraction)
            return np.where(np.isfinite(values), drawn, np.nan)
        noise = lfilter(
            [np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], rng.normal(size=len(values))
        )
        return (
            (fraction * values + noise * np.sqrt(fraction * (1 - fraction) * values))
            .clip(0)
            .round()
        )

    measures = {name: thin_measure(name, values) for name, values in site.measures.items()}
    return replace(site, measures=measures)
