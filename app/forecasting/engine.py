"""Runs the models on one series, for the nightly refit, `forecast` and `backtest`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np

from app.core.errors import ModelFitError
from app.core.series_key import DEFAULT_HORIZON_DAYS
from app.forecasting.ensemble.combination import combine_predictions, needs_validation
from app.forecasting.ensemble.validation import RollingValidator, ValidationCache
from app.forecasting.forecast import Failure, Forecast
from app.forecasting.model import Model, Prediction, predict_safely
from app.forecasting.models.registry import (
    COMPARISON_MODELS,
    DEFAULT_MEMBERS,
    ENSEMBLE,
    HOSPITAL,
    PATIENT_FOREST,
    build_model,
)
from app.forecasting.preprocessing.cleaning import clean_snapshot
from app.timeseries.frequency import is_historical
from app.timeseries.series import DAILY
from app.timeseries.snapshot import ForecastInputs, Snapshot


@dataclass(frozen=True)
class ModelSet:
    """The members to run, by name, and whether to combine them."""

    members: Mapping[str, Model]
    ensemble: bool = True
    weights_directory: Path | None = field(default=None, repr=False)
    """For members added at run time. None selects the shipped weights."""

    @classmethod
    def from_names(
        cls,
        names: Iterable[str] = (ENSEMBLE,),
        settings: Mapping[str, Mapping[str, object]] | None = None,
        weights_directory: Path | None = None,
    ) -> ModelSet:
        """Build the models in `names`. "ensemble" adds the default members and combines them."""
        names = list(names)
        members = [*(DEFAULT_MEMBERS if ENSEMBLE in names else ()), *names]
        model_settings = settings or {}
        models = {
            name: build_model(name, model_settings.get(name), weights_directory)
            for name in members
            if name != ENSEMBLE
        }
        return cls(models, ENSEMBLE in names, weights_directory)


@dataclass(frozen=True)
class ForecastResult:
    forecasts: list[Forecast] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    validation_cache: ValidationCache = field(default_factory=dict)
    """Validation forecasts that the next call for this series can reuse."""


def build_current_snapshot(inputs: ForecastInputs, today: date) -> Snapshot | None:
    """The view from `today`, or from the series' last day if that is long past."""
    snapshot = inputs.build_snapshot(today)
    if snapshot and is_historical(snapshot.target.last_day, snapshot.target.step, today):
        return inputs.build_snapshot(snapshot.target.last_day, known_by=today)
    return snapshot


def forecast_series(
    inputs: ForecastInputs,
    today: date,
    model_set: ModelSet,
    horizon: int = DEFAULT_HORIZON_DAYS,
    validation_cache: ValidationCache | None = None,
) -> ForecastResult:
    """Every model's forecast from the current snapshot."""
    snapshot = build_current_snapshot(inputs, today)
    return _run_models(inputs, [snapshot] if snapshot else [], model_set, horizon, validation_cache)


def backtest_series(
    inputs: ForecastInputs,
    origins: Iterable[date],
    model_set: ModelSet,
    horizon: int = DEFAULT_HORIZON_DAYS,
    validation_cache: ValidationCache | None = None,
) -> ForecastResult:
    """The forecasts that would have been issued on each of these days."""
    snapshots = (
        snapshot
        for origin in origins
        if (snapshot := inputs.build_snapshot(origin))
        and not is_historical(snapshot.target.last_day, snapshot.target.step, origin)
    )
    return _run_models(inputs, snapshots, model_set, horizon, validation_cache)


def _run_models(
    inputs: ForecastInputs,
    snapshots: Iterable[Snapshot],
    model_set: ModelSet,
    horizon: int,
    validation_cache: ValidationCache | None,
) -> ForecastResult:
    members = dict(model_set.members)
    if model_set.ensemble and inputs.patients is not None:
        patient_forest = build_model(PATIENT_FOREST, weights_directory=model_set.weights_directory)
        members.setdefault(PATIENT_FOREST, patient_forest)
    validator = RollingValidator(_drop_comparison_models(members), validation_cache)
    result = ForecastResult(validation_cache=validator.used_entries)
    for snapshot in snapshots:
        cleaned, notes = clean_snapshot(snapshot)
        target, origin = cleaned.target, snapshot.origin
        steps = ((origin - target.last_day).days + max(horizon, target.step)) // target.step
        predictions: dict[str, Prediction] = {}
        for name, model in members.items():
            if model_set.ensemble and name == HOSPITAL and target.step != DAILY:
                continue
            try:
                predictions[name] = predict_safely(model, cleaned, steps)
            except ModelFitError as error:
                result.failures.append(Failure(target.key, name, origin, str(error)))
        if model_set.ensemble and (candidates := _drop_comparison_models(predictions)):
            is_validated = needs_validation(target, candidates)
            folds = validator.build_folds(snapshot, cleaned) if is_validated else []
            predictions[ENSEMBLE] = combine_predictions(
                cleaned, candidates, folds, model_set.weights_directory
            )
        result.forecasts.extend(
            Forecast(
                target.key,
                name,
                origin,
                target.last_day,
                cleaned.last_count,
                target.step,
                np.maximum.accumulate(prediction.quantiles, axis=1),
                prediction.inputs,
                notes + prediction.notes,
                prediction.weights,
                prediction.parts,
            )
            for name, prediction in predictions.items()
        )
    return result


def _drop_comparison_models[Value](by_name: Mapping[str, Value]) -> dict[str, Value]:
    return {name: value for name, value in by_name.items() if name not in COMPARISON_MODELS}
