"""Patients not yet on record: how many will arrive, and where they will be on each day after."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from app.core.errors import ModelFitError
from app.core.series_key import ALL_PATIENTS, HOSPITAL_COUNTS, SeriesKey
from app.forecasting.forecast import LEVELS
from app.forecasting.model import predict_safely
from app.forecasting.models.patient_forest.current_patients import CensusTarget
from app.forecasting.models.registry import build_model
from app.forecasting.preprocessing.stability import compute_stability_score
from app.patients.counts import ELECTIVE_ADMISSIONS
from app.patients.panel import Bookings, Flags, Panel
from app.timeseries.calendar import to_weekdays
from app.timeseries.series import Floats, History, Ordinals
from app.timeseries.snapshot import ForecastInputs

# Each model's weight at stability 0 (epidemic waves) and at stability 1 (constant level).
ADMISSION_MODELS = {"seasonal": (0.2, 0.95), "pretrained": (0.8, 0.05)}
HALF_LIFE_DAYS = 120
# Prior sample size: a weekday's lengths of stay get weight 0.5 at this many arrivals.
PRIOR_ARRIVALS = 150
BOOKING_WEEKS = 12
# Lag-1 autocorrelation of the error in the level of admissions.
LEVEL_AUTOCORRELATION = 0.9
_ARRIVALS = SeriesKey("", ALL_PATIENTS, "admissions")
_COUNTED = (*HOSPITAL_COUNTS, ELECTIVE_ADMISSIONS)
_QUANTILE_MASS = np.diff([0, *np.convolve(LEVELS, [0.5, 0.5], "valid"), 1])


class ArrivalForecast(NamedTuple):
    present: Floats
    variance: Floats
    leaving: Floats
    booked: bool = False


def forecast_arrivals(
    panel: Panel,
    target: CensusTarget,
    steps: int,
    related: Sequence[History] = (),
    country: str | None = None,
    weights_directory: Path | None = None,
) -> ArrivalForecast:
    """Elective and other arrivals, to this unit and to others, are each forecast apart."""
    episodes, target_mask, covered = panel.episodes, target.compute_mask(panel), panel.covered
    days = panel.last_day + np.arange(1, steps + 1)
    signals = tuple(
        related_history
        for related_history in related
        if related_history.key.measure not in _COUNTED
    )
    present, variance, leaving = np.zeros((3, steps))
    booked = False
    direct = (episodes.unit == target.unit) | (target.unit is None)
    for is_direct, elective in product((True, False), repeat=2):
        stream = (direct == is_direct) & (episodes.elective == elective)
        staying, left = _estimate_stay_probabilities(
            panel, stream, target_mask, days, is_direct and target.measure == "census"
        )
        if not staying.any():
            continue
        entered = episodes.entered[stream]
        counts = np.searchsorted(entered, covered, "right") - np.searchsorted(entered, covered)
        history = History(_ARRIVALS, covered, covered, counts.astype(float))
        mean, std = _forecast_admissions(
            ForecastInputs(history, signals, country), steps, weights_directory
        )
        covariance = _compute_error_covariance(history.values, mean, std)
        if elective and (booking_lists := _select_bookings(panel, target, is_direct)):
            mean, covariance = _apply_bookings(history, booking_lists, days, mean, covariance)
            booked = True
        present += mean @ staying
        variance += mean @ (staying * (1 - staying)) + np.diag(staying.T @ covariance @ staying)
        leaving += mean @ left
    return ArrivalForecast(present, variance, leaving, booked)


def _estimate_stay_probabilities(
    panel: Panel, stream: Flags, target_mask: Flags, days: Ordinals, enters_target: bool
) -> tuple[Floats, Floats]:
    """Return the probabilities of being in and of leaving the target, by arrival day and step."""
    steps, entered, rows = len(days), panel.episodes.entered, panel.days
    if not stream.any():
        return np.zeros((steps, steps)), np.zeros((steps, steps))
    age = panel.last_day - entered
    weight = stream * (entered >= panel.covered[0]) * 0.5 ** (age / HALF_LIFE_DAYS)
    weekday, lag = to_weekdays(entered), rows.day - entered[rows.episode]

    def sum_weights(episodes: np.ndarray | slice, lags: np.ndarray) -> Floats:
        cells = weekday[episodes] * (steps + 1) + lags.clip(0, steps)
        return np.bincount(cells, weight[episodes], 7 * (steps + 1)).reshape(7, -1).astype(float)

    # Only arrivals old enough to have shown where they are at a lag count towards it.
    observed = sum_weights(slice(None), age)[:, ::-1].cumsum(axis=1)[:, ::-1]
    in_target = sum_weights(rows.episode[target_mask], lag[target_mask])
    overall = in_target.sum(axis=0) / (observed.sum(axis=0) + 1e-9)
    staying = (in_target + PRIOR_ARRIVALS * overall) / (observed + PRIOR_ARRIVALS)
    leaving = (-np.diff(staying, prepend=enters_target)).clip(0)

    lags = days - days[:, None]
    cells = (to_weekdays(days[:, None]), lags.clip(0))
    return staying[cells] * (lags >= 0), leaving[cells] * (lags >= 0)


def _forecast_admissions(
    inputs: ForecastInputs, steps: int, weights_directory: Path | None
) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each day's arrivals."""
    predictions, weights = [], []
    if arrivals := inputs.build_snapshot(date.fromordinal(inputs.target.days[-1]), date.max):
        stability = compute_stability_score(arrivals.target)
        for name, weight_range in ADMISSION_MODELS.items():
            with suppress(ModelFitError):
                predictions.append(
                    predict_safely(
                        build_model(name, None, weights_directory), arrivals, steps
                    ).quantiles
                )
                weights.append(np.interp(stability, [0, 1], weight_range))
    if not predictions:
        raise ModelFitError("There are too few days of admissions to forecast those to come.")
    quantiles = np.average(predictions, axis=0, weights=weights)
    mean = quantiles @ _QUANTILE_MASS
    return mean, np.sqrt((quantiles - mean[:, None]) ** 2 @ _QUANTILE_MASS)


def _compute_error_covariance(counts: Floats, mean: Floats, std: Floats) -> Floats:
    """Model the forecast error as independent daily noise plus an autocorrelated level error."""
    recent = counts[-112:]
    weekly = recent[7:] - recent[:-7]
    noise = np.mean(np.diff(weekly) ** 2) / 4 / (recent.mean() + 1e-9) if len(weekly) > 7 else 1
    noise_variance = np.minimum(noise * mean, 0.95 * std**2)
    level_std = np.sqrt(std**2 - noise_variance)
    lag_matrix = np.abs(np.arange(len(mean))[:, None] - np.arange(len(mean)))
    return (
        np.diag(noise_variance) + np.outer(level_std, level_std) * LEVEL_AUTOCORRELATION**lag_matrix
    )


def _select_bookings(panel: Panel, target: CensusTarget, is_direct: bool) -> list[Bookings]:
    if target.unit is None:
        return list(panel.bookings.values())
    name = panel.units[target.unit]
    return [
        booking_lists
        for unit, booking_lists in panel.bookings.items()
        if unit and (unit == name) == is_direct
    ]


def _count_booked(booking_lists: list[Bookings], days: Ordinals, known_on: Ordinals) -> Floats:
    """Return the bookings for `days` as of `known_on`; NaN where no list has the day."""
    booked_counts = []
    for bookings in booking_lists:
        last = (
            np.searchsorted(
                bookings.day * 2**22 + bookings.known_on, days * 2**22 + known_on, "right"
            )
            - 1
        )
        booked_counts.append(
            np.where((last >= 0) & (bookings.day[last] == days), bookings.booked[last], np.nan)
        )
    return np.where(
        np.isfinite(np.array(booked_counts)).any(axis=0), np.nansum(booked_counts, axis=0), np.nan
    )


def _apply_bookings(
    history: History,
    booking_lists: list[Bookings],
    days: Ordinals,
    mean: Floats,
    covariance: Floats,
) -> tuple[Floats, Floats]:
    """Bookings, plus what was added or cancelled at the same notice on the same weekdays."""
    weeks = 7 * np.arange(1, BOOKING_WEEKS + 1)[:, None]
    origin = max(days[0] - 1, *(bookings.known_on.max() for bookings in booking_lists))
    booked = _count_booked(booking_lists, days, origin)
    admitted = np.where(
        np.isin(days - weeks, history.days),
        np.interp(days - weeks, history.days, history.values),
        np.nan,
    )
    changes = admitted - _count_booked(booking_lists, days - weeks, origin - weeks)
    sample_count = np.isfinite(changes).sum(axis=0)
    # Until there is a record, a list that is shorter than usual is taken to be still filling.
    typical_change = (np.nansum(changes, axis=0) + (mean - booked).clip(0)) / (sample_count + 1)
    variance = (
        np.nansum((changes - typical_change) ** 2, axis=0) + np.diag(covariance)
    ) / sample_count.clip(1)
    listed = np.isfinite(booked)
    covariance = np.where(listed | listed[:, None], np.diag(np.nan_to_num(variance)), covariance)
    return np.where(listed, (booked + typical_change).clip(0), mean), covariance
