"""The vector autoregression of Wang, Zhou and Chen (2021): a count, its signals and weather."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from app.forecasting.model import Prediction
from app.forecasting.models.multivariate import (
    Lags,
    MultivariateSystem,
    Signals,
    Transforms,
    Weekdays,
    Window,
    build_system,
    choose_system_covariates,
    fit_with_fallback,
)
from app.signals.screening import Covariate, screen_covariates
from app.stats.var import Autoregression, fit_autoregression
from app.timeseries.snapshot import Snapshot

WEATHER = re.compile("weather|temperature|humidity")
WEATHER_SIGNALS = 2


@dataclass(frozen=True, eq=False)
class FittedVar:
    system: MultivariateSystem
    lags: tuple[int, ...]
    model: Autoregression


@dataclass(frozen=True)
class Var:
    """The count, its two best signals and the weather, each regressed on the past of them all."""

    signals: Signals = None
    transforms: Transforms = None
    lags: Lags = None
    criterion: Annotated[
        Literal["aic", "hq", "sc", "fpe"], Field(description="What chooses the lags.")
    ] = "aic"
    weekdays: Weekdays = "auto"
    damped: Annotated[bool, Field(description="Slow a fit that would grow without limit.")] = True
    window: Window = 365

    def predict(self, snapshot: Snapshot, steps: int) -> Prediction:
        fitted = self.fit(snapshot)
        system, model = fitted.system, fitted.model
        return system.predict(
            model.damp_roots(system.levels, system.terms) if self.damped else model,
            steps,
            self.signals,
        )

    def fit(self, snapshot: Snapshot) -> FittedVar:
        target = snapshot.target.tail(self.window)

        def fit_system(covariates: Sequence[Covariate]) -> FittedVar:
            system = build_system(target, covariates, self.transforms, self.weekdays)
            lags = system.choose_lags(self.lags, self.criterion)
            return FittedVar(system, lags, fit_autoregression(system.levels, system.terms, lags))

        if self.signals is not None:
            requested_covariates = choose_system_covariates(target, snapshot.related, self.signals)
            return fit_with_fallback(fit_system, requested_covariates)
        # The paper keeps the weather however weakly it correlates.
        weather = [series for series in snapshot.related if WEATHER.search(series.key.measure)]
        other_series = [series for series in snapshot.related if series not in weather]
        weather_covariates = [
            covariate
            for covariate in screen_covariates(target, weather)
            if np.isfinite(covariate.values).mean() > 0.5
        ]
        screened = choose_system_covariates(target, other_series, None)
        return fit_with_fallback(fit_system, screened + weather_covariates[:WEATHER_SIGNALS])
