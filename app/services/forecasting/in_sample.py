"""Compute an in-sample fit in a sandbox, outside the web process."""

from dataclasses import replace
from datetime import date
from threading import Lock

from sqlalchemy import Connection

from app.forecasting.inspection.in_sample import InSampleFit
from app.forecasting.inspection.in_sample_task import run_in_sample_task
from app.runtime.sandbox import ResourceLimits, SandboxTerminatedError, call_sandboxed
from app.services.forecasting.inputs import load_forecast_inputs
from app.settings import Settings
from app.store.forecasts.model_settings import read_model_settings
from app.store.observations.series import SeriesRecord

_TIMEOUT_SECONDS = 30
# Serializes requests, so that they share one child process.
_fit_lock = Lock()


def compute_in_sample_fit(
    connection: Connection, settings: Settings, series_record: SeriesRecord, day: date
) -> InSampleFit | str:
    """Return the fit to the data known on `day`, or an error message."""
    inputs = load_forecast_inputs(connection, settings, [series_record.key]).get(series_record.key)
    if inputs is None:
        return "A total is the sum of its parts' forecasts, so no model is fitted to it."
    vecm_settings = read_model_settings(connection, [series_record.id])[series_record.id].get(
        "vecm"
    )
    limits = ResourceLimits(_TIMEOUT_SECONDS, settings.fit_megabytes)
    try:
        with _fit_lock:
            count_inputs = replace(inputs, patients=None)
            return call_sandboxed(limits, run_in_sample_task, count_inputs, day, vecm_settings)
    except SandboxTerminatedError as error:
        return f"The model {error}."
