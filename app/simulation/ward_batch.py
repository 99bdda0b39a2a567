"""Simulates many all-cause units at once, as training data for the hospital network.

Units differ in size, weekly pattern, bed limit and holiday effect. Demand drifts, and has level
shifts that last and surges that pass, so that a network can learn to weigh the two.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from app.simulation.demand import ELECTIVE_WEEK, EMERGENCY_WEEK, compute_winter_index
from app.timeseries.calendar import compute_year_end_effect, is_holiday, to_weekdays
from app.timeseries.series import Floats, Ordinals

WARM_UP_DAYS = 42
# Mean days between events, in the units that have them.
SHIFT_INTERVAL_DAYS, SURGE_INTERVAL_DAYS = 240, 800


class WardBatch(NamedTuple):
    """Each array is (units, days)."""

    census: Floats
    admissions: Floats
    discharges: Floats
    peers: Floats
    """The census of the rest of the hospital, which shares part of the unit's demand."""
    days_since_change: Floats
    """Days since the last level shift or surge began; infinite before the first."""


def simulate_ward_batch(
    rng: Generator, unit_count: int, days: Ordinals, country: str | None
) -> WardBatch:
    days = np.arange(days[0] - WARM_UP_DAYS, days[-1] + 1)
    shape = (unit_count, len(days))

    def sample_uniform(low: float, high: float) -> Floats:
        return rng.uniform(low, high, (unit_count, 1))

    def sample_log_uniform(low: float, high: float) -> Floats:
        return np.exp(sample_uniform(np.log(low), np.log(high)))

    def sample_flag(probability: float) -> Floats:
        return (sample_uniform(0, 1) < probability) * 1.0

    def simulate_noise(time_constant_days: float, max_std: float) -> Floats:
        decay = np.exp(-1 / time_constant_days)
        noise = lfilter([np.sqrt(1 - decay**2)], [1, -decay], rng.normal(size=shape))
        return noise * max_std * sample_uniform(0, 1) ** 2 * is_drifting

    is_emergency_department = sample_flag(0.15)
    is_drifting = np.maximum(sample_flag(0.7), is_emergency_department)
    size = np.where(sample_flag(0.08), sample_log_uniform(0.2, 4), sample_log_uniform(4, 500))
    size = np.where(is_emergency_department, sample_log_uniform(20, 150), size)
    stay = np.where(is_emergency_department, sample_uniform(1.1, 2.5), sample_log_uniform(2, 11))
    shared = sample_uniform(-0.03, 0.1) * compute_winter_index(days)
    shared *= is_drifting
    shared += simulate_noise(4, 0.1) + simulate_noise(25, 0.07)
    changes, days_since_change = _simulate_changes(rng, shape)
    own = simulate_noise(1, 0.15) + simulate_noise(12, 0.1) + simulate_noise(200, 0.15)
    own += is_emergency_department * simulate_noise(5, 0.25)

    weekdays, holidays = to_weekdays(days), is_holiday(country, days)
    is_day_off = (weekdays >= 5) | holidays
    is_weekday_only = sample_flag(0.06) * (1 - is_emergency_department)
    elective_fraction = np.maximum(sample_uniform(0, 0.9) ** 3, is_weekday_only)
    year_end = compute_year_end_effect(days) * (country != "IL")
    emergency = EMERGENCY_WEEK[np.where(holidays, 6, weekdays)] ** sample_uniform(0, 2.5)
    elective = ELECTIVE_WEEK[np.where(holidays, 6, weekdays)]
    pattern = (1 - elective_fraction) * emergency * (1 - sample_uniform(-0.05, 0.15) * year_end)
    pattern += elective_fraction * elective * (1 - sample_uniform(0.2, 0.9) * year_end)
    pattern *= np.exp(rng.normal(size=(unit_count, 7)) * sample_uniform(0, 0.1))[:, weekdays]
    pattern *= 1 - holidays * sample_flag(0.4) * sample_uniform(-0.08, 0.35)
    is_open = 1 - is_weekday_only * is_day_off
    arrivals = size / stay * pattern * np.exp(shared + own + changes) * is_open
    discharge_pace = 1 - sample_uniform(0, 0.6) * (is_day_off - 0.3) * (1 - is_emergency_department)
    hazard = np.maximum(discharge_pace * np.exp(simulate_noise(8, 0.1)) / stay, 1 - is_open)
    beds = np.ceil(size * np.where(sample_flag(0.3), sample_uniform(0.9, 1.4), 50))
    census, admissions, discharges = _simulate_flows(rng, arrivals, hazard, beds[:, 0], size[:, 0])

    peer_demand = np.exp(shared + sample_flag(0.5) * sample_uniform(0, 1) * changes) * emergency
    peer_size = size * sample_log_uniform(1, 20)
    peer_arrivals = rng.poisson(peer_size / 5 * peer_demand * np.exp(simulate_noise(15, 0.06)))
    peers = lfilter([1], [1, -0.8], peer_arrivals).round()
    parts = (census, admissions, discharges, peers, days_since_change)
    return WardBatch(*(part[:, WARM_UP_DAYS:] for part in parts))


def _simulate_changes(rng: Generator, shape: tuple[int, int]) -> tuple[Floats, Floats]:
    """Return the log demand from level shifts and surges, and the days since the latest began."""
    changes, days_since_change = np.zeros(shape), np.full(shape, np.inf)
    for unit in np.flatnonzero(rng.random(shape[0]) < 0.6):
        shift_count, surge_count = rng.poisson(
            shape[1] / np.array([SHIFT_INTERVAL_DAYS, SURGE_INTERVAL_DAYS])
        )
        for index, start in enumerate(rng.integers(shape[1], size=shift_count + surge_count)):
            elapsed = np.arange(shape[1] - start)
            if index < shift_count:
                effect = rng.choice([-1, 1]) * rng.uniform(0.1, 0.7) - 0.5 * changes[unit, start]
                profile = np.minimum((elapsed + 1) / rng.choice([1, 1, 1, 7, 25]), 1)
            else:
                effect, peak_day = (
                    rng.choice([-0.5, 1, 1]) * rng.uniform(0.2, 1),
                    rng.uniform(3, 25),
                )
                profile = (elapsed / peak_day * np.exp(1 - elapsed / peak_day)) ** 2
            changes[unit, start:] += effect * profile
            days_since_change[unit, start:] = np.minimum(days_since_change[unit, start:], elapsed)
    return changes, days_since_change


def _simulate_flows(
    rng: Generator, arrivals: Floats, hazard: Floats, beds: Floats, initial_census: Floats
) -> Floats:
    """Return (3, units, days): census, admissions and discharges. Most arrivals beyond `beds` are
    turned away.
    """
    flows = np.zeros((3, *arrivals.shape))
    occupied = rng.poisson(initial_census)
    overflow_probability = rng.choice([0, 0.1, 0.4], len(beds))
    for day, arrived in enumerate(rng.poisson(arrivals).T):
        discharged = rng.binomial(occupied, hazard[:, day].clip(0, 1))
        excess = (occupied - discharged + arrived - beds).clip(0, arrived).astype(int)
        admitted = arrived - rng.binomial(excess, 1 - overflow_probability)
        occupied = occupied - discharged + admitted
        flows[:, :, day] = occupied, admitted, discharged
    return flows
