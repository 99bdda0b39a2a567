"""Forecasts from who is in the beds now (Lorenzen et al., Sci Rep 2021), plus those to come."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import gammaincinv

from app.core.errors import ModelFitError
from app.forecasting.forecast import LEVELS
from app.forecasting.model import Prediction, PretrainedWeightsMixin, compute_normal_quantiles
from app.forecasting.models.patient_forest.arrivals import forecast_arrivals
from app.forecasting.models.patient_forest.current_patients import (
    CensusTarget,
    compute_bernoulli_sums,
    compute_corrected_sums,
)
from app.forecasting.models.patient_forest.training import HORIZON, PanelClassifiers, can_train
from app.patients.panel import Panel, Patients
from app.timeseries.series import DAILY, Floats
from app.timeseries.snapshot import Snapshot

RETRAINING_DAYS = 28
MAX_DAYS_BEHIND = 2
# Sums over fewer patients than this would tell one patient's risk.
MIN_PATIENTS_FOR_BREAKDOWN = 5

# A hospital's series and past origins share their forests, which depend on the arguments alone.
_get_cached_classifiers = lru_cache(maxsize=5)(PanelClassifiers)


@dataclass(frozen=True)
class PatientForest(PretrainedWeightsMixin):
    """Adds up each current patient's chance of still needing a bed, and those yet to arrive."""

    paper: Annotated[
        bool, Field(description="The paper's forests, sum and Bernoulli interval. Very slow.")
    ] = False
    arrivals: Annotated[bool, Field(description="Add the patients who have yet to arrive.")] = True
    trees: Annotated[int | None, Field(ge=1, le=2000, description="Trees in each forest.")] = None

    def predict(self, snapshot: Snapshot, steps: int) -> Prediction:
        panel, census_target = _get_panel_and_target(snapshot)
        lag_days = snapshot.target.last_day.toordinal() - panel.last_day
        ahead = slice(lag_days, lag_days + steps)
        training = self._get_classifiers(panel, ahead.stop)
        current_count = census_target.compute_mask(panel)[panel.days.day == panel.last_day].sum()
        unrecorded = _compute_unrecorded_count(snapshot, panel, int(current_count))

        if self.paper or not self.arrivals:
            if 0 < np.sum(panel.days.day == panel.last_day) < MIN_PATIENTS_FOR_BREAKDOWN:
                raise ModelFitError("The sum over so few patients would show their own risks.")
            current_forecast = compute_bernoulli_sums(training, panel, census_target)
            quantiles = compute_normal_quantiles(
                current_forecast.here + current_forecast.elsewhere,
                np.sqrt(current_forecast.variance),
            )
            return Prediction(quantiles[ahead], notes=("Patients yet to arrive are left out.",))

        here, elsewhere, variance = (
            part[: ahead.stop] for part in compute_corrected_sums(training, panel, census_target)
        )
        arrival_forecast = forecast_arrivals(
            panel,
            census_target,
            ahead.stop,
            snapshot.inputs.related,
            snapshot.inputs.country,
            self.weights_directory,
        )
        mean = here + elsewhere + arrival_forecast.present + unrecorded
        leaving = sum(
            (-np.diff(part, prepend=first)).clip(0)
            for part, first in ((here, current_count), (elsewhere, 0))
        )
        parts = {
            "here": here,
            "to_come": (mean - here).clip(0),
            "leaving": leaving + arrival_forecast.leaving,
        }
        return Prediction(
            _compute_gamma_quantiles(mean, variance + arrival_forecast.variance + unrecorded**2)[
                ahead
            ],
            inputs=("patient records", *["booked admissions"] * arrival_forecast.booked),
            parts={
                name: tuple(values[ahead].round(2).tolist())
                for name, values in parts.items()
                if current_count >= MIN_PATIENTS_FOR_BREAKDOWN
            },
        )

    def _get_classifiers(self, panel: Panel, steps: int) -> PanelClassifiers:
        """Forests are retrained on a fixed calendar, as in the paper's monthly setting."""
        earlier = panel.truncate_to_day(panel.last_day - panel.last_day % RETRAINING_DAYS)
        horizon = HORIZON * -(-steps // HORIZON)
        return _get_cached_classifiers(
            earlier if can_train(earlier) else panel, horizon, self.paper, self.trees
        )


def _get_panel_and_target(snapshot: Snapshot) -> tuple[Panel, CensusTarget]:
    patients, target = snapshot.inputs.patients, snapshot.target
    if not isinstance(patients, Patients) or target.step != DAILY:
        raise ModelFitError(
            "It needs stays, and forecasts only their daily census, ICU and ventilated."
        )
    panel = patients.panel
    if panel.last_day > target.last_day.toordinal():
        panel = panel.truncate_to_day(target.last_day.toordinal())
    if target.last_day.toordinal() - panel.last_day > MAX_DAYS_BEHIND:
        raise ModelFitError("The stays end before the counts do.")
    if patients.unit is not None and patients.unit not in panel.units:
        raise ModelFitError("No stay names this unit.")
    unit = None if patients.unit is None else panel.units.index(patients.unit)
    return panel, CensusTarget(target.key.measure, unit)


def _compute_unrecorded_count(snapshot: Snapshot, panel: Panel, recorded: int) -> float:
    """How far the series' count is above that of the stays, as when it comes from another feed."""
    gap = float(
        np.nan_to_num(snapshot.target.get_values_at(np.array([panel.last_day]))[0] - recorded)
    )
    if abs(gap) > 2 + 0.1 * recorded:
        raise ModelFitError("The stays do not add up to the latest count.")
    return gap


def _compute_gamma_quantiles(mean: Floats, variance: Floats) -> Floats:
    """From a gamma distribution, which leans right when counts are small, as they do."""
    mean, variance = mean.clip(0.05)[:, None], variance.clip(0.05)[:, None]
    return gammaincinv(mean**2 / variance, LEVELS) * variance / mean
