"""García-Cremades et al.'s regression on the consensus and lagged mobility.

The paper feeds it mobility observed after the origin. Here a day whose mobility is not yet known
takes the newest value that is, in training as in use.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from app.core.errors import ModelFitError
from app.forecasting.forecast import MEDIAN
from app.forecasting.model import Prediction
from app.forecasting.models.bounds import clip_quantiles
from app.forecasting.models.consensus import Consensus
from app.forecasting.models.univariate import UnivariateFit
from app.signals.screening import screen_covariates
from app.stats.ols import OlsRegression
from app.stats.windows import build_future_windows, build_trailing_windows
from app.timeseries.series import DAILY, Floats, interpolate_gaps
from app.timeseries.snapshot import Snapshot

MAX_TERMS = 8
MIN_ROWS = 28
MIN_T_VALUE = 2.0
REWEIGHTING_ITERATIONS = 50


@dataclass(frozen=True)
class MobilityRegression(Consensus):
    """The consensus, corrected by how people moved some days before, while that does better."""

    signals: Annotated[
        tuple[str, ...] | None,
        Field(max_length=MAX_TERMS, description="The terms to test; by default, all mobility."),
    ] = None
    lag: Annotated[int, Field(ge=1, le=28, description="Days by which mobility leads.")] = 5
    switch: Annotated[
        bool, Field(description="Fall back on the consensus when it did better lately.")
    ] = True

    def predict(self, snapshot: Snapshot, steps: int) -> Prediction:
        names, mobility, late_steps = self._prepare_mobility(snapshot)
        consensus = self.fit_consensus(snapshot, steps)
        counts = snapshot.target.tail(self.window).values
        lag = max(round(self.lag / snapshot.target.step), 1)
        delays = np.maximum(lag - late_steps, 0)

        training_length = len(consensus.validation.hindcasts)
        actual = counts[training_length:]
        validation_median, _ = _fit_correction(
            consensus.validation,
            counts[:training_length],
            mobility[:, :training_length],
            delays,
            lag,
        )
        error, consensus_error = (
            np.nanmean(np.abs(median - actual))
            for median in (validation_median, consensus.validation.quantiles[:, MEDIAN])
        )
        median, selected_terms = _fit_correction(consensus.final, counts, mobility, delays, lag)
        error_summary = (
            f"It missed the latest counts by {error:,.1f}, the consensus by {consensus_error:,.1f}."
        )
        quantiles, inputs = (
            consensus.final.quantiles,
            tuple(names[index] for index in selected_terms),
        )
        if not inputs:
            note = "No mobility term passed its t-test, so this is the consensus."
        elif self.switch and consensus_error <= error:
            inputs, note = (), f"The regression is switched off. {error_summary}"
        else:
            quantiles = quantiles + (median - quantiles[:, MEDIAN])[:, None]
            note = f"The regression is in use. {error_summary}"
        notes = (note, *consensus.notes)
        return Prediction(
            clip_quantiles(quantiles, snapshot.target), inputs, notes, consensus.weights
        )

    def _prepare_mobility(self, snapshot: Snapshot) -> tuple[list[str], Floats, np.ndarray]:
        """Return the up-to-date terms' names, standardised weekly means and reporting delays."""
        target = snapshot.target.tail(self.window)
        candidates = [
            series
            for series in snapshot.related
            if (
                "mobility" in series.key.measure
                if self.signals is None
                else series.key.measure in self.signals
            )
        ]
        covariates = [
            covariate
            for covariate in screen_covariates(target, candidates)
            if np.isfinite(covariate.values).mean() > 0.5
        ]
        if not covariates:
            raise ModelFitError(
                "It needs an up-to-date mobility signal that covers most of the history."
            )
        covariates, steps_per_week = covariates[:MAX_TERMS], 7 if target.step == DAILY else 1
        rows = np.array(
            [
                build_trailing_windows(interpolate_gaps(covariate.values), steps_per_week).mean(1)
                for covariate in covariates
            ]
        )
        rows = (rows - rows.mean(axis=1, keepdims=True)) / (rows.std(axis=1, keepdims=True) + 1e-12)
        return (
            [covariate.name for covariate in covariates],
            rows,
            np.array([covariate.delay_steps for covariate in covariates]),
        )


def _fit_correction(
    consensus: UnivariateFit, counts: Floats, mobility: Floats, delays: np.ndarray, lag: int
) -> tuple[Floats, list[int]]:
    """The corrected median, from a regression for each step ahead, and the terms it kept."""
    median = consensus.quantiles[:, MEDIAN].copy()
    days, steps = consensus.hindcasts.shape
    actual = build_future_windows(counts, steps)
    scale = np.nanstd(counts)

    def build_design(step: int) -> Floats:
        offsets = np.maximum(delays - step - 1, 0)
        terms = np.take_along_axis(mobility, (np.arange(days) - offsets[:, None]).clip(0), axis=1)
        return np.column_stack([np.ones(days), consensus.hindcasts[:, step] / scale, terms.T])

    is_observed = np.isfinite(actual)
    is_observed[:lag] = False
    tested_step = min(lag, steps) - 1
    rows = is_observed[:, tested_step]
    if rows.sum() < MIN_ROWS:
        return median, []
    selected_terms = select_significant_terms(
        build_design(tested_step)[rows], actual[rows, tested_step], overlap=tested_step + 1
    )
    correction = 0.0
    for step in range(steps if selected_terms else 0):
        columns, rows = (
            build_design(step)[:, [0, 1, *(2 + index for index in selected_terms)]],
            is_observed[:, step],
        )
        if rows.sum() >= MIN_ROWS:
            coefficients = fit_least_absolute(columns[rows], actual[rows, step] / scale)
            correction = scale * columns[-1] @ coefficients - median[step]
        median[step] += correction
    return median, selected_terms


def select_significant_terms(design: Floats, outcome: Floats, overlap: int) -> list[int]:
    """Which columns after the first two survive backward elimination by t-test.

    Errors of forecasts `overlap` steps ahead share most of their days, so count as that many fewer.
    """
    selected_terms = list(range(design.shape[1] - 2))
    while selected_terms:
        columns = design[:, [0, 1, *(2 + index for index in selected_terms)]]
        t_values = np.abs(OlsRegression(columns, outcome).t_values[2:]) / np.sqrt(overlap)
        if t_values.min() >= MIN_T_VALUE:
            break
        del selected_terms[t_values.argmin()]
    return selected_terms


def fit_least_absolute(design: Floats, outcome: Floats) -> Floats:
    """The coefficients with the least MAE, reached by reweighting from the paper's three starts:
    random between -10 and 10, all equal, and least squares."""
    size = design.shape[1]
    random_start = np.random.default_rng(0).uniform(-10, 10, size)
    estimates = np.array(
        [random_start, np.full(size, 1 / size), np.linalg.lstsq(design, outcome)[0]]
    )
    for _ in range(REWEIGHTING_ITERATIONS):
        weighted = design.T / np.abs(outcome - estimates @ design.T).clip(1e-6)[:, None]
        gram = weighted @ design + 1e-6 * np.eye(size)
        estimates = np.linalg.solve(gram, (weighted @ outcome)[..., None])[..., 0]
    return estimates[np.abs(outcome - estimates @ design.T).mean(axis=1).argmin()]
