"""Compares the probability of running out with an oracle's, on simulated units.

    python -m benchmarks.known_truth [--cases 30] [--flows] [--model ensemble]

The oracle knows the arrival rate, the distribution of stays and each current patient's days in the
unit, and simulates the future from them. Wardcast sees only the counts. This simulator shares no
code with those that the networks are trained on. Simulated results say nothing of real accuracy.
"""

import argparse
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd
from scipy.special import ndtr

from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.forecasting.engine import ModelSet, forecast_series
from app.forecasting.hierarchy.reconciliation import reconcile_forecasts
from app.forecasting.hierarchy.sample_paths import generate_sample_paths
from app.forecasting.models.registry import ENSEMBLE
from app.planning.risk import POSSIBLE
from app.timeseries.archive import Archive
from app.timeseries.calendar import to_weekdays
from app.timeseries.series import Floats, History, Ordinals

HISTORY_DAYS, WINDOW_DAYS, MAX_NIGHTS, ORACLE_PATH_COUNT = 300, 7, 45, 2000
STAY_LOG_STD = 0.7
KEY = SeriesKey("Ward", ALL_PATIENTS, "census")


@dataclass(frozen=True)
class Scenario:
    beds: int
    mean_census: float
    """Before any change."""
    mean_nights: float = 5.0
    arrival_factor: float = 1.0
    days_since_change: int = 21
    is_weekday_only: bool = False


SCENARIOS = {
    "steady, 6 beds": Scenario(6, 3.5),
    "steady, 30 beds": Scenario(30, 23),
    "steady, 100 beds": Scenario(100, 87),
    "steady, 300 beds": Scenario(300, 277),
    "weekday only, 20 beds": Scenario(20, 14, mean_nights=2, is_weekday_only=True),
    "mostly empty, 4 beds": Scenario(4, 0.6),
    "3 weeks after a 60% rise, 30 beds": Scenario(30, 18, arrival_factor=1.6),
    "3 weeks after a 40% fall, 30 beds": Scenario(30, 27, arrival_factor=0.6),
    "4 days after a 60% rise, 300 beds": Scenario(
        300, 210, arrival_factor=1.6, days_since_change=4
    ),
}


def compute_presence(scenario: Scenario, days: Ordinals) -> Floats:
    """Return (days, MAX_NIGHTS): the probability that an arrival stays that many nights."""
    nights = np.arange(MAX_NIGHTS)
    z_scores = np.log((nights + 0.5) / scenario.mean_nights) / STAY_LOG_STD + STAY_LOG_STD / 2
    presence = np.tile(1 - ndtr(z_scores), (len(days), 1))
    presence[:, -1] = 0
    if scenario.is_weekday_only:
        presence *= to_weekdays(days)[:, None] + nights < 5
    return presence


def simulate_case(
    scenario: Scenario, origin: date, rng: np.random.Generator
) -> tuple[list[History], float]:
    """Return the census and admissions up to `origin`, and the oracle's probability."""
    offsets = np.arange(-HISTORY_DAYS - MAX_NIGHTS, WINDOW_DAYS + 1)
    days = origin.toordinal() + offsets
    presence = compute_presence(scenario, days)
    rates = np.where(offsets > -scenario.days_since_change, scenario.arrival_factor, 1.0)
    rates *= scenario.mean_census / scenario.mean_nights * (presence[:, 0] > 0)
    stay_probabilities = -np.diff(presence, prepend=1)
    # Independent Poisson counts of patients by arrival day and nights stayed.
    stay_rates = rates[:, None] * stay_probabilities
    stays = rng.poisson(stay_rates)
    departure_offsets = offsets[:, None] + np.arange(MAX_NIGHTS)
    is_past = offsets <= 0
    departures = np.bincount((departure_offsets - offsets[0]).ravel(), stays.ravel())
    admissions = stays.sum(axis=1)
    census = np.cumsum(admissions - departures[: len(days)])

    future = np.zeros((ORACLE_PATH_COUNT, WINDOW_DAYS))
    for index in np.flatnonzero(offsets > -MAX_NIGHTS):
        is_remaining = departure_offsets[index] > 0
        if not is_past[index]:
            drawn = rng.poisson(stay_rates[index], (ORACLE_PATH_COUNT, MAX_NIGHTS))
        elif patient_count := stays[index, is_remaining].sum():
            remaining = stay_probabilities[index] * is_remaining
            drawn = rng.multinomial(patient_count, remaining / remaining.sum(), ORACLE_PATH_COUNT)
        else:
            continue
        ahead = np.arange(1, WINDOW_DAYS + 1)
        is_present = (departure_offsets[index, :, None] > ahead) & (offsets[index] <= ahead)
        future += drawn @ is_present.astype(float)
    known = is_past & (offsets > -HISTORY_DAYS)
    histories = [
        History(KEY._replace(measure=measure), days[known], days[known], values[known] * 1.0)
        for measure, values in (("census", census), ("admissions", admissions))
    ]
    return histories, float((future.max(axis=1) >= scenario.beds).mean())


def forecast_probability(histories: list[History], origin: date, beds: int, model: str) -> float:
    archive = Archive(histories)
    result = forecast_series(archive.build_inputs(KEY), origin, ModelSet.from_names([model]))
    forecasts = reconcile_forecasts(
        [replace(result.forecasts[-1], model=ENSEMBLE)], archive, origin
    )
    ((_, paths),) = generate_sample_paths(forecasts)
    return float((np.rint(paths.values[1 : WINDOW_DAYS + 1]).max(axis=0) >= beds).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=30, help="per scenario")
    parser.add_argument("--flows", action="store_true", help="also supply admissions")
    parser.add_argument("--model", default=ENSEMBLE)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, rows = np.random.default_rng(options.seed), []
    for name, scenario in SCENARIOS.items():
        for _ in range(options.cases):
            # February to November: the simulated units have no year-end effect.
            origin = date.fromordinal(date(2025, 2, 15).toordinal() + int(rng.integers(270)))
            histories, oracle = simulate_case(scenario, origin, rng)
            supplied = histories if options.flows else histories[:1]
            ours = forecast_probability(supplied, origin, scenario.beds, options.model)
            is_false_all_clear = ours < POSSIBLE and oracle >= 0.5
            rows.append((name, oracle, ours, abs(ours - oracle), is_false_all_clear))
    columns = ["scenario", "oracle", "wardcast", "mean distance", "false all-clears"]
    print(f"Probability of reaching the beds within {WINDOW_DAYS} days")
    table = pd.DataFrame(rows, columns=columns).groupby("scenario", sort=False).mean()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
