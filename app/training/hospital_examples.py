"""Training examples for the hospital network, from real all-cause counts and simulated units."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from app.core.series_key import FORECAST_MEASURES, LEVEL_MEASURES
from app.forecasting.models.hospital.calendar import build_calendar
from app.forecasting.models.hospital.features import (
    MAX_STEPS,
    RECENT_DAYS,
    TARGET_DAYS,
    HospitalFeatures,
    HospitalWindows,
    extract_hospital_features,
)
from app.forecasting.models.hospital.model import PEERS, get_covariate_names
from app.simulation.ward_batch import simulate_ward_batch
from app.timeseries.series import DAILY, Floats
from app.training.augmentation import add_reporting_noise, thin_counts
from app.training.config import TrainingConfig
from app.training.datasets import Dataset, TrainingSite

SIMULATED_DAYS, SIMULATED_BATCH_SIZE = 640, 150
COUNTRIES = ("US", "GB-ENG", "DE", "ES", "IL", "AU", "CA-QC", "FR")
TARGET_WEIGHTS = {"census": 6.0, "icu": 6.0, "admissions": 0.8, "discharges": 0.4}
# Each example is scored at one random horizon from each of these ranges of days.
_HORIZON_EDGES = np.array([1, 2, 4, 6, 9, 12, 15, 25, MAX_STEPS + 1])
# A key of `TrainingSite.measures` that scales each day's probability of being an origin.
ORIGIN_WEIGHT = "origin_weight"


class HospitalExamples(NamedTuple):
    features: HospitalFeatures
    outcomes: Floats
    """(rows, steps) in the network's units; NaN where unknown."""


def build_hospital_examples(
    datasets: Sequence[tuple[Dataset, list[TrainingSite]]],
    config: TrainingConfig,
    rng: np.random.Generator,
) -> HospitalExamples:
    def generate_sites() -> Iterator[TrainingSite]:
        weights = np.array([dataset.weight for dataset, _ in datasets])
        for index in rng.choice(len(datasets), config.real_sites, p=weights / weights.sum()):
            sites = datasets[int(index)][1]
            yield _augment_site(sites[rng.integers(len(sites))], rng)
        yield from simulate_hospital_sites(config.simulated_units, rng)

    count = config.examples_per_site
    samples = (sample for site in generate_sites() if (sample := _sample_windows(site, count, rng)))
    parts = []
    for batch in batched(samples, 10, strict=False):
        *columns, future = map(np.concatenate, zip(*batch, strict=True))
        features, scale = extract_hospital_features(HospitalWindows(*columns))
        outcomes = ((future - scale.centre) / scale.spread).clip(-15, 15)
        parts.append([part.astype(np.float16) for part in (*features, outcomes)])
    *inputs, outcomes = map(np.concatenate, zip(*parts, strict=True))
    return HospitalExamples(HospitalFeatures(*inputs), outcomes)


def simulate_hospital_sites(count: int, rng: np.random.Generator) -> Iterator[TrainingSite]:
    for indices in batched(range(count), SIMULATED_BATCH_SIZE, strict=False):
        start = date(2012, 1, 1) + timedelta(int(rng.integers(3650)))
        country = COUNTRIES[rng.integers(len(COUNTRIES))]
        days = start.toordinal() + np.arange(SIMULATED_DAYS)
        batch = simulate_ward_batch(rng, len(indices), days, country)
        for census, admissions, discharges, peers, days_since_change in zip(*batch, strict=True):
            measures = {"census": census, "admissions": admissions, "discharges": discharges}
            measures |= {PEERS: peers, ORIGIN_WEIGHT: 1.0 + 2 * (days_since_change < 35)}
            yield TrainingSite(start, DAILY, country, measures)


def _augment_site(site: TrainingSite, rng: np.random.Generator) -> TrainingSite:
    if np.nanmean(next(iter(site.measures.values()))) > 1500 or rng.random() < 0.12:
        counts = {name: site.measures[name] for name in site.measures if name in FORECAST_MEASURES}
        thinned = thin_counts(replace(site, measures=counts), np.exp(rng.uniform(-3.5, 0)), rng)
        site = replace(site, measures={**site.measures, **thinned.measures})
    if rng.random() < 0.1:
        site = add_reporting_noise(site, rng)
    # A morning census is dated one day later than the same count taken at midnight.
    return replace(site, start=site.start - timedelta(int(rng.random() < 0.1)))


def _sample_windows(
    site: TrainingSite, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, ...] | None:
    """Return the fields of `HospitalWindows` and the outcomes, for one random measure of `site`."""
    names = [name for name in site.measures if name in TARGET_WEIGHTS]
    weights = np.array([TARGET_WEIGHTS[name] for name in names])
    name = names[rng.choice(len(names), p=weights / weights.sum())]
    is_finite = np.isfinite(site.measures[name])
    origin_weights = (
        is_finite * (np.cumsum(is_finite) >= 7) * site.measures.get(ORIGIN_WEIGHT, np.ones(1))
    )
    origin_weights[-3:] = 0
    if not origin_weights.any():
        return None
    origins = rng.choice(site.length, count, p=origin_weights / origin_weights.sum())
    missing = np.full(site.length, np.nan)
    table = np.full((5, TARGET_DAYS - 1 + site.length + MAX_STEPS), np.nan, np.float32)
    table[:, TARGET_DAYS - 1 : -MAX_STEPS] = [
        site.measures.get(measure, missing) for measure in (name, *get_covariate_names(name))
    ]
    history = sliding_window_view(table[0], TARGET_DAYS)[origins]
    covariates = sliding_window_view(table[1:], RECENT_DAYS, axis=1).transpose(1, 0, 2)[
        origins + TARGET_DAYS - RECENT_DAYS
    ]
    horizons = rng.integers(_HORIZON_EDGES[:-1], _HORIZON_EDGES[1:], (count, 8))
    future = table[0, origins[:, None] + TARGET_DAYS - 1 + horizons]
    # Sample paths are rounded to whole patients, so the network learns the unrounded distribution.
    future += rng.uniform(-0.5, 0.5, future.shape)

    history_days = np.where(rng.random(count) < 0.3, np.exp(rng.uniform(2, 5.5, count)), np.inf)
    age = np.arange(TARGET_DAYS)[::-1]
    history[age >= history_days[:, None]] = np.nan
    if rng.random() < 0.06:
        history[:, :-1][rng.random((count, TARGET_DAYS - 1)) < 0.2] = np.nan
    delays = (rng.random((count, 4, 1)) < 0.15) * rng.integers(1, 5, (count, 4, 1))
    is_dropped = rng.random((count, 4, 1)) < [[0.25], [0.35], [0.35], [0.65]]
    is_dropped[:, :2] |= rng.random((count, 1, 1)) < 0.4
    age = age[-RECENT_DAYS:]
    covariates[is_dropped | (age < delays) | (age >= history_days[:, None, None])] = np.nan

    days = site.start.toordinal() + np.arange(1 - TARGET_DAYS, site.length + MAX_STEPS + 1)
    country = site.country if site.country == "IL" or rng.random() < 0.85 else None
    calendar = sliding_window_view(
        build_calendar(country, days), TARGET_DAYS + MAX_STEPS + 1, axis=1
    ).transpose(1, 0, 2)[origins]
    return history, np.full(count, name in LEVEL_MEASURES), covariates, calendar, horizons, future
