"""The expected census from arrivals and discharge hazards, with or without individual stays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.forecasting.intraday.profile import WEEK_HOURS, estimate_rates, get_recency_weights
from app.patients.hourly_counts import UnitStays
from app.timeseries.hourly import HOUR, HourGrid, Integers
from app.timeseries.series import Floats

# Edges, in hours in bed, of the bands that each have a relative discharge hazard.
AGE_EDGES = np.array([3, 6, 12, 18, 24, 36, 48, 72, 96, 144, 240, 480])
HAZARD_PRIOR_EVENTS = 5.0
MIN_COMPLETED_STAYS = 30
STAY_HISTORY_HOURS = 16 * WEEK_HOURS
# The assumed mean time until a patient who waits in the emergency department reaches a bed.
TRANSFER_HOURS = 4.0
ROTA_DAYS, ROTA_WINDOW_HOURS, ROTA_PENALTY = 6, 13, 30.0


class ExpectedFlow(NamedTuple):
    """By lead."""

    census: Floats
    arrivals: Floats
    departures: Floats
    known_change: Floats
    """The part of `census` due to bookings and waiting patients, which counts do not show."""


def forecast_arrivals(counts: Floats, exposure: Floats, grid: HourGrid) -> Floats:
    """Return expected arrivals by lead: the weekly rates, adjusted by an autoregression on the same
    hours of earlier days. That captures wards that admit on alternate days.
    """
    recent = get_recency_weights(grid.length, 2 * WEEK_HOURS) * exposure
    rates = estimate_rates(counts, exposure, grid)
    past_rates, future_rates = rates[: grid.length], rates[grid.length :]
    residuals = (counts - past_rates) * exposure
    window = np.hanning(ROTA_WINDOW_HOURS)
    padding = np.zeros(24 * ROTA_DAYS)
    smoothed_rates = np.convolve(rates, window, "same") + 0.1
    lags = len(padding) - 24 * np.arange(1, ROTA_DAYS + 1)

    def build_design(all_residuals: Floats, steps: Integers) -> Floats:
        ratios = np.concatenate(
            [padding, np.convolve(all_residuals, window, "same") / smoothed_rates]
        )
        return ratios[steps[:, None] + lags]

    residuals = np.concatenate([residuals, np.zeros(grid.horizon)])
    steps = np.arange(max(grid.length - STAY_HISTORY_HOURS, 0), grid.length)
    design = build_design(residuals, steps)
    gram = (design * (past_rates * exposure)[steps, None]).T @ design
    coefficients = np.linalg.solve(
        gram + ROTA_PENALTY * np.eye(ROTA_DAYS), residuals[steps] @ design
    )
    for first in range(grid.length, len(rates), 12):
        steps = np.arange(first, min(first + 12, len(rates)))
        residuals[steps] = rates[steps] * (build_design(residuals, steps) @ coefficients)
    level = _get_recent_ratio(counts, past_rates, recent) ** 0.5
    return np.maximum(future_rates * level + residuals[grid.length :], 0.05 * future_rates)


def project_counts(census: Floats, arrivals: Floats, departures: Floats, grid: HourGrid) -> Floats:
    """Return the expected census by lead, with one discharge hazard for all patients."""
    previous = np.concatenate([[np.nan], census[:-1]])
    is_complete = ~np.isnan(previous + arrivals + departures)
    recent = get_recency_weights(grid.length, 2 * WEEK_HOURS) * is_complete
    exposure = np.where(is_complete, previous, 0)
    arrivals, departures = (np.where(is_complete, flow, 0) for flow in (arrivals, departures))
    rates = forecast_arrivals(arrivals, is_complete.astype(float), grid)
    hazards = estimate_rates(departures, exposure, grid)
    hazards = hazards[grid.length :] * _get_recent_ratio(
        departures, hazards[: grid.length] * exposure, recent
    )
    expected, occupied = np.empty(grid.horizon), census[-1]
    for index in range(grid.horizon):
        expected[index] = occupied = occupied * (1 - min(hazards[index], 1)) + rates[index]
    return expected


def project_stays(stays: UnitStays, grid: HourGrid, now: int) -> ExpectedFlow | None:
    """Project each current patient by time in bed and hour of the week, plus new arrivals.

    Events after `now` are ignored. Return None with fewer than `MIN_COMPLETED_STAYS`.
    """
    last = grid.length - 1
    is_known = stays.starts <= now
    # The first step at which the patient is present, and the first at which they have left.
    starts = np.minimum(-((grid.times[0] - stays.starts[is_known]) // HOUR), last)
    is_open = stays.ends[is_known] > now
    ends = np.minimum(-((grid.times[0] - stays.ends[is_known]) // HOUR), last)
    first = max(last - STAY_HISTORY_HOURS, int(starts.min(initial=last)), 0) + 1
    is_completed = ~is_open & (ends >= first) & (ends > starts)
    if is_completed.sum() < MIN_COMPLETED_STAYS:
        return None

    # Patients at risk, by age band and step, from the steps at which they enter and leave a band.
    band_count, width = len(AGE_EDGES) + 1, grid.length + 1
    edges = np.concatenate([[1], AGE_EDGES, [10**6]])
    bounds = np.clip(np.minimum(starts[:, None] + edges, ends[:, None] + 1), first, grid.length)
    offsets = np.arange(band_count) * width
    changes = np.bincount((bounds[:, :-1] + offsets).ravel(), minlength=band_count * width)
    changes -= np.bincount((bounds[:, 1:] + offsets).ravel(), minlength=band_count * width)
    at_risk = changes.reshape(band_count, width).cumsum(axis=1)[:, :-1].astype(float)
    event_bands = np.searchsorted(AGE_EDGES, (ends - starts)[is_completed], "right")
    band_events = np.bincount(event_bands, minlength=band_count)
    departures = np.bincount(ends[is_completed], minlength=grid.length).astype(float)
    relative = np.ones(band_count)
    for _ in range(2):
        hazards = estimate_rates(departures, relative @ at_risk, grid)
        expected_events = at_risk @ hazards[: grid.length]
        relative = (band_events + HAZARD_PRIOR_EVENTS) / (expected_events + HAZARD_PRIOR_EVENTS)
    recent = get_recency_weights(grid.length, 2 * WEEK_HOURS) * (np.arange(grid.length) >= first)
    hazards = hazards[grid.length :] * _get_recent_ratio(
        departures, hazards[: grid.length] * (relative @ at_risk), recent
    )

    is_counted = (starts >= first) & (is_open | (ends > starts))
    usual, arrivals = _estimate_arrivals(
        stays, starts, is_counted, stays.is_elective[is_known], recent, grid
    )
    leads = np.arange(1, grid.horizon + 1)
    # A row for each current patient, then one for the arrivals of each future hour.
    ages = np.concatenate([last - starts[is_open], -leads])[:, None] + leads
    exit_rates = relative[np.searchsorted(AGE_EDGES, ages, "right")] * hazards * (ages > 0)
    presence = np.cumprod(1 - np.minimum(exit_rates, 1), axis=1) * (ages >= 0)
    census = np.concatenate([np.ones(is_open.sum()), arrivals]) @ presence
    departures = arrivals - np.diff(census, prepend=is_open.sum())
    return ExpectedFlow(
        census, arrivals, departures, (arrivals - usual) @ presence[-grid.horizon :]
    )


def _estimate_arrivals(
    stays: UnitStays,
    starts: Integers,
    is_counted: NDArray[np.bool_],
    is_elective: NDArray[np.bool_],
    recent: Floats,
    grid: HourGrid,
) -> tuple[Floats, Floats]:
    """Return expected arrivals by lead, without and with bookings and waiting patients."""
    exposure = (recent > 0).astype(float)
    unplanned_counts, elective_counts = (
        np.bincount(starts[is_counted & mask], minlength=grid.length).astype(float)
        for mask in (~is_elective, is_elective)
    )
    unplanned = forecast_arrivals(unplanned_counts, exposure, grid)
    elective: Floats = np.zeros(len(grid.times))
    usual = unplanned
    if elective_counts.any():
        elective = estimate_rates(elective_counts, exposure, grid)
        usual = unplanned + elective[grid.length :]
        by_hour = (
            np.bincount(grid.hours[: grid.length], elective_counts, 24) / elective_counts.sum()
        )
        is_future = np.arange(len(elective)) >= grid.length
        for day in stays.bookings.keys() & set(grid.days[grid.length :].tolist()):
            is_day = grid.days == day
            remaining = stays.bookings[day] - elective_counts[is_day[: grid.length]].sum()
            # Cases that are overdue late in the day have probably been cancelled.
            remaining_share = max(1 - by_hour[grid.hours[is_day & ~is_future]].sum(), 0.2)
            shares = by_hour[grid.hours[is_day & is_future]] / remaining_share
            elective[is_day & is_future] = max(remaining, 0) * shares
    transfers = -np.diff(np.exp(-np.arange(grid.horizon + 1) / TRANSFER_HOURS))
    return usual, np.maximum(unplanned + stays.excess_waiting * transfers, 0) + elective[
        grid.length :
    ]


def _get_recent_ratio(counts: Floats, expected: Floats, weights: Floats) -> float:
    """Return recent observed over expected events, shrunk towards 1."""
    return float((weights @ counts + 50) / (weights @ expected + 50))
