"""Backtests the default members on training sites, and fits the gate that combines them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from app.core.errors import ModelFitError
from app.core.series_key import SeriesKey
from app.forecasting.ensemble.gate import (
    GateInputs,
    build_gate_inputs,
    get_gate_layer_shapes,
    run_gate,
)
from app.forecasting.evaluation.scores import compute_wis
from app.forecasting.forecast import LEVELS
from app.forecasting.model import Model, predict_safely
from app.forecasting.models.hospital.model import PEERS
from app.forecasting.models.pretrained.layers import Array
from app.forecasting.preprocessing.cleaning import clean_snapshot
from app.timeseries.series import DAILY, WEEKLY, Floats, History
from app.timeseries.snapshot import ForecastInputs, Snapshot
from app.training.datasets import TrainingSite
from app.training.hospital_examples import ORIGIN_WEIGHT, TARGET_WEIGHTS
from app.training.sampling import simulate_noise_signal
from app.training.trainer import compute_level_loss, minimize_loss

ORIGINS_PER_SITE = 5
SCORED_STEPS = {DAILY: np.array([1, 2, 4, 6, 7, 9, 11, 14, 26]), WEEKLY: np.array([1, 2, 3, 4, 5])}
UPDATES, WEIGHT_DECAY, NETWORK_COUNT = 3000, 0.1, 2


class GateExamples(NamedTuple):
    """Counts are divided by the site's typical error, so that every site has the same weight."""

    inputs: GateInputs
    outcomes: Floats


def backtest_members(
    sites: Iterable[TrainingSite], members: Mapping[str, Model], rng: np.random.Generator
) -> GateExamples | None:
    """Return one example per origin and scored step, or None if no site has enough counts."""
    parts = []
    for site in sites:
        cases = [
            _backtest_origin(snapshot, outcomes, members)
            for snapshot, outcomes in _sample_origins(site, rng)
        ]
        if cases and len((joined := concatenate_examples(cases)).outcomes):
            (features, quantiles, availability), outcomes = joined
            errors = compute_wis(np.median(quantiles, axis=1), outcomes)
            scale = (errors.mean() + np.ptp(np.median(quantiles, axis=1), axis=1).mean() / 8) / 2
            scale = np.maximum(scale, 0.1)
            parts.append(
                GateExamples(
                    GateInputs(features, quantiles / scale, availability), outcomes / scale
                )
            )
    return concatenate_examples(parts) if parts else None


def concatenate_examples(parts: Sequence[GateExamples]) -> GateExamples:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, dtype=np.float32), *parts)


def fit_gate(examples: GateExamples, seed: int, updates: int = UPDATES) -> dict[str, Floats]:
    shapes = get_gate_layer_shapes(examples.inputs)
    return minimize_loss(_compute_gate_loss, shapes, examples, updates, seed, WEIGHT_DECAY, 256)


def score_gate(weights: Mapping[str, Floats], examples: GateExamples) -> dict[str, float]:
    """Return the WIS over that of the members' plain average, and the intervals' coverage."""
    quantiles = np.sort(run_gate(weights, examples.inputs)[0], axis=1).clip(0)
    availability, outcomes = examples.inputs.availability[..., None], examples.outcomes
    average = (availability * examples.inputs.quantiles).sum(axis=1) / availability.sum(axis=1)
    scores = {"wis": compute_wis(quantiles, outcomes).sum() / compute_wis(average, outcomes).sum()}
    for name, level in (("in80", 0.1), ("in95", 0.025)):
        low, high = quantiles[:, LEVELS.index(level)], quantiles[:, -1 - LEVELS.index(level)]
        scores[name] = np.mean((low <= outcomes) & (outcomes <= high))
    return {name: round(float(score), 3) for name, score in scores.items()}


def _compute_gate_loss(weights: Array, batch: GateExamples) -> Array:
    return compute_level_loss(run_gate(weights, batch.inputs, jnp)[0], batch.outcomes).mean() / 9


def _backtest_origin(
    snapshot: Snapshot, outcomes: Floats, members: Mapping[str, Model]
) -> GateExamples:
    rows, predictions = SCORED_STEPS[snapshot.target.step] - 1, {}
    for name, model in members.items():
        with suppress(ModelFitError):
            predictions[name] = predict_safely(model, snapshot, int(rows[-1]) + 1)
    rows = rows[np.isfinite(outcomes[rows])]
    inputs = build_gate_inputs(snapshot, predictions)
    return GateExamples(GateInputs(*(part[rows] for part in inputs)), outcomes[rows])


def _sample_origins(
    site: TrainingSite, rng: np.random.Generator
) -> Iterator[tuple[Snapshot, Floats]]:
    """Yield cleaned snapshots of one random measure, with the values that followed."""
    names = [name for name in site.measures if name in TARGET_WEIGHTS]
    if not names:
        return
    weights = np.array([TARGET_WEIGHTS[name] for name in names])
    name = names[rng.choice(len(names), p=weights / weights.sum())]
    measures = {
        other: values
        for other, values in site.measures.items()
        if other == name or (other != ORIGIN_WEIGHT and rng.random() < 0.7)
    }
    if rng.random() < 0.25:
        measures["noise"] = simulate_noise_signal(site, rng)
    days = site.start.toordinal() + site.step * np.arange(site.length)
    is_finite = np.isfinite(measures[name])
    candidates = np.flatnonzero(is_finite & (np.cumsum(is_finite) > 7))[:-4]
    for index in rng.permutation(candidates)[:ORIGINS_PER_SITE]:
        history_days = np.exp(rng.uniform(2.5, 5.5)) if rng.random() < 0.25 else np.inf
        histories = {}
        for measure, values in measures.items():
            mask = np.isfinite(values) & (days > days[index] - history_days)
            key = SeriesKey("", site.cohort, measure)
            histories[measure] = History(key, days[mask], days[mask], values[mask])
        peers = (histories.pop(PEERS),) if PEERS in histories else ()
        inputs = ForecastInputs(histories.pop(name), tuple(histories.values()), site.country)
        snapshot = replace(inputs, peers=peers).build_snapshot(date.fromordinal(int(days[index])))
        if snapshot and snapshot.target.step == site.step:
            cleaned = clean_snapshot(snapshot)[0]
            if cleaned.target.last_day == snapshot.origin:
                yield cleaned, np.r_[measures[name][index + 1 :], np.full(30, np.nan)]
