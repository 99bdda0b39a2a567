"""Network features of a target's history, independent of its scale, name and year."""

from typing import NamedTuple

import numpy as np

from app.forecasting.models.pretrained.covariates import extract_covariate_features
from app.forecasting.models.pretrained.patient_flow import project_census
from app.forecasting.models.pretrained.windows import (
    ROLES,
    STEPS_AHEAD,
    TARGET_WEEKS,
    Scale,
    Windows,
    compute_finite_mean,
    compute_finite_rms,
    compute_trailing_mean,
    fill_forward,
)
from app.timeseries.calendar import compute_days_from_new_year, compute_year_end_effect
from app.timeseries.series import DAILY, Floats


class Features(NamedTuple):
    summary: Floats
    """(rows, features): the target's recent changes, seasonality and noise."""
    covariates: Floats
    """(rows, covariates, features); the first feature is 1 where the covariate is usable."""
    paths: Floats
    """(rows, paths, steps ahead): simple forecasts, which the network weighs and corrects."""


def extract_features(windows: Windows) -> tuple[Features, Scale]:
    steps_per_week, row_count = windows.steps_per_week, len(windows.target)
    counts = fill_forward(windows.target.astype(np.float32))
    level = compute_finite_mean(counts[:, -8 * steps_per_week :])[:, None]
    # One patient is the natural unit of a count; a rate or a share has none.
    is_count = (
        compute_finite_mean(counts[:, -8 * steps_per_week : -steps_per_week] % 1 == 0)[:, None]
        > 0.5
    )
    unit = np.where(is_count | (level > 20) | (level == 0), 1, 0.05 * level).astype(np.float32)
    offset = 1.5 * unit + 0.03 * level
    logs = np.log(counts + offset)
    weekly_change = logs[:, steps_per_week:] - logs[:, :-steps_per_week]
    floor = 0.3 * np.sqrt(unit / (level + offset)) + 0.003
    # Mean sizes, not squares, so that one step or fault does not set the scale.
    recent, typical = (
        compute_finite_mean(np.abs(weekly_change[:, -span * steps_per_week :]), 0.1)
        for span in (4, 16)
    )
    spread = np.hypot(0.6 * (recent + typical)[:, None], floor)
    scale = Scale(offset, logs[:, -1:], spread)

    normalized = (logs - scale.anchor) / spread
    smooth = compute_trailing_mean(normalized, steps_per_week)
    weekday_effects = [
        _estimate_weekday_effect(normalized, smooth, steps_per_week, weeks) for weeks in (52, 14, 4)
    ]
    weekday_effect = (weekday_effects[0] + weekday_effects[1]) / 2
    adjusted = normalized - np.tile(weekday_effect, TARGET_WEEKS)
    this_week = compute_finite_mean(adjusted[:, -steps_per_week:])[:, None]
    weeks = adjusted.reshape(row_count, TARGET_WEEKS, steps_per_week).mean(axis=2) - this_week
    months = weeks.reshape(row_count, -1, 4).mean(axis=2)
    long_jitter = np.diff(adjusted, axis=1)
    jitter = long_jitter[:, -16 * steps_per_week :]
    centred_weeks = weeks - compute_finite_mean(weeks)[:, None]

    horizons = np.arange(1, STEPS_AHEAD[windows.step] + 1)
    days = windows.last_day[:, None] + windows.step * np.r_[0, horizons]
    year_end_effect = compute_year_end_effect(days - windows.step // 2)
    year_ago = normalized.shape[1] - 1 - 52 * steps_per_week + np.r_[0, horizons]
    last_year = smooth[:, year_ago + steps_per_week // 2]
    last_year_anomaly = (
        adjusted[:, year_ago] - (last_year + smooth[:, year_ago - 2 * steps_per_week]) / 2
    )
    flow = scale.encode_counts(project_census(windows, counts, len(horizons)))
    weekday = (horizons - 1) % steps_per_week
    elapsed = np.minimum(horizons / steps_per_week, 3)
    # A holiday effect is proportional to the count, so it is large relative to a small `spread`.
    holiday_scale = np.sqrt(0.05 / spread)
    recent_year_end_effect = compute_year_end_effect(
        days[:, :1] - windows.step * np.arange(4 * steps_per_week) - windows.step // 2
    )
    paths = [
        *(effect[:, weekday] - effect[:, -1:] for effect in weekday_effects),
        this_week - adjusted[:, -1:],
        compute_finite_mean(weeks[:, -4:])[:, None],
        np.arcsinh(compute_finite_mean(weeks[:, -16:]))[:, None],
        np.arcsinh(compute_finite_mean(weeks))[:, None],
        compute_finite_mean(weeks / (1 + (weeks / 2) ** 4))[:, None],
        -weeks[:, -2:-1] * elapsed,
        np.arcsinh(_subtract_origin(last_year) / 2),
        np.arcsinh(_subtract_origin(last_year_anomaly) / 2),
        holiday_scale * _subtract_origin(windows.holidays[:, 1:]),
        holiday_scale * _subtract_origin(windows.holidays[:, :-1]),
        holiday_scale * _subtract_origin(year_end_effect),
        holiday_scale * recent_year_end_effect[:, :steps_per_week].mean(axis=1, keepdims=True),
        flow,
    ]
    magnitudes = [
        spread[:, 0] * 10,
        np.sqrt(level / unit)[:, 0] / 10 + 0.01,
        compute_finite_rms(jitter[:, -2 * steps_per_week :]) + 0.05,
        compute_finite_rms(jitter) + 0.05,
        compute_finite_mean(np.abs(jitter)) + 0.05,
        compute_finite_mean(np.abs(long_jitter)) + 0.05,
        compute_finite_rms(centred_weeks) + 0.05,
        compute_finite_rms(np.diff(jitter, axis=1)) + 0.05,
        compute_finite_rms(weekly_change[:, -4 * steps_per_week :]) / spread[:, 0] + 0.05,
        compute_finite_rms(weekly_change) / spread[:, 0] + 0.05,
        compute_finite_rms(np.diff(weeks, axis=1)) + 0.05,
        compute_finite_rms(weeks[:, 4:] - weeks[:, :-4]) + 0.05,
        compute_finite_rms(weekday_effect) + 0.05,
        compute_finite_rms(weekday_effects[2] - weekday_effect) + 0.05,
        compute_finite_rms(weekday_effects[1] - weekday_effects[0]) + 0.05,
    ]
    shapes = [
        normalized[:, -2 * steps_per_week : -1],
        adjusted[:, -4 * steps_per_week :] - this_week,
        weeks[:, -12:-1],
        weeks[:, -4:-1] * spread * 5,
        months[:, -7:-1],
        np.fmax.reduce(weeks, axis=1),
        np.fmin.reduce(weeks, axis=1),
        compute_finite_mean(weeks),
        weekday_effect,
        _subtract_origin(last_year)[
            :, [steps_per_week - 1, 2 * steps_per_week - 1, 4 * steps_per_week - 1]
        ],
        last_year[:, 0] - this_week[:, 0],
        flow[:, [steps_per_week // 2, steps_per_week - 1, 2 * steps_per_week - 1]],
    ]
    indicators = [
        np.isfinite(weeks[:, [-2, -3, -4, -8, -12, -26, -54]]),
        np.isfinite(windows.target[:, -4 * steps_per_week :]).mean(axis=1),
        np.isfinite(flow[:, 0]),
        _compute_correlation(weeks[:, -3:] - weeks[:, -4:-1], weeks[:, -4:-1] - weeks[:, -5:-2]),
        _compute_correlation(np.diff(weeks)[:, 1:], np.diff(weeks)[:, :-1]),
        _compute_correlation(np.diff(weeks), centred_weeks[:, :-1]),
        recent_year_end_effect.reshape(row_count, 4, steps_per_week).mean(axis=2),
        np.eye(len(ROLES))[windows.role],
        _build_calendar_features(windows),
    ]
    summary = np.column_stack(
        [np.log(np.column_stack(magnitudes)), np.arcsinh(np.column_stack(shapes)), *indicators]
    )
    stacked = np.stack(
        [np.broadcast_to(path, (row_count, len(horizons))) for path in paths], axis=1
    )
    parts = (summary, extract_covariate_features(windows, smooth, scale), stacked)
    return Features(
        *(np.nan_to_num(part.astype(np.float32)).clip(-12, 12) for part in parts)
    ), scale


def _estimate_weekday_effect(
    normalized: Floats, smooth: Floats, steps_per_week: int, weeks: int
) -> Floats:
    """Each weekday's usual distance from its week's mean; the last column is the last day's."""
    span, half = weeks * steps_per_week, steps_per_week // 2
    centred = np.pad(smooth[:, half - span :], ((0, 0), (0, half)), constant_values=np.nan)
    distance = (normalized[:, -span:] - centred).clip(-3, 3).reshape(-1, weeks, steps_per_week)
    weekday_effect = compute_finite_mean(distance.transpose(0, 2, 1), prior_count=1)
    return weekday_effect - weekday_effect.mean(axis=1, keepdims=True)


def _subtract_origin(path: Floats) -> Floats:
    return path[:, 1:] - path[:, :1]


def _compute_correlation(first: Floats, second: Floats) -> Floats:
    return compute_finite_mean(first * second, 1) / (
        compute_finite_rms(first) * compute_finite_rms(second) + 0.01
    )


def _build_calendar_features(windows: Windows) -> Floats:
    """The weekday and nearby holidays; for weekly series, the nearness of the year's end."""
    if windows.step == DAILY:
        return np.column_stack([np.eye(7)[windows.last_day % 7], windows.holidays[:, :2]])
    weeks = compute_days_from_new_year(windows.last_day)[:, None] / 7
    return np.exp(
        -(((weeks - [-9, -6, -3, -1.5, 0, 1.5, 4, 7, 11]) / [3, 2, 1.5, 1, 1, 1, 2, 2, 3]) ** 2)
    )
