"""The long-range model: calendar effects, an annual cycle and an adaptive level."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
from scipy.special import stdtrit

from app.core.series_key import FLOW_MEASURES
from app.forecasting.forecast import LEVELS, NORMAL_SCORES
from app.forecasting.long_range.calendar_effects import (
    CalendarFit,
    build_linear_basis,
    fit_calendar_effects,
)
from app.forecasting.long_range.history import TransformedHistory, is_pandemic, transform_history
from app.forecasting.long_range.level import COARSE_GRID, FULL_GRID, Grid, LevelFit, fit_level
from app.forecasting.long_range.seasonal_shape import (
    EMPTY_SHAPE,
    Hemisphere,
    SeasonalShape,
    load_shipped_shape,
    pool_shapes,
)
from app.forecasting.preprocessing.holiday_detection import detect_country
from app.timeseries.series import Floats, Ordinals, Series

MODEL_NAME = "long-range"
# With less usable history, the borrowed seasonal shape dominates the forecast.
OWN_SEASON_DAYS = 700
# The level's errors have heavier tails than a normal distribution.
_LEVEL_SCORES = stdtrit(6, np.array(LEVELS)) * np.sqrt(4 / 6)
# Prior mean and sd of the multiple of the borrowed shape that a series follows.
_SHIPPED_LOADING, _SIBLING_LOADING = (0.8, 0.5), (0.9, 0.35)


@dataclass(frozen=True)
class Location:
    country: str | None = None
    """Whose public holidays apply."""
    hemisphere: Hemisphere = None


@dataclass(frozen=True, eq=False)
class LongRangeFit:
    days: Ordinals
    """Each day after the last observation."""
    quantiles: Floats
    history: TransformedHistory
    calendar: CalendarFit
    level: LevelFit
    notes: tuple[str, ...]

    @property
    def shape(self) -> SeasonalShape:
        """What this series contributes to its siblings. One year cannot tell a cycle from drift."""
        years = self.history.usable_day_count / 365
        return SeasonalShape(
            self.calendar.shared_coefficients, self.level.cycle, max(years - 0.9, 0)
        )


def fit_long_range(
    series: Series,
    step_count: int,
    location: Location,
    breaks: tuple[date, ...] = (),
    siblings: Sequence[SeasonalShape] = (),
    grid: Grid = FULL_GRID,
) -> LongRangeFit:
    """Forecast `step_count` days past the end of `series`. Raises ModelFitError."""
    history = transform_history(series, breaks)
    # The shipped shape describes occupied beds, so flows do not use it.
    is_flow = series.key.measure in FLOW_MEASURES
    reference = pool_shapes(
        EMPTY_SHAPE if is_flow else load_shipped_shape(location.hemisphere), siblings
    )
    loading = _SIBLING_LOADING if reference.years else _SHIPPED_LOADING
    calendar = fit_calendar_effects(
        history, step_count, location.country or detect_country(series), reference.calendar, loading
    )
    day_count = len(history.days)
    adjusted = history.values - calendar.effects[:day_count]
    level = fit_level(
        history,
        adjusted,
        step_count,
        reference.cycle,
        loading,
        location.hemisphere == "south",
        grid,
    )

    days = series.get_future_ordinals(step_count)
    interpolation = build_linear_basis(days, level.days)
    mean = interpolation @ level.mean + calendar.effects[day_count:]
    variance = (
        interpolation @ level.covariance.diagonal()
        + calendar.variances[day_count:]
        + level.noise_variance
    )
    noise_fraction = (level.noise_variance / variance)[:, None]
    scores = (
        noise_fraction * _estimate_noise_scores(calendar.residuals)
        + (1 - noise_fraction) * _LEVEL_SCORES
    )
    quantiles = history.to_counts(mean[:, None] + np.sqrt(variance)[:, None] * scores)
    notes = _build_notes(history, bool(reference.years), not is_flow and bool(location.hemisphere))
    return LongRangeFit(days, quantiles, history, calendar, level, notes)


def fit_sibling(series: Series, location: Location, breaks: tuple[date, ...] = ()) -> LongRangeFit:
    """A cheaper fit, for its `shape` and residuals only. Raises ModelFitError."""
    return fit_long_range(series, 1, location, breaks, grid=COARSE_GRID)


def _estimate_noise_scores(residuals: Floats) -> Floats:
    """Standardised quantiles of recent `residuals`, shrunk towards the normal distribution's."""
    recent = residuals[np.isfinite(residuals)][-730:]
    recent = recent.clip(*np.quantile(recent, [0.003, 0.997]))
    if recent.std() < 1e-6:
        return NORMAL_SCORES
    weight = len(recent) / (len(recent) + 200)
    empirical = np.quantile(recent - recent.mean(), LEVELS) / recent.std()
    return weight * empirical + (1 - weight) * NORMAL_SCORES


def _build_notes(
    history: TransformedHistory, uses_siblings: bool, uses_shipped_cycle: bool
) -> tuple[str, ...]:
    notes = []
    if history.usable_day_count < OWN_SEASON_DAYS:
        sources = ["neighbouring sites"] * uses_siblings + ["other hospitals"] * uses_shipped_cycle
        notes.append(
            f"With under two years of history, the seasonal shape is borrowed from "
            f"{' and '.join(sources)}."
            if sources
            else "With under two years of history and no seasonal shape to borrow, winter may be "
            "understated."
        )
    if is_pandemic(history.days).any():
        notes.append("March 2020 to June 2022, the pandemic, is not used for the seasonal shape.")
    if any(history.days[0] < day for day in history.breaks):
        notes.append("The level restarts at each marked break.")
    return tuple(notes)
