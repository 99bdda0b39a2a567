"""Weekday, holiday and year-end effects, by Bayesian regression with AR(1) errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from app.forecasting.long_range.history import TransformedHistory, is_pandemic
from app.timeseries.calendar import compute_days_from_new_year, get_holiday_names, to_weekdays
from app.timeseries.series import Floats, Ordinals, interpolate_gaps

# Days from 1 January. The effect is zero at the first and last knot.
_YEAR_END_KNOTS = np.array(
    [-20, -15, -12, -10, -9, -8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 4, 7, 14]
)
_HOLIDAY_TERM_COUNT = 6
SHARED_TERM_COUNT = _HOLIDAY_TERM_COUNT + len(_YEAR_END_KNOTS) - 2
"""The holiday and year-end terms, which are comparable between series."""
_BASELINE_KNOT_DAYS = 35
_HALF_LIFE_DAYS = 730


@dataclass(frozen=True, eq=False)
class CalendarFit:
    effects: Floats
    """For each day of the history, then each day ahead."""
    variances: Floats
    """The estimation variance of `effects`."""
    shared_coefficients: Floats
    residuals: Floats
    """From the effects and a smooth baseline; NaN on days without an observation."""
    autocorrelation: float


def fit_calendar_effects(
    history: TransformedHistory,
    step_count: int,
    country: str | None,
    reference: Floats,
    loading: tuple[float, float],
) -> CalendarFit:
    """Shrink the shared terms to a multiple of `reference` whose prior is `loading` (mean, sd)."""
    day_count = len(history.days)
    days = history.days[0] + np.arange(day_count + step_count)
    shared, named = _build_holiday_terms(days, country)
    terms = np.hstack([shared, named, np.eye(7)[to_weekdays(days)] - 1 / 7])
    baseline_knots = np.linspace(0, day_count - 1, max(day_count // _BASELINE_KNOT_DAYS, 1) + 1)
    baseline = build_linear_basis(np.arange(day_count), baseline_knots)
    steps = [history.days >= day for day in history.breaks]
    design = np.column_stack([terms[:day_count], baseline, *steps])

    prior_mean = np.zeros(design.shape[1])
    prior_mean[:SHARED_TERM_COUNT] = loading[0] * reference
    knots = _YEAR_END_KNOTS[1:-1]
    year_end = 0.03**2 * np.exp(-abs(knots[:, None] - knots) / 4)
    prior_precision = block_diag(
        np.linalg.inv(
            block_diag(0.025**2 * np.eye(_HOLIDAY_TERM_COUNT), year_end)
            + loading[1] ** 2 * np.outer(reference, reference)
        ),
        np.eye(named.shape[1]) / 0.025**2,
        np.eye(7) / 0.15**2,
        np.eye(baseline.shape[1] + len(steps)),
    )

    is_observed = np.isfinite(history.values)
    targets = interpolate_gaps(history.values) - design @ prior_mean
    weights = is_observed * 0.5 ** ((history.days[-1] - history.days) / _HALF_LIFE_DAYS)
    weights = weights * np.where(is_pandemic(history.days), 0.5, 1)
    autocorrelation, robust_weights = 0.0, np.ones(day_count - 1)
    noise_variance = float(np.var(np.diff(targets))) / 2 + 1e-8
    for _ in range(3):
        whitened = design[1:] - autocorrelation * design[:-1]
        whitened_targets = targets[1:] - autocorrelation * targets[:-1]
        weighted = whitened.T * (weights[1:] * robust_weights / noise_variance)
        precision = weighted @ whitened + prior_precision
        coefficients = np.linalg.solve(precision, weighted @ whitened_targets)
        residuals = np.where(is_observed, targets - design @ coefficients, 0)
        lag_product = residuals[1:] @ residuals[:-1]
        autocorrelation = float(np.clip(lag_product / (residuals @ residuals + 1e-12), 0, 0.95))
        innovations = residuals[1:] - autocorrelation * residuals[:-1]
        noise_variance = float(np.average(innovations**2, weights=weights[1:])) + 1e-8
        robust_weights = 1 / np.maximum(1, innovations**2 / (9 * noise_variance))

    term_count = terms.shape[1]
    covariance = np.linalg.inv(precision)[:term_count, :term_count]
    coefficients = (coefficients + prior_mean)[:term_count]
    return CalendarFit(
        terms @ coefficients,
        ((terms @ covariance) * terms).sum(axis=1),
        coefficients[:SHARED_TERM_COUNT],
        np.where(is_observed, residuals, np.nan),
        autocorrelation,
    )


def build_linear_basis(positions: Floats | Ordinals, knots: Floats | Ordinals) -> Floats:
    """Return the matrix that interpolates values at `knots` linearly to `positions`."""
    fractional_index = np.interp(positions, knots, np.arange(len(knots)))
    return (1 - abs(fractional_index[:, None] - np.arange(len(knots)))).clip(0)


def _build_holiday_terms(days: Ordinals, country: str | None) -> tuple[Floats, Floats]:
    """Return the shared terms, and an indicator column for each named holiday."""
    holidays = get_holiday_names(country, date.fromordinal(days[0]), date.fromordinal(days[-1]))
    names = sorted(set(holidays.values()))
    named = np.zeros((len(days), len(names)))
    for day, name in holidays.items():
        named[day.toordinal() - days[0], names.index(name)] = 1
    from_new_year = compute_days_from_new_year(days)
    is_year_end = (from_new_year >= -8) & (from_new_year <= 3)
    is_weekend = to_weekdays(days) >= 5
    is_day_off = named.any(axis=1) & ~is_weekend
    is_working = ~is_weekend & ~is_day_off

    def shift_days_off(offsets: Sequence[int]) -> NDArray[np.bool_]:
        return np.asarray(np.any([np.roll(is_day_off, offset) for offset in offsets], axis=0))

    holiday_terms = [
        is_day_off & ~is_year_end,
        is_day_off & is_year_end,
        shift_days_off([1]) & is_working,
        shift_days_off([2, 3]) & is_working & ~is_year_end,
        shift_days_off([-1]) & is_working & ~is_year_end,
        shift_days_off([-2, -1, 1, 2]) & is_weekend & ~is_year_end,
    ]
    year_end_terms = build_linear_basis(from_new_year, _YEAR_END_KNOTS)[:, 1:-1]
    return np.column_stack([*holiday_terms, year_end_terms]), named * ~is_year_end[:, None]
