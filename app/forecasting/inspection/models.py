"""Dispatches inspection by model type."""

from app.forecasting.inspection.searches import build_search_sections
from app.forecasting.inspection.section import Section
from app.forecasting.inspection.systems import build_var_sections, build_vecm_sections
from app.forecasting.model import Model
from app.forecasting.models.search_average import SearchAverage
from app.forecasting.models.var import Var
from app.forecasting.models.vecm import Vecm
from app.timeseries.snapshot import Snapshot

INSPECTABLE_MODELS = ("vecm", "var", "search-average")


def inspect_model(model: Model, snapshot: Snapshot) -> list[Section]:
    """Empty for a model that has no coefficients to show. Raises `ModelFitError` as the model
    would.
    """
    match model:
        case Vecm():
            return build_vecm_sections(model.fit(snapshot))
        case Var():
            return build_var_sections(model.fit(snapshot))
        case SearchAverage():
            return build_search_sections(model, snapshot)
    return []
