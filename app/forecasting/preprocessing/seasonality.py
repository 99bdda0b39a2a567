"""Transforms a series to a log scale without weekday and holiday effects, and back."""

from dataclasses import dataclass

import numpy as np

from app.timeseries.calendar import compute_year_end_effect, is_holiday
from app.timeseries.series import DAILY, Floats, Ordinals, Series, interpolate_gaps

# No forecast of this family may multiply a count by more than e to this power.
MAX_LOG_GROWTH = 3.0
HALF_LIFE_DAYS, RECENT_HALF_LIFE_DAYS = 600, 35
# From the eve of a holiday on: the eve, the day, the day after, and the slow refilling.
_HOLIDAY_SHAPES = ([1, 0], [0, 1], [0, 0, 1], [0, 0, 0, 1, 0.7, 0.5, 0.3, 0.2])


@dataclass(frozen=True, eq=False)
class SeasonalAdjustment:
    adjusted: Floats
    """The log of the series, with gaps interpolated and calendar effects removed."""
    future_effects: Floats
    """The calendar effects of the forecast steps."""
    offset: float
    noise: Floats
    """The usual size of a week's change up to each step. Never zero, even for a constant."""

    @classmethod
    def from_series(cls, series: Series, country: str | None, steps: int) -> SeasonalAdjustment:
        counts = interpolate_gaps(series.values).clip(0)
        level = float(counts[-56:].mean())
        unit = 1.0 if level > 20 or not (series.values % 1 > 0).any() else 0.05 * level + 1e-9
        # A large offset keeps a zero in a busy series from looking like a collapse.
        offset = 2 * unit + 0.15 * level
        logs = np.log(counts + offset)
        effects: Floats = np.zeros(len(logs) + steps)
        if series.step == DAILY and len(logs) >= 14:
            days = np.r_[series.ordinals, series.get_future_ordinals(steps)]
            effects = _fit_calendar_effects(logs, np.isfinite(series.values), days, country)
        adjusted, steps_per_week = logs - effects[: len(logs)], 7 // series.step
        change_sizes = np.abs(compute_change(adjusted, steps_per_week))
        change_sizes[:steps_per_week] = np.sqrt(np.mean(change_sizes[: 4 * steps_per_week] ** 2))
        # Capped and not squared, so that one step change does not widen the interval for months.
        change_sizes = change_sizes.clip(max=3.5 * compute_ewma(change_sizes, 8 * steps_per_week))
        typical_change = (
            np.sqrt(np.pi / 2)
            * (
                compute_ewma(change_sizes, 5 * steps_per_week)
                + compute_ewma(change_sizes, 26 * steps_per_week)
            )
            / 2
        )
        noise = np.sqrt(typical_change**2 + 0.05 * unit / (counts + offset))
        return cls(adjusted, effects[len(logs) :], offset, noise)

    def restore_counts(self, adjusted: Floats) -> Floats:
        """Counts from (steps, quantiles) on the adjusted scale."""
        bounded = adjusted.clip(max=self.adjusted[-1] + MAX_LOG_GROWTH)
        return np.exp(bounded + self.future_effects[:, None]) - self.offset


def compute_change(values: Floats, steps: int) -> Floats:
    """Each value less the one `steps` before it, or the first where there is none."""
    return values - values[(np.arange(len(values)) - steps).clip(0)]


def compute_ewma(values: Floats, span: float) -> Floats:
    """The exponentially weighted mean up to each step."""
    weights = (1 - 1 / span) ** np.arange(len(values))
    return np.convolve(values, weights)[: len(values)] / np.cumsum(weights)


def _fit_calendar_effects(
    logs: Floats, is_observed: np.ndarray, days: Ordinals, country: str | None
) -> Floats:
    """Fit ridge regressions of `logs` on calendar terms, both detrended by a centred moving mean.

    Holiday effects need years of data. Weekday effects drift, so recent weeks then adjust them.
    """
    holiday = is_holiday(country, days)
    holiday_columns = [np.convolve(holiday, shape)[1 : len(days) + 1] for shape in _HOLIDAY_SHAPES]
    design = np.column_stack([np.eye(7)[days % 7], *holiday_columns, compute_year_end_effect(days)])
    design_and_target = np.column_stack([design[: len(logs)], logs])
    half_width = 3 if len(logs) < 60 else 10
    totals = np.cumsum(np.pad(design_and_target, ((1, 0), (0, 0))), axis=0)
    width = 2 * half_width + 1
    detrended = (
        design_and_target[half_width:-half_width] - (totals[width:] - totals[:-width]) / width
    )
    inputs, outcome, age = detrended[:, :-1], detrended[:, -1], np.arange(len(detrended))[::-1]

    def fit_ridge(
        columns: Floats, response: Floats, half_life: int, penalties: list[float]
    ) -> Floats:
        weighted = columns.T * is_observed[half_width:-half_width] * 0.5 ** (age / half_life)
        return np.linalg.solve(weighted @ columns + np.diag(penalties), weighted @ response)

    effects = fit_ridge(
        inputs, outcome, HALF_LIFE_DAYS, [1.5] * 7 + [0.5] * (len(holiday_columns) + 1)
    )
    effects[:7] += fit_ridge(
        inputs[:, :7], outcome - inputs @ effects, RECENT_HALF_LIFE_DAYS, [5] * 7
    )
    return design @ effects
