"""Arehart et al.'s (2019) average over regressions on every subset of search terms."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from app.core.errors import ModelFitError
from app.core.series_key import HOSPITAL_COUNTS
from app.forecasting.model import Prediction, compute_normal_quantiles
from app.forecasting.models.bounds import clip_quantiles, require_counts
from app.signals.screening import screen_covariates
from app.signals.transforms import Transform
from app.stats.subset_regression import Method, fit_subsets
from app.stats.windows import build_future_windows, compute_noise_weights
from app.timeseries.series import Floats, Series, interpolate_gaps
from app.timeseries.snapshot import Snapshot

MAX_TERMS = 14
MIN_COUNTS = 26
COUNTS_PER_TERM = 8


@dataclass(frozen=True, eq=False)
class RegressionDesign:
    target: Series
    transform: Transform
    outcome: Floats
    names: tuple[str, ...]
    terms: Floats
    """A row for each value of the target, then one for each step ahead."""
    known_ahead: int
    """For how many steps past the last count most terms are known. Later rows repeat the last."""


@dataclass(frozen=True)
class SearchAverage:
    """Reads a count off the same week's searches, which arrive before a late report does."""

    signals: Annotated[
        tuple[str, ...] | None,
        Field(max_length=200, description="The terms; by default, every search signal."),
    ] = None
    method: Annotated[
        Method, Field(description="The best model by AIC or BIC, or the average of all or the top.")
    ] = "top"
    cochrane_orcutt: Annotated[
        bool, Field(description="Correct for errors that persist from one count to the next.")
    ] = True
    transform: Annotated[
        Literal["none", "sqrt"], Field(description="Applied to the count and the terms alike.")
    ] = "sqrt"
    most_terms: Annotated[
        int, Field(ge=1, le=MAX_TERMS, description="More are screened down to this many.")
    ] = MAX_TERMS
    window: Annotated[
        int, Field(ge=MIN_COUNTS, le=1456, description="How many recent days or weeks to fit on.")
    ] = 365

    def predict(self, snapshot: Snapshot, steps: int) -> Prediction:
        design = self.build_design(snapshot, steps)
        outcome = design.outcome
        past_terms, future_terms = np.split(design.terms, [len(outcome)])
        subsets = fit_subsets(past_terms, outcome, self.cochrane_orcutt)
        weights = subsets.compute_weights(self.method)
        paths = subsets.compute_forecasts(past_terms[-1], outcome[-1], future_terms)
        mean = weights @ paths

        # The errors this model would have made from each past day, knowing as much of the terms.
        rho, drift = weights @ subsets.rho, weights @ subsets.drift
        explained = past_terms @ (weights @ subsets.slopes)
        residuals, variance = outcome - explained, np.zeros(steps)
        future_outcomes, future_explained = (
            build_future_windows(outcome, steps),
            np.c_[explained, build_future_windows(explained, steps)],
        )
        for step in range(steps):
            residuals = drift + rho * residuals
            errors = (
                future_outcomes[:, step]
                - residuals
                - future_explained[:, min(step + 1, design.known_ahead)]
            )
            errors = errors[np.isfinite(errors)]
            if len(errors) >= MIN_COUNTS // 2:
                variance[step] = compute_noise_weights(len(errors), 2) @ errors**2
        variance = np.maximum.accumulate(variance) + weights @ (paths - mean) ** 2

        quantiles = design.transform.invert_values(
            compute_normal_quantiles(mean, np.sqrt(variance))
        )
        used_mask = weights @ subsets.included > 0.05
        inputs = tuple(
            name for name, is_used in zip(design.names, used_mask, strict=True) if is_used
        )
        return Prediction(clip_quantiles(quantiles, design.target), inputs)

    def build_design(self, snapshot: Snapshot, steps: int) -> RegressionDesign:
        target = snapshot.target.tail(self.window)
        candidates = self._select_candidates(snapshot)
        if candidates:
            first_day = min(series.start for series in candidates.values())
            target = target.tail(max((target.last_day - first_day).days // target.step + 1, 1))
        require_counts(target, MIN_COUNTS)
        step_count, transform = len(target.values), Transform(self.transform)
        extended_target = replace(target, values=np.empty(step_count + steps))

        columns: list[Floats] = []
        names, known_ahead = [], []
        for covariate in screen_covariates(target, candidates.values()):
            values = candidates[covariate.name].align_to(extended_target)
            if np.isfinite(values[:step_count]).mean() < 0.75:
                continue
            filled = interpolate_gaps(values)
            column = transform.apply(filled) if filled.min() >= 0 else filled
            if _are_independent([*columns, column], step_count):
                names.append(covariate.name)
                columns.append(column / np.abs(column[:step_count]).max())
                known_ahead.append(
                    max(int(np.flatnonzero(np.isfinite(values))[-1]) + 1 - step_count, 0)
                )
            if len(names) == min(self.most_terms, step_count // COUNTS_PER_TERM):
                break
        if not names:
            raise ModelFitError(
                "It needs an up-to-date search signal that covers most of the history."
            )
        outcome = transform.apply(interpolate_gaps(target.values).clip(0))
        terms = np.column_stack(columns)
        return RegressionDesign(
            target, transform, outcome, (*names,), terms, int(np.median(known_ahead))
        )

    def _select_candidates(self, snapshot: Snapshot) -> dict[str, Series]:
        """The terms as set; else the search signals; else any signals."""
        related = {series.key.measure: series for series in snapshot.related}
        signals = [name for name in related if name not in HOSPITAL_COUNTS]
        searches = [name for name in signals if "search" in name]
        selected_names = (searches or signals) if self.signals is None else self.signals
        return {name: related[name] for name in selected_names if name in related}


def _are_independent(columns: list[Floats], step_count: int) -> bool:
    """Judged on changes, which is what Cochrane-Orcutt comes to as rho nears 1."""
    changes = np.diff(np.array(columns)[:, :step_count])
    changes -= changes.mean(axis=1, keepdims=True)
    changes /= np.linalg.norm(changes, axis=1, keepdims=True) + 1e-9
    return bool(np.linalg.matrix_rank(changes, tol=1e-4) == len(columns))
