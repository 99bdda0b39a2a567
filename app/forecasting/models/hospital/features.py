"""Inputs of the hospital network, on a linear scale set by the target's recent variation."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.forecasting.models.hospital.calendar import (
    DAYS_FROM_NEW_YEAR,
    HOLIDAY,
    WEEKDAY,
    YEAR_END,
    encode_year_end,
)
from app.forecasting.models.pretrained.windows import (
    compute_finite_mean,
    compute_finite_rms,
    fill_forward,
)
from app.timeseries.series import Floats

TARGET_DAYS, RECENT_DAYS, MAX_STEPS = 392, 112, 50
COVARIATE_SLOTS = ("admissions", "discharges", "other_level", "peers")
"""`other_level` is the census for an ICU and the ICU for a census; `peers` is the parent site or
the sum of the sibling units."""
MEAN_SPANS = (3, 7, 14, 21, 28, 56, 112)


class HospitalWindows(NamedTuple):
    """One row per forecast. Histories end on the target's last day, and gaps are NaN."""

    target: Floats
    """(rows, TARGET_DAYS)"""
    is_level: NDArray[np.bool_]
    covariates: Floats
    """(rows, COVARIATE_SLOTS, RECENT_DAYS)"""
    calendar: Floats
    """(rows, 4, TARGET_DAYS + MAX_STEPS + 1), from `build_calendar`"""
    horizons: NDArray[np.integer]
    """(rows, steps): the days ahead to forecast, from 1 to MAX_STEPS."""


class HospitalFeatures(NamedTuple):
    summary: Floats
    """(rows, features)"""
    step_features: Floats
    """(rows, steps, features): the horizon and the calendar of each target day."""
    paths: Floats
    """(rows, steps, paths): simple forecasts, which the network weights."""
    ceiling: Floats
    """(rows, 1): the lowest value that rounds to the highest count of the last eight weeks."""


class LinearScale(NamedTuple):
    """The network's unit is (count - centre) / spread. Both are (rows, 1)."""

    centre: Floats
    spread: Floats


def extract_hospital_features(windows: HospitalWindows) -> tuple[HospitalFeatures, LinearScale]:
    target, calendar, horizons = windows.target, windows.calendar, windows.horizons
    scale = _compute_scale(target[:, -RECENT_DAYS:])
    history = (target - scale.centre) / scale.spread
    is_regular = (calendar[:, HOLIDAY, :TARGET_DAYS] + calendar[:, YEAR_END, :TARGET_DAYS]) < 0.3
    regular = np.where(is_regular, history, np.nan)
    profiles = [_estimate_weekday_profile(regular, weeks) for weeks in (56, 16, 4)]
    profile = (profiles[0] + profiles[1]) / 2
    adjusted = history - np.tile(profile, TARGET_DAYS // 7)
    recent = fill_forward(adjusted[:, -RECENT_DAYS:])
    regular = np.where(is_regular, adjusted, np.nan)
    weeks = _compute_mean(adjusted.reshape(len(target), -1, 7))
    means = [_compute_mean(recent[:, -span:]) for span in MEAN_SPANS[:2]]
    means += [_compute_mean(regular[:, -span:]) for span in (*MEAN_SPANS[2:], TARGET_DAYS)]
    extremes = [
        reduce(history[:, -span:], axis=1)
        for reduce in (np.fmax.reduce, np.fmin.reduce)
        for span in (7, 28, RECENT_DAYS)
    ]

    def take_calendar(row: int, lag: int = 0) -> Floats:
        return np.take_along_axis(calendar[:, row], TARGET_DAYS - 1 + horizons - lag, axis=1)

    def take_weekday(values: Floats) -> Floats:
        return np.take_along_axis(values, (horizons - 1) % 7, axis=1)

    # A calendar effect is proportional to the count, so it is large where `spread` is small.
    calendar_scale = np.minimum(0.05 * scale.centre / scale.spread, 3)
    holidays = [take_calendar(HOLIDAY, lag) for lag in (-1, 0, 1, 2, 3)]
    past_holidays = calendar[:, HOLIDAY, TARGET_DAYS - 7 : TARGET_DAYS]
    past_year_end = calendar[:, YEAR_END, TARGET_DAYS - 7 : TARGET_DAYS]
    weekday_effect = take_weekday(profile)
    weekend_gap = profile.min(axis=1, keepdims=True) - weekday_effect
    year_ago = TARGET_DAYS - 365 + horizons
    year_ago_change = np.take_along_axis(weeks, year_ago // 7, axis=1) - weeks[:, 3:4]
    year_ago_anomaly = np.take_along_axis(adjusted, year_ago, axis=1) - _compute_mean(
        weeks[:, :10]
    ).reshape(-1, 1)
    holiday_effects = _estimate_holiday_effects(adjusted, calendar)
    flows = _project_flows(windows, scale)
    paths = [
        recent[:, -1:],
        recent[:, -2:-1],
        *(_compress_extremes(mean)[:, None] for mean in means),
        _compress_extremes(extremes[1])[:, None],
        *map(take_weekday, profiles),
        take_weekday(recent[:, -7:]),
        _compress_extremes(recent[:, -1:] - recent[:, -4:-3])
        * np.sqrt(np.minimum(horizons, 14) / 7),
        _compress_extremes(weeks[:, -1:] - weeks[:, -2:-1]) * np.minimum(horizons, 21) / 14,
        np.arcsinh(year_ago_change),
        np.arcsinh(year_ago_anomaly),
        calendar_scale,
        calendar_scale * take_calendar(YEAR_END),
        calendar_scale * past_year_end[:, -1:],
        holidays[1] * weekend_gap,
        holidays[2] * weekend_gap,
        sum(effect * flag for effect, flag in zip(holiday_effects, holidays[1:3], strict=True)),
        *flows,
    ]
    stacked_paths = np.stack([np.broadcast_to(path, horizons.shape) for path in paths], axis=-1)
    step_features = np.concatenate(
        [
            np.stack([np.log(horizons) - 2, 2 / horizons, horizons / 25, *holidays], axis=-1),
            np.eye(7, dtype=np.float32)[take_calendar(WEEKDAY).astype(int)],
            encode_year_end(take_calendar(DAYS_FROM_NEW_YEAR)),
            np.arcsinh(np.stack([weekday_effect, take_weekday(history[:, -7:])], axis=-1)),
            np.log(take_weekday(_estimate_weekday_noise(recent)))[..., None],
        ],
        axis=-1,
    )
    shapes = [recent[:, -14:], history[:, -1], weeks[:, -8:], *means, *extremes]
    shapes += holiday_effects
    summary = np.column_stack(
        [
            np.arcsinh(np.column_stack(shapes)),
            _describe_variation(recent, weeks, profiles, scale),
            _measure_level_shifts(regular, recent),
            np.isfinite(weeks[:, [-2, -3, -5, -8, -16, -30, -53]]),
            np.isfinite(target[:, -14:]).mean(axis=1),
            # Ties at the maximum indicate a unit that is limited by its beds.
            *(
                3 * compute_finite_mean(history[:, -span:] >= maximum[:, None] - 1e-4)
                for span, maximum in ((28, extremes[1]), (RECENT_DAYS, extremes[2]))
            ),
            np.log(scale.spread).clip(max=3) / 2,
            (target[:, -28:] == 0).mean(axis=1),
            windows.is_level,
            past_holidays[:, -4:],
            np.eye(7, dtype=np.float32)[calendar[:, WEEKDAY, TARGET_DAYS - 1].astype(int)],
            encode_year_end(calendar[:, DAYS_FROM_NEW_YEAR, TARGET_DAYS - 1]),
            _describe_covariates(windows.covariates, recent, scale),
        ]
    )
    ceiling = np.fmax.reduce(history[:, -56:], axis=1, keepdims=True) - 0.45 / scale.spread
    parts = (summary, step_features, stacked_paths, ceiling)
    return HospitalFeatures(
        *(np.nan_to_num(part.astype(np.float32)).clip(-15, 15) for part in parts)
    ), scale


def _compute_mean(values: Floats) -> Floats:
    """Return the mean of finite values over the last axis, or NaN if there are none."""
    is_finite = np.isfinite(values)
    count = is_finite.sum(axis=-1, dtype=np.float32)
    return np.where(is_finite, values, 0).sum(axis=-1) / np.where(count > 0, count, np.nan)


def _compress_extremes(values: Floats) -> Floats:
    return 4 * np.arcsinh(values / 4)


def _compute_scale(counts: Floats) -> LinearScale:
    centre = compute_finite_mean(counts[:, -7:])[:, None]
    variance = sum(
        compute_finite_mean((part - compute_finite_mean(part)[:, None]) ** 2) / 2
        for part in (counts[:, -28:], counts[:, -84:])
    )
    floor = 0.1 + 0.03 * centre + (0.004 * centre) ** 2
    return LinearScale(centre, np.sqrt(np.reshape(variance, (-1, 1)) + floor))


def _estimate_weekday_profile(values: Floats, week_count: int) -> Floats:
    """Return (rows, 7): each weekday's distance from its week's mean, the last day's last."""
    weeks = values[:, -7 * week_count :].reshape(len(values), week_count, 7)
    means = compute_finite_mean(weeks)
    # Remove the trend within each week, estimated from the adjacent weeks' means.
    slopes = np.zeros_like(means)
    slopes[:, 1:] = np.nan_to_num(np.diff(_compute_mean(weeks), axis=1)) / 7
    slopes[:, 1:-1] = (slopes[:, 1:-1] + slopes[:, 2:]) / 2
    distances = weeks - means[..., None] - slopes[..., None] * np.arange(-3, 4, dtype=np.float32)
    profile = compute_finite_mean(distances.clip(-4, 4).transpose(0, 2, 1), prior_count=0.3)
    return profile - profile.mean(axis=1, keepdims=True)


def _estimate_holiday_effects(adjusted: Floats, calendar: Floats) -> list[Floats]:
    """Return the mean anomaly, (rows, 1), on past working-day holidays and on the days after."""
    is_past_holiday = (calendar[:, HOLIDAY] * (calendar[:, WEEKDAY] < 5))[
        :, 7 : TARGET_DAYS - 8
    ] > 0
    anomalies = adjusted[:, 7:-7] - (adjusted[:, :-14] + adjusted[:, 14:]) / 2
    return [
        compute_finite_mean(np.where(is_past_holiday, part, np.nan), prior_count=2)[:, None]
        for part in (anomalies[:, :-1], anomalies[:, 1:])
    ]


def _estimate_weekday_noise(recent: Floats) -> Floats:
    """Return (rows, 7): each weekday's standard deviation, near zero on days a unit is closed."""
    by_weekday = recent[:, -84:].reshape(len(recent), -1, 7).transpose(0, 2, 1)
    noise = compute_finite_rms(by_weekday - compute_finite_mean(by_weekday)[..., None])
    return (noise + 0.05) / (noise.mean(axis=1, keepdims=True) + 0.05)


def _describe_variation(
    recent: Floats, weeks: Floats, profiles: list[Floats], scale: LinearScale
) -> Floats:
    """Return log magnitudes: the variogram at several lags, and the size and dispersion."""
    magnitudes = [
        compute_finite_mean(np.abs(recent[:, -span:] - recent[:, -span - lag : -lag]))
        for span, lag in ((10, 1), (28, 1), (98, 1), (98, 2), (98, 4), (28, 7), (98, 7), (98, 14))
    ]
    magnitudes += [compute_finite_rms(weeks[:, lag:] - weeks[:, :-lag]) for lag in (1, 2, 4, 12)]
    magnitudes += [compute_finite_rms(profiles[1]), compute_finite_rms(profiles[2] - profiles[0])]
    changes = np.diff(recent, axis=1)
    deviations = recent - compute_finite_mean(recent)[:, None]
    return np.column_stack(
        [
            np.log(np.column_stack(magnitudes) + 0.05) + 0.5,
            np.log(scale.centre + 1).clip(max=7.5) / 2 - 2,
            np.log(scale.spread / np.sqrt(scale.centre + 1)).clip(max=1.5),
            np.log(scale.spread / (scale.centre + 1)) / 2 + 1,
            *(
                np.arcsinh(compute_finite_mean(part**3) / (compute_finite_rms(part) + 0.05) ** 3)
                for part in (changes, deviations)
            ),
        ]
    )


def _measure_level_shifts(regular: Floats, recent: Floats) -> Floats:
    """Return the evidence that the level has shifted: for each span, the distance of its mean
    from the preceding 16 weeks, in those weeks' standard deviations.
    """
    columns = []
    for span in (2, 4, 7, 14, 21, 35):
        before = regular[:, -span - RECENT_DAYS : -span]
        baseline = _compute_mean(before)
        noise = compute_finite_rms(before - baseline[:, None]) + 0.05
        shift = np.arcsinh((_compute_mean(recent[:, -span:]) - baseline) / noise)
        columns += [shift, shift**2 / 2]
    return np.column_stack(columns)


def _describe_covariates(covariates: Floats, recent: Floats, scale: LinearScale) -> Floats:
    """Return each slot's recent anomalies, its size and its correlation with the target."""
    row_count, slot_count, _ = covariates.shape
    rows, slots = np.nonzero(np.isfinite(covariates[..., -7:]).any(axis=-1))
    if not len(rows):
        return np.zeros((row_count, 14 * slot_count), np.float32)
    values = covariates[rows, slots]
    mean = compute_finite_mean(values)[:, None]
    spread = compute_finite_rms(values - mean)[:, None] + 0.3
    anomalies = (values - mean) / spread
    anomalies -= np.tile(_estimate_weekday_profile(anomalies, 16), 16)
    deviations = (recent - compute_finite_mean(recent)[:, None])[rows]
    features = np.zeros((row_count, slot_count, 14), np.float32)
    features[rows, slots] = np.column_stack(
        [
            np.ones(len(rows)),
            np.isfinite(values[:, -1]),
            np.arcsinh(anomalies[:, -4:]),
            *(2 * compute_finite_mean(anomalies[:, -span:]) for span in (3, 7, 14, 21, 35)),
            np.log(spread / scale.spread[rows]).clip(-3, 3) / 2,
            np.log((mean + 0.5) / (scale.centre[rows] + 0.5)).clip(-4, 4) / 2,
            2
            * compute_finite_mean(anomalies * deviations, 14)
            / (compute_finite_rms(deviations) + 0.05),
        ]
    )
    return features.reshape(row_count, -1)


def _project_flows(windows: HospitalWindows, scale: LinearScale) -> list[Floats]:
    """Return the census if admissions stay at their mean of 7, 21 and 112 days, at the length of
    stay that the counts imply. NaN without admissions.
    """
    census, admissions = windows.target[:, -RECENT_DAYS:], windows.covariates[:, 0]
    departures = admissions[:, 1:] - np.diff(census, axis=1)
    departure_rate = _compute_mean(departures) / (compute_finite_mean(census[:, :-1]) + 0.1)
    departure_rate = np.where(windows.is_level, departure_rate.clip(0.02, 5), np.nan)[:, None]
    progress = 1 - np.exp(-departure_rate * windows.horizons)
    return [
        _compress_extremes(
            (_compute_mean(admissions[:, -span:])[:, None] / departure_rate - scale.centre)
            / scale.spread
        )
        * progress
        for span in (7, 21, RECENT_DAYS)
    ]
