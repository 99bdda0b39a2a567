"""The in-sample fit from raw forecast inputs, as one call for a child process."""

from collections.abc import Mapping
from datetime import date
from typing import cast

from app.core.errors import ModelFitError
from app.forecasting.engine import build_current_snapshot
from app.forecasting.inspection.in_sample import InSampleFit, compute_in_sample_fit
from app.forecasting.models.registry import build_model
from app.forecasting.models.vecm import Vecm
from app.forecasting.preprocessing.cleaning import clean_snapshot
from app.timeseries.snapshot import ForecastInputs


def run_in_sample_task(
    inputs: ForecastInputs, day: date, vecm_settings: Mapping[str, object] | None
) -> InSampleFit | str:
    snapshot = build_current_snapshot(inputs, day)
    if snapshot is None:
        return "No count was known by then."
    try:
        return compute_in_sample_fit(
            clean_snapshot(snapshot)[0], cast(Vecm, build_model("vecm", vecm_settings))
        )
    except ModelFitError as error:
        return str(error)
