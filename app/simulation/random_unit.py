"""Simulated units of every kind, as training data. Stays are drawn in bulk, by day and length."""

from datetime import date

import numpy as np
import pandas as pd
from numpy.random import Generator

from app.patients.census_clock import to_dates
from app.simulation.demand import (
    EMERGENCY_WEEK,
    MAX_STAY_NIGHTS,
    compute_elective_seasonality,
    compute_stay_distribution,
    compute_wave,
    compute_winter_index,
    simulate_drift,
)
from app.timeseries.calendar import compute_year_end_effect, is_holiday, to_weekdays
from app.timeseries.series import Floats, Ordinals

MAX_LEAD_DAYS = 21
COUNTRIES = ("US", "GB-ENG", "DE", "ES", None)


def simulate_random_unit(seed: int, days: int) -> pd.DataFrame:
    """Daily counts and signals by date. `attrs` has its holidays' `country`, and `epidemic`."""
    rng = np.random.default_rng(seed)
    first = date(2012, 1, 1).toordinal() + rng.integers(3650)
    calendar = first + np.arange(-MAX_STAY_NIGHTS, days + MAX_LEAD_DAYS)
    country = COUNTRIES[rng.integers(len(COUNTRIES))]
    epidemic = bool(rng.random() < 0.45)
    beds = _sample_log_uniform(rng, 5, 2000)
    mean_stay = _sample_log_uniform(rng, 3, 14) if epidemic else _sample_log_uniform(rng, 1.5, 14)

    illness = (
        _simulate_epidemic(rng, calendar)
        if epidemic
        else _simulate_all_cause_illness(rng, calendar)
    )
    demand = illness * EMERGENCY_WEEK[to_weekdays(calendar)] ** rng.uniform(0, 2)
    days_off = np.maximum(is_holiday(country, calendar), compute_year_end_effect(calendar) / 2)
    demand *= 1 - rng.uniform(0, 0.2) * days_off
    if not epidemic:
        elective = rng.choice([0.05, 0.3, 0.9]) * rng.random()
        planned = compute_elective_seasonality(calendar, country, lull=rng.uniform(0.3, 0.9))
        demand = (1 - elective) * demand + elective * planned
    gamma_shape = _sample_log_uniform(rng, 30, 3000)
    demand *= rng.gamma(gamma_shape, 1 / gamma_shape, len(calendar))
    daily = rng.uniform(0.6, 1.05) * beds / mean_stay

    stays = _simulate_stays(
        rng, calendar, daily * demand, _simulate_bed_limit(rng, len(calendar), beds), mean_stay
    )
    counts = _count_measures(rng, stays)
    visits = daily * rng.uniform(1, 5) * illness ** rng.uniform(0.6, 1.2)
    visits *= EMERGENCY_WEEK[to_weekdays(calendar)] ** rng.uniform(-1, 2)
    visits = np.roll(visits, -rng.integers(4)) * np.exp(
        simulate_drift(rng, len(calendar), 0.04, 10)
    )
    counts["ed_visits"] = rng.poisson(visits) + rng.binomial(counts["admissions"], rng.random())
    for number in range(1, 4):
        counts[f"signal_{number}"] = _simulate_signal(rng, calendar, illness, daily)

    output_slice = slice(MAX_STAY_NIGHTS, MAX_STAY_NIGHTS + days)
    table = pd.DataFrame(
        {measure: values[output_slice].astype(float) for measure, values in counts.items()},
        index=pd.DatetimeIndex(to_dates(calendar[output_slice]), name="date"),
    )
    table.attrs = {"country": country, "epidemic": epidemic}
    return table


def _sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _simulate_epidemic(rng: Generator, days: Ordinals) -> Floats:
    level = np.full(len(days), _sample_log_uniform(rng, 0.003, 0.1))
    seasonal = rng.random() < 0.35
    peak = (
        days[np.argmax(compute_winter_index(days[:365]))] - 365
        if seasonal
        else days[0] - rng.uniform(0, 150)
    )
    while peak < days[-1] + 100:
        rise = _sample_log_uniform(rng, 6, 28)
        top = peak + rng.normal(0, 20)
        level += _sample_log_uniform(rng, 0.15, 1.3) * compute_wave(
            days, top, rise, rise * rng.uniform(0.9, 2.5)
        )
        peak += 365 if seasonal else rng.uniform(80, 260)
    growth = simulate_drift(
        rng, len(days), _sample_log_uniform(rng, 0.003, 0.025), rng.uniform(5, 20)
    )
    random_walk = np.convolve(growth, 0.97 ** np.arange(120))[: len(days)]
    return level * np.exp(random_walk)


def _simulate_all_cause_illness(rng: Generator, days: Ordinals) -> Floats:
    length = len(days)
    level = rng.uniform(-0.04, 0.12) * compute_winter_index(days)
    level += simulate_drift(
        rng, length, _sample_log_uniform(rng, 0.01, 0.12), _sample_log_uniform(rng, 40, 400)
    )
    level += simulate_drift(
        rng, length, _sample_log_uniform(rng, 0.01, 0.08), _sample_log_uniform(rng, 2, 15)
    )
    level += rng.normal(0, 0.04) * np.linspace(-0.5, 0.5, length) * length / 365
    level += np.cumsum(rng.normal(0, 0.15, length) * (rng.random(length) < 1 / 900))
    respiratory = rng.choice([0, 0.15, 0.8]) * rng.random()
    return np.exp(level) * (1 - respiratory / 4 + respiratory * _simulate_epidemic(rng, days))


def _simulate_bed_limit(rng: Generator, length: int, beds: float) -> Floats:
    """The occupancy around which admissions are turned away; closures lower it for a while."""
    limit = np.full(length, beds * rng.choice([1.0, 1.15, 1.5, 10.0]))
    for start in rng.integers(length, size=rng.poisson(length / 900)):
        limit[start : start + rng.integers(5, 60)] = beds * rng.uniform(0.4, 0.85)
    return limit


def _simulate_stays(
    rng: Generator, days: Ordinals, demand: Floats, limit: Floats, stay: float
) -> Ordinals:
    """Stays by day of admission and nights. A full unit admits fewer."""
    spread, weekend_delay = rng.uniform(0.5, 1.1), rng.uniform(0, 0.65)
    lengths = [
        compute_stay_distribution(stay * pace, spread, weekend_delay) for pace in (0.85, 1, 1.18)
    ]
    paces = np.digitize(simulate_drift(rng, len(days), rng.uniform(0, 1), 60), [-1, 1]).tolist()
    softness = rng.uniform(0.05, 0.4) + 0.8 / stay
    stays = np.zeros((len(days), MAX_STAY_NIGHTS), int)
    leaving = np.zeros(len(days) + MAX_STAY_NIGHTS, int)
    occupied = 0
    for day, (expected_arrivals, beds, weekday) in enumerate(
        zip(demand.tolist(), limit.tolist(), to_weekdays(days).tolist(), strict=True)
    ):
        admission_probability = min(max(0.65 + (1 - occupied / beds) / softness, 0.03), 1)
        if admitted := rng.poisson(expected_arrivals * admission_probability):
            stays[day] = drawn = rng.multinomial(admitted, lengths[paces[day]][weekday])
            leaving[day : day + MAX_STAY_NIGHTS] += drawn
        occupied += admitted - int(leaving[day])
    return stays


def _count_measures(rng: Generator, stays: Ordinals) -> dict[str, np.ndarray]:
    length = len(stays)
    day, nights = np.nonzero(stays)
    patients = stays[day, nights]

    def sum_by_day(days: Ordinals, number: Ordinals) -> np.ndarray:
        return np.bincount(days, number, length)[:length]

    def count_present(number: Ordinals, start: Ordinals, stay_fraction: float) -> Floats:
        end = np.minimum(start + np.ceil(stay_fraction * nights).astype(int), day + nights)
        return np.cumsum(sum_by_day(start, number) - sum_by_day(end, number))

    severity = _sample_log_uniform(rng, 0.05, 0.5) * np.exp(
        simulate_drift(rng, length, rng.uniform(0, 0.3), 120)
    )
    critical = rng.binomial(patients, (severity[day] * (nights / 7) ** 0.5).clip(0, 1))
    ventilated = rng.binomial(critical, rng.uniform(0.25, 0.8))
    icu_start = day + (nights * rng.uniform(0, 0.4) * rng.random(len(day))).astype(int)
    in_icu = rng.uniform(0.4, 0.9)
    return {
        "census": count_present(patients, day, 1),
        "icu": count_present(critical, icu_start, in_icu),
        "ventilated": count_present(ventilated, icu_start, in_icu * rng.uniform(0.6, 1)),
        "admissions": stays.sum(axis=1),
        "discharges": sum_by_day(day + nights, patients),
    }


def _simulate_signal(rng: Generator, days: Ordinals, illness: Floats, daily: float) -> Floats:
    """Return a leading, lagging or unrelated signal, which may start late, stop or have gaps."""
    length = len(days)
    if rng.random() < 0.3:
        course = (
            _simulate_epidemic(rng, days)
            if rng.random() < 0.5
            else np.exp(simulate_drift(rng, length, 0.3, 30))
        )
    else:
        course = np.roll(illness, -rng.integers(-5, 15)) ** rng.uniform(0.5, 1.3)
    noise = simulate_drift(
        rng, length, _sample_log_uniform(rng, 0.03, 0.5), _sample_log_uniform(rng, 15, 200)
    )
    noise += rng.normal(0, _sample_log_uniform(rng, 0.02, 0.4), length)
    noise += rng.choice([0, 1, 4]) * np.log(EMERGENCY_WEEK)[to_weekdays(days)]
    values = (
        rng.poisson(_sample_log_uniform(rng, 1, 60) * (daily + 1) * course * np.exp(noise)) * 1.0
    )
    if rng.random() < 0.15:
        values[: rng.integers(length)] = np.nan
    if rng.random() < 0.08:
        values[rng.integers(length) :] = np.nan
    values[rng.random(length) < rng.choice([0, 0, 0.05])] = np.nan
    return values
