"""Simulated patients: who they are, how their stays go, and what is measured along the way."""

from dataclasses import dataclass, replace
from datetime import date, datetime

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, ndtr

from app.core.series_key import ALL_PATIENTS
from app.patients.census_clock import DAY, to_dates
from app.patients.records import CODE, DEATH, MEASUREMENT, TEST, VENTILATION, Records
from app.simulation.demand import compute_stay_distribution
from app.timeseries.calendar import to_weekdays
from app.timeseries.series import Floats, Ordinals

ICU = "ICU"
DEMOGRAPHIC_COLUMNS = ("age", "female", "bmi", "smoker")
# A code, and its share of patients aged 65.
CODES = {"E11.9": 0.2, "I10": 0.35, "N18.3": 0.08, "I50.9": 0.09, "J44.9": 0.12, "C34.1": 0.04}
# A healthy value, its change when gravely ill, and its noise.
MEASUREMENTS = {
    "crp": (10, 130, 25),
    "oxygen_saturation": (97, -8, 1.5),
    "respiratory_rate": (15, 11, 2.5),
    "temperature": (36.8, 1.6, 0.5),
    "heart_rate": (74, 30, 11),
    "creatinine": (80, 50, 25),
    "lymphocytes": (2.0, -0.9, 0.5),
    "sodium": (139, 0, 3),
}


@dataclass(frozen=True)
class Pathway:
    """A kind of admission to one ward."""

    site: str
    unit: str
    mean_stay: float
    icu_share: float
    emergency: bool = True
    cohort: str = ALL_PATIENTS
    measured: tuple[str, ...] = ("crp", "oxygen_saturation")
    measured_every_days: float = 3


def sample_patients(rng: Generator, count: int, prefix: str) -> pd.DataFrame:
    """People with traits, and a hidden standard-normal `severity` that those partly explain."""
    age = rng.normal(62, 18, count).clip(18, 99).round()
    probabilities = np.array(list(CODES.values())) * np.exp((age[:, None] - 65) / 35)
    diagnosed = rng.random(probabilities.shape) < probabilities
    female = rng.random(count) < 0.5
    bmi = rng.lognormal(np.log(27 - female), 0.17).round(1)
    frailty = (age - 62) / 45 + 0.35 * (diagnosed.sum(axis=1) - 0.9) + (bmi - 27) / 30
    return pd.DataFrame(
        {
            "patient": [f"{prefix}-{number}" for number in range(count)],
            "age": age,
            "female": female,
            "bmi": np.where(rng.random(count) < 0.25, np.nan, bmi),
            "smoker": rng.random(count) < 0.18,
            "severity": frailty + rng.normal(0, 0.78, count),
            **dict(zip(CODES, diagnosed.T, strict=True)),
        }
    )


def build_diagnosis_events(people: pd.DataFrame) -> pd.DataFrame:
    codes = people.melt("patient", list(CODES), var_name="name")
    return codes[codes["value"]].assign(kind=CODE, value=np.nan)


def simulate_stays(
    rng: Generator, people: pd.DataFrame, days: Ordinals, pathway: Pathway
) -> Records:
    """A stay for each person, beginning on their day."""
    count, severity = len(people), people["severity"].to_numpy()
    lengths = compute_stay_distribution(pathway.mean_stay, 0.75, 0.35).cumsum(axis=1)[
        to_weekdays(days)
    ]
    nights = (lengths < ndtr(0.8 * severity + rng.normal(0, 0.6, count))[:, None]).sum(axis=1)
    hour = rng.triangular(0, 15, 24, count) if pathway.emergency else rng.uniform(6.5, 11, count)
    start = days + hour / 24
    end = np.maximum(days + nights + rng.triangular(9, 14, 21, count) / 24, start + 0.1)

    critical = rng.random(count) < expit(np.log(pathway.icu_share) - 0.7 + 1.5 * severity)
    critical &= nights >= 2
    icu_start = start + (end - start) * rng.uniform(0.02, 0.35, count)
    icu_end = icu_start + (end - icu_start) * rng.uniform(0.3, 0.85, count)
    ventilated = critical & (rng.random(count) < expit(severity - 1))
    dies = rng.random(count) < expit(severity - 4.5 + 1.2 * critical + 1.3 * ventilated)
    end = np.where(dies & critical, icu_end, end)

    def build_segments(mask: np.ndarray, unit: str, since: Floats, until: Floats) -> pd.DataFrame:
        columns = {
            "stay": people["patient"],
            "start": to_timestamps(since),
            "end": to_timestamps(until),
        }
        return people[list(DEMOGRAPHIC_COLUMNS)].assign(unit=unit, **columns)[mask]

    stays = pd.concat(
        [
            build_segments(
                np.ones(count, bool), pathway.unit, start, np.where(critical, icu_start, end)
            ),
            build_segments(critical, ICU, icu_start, icu_end),
            build_segments(critical & ~dies, pathway.unit, icu_end, end),
        ]
    ).assign(site=pathway.site, cohort=pathway.cohort, emergency=pathway.emergency)

    patient_indices = np.repeat(
        np.arange(count), np.ceil((end - start) / pathway.measured_every_days).astype(int)
    )
    measurement_times = (
        start[patient_indices]
        + (np.arange(len(patient_indices)) - np.searchsorted(patient_indices, patient_indices))
        * pathway.measured_every_days
    )
    illness = (
        0.5 * np.tanh((end[patient_indices] - measurement_times) / 6) + 0.4 * dies[patient_indices]
    )
    illness += 0.5 * critical[patient_indices] * (measurement_times < icu_end[patient_indices])
    tested = np.full(count, pathway.cohort != ALL_PATIENTS)
    weaned = icu_end - (icu_end - icu_start) * rng.uniform(0, 0.4, count)
    events = [
        build_diagnosis_events(people),
        build_events(people[ventilated], VENTILATION, "", icu_start[ventilated], 1),
        build_events(people[ventilated], VENTILATION, "", weaned[ventilated], 0),
        build_events(people[dies], DEATH, "", end[dies], 1),
        build_events(people[tested], TEST, pathway.cohort, start[tested], 1),
    ]
    for name in pathway.measured:
        healthy, change, noise = MEASUREMENTS[name]
        values = np.abs(rng.normal(healthy + change * illness, noise)).round(1)
        events.append(
            build_events(
                people[["patient"]].iloc[patient_indices],
                MEASUREMENT,
                name,
                measurement_times,
                values,
            )
        )
    return Records(stays=stays, events=pd.concat(events))


def accept_transfers(stays: pd.DataFrame, requests: Records, unit: str, target: int) -> Records:
    """Return the `requests` whose first night in `unit` has a census below `target`."""

    def list_nights(spells: pd.DataFrame) -> np.ndarray:
        return spells[["start", "end"]].to_numpy().astype("datetime64[D]").astype(int)

    candidates = requests.stays[requests.stays["unit"] == unit].sort_values("start", kind="stable")
    candidates = candidates.drop_duplicates("stay")
    nights, candidate_nights = list_nights(stays[stays["unit"] == unit]), list_nights(candidates)
    length = max(nights.max(), candidate_nights.max()) + 1
    starts, ends = (np.bincount(column, minlength=length) for column in nights.T)
    census = np.cumsum(starts - ends)
    is_accepted = np.zeros(len(candidates), bool)
    for index, (first_night, end_night) in enumerate(candidate_nights.tolist()):
        if first_night < end_night and census[first_night] < target:
            is_accepted[index] = True
            census[first_night:end_night] += 1
    accepted = candidates["stay"][is_accepted]
    return Records(
        stays=requests.stays[requests.stays["stay"].isin(accepted)],
        events=requests.events[requests.events["patient"].isin(accepted)],
    )


def build_events(
    people: pd.DataFrame, kind: str, name: str, days: Floats, values: Floats | float
) -> pd.DataFrame:
    return people[["patient"]].assign(kind=kind, name=name, time=to_timestamps(days), value=values)


def to_timestamps(days: Floats) -> np.ndarray:
    """Wall-clock times from ordinal days with fractions."""
    return to_dates(days.astype(int)) + (days % 1 * DAY).astype("timedelta64[s]")


def extract_records_as_of(records: Records, now: datetime, since: date = date.min) -> Records:
    """What was known at this wall-clock time of the patients seen since a day."""
    stays, events, bookings = records.stays, records.events, records.bookings
    recent = events.loc[events["time"].between(pd.Timestamp(since), now), "patient"]
    stays = stays[stays["start"] <= now]
    current = stays.loc[stays["end"] >= pd.Timestamp(since), "patient"]
    stays = stays[stays["patient"].isin(current)]
    return replace(
        records,
        stays=stays.assign(end=stays["end"].mask(stays["end"] > now)),
        events=events[~(events["time"] > now) & events["patient"].isin({*recent, *current})],
        bookings=bookings[bookings["known_on"] <= now],
    )
