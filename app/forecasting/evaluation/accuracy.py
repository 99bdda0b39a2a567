"""The accuracy of one series' past forecasts, as shown to planners."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from datetime import date

import numpy as np

from app.core import formatting
from app.forecasting.evaluation.scores import score_cases, summarize_scores
from app.forecasting.forecast import Forecast
from app.forecasting.models.registry import ENSEMBLE
from app.timeseries.series import DAILY, WEEKLY, Series

# With fewer, a 95th percentile is only the largest error seen, and "in 100" claims too much.
MIN_FORECAST_COUNT = 20

_HORIZON_LABELS = {
    DAILY: {1: "A day", 3: "Three days", 7: "A week", 14: "Two weeks", 28: "Four weeks"},
    WEEKLY: {1: "A week", 2: "Two weeks", 4: "Four weeks"},
}
_UNITS = {
    "census": "beds",
    "icu": "beds",
    "ventilated": "ventilators",
    "admissions": "admissions",
    "discharges": "discharges",
    "ed_visits": "visits",
}


@dataclass(frozen=True)
class Score:
    """One model at one horizon, beside `flat` on the same forecasts."""

    model: str
    horizon: int
    n: int
    mae: float
    rmse: float
    mape: float | None
    wis: float
    in50: float
    in80: float
    in95: float
    flat_mae: float | None
    flat_wis: float | None


@dataclass(frozen=True)
class WeekError:
    """Turk's score: the mean absolute percentage error over the week after `origin`."""

    origin: date
    live: bool
    mape: float
    usual_limit: float | None
    """The 95th percentile of the errors before this one, once there are enough."""
    unusual: bool


def compute_scores(forecasts: Iterable[Forecast], actual: Series) -> list[Score]:
    """By model and horizon, for the days that have been counted since."""
    cases = score_cases(forecasts, {actual.key: actual})
    if cases.empty:
        return []
    table = summarize_scores(cases, ["model", "horizon"]).sort_index().reset_index()
    cells = table[[field.name for field in fields(Score)]].astype(object)
    return [Score(*row) for row in cells.where(cells.notna(), None).itertuples(index=False)]


def describe_accuracy(scores: Sequence[Score], measure: str, step: int) -> dict[int, str]:
    """A sentence on the ensemble for each of the horizons that planners think in."""
    ensemble_scores = {score.horizon: score for score in scores if score.model == ENSEMBLE}
    labels = _HORIZON_LABELS[step].items()
    return {
        steps: _format_accuracy_message(label, ensemble_scores[steps], measure)
        for steps, label in labels
        if steps in ensemble_scores
    }


def _format_accuracy_message(horizon_label: str, score: Score, measure: str) -> str:
    # Whole beds, unless rounding would hide the error's size or which model is better.
    baseline_mae = score.flat_mae
    digits = int(score.mae < 3 or (baseline_mae is not None and abs(score.mae - baseline_mae) < 1))
    mae_text = formatting.format_number(score.mae, digits)
    unit = f" {_UNITS[measure]}" if measure in _UNITS else ""
    parts = [f"{horizon_label} ahead we usually miss by {mae_text}{unit}"]
    if baseline_mae is not None:
        parts.append(
            f"assuming no change misses by {formatting.format_number(baseline_mae, digits)}"
        )
    denominator = 100 if score.n >= MIN_FORECAST_COUNT else score.n
    parts.append(
        f"the 80% range held {formatting.format_count(score.in80 * denominator, 'time')} "
        f"in {denominator}"
    )
    return "; ".join(parts) + "."


def compute_week_errors(
    forecasts: Iterable[tuple[Forecast, bool]], actual: Series
) -> list[WeekError]:
    """Oldest first, for each forecast and whether it was live.

    A week with a gap has no score, nor has one with a zero, of which there is no percentage.
    """
    errors: list[WeekError] = []
    for forecast, live in sorted(forecasts, key=lambda pair: pair[0].origin):
        steps = 7 // forecast.step
        rows = np.arange(len(forecast.quantiles))[forecast.ahead][:steps]
        observed = actual.get_values_at(
            forecast.last_data_day.toordinal() + forecast.step * (rows + 1)
        )
        if len(rows) == steps and (observed > 0).all():
            mape = float(100 * np.mean(np.abs(forecast.median[rows] - observed) / observed))
            threshold = compute_error_threshold([error.mape for error in errors])
            unusual = threshold is not None and mape > threshold
            errors.append(WeekError(forecast.origin, live, mape, threshold, unusual))
    return errors


def compute_error_threshold(mapes: Sequence[float]) -> float | None:
    """The 95th percentile, past which Turk and colleagues call an error worth investigating."""
    if len(mapes) < MIN_FORECAST_COUNT:
        return None
    # As `np.percentile` computes it, whose overhead would be most of the page's time.
    return float(np.interp(0.95 * (len(mapes) - 1), np.arange(len(mapes)), np.sort(mapes)))
