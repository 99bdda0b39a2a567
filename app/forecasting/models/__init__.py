"""The models by name. Each lives in the module of its name and loads only when asked for."""

from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from typing import TYPE_CHECKING

from app.errors import InputError

if TYPE_CHECKING:
    from app.forecasting.model import Model

ENSEMBLE, PATIENT_FOREST = "ensemble", "patient-forest"
DEFAULT_MEMBERS = ("flat", "seasonal", "vecm", "forest", "pretrained")
OPTIONAL_MEMBERS = (
    PATIENT_FOREST,
    "ar",
    "arima",
    "var",
    "lstm",
    "gru",
    "consensus",
    "mobility-regression",
    "search-average",
)
MODEL_NAMES = (*DEFAULT_MEMBERS, *OPTIONAL_MEMBERS, ENSEMBLE)


def build_model(name: str, settings: Mapping[str, object] | None = None) -> Model:
    """The member `name` ("search-average" is `search_average.SearchAverage`) with its settings."""
    from pydantic import TypeAdapter, ValidationError

    if name not in (*DEFAULT_MEMBERS, *OPTIONAL_MEMBERS):
        raise InputError(f"There is no model {name!r}. Choose from {', '.join(MODEL_NAMES)}.")
    module = import_module(f"{__name__}.{name.replace('-', '_')}")
    model_class = getattr(module, name.title().replace("-", ""))
    if not settings:
        return model_class()
    known = [field.name for field in fields(model_class)]
    if unknown := sorted(set(settings) - set(known)):
        raise InputError(f"{name} has no setting {unknown[0]!r}. It has: {', '.join(known)}.")
    try:
        return TypeAdapter(model_class).validate_python(dict(settings))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{'.'.join([name, *map(str, first['loc'])])}: {first['msg']}") from None
