"""Build fit tasks from stored series."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from sqlalchemy import Connection

from app.forecasting.engine import ModelSet
from app.forecasting.models.registry import COMPARISON_MODELS, ENSEMBLE, PATIENT_FOREST
from app.services.forecasting.fit_task import FitTask
from app.services.forecasting.inputs import load_forecast_inputs
from app.settings import Settings
from app.settings.weights import read_weights_directory
from app.store.forecasts.model_settings import read_model_settings
from app.store.forecasts.validation_cache import read_validation_caches
from app.store.observations.series import SeriesRecord
from app.store.sites.sites import read_sites
from app.timeseries.frequency import MAX_DAYS_LATE
from app.timeseries.series import DAILY

# A closed unit stays in its aggregate until late sibling units have reported its patients.
_CLOSURE_GRACE_PERIOD = timedelta(MAX_DAYS_LATE[DAILY])
PREVIEW_MEMBERS = ("flat", "seasonal", "pretrained", "hospital")


def select_target_series(
    connection: Connection, settings: Settings, candidates: Iterable[SeriesRecord]
) -> list[SeriesRecord]:
    """Return the `candidates` that are targets, have observations and are at open sites."""
    closed_sites = {
        path
        for path, site in read_sites(connection).items()
        if site.closed_on and site.closed_on < site.get_today(settings) - _CLOSURE_GRACE_PERIOD
    }
    return [
        series_record
        for series_record in candidates
        if has_counts(series_record) and series_record.key.site not in closed_sites
    ]


def has_counts(series_record: SeriesRecord) -> bool:
    return (
        series_record.is_target and not series_record.is_sum and series_record.last_day is not None
    )


def load_tasks(
    connection: Connection, settings: Settings, batch: Sequence[SeriesRecord], preview: bool = False
) -> list[FitTask]:
    sites = read_sites(connection)
    inputs_by_key = load_forecast_inputs(
        connection,
        settings,
        [series_record.key for series_record in batch],
        include_patients=not preview,
    )
    validation_caches = read_validation_caches(
        connection, [series_record.id for series_record in batch]
    )
    model_settings = read_model_settings(connection, [series_record.id for series_record in batch])
    tasks = []
    for series_record in batch:
        inputs, today = (
            inputs_by_key[series_record.key],
            sites[series_record.key.site].get_today(settings),
        )
        default_models = [ENSEMBLE] if inputs.patients is None else [ENSEMBLE, PATIENT_FOREST]
        model_set = ModelSet.from_names(
            [*default_models, *COMPARISON_MODELS, *model_settings[series_record.id]],
            model_settings[series_record.id],
            read_weights_directory(),
        )
        if preview:
            model_set = ModelSet(
                {
                    name: model
                    for name, model in model_set.members.items()
                    if name in PREVIEW_MEMBERS
                }
            )
        tasks.append(
            FitTask(
                inputs, model_set, today, settings.horizon, validation_caches.get(series_record.id)
            )
        )
    return tasks
