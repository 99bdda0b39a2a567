"""García-Cremades et al.'s consensus of AR, ARIMA, LSTM and GRU."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple, get_args

import numpy as np
from pydantic import Field

from app.core.errors import ModelFitError
from app.forecasting.forecast import MEDIAN, Weight
from app.forecasting.model import Prediction
from app.forecasting.models.ar import Ar
from app.forecasting.models.arima import Arima
from app.forecasting.models.bounds import require_counts
from app.forecasting.models.recurrent.gru import Gru
from app.forecasting.models.recurrent.lstm import Lstm
from app.forecasting.models.univariate import MIN_COUNTS, Adjusted, UnivariateFit, Window
from app.timeseries.series import DAILY, Floats, Series
from app.timeseries.snapshot import Snapshot

MEMBERS = {"ar": Ar, "arima": Arima, "lstm": Lstm, "gru": Gru}
VALIDATION_DAYS, VALIDATION_WEEKS = 14, 6

Rule = Literal["average", "equation-4", "weighted", "minimum", "maximum"]


class ConsensusFit(NamedTuple):
    """The combined members, fitted before the validation days and again on everything."""

    validation: UnivariateFit
    final: UnivariateFit
    weights: tuple[Weight, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Consensus:
    """AR, ARIMA, LSTM and GRU, combined by the rule that did best on the latest counts."""

    rule: Annotated[Rule | None, Field(description="How to combine the four models.")] = None
    adjusted: Adjusted = True
    window: Window = 180

    def predict(self, snapshot: Snapshot, steps: int) -> Prediction:
        consensus = self.fit_consensus(snapshot, steps)
        return Prediction(consensus.final.quantiles, (), consensus.notes, consensus.weights)

    def fit_consensus(self, snapshot: Snapshot, steps: int) -> ConsensusFit:
        target, country = snapshot.target.tail(self.window), snapshot.inputs.country
        holdout_size = VALIDATION_DAYS if target.step == DAILY else VALIDATION_WEEKS
        require_counts(target, MIN_COUNTS + holdout_size)
        training_series, actual = split_holdout(target, holdout_size)
        validation_fits, final_fits, exclusion_notes = {}, {}, {}
        for name, member in MEMBERS.items():
            model = member(self.adjusted, self.window)
            try:
                validation_fits[name], final_fits[name] = (
                    model.fit(training_series, country, len(actual)),
                    model.fit(target, country, steps),
                )
            except ModelFitError as error:
                exclusion_notes[name] = f"{name} is left out. {error}"
        if len(final_fits) < 2:
            raise ModelFitError(
                f"Fewer than two members fit: {next(iter(exclusion_notes.values()))}"
            )

        medians = np.array([fit.quantiles[:, MEDIAN] for fit in validation_fits.values()])
        is_observed = np.isfinite(actual)
        weights_by_rule = compute_rule_weights(medians[:, is_observed], actual[is_observed])
        errors = {
            rule: np.nanmean(np.abs(weights_by_rule[rule] @ medians - actual))
            for rule in weights_by_rule
        }
        rule = self.rule or min(get_args(Rule), key=errors.__getitem__)
        weights = weights_by_rule[rule]
        summary = (
            f"Combined by the {rule} rule, which missed the latest counts by {errors[rule]:,.1f}."
        )
        return ConsensusFit(
            _combine_fits(validation_fits, weights, summary),
            _combine_fits(final_fits, weights, summary),
            tuple(map(Weight, final_fits, weights.tolist(), strict=False)),
            (summary, *exclusion_notes.values()),
        )


def split_holdout(target: Series, steps: int) -> tuple[Series, Floats]:
    """The series without at least its last `steps` values, and those values."""
    end = np.flatnonzero(np.isfinite(target.values[:-steps]))[-1] + 1
    return replace(target, values=target.values[:end]), target.values[end:]


def compute_rule_weights(forecasts: Floats, actual: Floats) -> dict[Rule, Floats]:
    """Return each rule's weight per row of `forecasts`. R² is the paper's squared correlation."""
    member_count = len(forecasts)
    x, y = forecasts - forecasts.mean(axis=1, keepdims=True), actual - actual.mean()
    r_squared = (x @ y) ** 2 / ((x**2).sum(axis=1) * (y @ y) + 1e-12) + 1e-12
    rmse = np.sqrt(np.mean((forecasts - actual) ** 2, axis=1))
    mae = np.mean(np.abs(forecasts - actual), axis=1)
    by_r_squared, by_rmse, by_mae = np.eye(member_count)[
        [r_squared.argmax(), rmse.argmin(), mae.argmin()]
    ]
    return {
        "maximum": by_r_squared,
        "minimum": (by_rmse + by_mae) / 2,
        "average": np.full(member_count, 1 / member_count),
        "weighted": r_squared / r_squared.sum(),
        "equation-4": (by_r_squared + by_rmse + by_mae) / 3,
    }


def _combine_fits(
    fits: Mapping[str, UnivariateFit], weights: Floats, summary: str
) -> UnivariateFit:
    quantiles = np.tensordot(weights, [fit.quantiles for fit in fits.values()], 1)
    hindcasts = np.tensordot(weights, [fit.hindcasts for fit in fits.values()], 1)
    return UnivariateFit(quantiles, hindcasts, summary)
