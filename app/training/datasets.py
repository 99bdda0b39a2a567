"""Training sites: public hospital counts and simulated units."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from app.core.errors import InputError
from app.core.series_key import ALL_PATIENTS, FORECAST_MEASURES, LEVEL_MEASURES
from app.forecasting.models.hospital.model import PEERS
from app.forecasting.preprocessing.cleaning import detect_outliers
from app.simulation.random_unit import simulate_random_unit
from app.timeseries.series import DAILY, WEEKLY, Floats

CUTOFF = "2023-07-01"
"""Nothing from this day on is trained on, so that later seasons stay a fair test."""


@dataclass(frozen=True, eq=False)
class TrainingSite:
    """One site's measures on a common grid of days."""

    start: date
    step: int
    country: str | None
    measures: Mapping[str, Floats]
    cohort: str = ALL_PATIENTS

    @property
    def length(self) -> int:
        return len(next(iter(self.measures.values())))


class Dataset(NamedTuple):
    """Some measures of a public data set, and the names under which the network sees them."""

    directory: str
    fold: str
    country: str
    measures: Mapping[str, str]
    weight: float
    """How much of the real training data it supplies, relative to the other tables."""
    epidemic: bool = True
    cutoff: str = CUTOFF
    """Values dated on or after this day are not read."""
    cohort: str = ALL_PATIENTS


def _build_identity_mapping(*names: str) -> dict[str, str]:
    return {name: name for name in names}


# An intensive care unit with its own admissions is a small hospital, so it also teaches flow.
_ICU_AS_WARD = {"icu": "census", "icu_admissions": "admissions"}
DATASETS = (
    Dataset("italy_regions", "europe", "IT", _build_identity_mapping("census", "icu", "cases"), 3),
    Dataset("italy_regions", "europe", "IT", _ICU_AS_WARD | _build_identity_mapping("cases"), 0.5),
    Dataset("germany_states_icu", "europe", "DE", _build_identity_mapping("icu"), 0.7),
    Dataset("germany_states_icu", "europe", "DE", _ICU_AS_WARD, 0.7),
    Dataset("germany_states_icu", "europe", "DE", {"icu_all_cause": "census"}, 1.5, epidemic=False),
    Dataset(
        "england_trusts",
        "europe",
        "GB-ENG",
        _build_identity_mapping("census", "ventilated", "admissions", "cases"),
        2.5,
    ),
    Dataset(
        "us_states_hhs", "america", "US", _build_identity_mapping("census", "icu", "admissions"), 3
    ),
    Dataset("us_states_hhs", "america", "US", {"census_all_cause": "census"}, 1.5, epidemic=False),
    Dataset(
        "us_states_ctp",
        "america",
        "US",
        _build_identity_mapping("census", "icu", "ventilated", "cases", "deaths"),
        2,
    ),
    Dataset(
        "california_counties",
        "america",
        "US",
        _build_identity_mapping("census", "icu", "cases", "tests"),
        2,
    ),
    Dataset(
        "nyc_boroughs",
        "america",
        "US",
        _build_identity_mapping("admissions", "cases", "ed_visits_cli_per_100k"),
        0.6,
    ),
)
# The English all-cause sets are tested on their later dates.
_ENGLAND_CUTOFF = "2018-07-01"
HOSPITAL_DATASETS = (
    Dataset("england_daily", "europe", "GB-ENG", {"census": "census"}, 5, False, _ENGLAND_CUTOFF),
    Dataset(
        "england_winters",
        "europe",
        "GB-ENG",
        _build_identity_mapping("census", "icu"),
        4,
        False,
        _ENGLAND_CUTOFF,
    ),
    Dataset("germany_states_icu", "europe", "DE", {"icu_all_cause": "icu"}, 0.6, epidemic=False),
    Dataset("us_states_hhs", "america", "US", {"census_all_cause": "census"}, 1, epidemic=False),
)
# No network is trained on these, so the combination sees the networks' errors on unseen places.
COMBINATION_DATASETS = (
    Dataset("spain_regions", "europe", "ES", _build_identity_mapping("admissions", "cases"), 2),
    Dataset("hub_flusight", "america", "US", {"admissions": "admissions"}, 5, cohort="flu"),
)


def read_training_sites(data_directory: Path, dataset: Dataset) -> list[TrainingSite]:
    path = data_directory / dataset.directory / "observations.csv.gz"
    if not path.is_file():
        raise InputError(f"{path} is missing. The model card lists the training sets.")
    rows = pd.read_csv(path, dtype={"site": str}, parse_dates=["date"])
    rows = rows[(rows["date"] < dataset.cutoff) & rows["measure"].isin(dataset.measures)]
    step = WEEKLY if rows["date"].dt.day_of_week.nunique() == 1 else DAILY
    days = pd.date_range(rows["date"].min(), rows["date"].max(), freq=f"{step}D")
    sites = []
    for _, site in rows.groupby("site"):
        wide = site.pivot(index="date", columns="measure", values="value").reindex(days)
        wide = wide.rename(columns=dataset.measures).where(lambda values: values >= 0)
        measures = _clean_measures(wide, step)
        sites.append(TrainingSite(days[0].date(), step, dataset.country, measures, dataset.cohort))
    return sites


def add_peer_totals(sites: Sequence[TrainingSite], rng: np.random.Generator) -> list[TrainingSite]:
    """Give each site the summed census of a few others, as a hospital's siblings in one system."""
    missing = np.full(sites[0].length, np.nan)
    counts = np.array([site.measures.get("census", missing) for site in sites])
    is_finite = np.isfinite(counts)
    extended_sites = []
    for index, site in enumerate(sites):
        overlap = (is_finite & is_finite[index]).sum(axis=1) / max(is_finite[index].sum(), 1)
        overlap[index] = 0
        peers = rng.permutation(np.flatnonzero(overlap > 0.97))[: rng.integers(2, 9)]
        total = counts[peers].sum(axis=0) if len(peers) else missing
        extended_sites.append(replace(site, measures={**site.measures, PEERS: total}))
    return extended_sites


def simulate_training_sites(seeds: range) -> Iterator[TrainingSite]:
    for seed in seeds:
        wide = simulate_random_unit(seed, 800)
        yield TrainingSite(
            wide.index[0].date(), DAILY, wide.attrs["country"], _clean_measures(wide, DAILY)
        )


def _clean_measures(wide: pd.DataFrame, step: int) -> dict[str, Floats]:
    measures = {
        name: wide[name].to_numpy(float, copy=True) for name in wide.dropna(axis=1, how="all")
    }
    for name, values in measures.items():
        if name in FORECAST_MEASURES:
            values[detect_outliers(values, step, name in LEVEL_MEASURES)] = np.nan
    return measures
