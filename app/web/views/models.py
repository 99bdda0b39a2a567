"""The state and diagnostics of a series' models, for the lab pages and the API."""

from inspect import getdoc

from pydantic import TypeAdapter

from app.core.errors import ModelFitError
from app.core.series_key import LEVEL_MEASURES, get_lineage
from app.forecasting.inspection.models import inspect_model
from app.forecasting.models.registry import (
    COMPARISON_MODELS,
    DEFAULT_MEMBERS,
    ENSEMBLE,
    OPTIONAL_MEMBERS,
    PATIENT_FOREST,
    build_model,
)
from app.forecasting.preprocessing.cleaning import clean_snapshot
from app.services.forecasting.signal_access import SignalRedactor
from app.store.forecasts.forecasts import read_latest_failures, read_latest_forecasts
from app.store.forecasts.model_settings import read_model_settings
from app.store.patients.records import get_stay_cohorts
from app.web.schemas.models import Inspection, LastFit, ModelState
from app.web.views.lab_context import LabContext

MEMBER_NAMES = (*DEFAULT_MEMBERS, *OPTIONAL_MEMBERS)


def build_model_states(context: LabContext) -> list[ModelState]:
    model_settings, fits = _read_settings(context), _read_last_fits(context)
    hidden_signals = SignalRedactor(context.db, context.principal).get_hidden_signals(
        context.key.site
    )
    states = []
    for name in MEMBER_NAMES:
        model_class, fit = type(build_model(name)), fits.get(name)
        always_on = name in (*DEFAULT_MEMBERS, *COMPARISON_MODELS) or (
            name == PATIENT_FOREST and _has_stays(context)
        )
        state = ModelState(
            model=name,
            description=(getdoc(model_class) or "").partition("\n\n")[0],
            always_on=always_on,
            on=always_on or name in model_settings,
            settings=_omit_signals(model_settings.get(name, {}), hidden_signals),
            settings_schema=TypeAdapter(model_class).json_schema().get("properties", {}),
            last_fit=fit,
        )
        states.append(state)
    return states


def build_inspection(context: LabContext, model: str) -> Inspection:
    hidden_signals = SignalRedactor(context.db, context.principal).get_hidden_signals(
        context.key.site
    )
    settings = _omit_signals(_read_settings(context).get(model, {}), hidden_signals)
    model_instance = build_model(model, settings)
    try:
        return Inspection(
            sections=inspect_model(model_instance, clean_snapshot(context.load_snapshot())[0])
        )
    except ModelFitError as error:
        return Inspection(sections=[], failure=str(error))


def _omit_signals(settings: dict[str, object], names: set[str]) -> dict[str, object]:
    """Return `settings` without `names` among its `signals` and `transforms`."""
    visible = dict(settings)
    if isinstance(signals := settings.get("signals"), list):
        visible["signals"] = [name for name in signals if name not in names]
    if isinstance(transforms := settings.get("transforms"), dict):
        visible["transforms"] = {name: transforms[name] for name in transforms if name not in names}
    return visible


def _has_stays(context: LabContext) -> bool:
    """Return whether patient records exist, which enables the patient forest automatically."""
    site, cohort, measure = context.series_record.key
    cohorts = get_stay_cohorts(context.db)
    return measure in LEVEL_MEASURES and any(
        cohort in cohorts.get(path, ()) for path in get_lineage(site)
    )


def _read_settings(context: LabContext) -> dict[str, dict[str, object]]:
    return read_model_settings(context.db, [context.series_record.id])[context.series_record.id]


def _read_last_fits(context: LabContext) -> dict[str, LastFit]:
    key, redactor = context.key, SignalRedactor(context.db, context.principal)
    forecasts = {
        stored.forecast.model: redactor.redact_forecast(stored.forecast)
        for stored in read_latest_forecasts(context.db, *key, None)
    }
    weights = dict(forecasts[ENSEMBLE].weights) if ENSEMBLE in forecasts else {}
    failed_fits = {
        failure.model: LastFit(origin=failure.origin, failure=failure.reason)
        for failure in map(redactor.redact_failure, read_latest_failures(context.db, key))
    }
    return failed_fits | {
        name: LastFit(
            origin=forecast.origin,
            share=weights.get(name),
            inputs=list(forecast.inputs),
            notes=list(forecast.notes),
            members=dict(forecast.weights),
        )
        for name, forecast in forecasts.items()
    }
