"""Patient flow: where the census heads if admissions and the implied length of stay hold."""

import numpy as np

from app.forecasting.models.pretrained.windows import ROLES, Windows, compute_finite_mean
from app.timeseries.series import Floats

STAY_WEEKS = 4
MAX_DAYS_LATE = 3


def project_census(windows: Windows, census: Floats, steps: int) -> Floats:
    """(rows, steps), NaN where the target is no census or admissions are unknown.

    Whoever was admitted and did not add to the census has left, which gives the share of
    patients who leave each day: one over the length of stay. Discharge counts are not needed.
    """
    steps_per_week = windows.steps_per_week
    span = STAY_WEEKS * steps_per_week
    is_admissions = windows.covariate_roles == ROLES.index("admissions")
    admissions = windows.covariates[np.arange(len(census)), is_admissions.argmax(axis=1), -span:]
    usable = is_admissions.any(axis=1) & (windows.role == ROLES.index("census"))
    usable &= np.isfinite(admissions[:, -steps_per_week:]).sum(axis=1) >= max(
        steps_per_week - MAX_DAYS_LATE, 1
    )

    departures = admissions - np.diff(census[:, -span - 1 :], axis=1)
    departure_rate = compute_finite_mean(departures) / (
        compute_finite_mean(census[:, -span - 1 : -1]) + 0.1
    )
    departure_rate = departure_rate.clip(0.02, windows.step)[:, None]
    equilibrium = (
        compute_finite_mean(admissions[:, -steps_per_week:]).clip(0)[:, None] / departure_rate
    )
    survival = np.exp(-departure_rate * np.arange(1, steps + 1))
    return np.where(
        usable[:, None], equilibrium + (census[:, -1:] - equilibrium) * survival, np.nan
    )
