"""A series' models: their settings, state and diagnostics."""

from typing import Annotated

from fastapi import APIRouter, Path

from app.services.forecasting import model_settings
from app.web.dependencies import Planner
from app.web.schemas.models import Inspection, ModelChoice, ModelState
from app.web.views.lab_context import LabContextDependency
from app.web.views.models import MEMBER_NAMES, build_inspection, build_model_states

router = APIRouter(tags=["Models"])

ModelName = Annotated[str, Path(max_length=40, json_schema_extra={"enum": list(MEMBER_NAMES)})]


@router.get("/models")
def list_models(context: LabContextDependency) -> list[ModelState]:
    """Every model, whether it runs for this series, and how its last fit went."""
    return build_model_states(context)


@router.get("/models/{model}/inspection", name="inspect")
def inspect_model(model: ModelName, context: LabContextDependency) -> Inspection:
    """Coefficients and tests, each with a one-line reading. The model need not be switched on."""
    return build_inspection(context, model)


@router.put("/models/{model}", status_code=204)
def switch_on(
    model: ModelName, body: ModelChoice, context: LabContextDependency, principal: Planner
) -> None:
    """Run the model for this series with these settings, as a member of its ensemble."""
    model_settings.enable_model(
        context.db, context.settings, principal, context.key, model, body.settings
    )


@router.delete("/models/{model}", status_code=204)
def switch_off(model: ModelName, context: LabContextDependency, principal: Planner) -> None:
    """Switch an optional model off, or return one of the default line-up to its defaults."""
    model_settings.disable_model(context.db, principal, context.key, model)


@router.put("/targets", status_code=204)
def start_forecasting(context: LabContextDependency, principal: Planner) -> None:
    """Forecast a signal too, such as cases. It must never have been negative."""
    model_settings.enable_target(context.db, principal, context.key)


@router.delete("/targets", status_code=204)
def stop_forecasting(context: LabContextDependency, principal: Planner) -> None:
    """Make it only a signal again. Its past forecasts stay on record."""
    model_settings.disable_target(context.db, principal, context.key)
