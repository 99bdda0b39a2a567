"""The registry of models by public name. A model's module is imported on first use."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from app.core.errors import InputError

if TYPE_CHECKING:
    from app.forecasting.model import Model

ENSEMBLE, HOSPITAL, PATIENT_FOREST = "ensemble", "hospital", "patient-forest"
DEFAULT_MEMBERS = ("flat", "seasonal", "vecm", "pretrained", "hospital")
# Refitted nightly and published beside the ensemble, which gives them no weight.
COMPARISON_MODELS = ("forest",)
MODEL_CLASSES = {
    "flat": "flat:Flat",
    "seasonal": "seasonal:Seasonal",
    "vecm": "vecm:Vecm",
    "forest": "forest:Forest",
    "pretrained": "pretrained.model:Pretrained",
    "hospital": "hospital.model:Hospital",
    "patient-forest": "patient_forest.model:PatientForest",
    "ar": "ar:Ar",
    "arima": "arima:Arima",
    "var": "var:Var",
    "lstm": "recurrent.lstm:Lstm",
    "gru": "recurrent.gru:Gru",
    "consensus": "consensus:Consensus",
    "mobility-regression": "mobility_regression:MobilityRegression",
    "search-average": "search_average:SearchAverage",
}
OPTIONAL_MEMBERS = tuple(name for name in MODEL_CLASSES if name not in DEFAULT_MEMBERS)
MODEL_NAMES = (*DEFAULT_MEMBERS, *OPTIONAL_MEMBERS, ENSEMBLE)


def build_model(
    name: str, settings: Mapping[str, object] | None = None, weights_directory: Path | None = None
) -> Model:
    """Return the model registered as `name`, with `settings` validated.

    `weights_directory` replaces the shipped weights in models that run the pretrained network.
    """
    from app.forecasting.model import PretrainedWeightsMixin

    model = _instantiate_model(name, settings)
    if isinstance(model, PretrainedWeightsMixin):
        return model.bind_weights(weights_directory)
    return model


def _instantiate_model(name: str, settings: Mapping[str, object] | None) -> Model:
    from pydantic import TypeAdapter, ValidationError

    if name not in MODEL_CLASSES:
        raise InputError(f"There is no model {name!r}. Choose from {', '.join(MODEL_NAMES)}.")
    model_class = resolve_name(f"app.forecasting.models.{MODEL_CLASSES[name]}")
    if not settings:
        return model_class()
    field_names = [field.name for field in fields(model_class)]
    if unknown := sorted(set(settings) - set(field_names)):
        raise InputError(f"{name} has no setting {unknown[0]!r}. It has: {', '.join(field_names)}.")
    try:
        return TypeAdapter(model_class).validate_python(dict(settings))
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(
            f"{'.'.join([name, *map(str, first_error['loc'])])}: {first_error['msg']}"
        ) from None
