"""How closely a fitted model follows the days it was fitted on, as in Turk et al.'s figure 4."""

from datetime import date
from typing import NamedTuple

import numpy as np

from app.core.errors import ModelFitError
from app.forecasting.forecast import NORMAL_SCORES
from app.forecasting.models.multivariate import build_system
from app.forecasting.models.vecm import Vecm
from app.stats.var import fit_autoregression
from app.timeseries.series import Floats
from app.timeseries.snapshot import Snapshot


class InSampleFit(NamedTuple):
    """What the model expects of each day given the days before, with a 95% band, as counts."""

    model: str
    days: list[date]
    low: Floats
    middle: Floats
    high: Floats


def compute_in_sample_fit(snapshot: Snapshot, vecm: Vecm) -> InSampleFit:
    """The VECM's, or an autoregression's where it cannot fit. Raises `ModelFitError` if neither
    can.
    """
    try:
        fitted = vecm.fit(snapshot)
        name, system, model = "vecm", fitted.system, fitted.model.in_levels
    except ModelFitError:
        name, system = "ar", build_system(snapshot.target.tail(vecm.window), ())
        model = fit_autoregression(system.levels, system.terms, system.choose_lags(None))
    errors = model.residuals[:, -1]
    expected = (system.levels[:, -1] + system.seasonal)[-len(errors) :] - errors
    band = expected + NORMAL_SCORES[-2] * errors.std() * np.array([[-1], [0], [1]])
    days = [date.fromordinal(day) for day in system.target.ordinals[-len(errors) :]]
    return InSampleFit(name, days, *system.transforms[-1].invert_values(band).clip(0))
