"""The vector error correction model of Turk et al. (2021), each choice automatic unless set."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from app.core.errors import ModelFitError
from app.forecasting.model import Prediction
from app.forecasting.models.multivariate import (
    MAX_SIGNALS,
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
from app.stats.johansen import Constant, ErrorCorrectionFit, Johansen, run_no_trend_test
from app.timeseries.snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class FittedVecm:
    system: MultivariateSystem
    johansen: Johansen
    model: ErrorCorrectionFit


@dataclass(frozen=True)
class Vecm:
    """The count and its leading signals, pulled towards the balance they keep in the long run."""

    signals: Signals = None
    transforms: Transforms = None
    lags: Lags = None
    rank: Annotated[
        int | None,
        Field(ge=0, le=MAX_SIGNALS + 1, description="Long-run relations; by the trace test."),
    ] = None
    constant: Annotated[
        Constant | None, Field(description="Inside or outside the relations; by the no-trend test.")
    ] = None
    weekdays: Weekdays = "auto"
    window: Window = 180

    def predict(self, snapshot: Snapshot, steps: int) -> Prediction:
        fitted = self.fit(snapshot)
        return fitted.system.predict(fitted.model.in_levels, steps, self.signals)

    def fit(self, snapshot: Snapshot) -> FittedVecm:
        target = snapshot.target.tail(self.window)
        covariates = choose_system_covariates(target, snapshot.related, self.signals)
        return fit_with_fallback(
            lambda subset: self._fit_system(
                build_system(target, subset, self.transforms, self.weekdays)
            ),
            covariates,
        )

    def _fit_system(self, system: MultivariateSystem) -> FittedVecm:
        levels, terms, lags = system.levels, system.terms, system.choose_lags(self.lags)
        inside = Johansen(levels, terms, lags, "inside")
        johansen = outside = Johansen(levels, terms, lags, "outside")
        fixed_rank = None if self.rank is None else min(self.rank, inside.series_count)
        _, p_value = run_no_trend_test(
            inside, outside, inside.rank if fixed_rank is None else fixed_rank
        )
        if self.constant == "inside" or (self.constant is None and p_value >= 0.05):
            johansen = inside

        if fixed_rank is not None:
            return FittedVecm(system, johansen, johansen.fit(fixed_rank))
        for rank in range(johansen.rank, -1, -1):
            model = johansen.fit(rank)
            if not model.in_levels.is_explosive:
                return FittedVecm(system, johansen, model)
        raise ModelFitError("Every fit to the recent counts grows without limit.")
