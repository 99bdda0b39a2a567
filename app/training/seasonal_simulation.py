"""Simulated winters of a seasonal virus such as flu, of which the public sets hold only one."""

from collections.abc import Iterator
from datetime import date

import numpy as np
from scipy.signal import lfilter

from app.simulation.demand import EMERGENCY_WEEK, compute_winter_index, simulate_drift
from app.timeseries.calendar import compute_days_from_new_year, to_weekdays
from app.timeseries.series import DAILY, Floats, Ordinals
from app.training.datasets import TrainingSite

YEARS, STRAINS, GENERATION_DAYS = 3, 2, 3.2


def simulate_seasonal_sites(count: int, rng: np.random.Generator) -> Iterator[TrainingSite]:
    start = date(2013, 8, 1)
    year = start.toordinal() + np.arange(365)
    seasons = _simulate_infections(year, count * YEARS, rng).reshape(count, -1)
    days = start.toordinal() + np.arange(seasons.shape[1])
    for infections in seasons:
        # Families mix over the holidays and routine care is shut, so admissions bunch there.
        bunching = rng.uniform(0, 0.3) * np.exp(
            -(((compute_days_from_new_year(days) + 2) / 7) ** 2)
        )
        illness = lfilter([0.25], [1, -0.75], infections) / infections.max()
        illness += np.exp(
            rng.uniform(-5.5, -3)
            + simulate_drift(rng, len(days), 0.4, 90)
            + 0.6 * compute_winter_index(days)
        )
        noise = (
            simulate_drift(rng, len(days), rng.uniform(0.03, 0.28), rng.uniform(3, 20)) + bunching
        )
        demand = np.exp(rng.uniform(1.5, 6.5) + noise) * illness * EMERGENCY_WEEK[to_weekdays(days)]
        admissions = rng.poisson(demand).astype(float)
        measures = {"admissions": admissions}
        if rng.random() < 0.4:
            measures["census"] = _simulate_census(admissions, rng)
            searching = np.exp(simulate_drift(rng, len(days), rng.uniform(0.05, 0.4), 30))
            measures["signal"] = (infections / infections.max() + 0.03) * searching
        yield TrainingSite(start, DAILY, None, measures)


def _simulate_infections(days: Ordinals, seasons: int, rng: np.random.Generator) -> Floats:
    """(seasons, days): strains that spread faster in winter, slower while schools are shut."""
    shape = (seasons, STRAINS)
    holidays = np.interp(compute_days_from_new_year(days), [-10, -6, 3, 12], [0, 1, 1, 0])
    forcing, closure = rng.uniform(0.1, 0.22, (seasons, 1)), rng.uniform(0.03, 0.25, (seasons, 1))
    # These ranges put most peaks between late December and early March, as flu's are.
    reproduction = rng.uniform([1.0, 0.94], [1.13, 1.08], shape)
    imports = np.exp(rng.uniform(-15, -11, shape))
    contact_noise = np.array(
        [simulate_drift(rng, len(days), rng.uniform(0.01, 0.05), 15) for _ in range(seasons)]
    )
    susceptible, infected, total = np.ones(shape), imports, []
    for season, holiday, daily_noise in zip(
        compute_winter_index(days), holidays, contact_noise.T, strict=True
    ):
        contact = 1 + forcing * season - closure * holiday + daily_noise[:, None]
        infected = (
            infected * np.exp((reproduction * contact * susceptible - 1) / GENERATION_DAYS)
            + imports
        )
        susceptible = susceptible * np.exp(
            -0.7 * infected - 0.3 * infected.sum(axis=1, keepdims=True)
        )
        total.append(infected.sum(axis=1))
    return np.array(total).T * np.exp(rng.normal(0, 0.3, (seasons, 1)))


def _simulate_census(admissions: Floats, rng: np.random.Generator) -> Floats:
    nights = rng.geometric(1 / rng.uniform(3, 8), int(admissions.sum()))
    discharge_days = np.repeat(np.arange(len(admissions)), admissions.astype(int)) + nights
    return np.cumsum(
        admissions - np.bincount(discharge_days, minlength=len(admissions))[: len(admissions)]
    )
