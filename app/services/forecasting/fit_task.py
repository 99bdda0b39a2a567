"""A self-contained, picklable task that fits one series in any process."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load, save

from app.core.series_key import SeriesKey
from app.forecasting.engine import ModelSet, backtest_series, forecast_series
from app.forecasting.ensemble.validation import ValidationCache
from app.forecasting.forecast import Failure, Forecast
from app.forecasting.models.registry import ENSEMBLE, PATIENT_FOREST
from app.runtime.sandbox import ResourceLimits, SandboxTerminatedError, call_sandboxed
from app.timeseries.frequency import is_historical
from app.timeseries.snapshot import ForecastInputs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FitTask:
    inputs: ForecastInputs
    model_set: ModelSet
    today: date
    horizon: int
    validation_cache: bytes | None = None
    backtest_origins: tuple[date, ...] | None = None
    """None requests a live forecast from `today`."""
    skipped_models: Mapping[str, str] = field(default_factory=dict)
    """Maps each member to skip to the reason."""

    @property
    def key(self) -> SeriesKey:
        return self.inputs.target.key

    def compute_digest(self) -> str:
        """Return a hash that is equal for tasks that need no refit.

        It omits `peers`, so that one unit's count does not refit its siblings.
        """
        inputs = replace(self.inputs, peers=())
        latest_series = inputs.target.to_latest_series()
        has_ended = latest_series is not None and is_historical(
            latest_series.last_day, latest_series.step, self.today
        )
        if latest_series and has_ended:
            # Later signal values cannot change the forecast of a series that has ended.
            target, *related = (
                history.filter_until(latest_series.last_day, date.max)
                for history in (inputs.target, *inputs.related)
            )
            inputs = replace(inputs, target=target, related=tuple(related))
        return inputs.compute_digest(self.model_set, self.horizon, has_ended or self.today).hex()


class FitResult(NamedTuple):
    key: SeriesKey
    forecasts: list[Forecast]
    failures: list[Failure]
    validation_cache: bytes | None = None
    """The serialized validation cache, or None if it is unchanged."""
    terminated_models: tuple[str, ...] = ()
    """The models that were terminated or skipped."""


def run_fit_task(task: FitTask) -> FitResult:
    skipped_names = tuple(name for name in task.model_set.members if name in task.skipped_models)
    members = {
        name: model for name, model in task.model_set.members.items() if name not in skipped_names
    }
    # The engine adds the patient forest whenever the inputs have patient records.
    inputs = task.inputs if PATIENT_FOREST in members else replace(task.inputs, patients=None)
    model_set, validation_cache = (
        replace(task.model_set, members=members),
        load(task.validation_cache) if task.validation_cache else {},
    )
    if task.backtest_origins is not None:
        result = backtest_series(
            inputs, task.backtest_origins, model_set, task.horizon, validation_cache
        )
        return FitResult(
            task.key, result.forecasts, result.failures, terminated_models=skipped_names
        )

    result = forecast_series(inputs, task.today, model_set, task.horizon, validation_cache)
    return FitResult(
        task.key,
        result.forecasts,
        result.failures
        + [
            Failure(task.key, name, task.today, task.skipped_models[name]) for name in skipped_names
        ],
        None
        if result.validation_cache.keys() == validation_cache.keys()
        else _serialize_cache(result.validation_cache),
        skipped_names,
    )


def fit_sandboxed(limits: ResourceLimits, task: FitTask) -> FitResult:
    """Fit in a sandbox. On failure, run each member alone, then retry without those that fail."""
    result = _try_fit(limits, task)
    if isinstance(result, str):
        skipped_models = dict(task.skipped_models)
        for name, model in task.model_set.members.items():
            single_model_task = replace(
                task, model_set=replace(task.model_set, members={name: model})
            )
            if name not in skipped_models and isinstance(
                reason := _try_fit(limits, single_model_task), str
            ):
                skipped_models[name] = reason
        result = _try_fit(limits, replace(task, skipped_models=skipped_models))
    if isinstance(result, str):
        failure = Failure(task.key, ENSEMBLE, task.today, result)
        return FitResult(task.key, [], [failure], terminated_models=(ENSEMBLE,))
    return result


def _try_fit(limits: ResourceLimits, task: FitTask) -> FitResult | str:
    """Return the result, or an error message."""
    try:
        return call_sandboxed(limits, run_fit_task, task)
    except SandboxTerminatedError as error:
        return f"It {error}."
    except RuntimeError:
        log.exception("model raised an error", extra=task.key._asdict())
        return "It met an unexpected error, which is in the log."


def _serialize_cache(validation_cache: ValidationCache) -> bytes:
    # safetensors writes the raw buffer and ignores strides.
    return save({name: np.ascontiguousarray(array) for name, array in validation_cache.items()})
