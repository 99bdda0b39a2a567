"""The signal lab's three pages: signals, models and derived series."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response
from pydantic import ValidationError

from app.charts import lab as figures
from app.core.errors import InputError
from app.core.series_key import HOSPITAL_COUNTS, SeriesKey
from app.forecasting.models.registry import build_model
from app.services.forecasting import model_settings, signal_lab
from app.services.forecasting.signal_access import SignalRedactor
from app.signals.analysis import DEFAULT_WINDOW
from app.signals.derived import Kind, Recipe
from app.store.forecasts.trend_alerts import list_trend_alerts
from app.store.observations.derived_series import list_derived_series
from app.web.dependencies import Config, Db, Planner, Today, Viewer
from app.web.fields import Name
from app.web.forms.schema_form import SubmittedForm, build_controls, parse_model_settings
from app.web.rendering import build_redirect, render_page
from app.web.schemas.lab import AnalysisWindow, NewDerived
from app.web.schemas.models import ModelChoice, ModelState
from app.web.views.lab_context import LabContext, LabContextDependency
from app.web.views.models import build_inspection, build_model_states
from app.web.views.series_selector import SelectedSeries, SeriesSelection

router = APIRouter(prefix="/lab")

REFIT_NOTICE = "The next refit, which starts by itself, takes this up."


@router.get("")
def render_signals_page(
    request: Request,
    selection: SelectedSeries,
    db: Db,
    settings: Config,
    principal: Viewer,
    today: Today,
    signal: Name | None = None,
    window: AnalysisWindow = DEFAULT_WINDOW,
) -> Response:
    if selection is None:
        return _render_empty_page(request)
    snapshot = LabContext(selection.series_record, db, settings, principal).load_snapshot()
    analysis, survey, profile = signal_lab.analyze_signals(snapshot, window, signal)
    return _render_lab_page(
        request,
        "signals",
        selection,
        study=analysis,
        window=window,
        survey=survey,
        profile=profile,
        trend_alerts=SignalRedactor(db, principal).filter_trend_alerts(
            list_trend_alerts(db, today, *selection.series_record.key)
        ),
    )


@router.get("/models")
def render_models_page(
    request: Request,
    selection: SelectedSeries,
    db: Db,
    settings: Config,
    principal: Viewer,
    model: Name | None = None,
) -> Response:
    if selection is None:
        return _render_empty_page(request)
    lab_context = LabContext(selection.series_record, db, settings, principal)
    if model is None:
        return _render_lab_page(
            request, "models", selection, states=build_model_states(lab_context)
        )
    state = _get_model_state(lab_context, model)
    return _render_lab_page(
        request,
        "model",
        selection,
        state=state,
        inspection=build_inspection(lab_context, model),
        controls=build_controls(state.settings_schema, state.settings),
        signals=[series.key.measure for series in lab_context.load_snapshot().related],
    )


@router.post("/models/{model}")
def save_model(
    request: Request,
    model: Name,
    form: SubmittedForm,
    lab_context: LabContextDependency,
    principal: Planner,
) -> Response:
    settings = parse_model_settings(_get_model_state(lab_context, model).settings_schema, form)
    body = ModelChoice(settings=settings)
    model_settings.enable_model(
        lab_context.db, lab_context.settings, principal, lab_context.key, model, body.settings
    )
    message = f"{model} is on for this series. {REFIT_NOTICE}"
    return build_redirect(request, "/lab/models", message, **lab_context.key._asdict(), model=model)


@router.post("/models/{model}/off")
def disable_model(
    request: Request, model: Name, lab_context: LabContextDependency, principal: Planner
) -> Response:
    model_settings.disable_model(lab_context.db, principal, lab_context.key, model)
    return build_redirect(
        request, "/lab/models", f"Saved. {REFIT_NOTICE}", **lab_context.key._asdict()
    )


@router.get("/derived")
def render_derived_page(request: Request, selection: SelectedSeries, db: Db) -> Response:
    if selection is None:
        return _render_empty_page(request)
    key = selection.series_record.key
    recipes = {derived.key: derived.recipe for derived in list_derived_series(db)}
    cohort_series = [
        series_record
        for series_record in selection.siblings
        if series_record.key.cohort == key.cohort
    ]
    return _render_lab_page(
        request,
        "derived",
        selection,
        cohort_series=cohort_series,
        recipes=recipes,
        counts=HOSPITAL_COUNTS,
    )


@router.post("/derived")
def add_derived(
    request: Request,
    lab_context: LabContextDependency,
    principal: Planner,
    name: Annotated[Name, Form()],
    kind: Annotated[Kind, Form()],
    sources: Annotated[list[Name] | None, Form()] = None,
    population: Annotated[int | None, Form()] = None,
    days: Annotated[int, Form()] = Recipe.model_fields["days"].default,
    serial_interval: Annotated[float, Form()] = Recipe.model_fields["serial_interval"].default,
) -> Response:
    if not sources:
        raise InputError("Choose the series to work it out from.")
    key = lab_context.key
    measure = re.sub(r"[\s-]+", "_", name.strip().lower())
    recipe = {"kind": kind, "sources": sources, "population": population, "days": days}
    try:
        body = NewDerived.model_validate(
            key._asdict()
            | {"measure": measure, "recipe": recipe | {"serial_interval": serial_interval}}
        )
    except ValidationError as error:
        first_error = error.errors()[0]
        if first_error["loc"] == ("measure",):
            raise InputError("Name it with letters a to z and digits, a letter first.") from None
        raise InputError(first_error["msg"].removeprefix("Value error, ")) from None
    derived_key = SeriesKey(body.site, body.cohort, body.measure)
    signal_lab.add_derived_series(
        lab_context.db, lab_context.settings, principal, derived_key, body.recipe
    )
    return build_redirect(
        request, "/lab/derived", f"{measure} is added as a signal.", **key._asdict()
    )


@router.post("/derived/remove")
def remove_derived(
    request: Request, lab_context: LabContextDependency, principal: Planner
) -> Response:
    signal_lab.delete_derived_series(lab_context.db, principal, lab_context.key)
    return _redirect_to_derived(request, lab_context, "Removed.")


@router.post("/targets")
def change_target(
    request: Request,
    lab_context: LabContextDependency,
    principal: Planner,
    on: Annotated[bool, Form()],
) -> Response:
    update_target = model_settings.enable_target if on else model_settings.disable_target
    update_target(lab_context.db, principal, lab_context.key)
    return _redirect_to_derived(request, lab_context, f"Saved. {REFIT_NOTICE}")


def _get_model_state(lab_context: LabContext, model: str) -> ModelState:
    build_model(model)
    return next(state for state in build_model_states(lab_context) if state.model == model)


def _render_lab_page(
    request: Request, name: str, selection: SeriesSelection, **context: Any
) -> Response:
    key = selection.series_record.key
    return render_page(
        request, f"lab/{name}.html", choice=selection, key=key, figures=figures, **context
    )


def _redirect_to_derived(request: Request, lab_context: LabContext, message: str) -> Response:
    site, cohort, _ = lab_context.key
    return build_redirect(request, "/lab/derived", message, site=site, cohort=cohort)


def _render_empty_page(request: Request) -> Response:
    return render_page(request, "no_series.html", title="Signal lab")
