"""Builds panels from records, and says which series each can forecast."""

from datetime import datetime

import numpy as np
import pandas as pd

from app.core.errors import InputError
from app.core.series_key import ALL_PATIENTS, LEVEL_MEASURES, SITE_SEPARATOR, SeriesKey
from app.patients.census_clock import DAY, NEVER
from app.patients.comorbidities import convert_codes_to_traits
from app.patients.counts import ClockLookup, Hospital, iter_hospitals
from app.patients.episodes import build_episode_spans
from app.patients.panel import OUTSIDE, Bookings, Days, Episodes, Facts, Indices, Panel, Patients
from app.patients.records import MEASUREMENT, TRAIT, TRAITS, Records
from app.patients.renumbering import resolve_event_patients
from app.timeseries.archive import to_ordinals

# Older episodes get no daily rows, which also bounds an episode left open in error.
MAX_HISTORY_DAYS = 3650


class PanelCache:
    """Builds each panel lazily and caches it."""

    def __init__(
        self, records: Records, get_clock: ClockLookup | None = None, now: datetime | None = None
    ) -> None:
        self._records = records
        self._panels: dict[tuple[str, str], Panel] = {}
        self._hospitals = {
            (site, cohort): hospital
            for hospital in iter_hospitals(records, get_clock, now)
            for site, cohort, _ in hospital.iter_groups()
        }

    def list_cohorts(self) -> list[tuple[str, str]]:
        """Each hospital with each of its cohorts."""
        return [key for key, hospital in self._hospitals.items() if key[0] == hospital.site]

    def get_panel(self, site: str, cohort: str) -> Panel:
        if (site, cohort) not in self._hospitals:
            raise InputError(f"{site} has no stays of the cohort {cohort!r}.")
        if (site, cohort) not in self._panels:
            self._panels[site, cohort] = _build_panel(
                self._hospitals[site, cohort], cohort, self._records
            )
        return self._panels[site, cohort]

    def get_patients(self, key: SeriesKey) -> Patients | None:
        hospital = self._hospitals.get((key.site, key.cohort))
        if hospital is None or key.measure not in LEVEL_MEASURES:
            return None
        if key.measure != "census" and not hospital.spells[key.measure].any():
            return None
        unit = key.site.removeprefix(hospital.site).removeprefix(SITE_SEPARATOR)
        return Patients(self.get_panel(hospital.site, key.cohort), unit or None)


def _build_panel(hospital: Hospital, cohort: str, records: Records) -> Panel:
    covered = hospital.coverage.admissions
    last_day = int(covered.max(initial=0))
    events = convert_codes_to_traits(resolve_event_patients(records))
    timestamps = hospital.clock.to_timestamps(events["time"], events["utc"], missing=-NEVER)
    events = events.assign(moment=timestamps, day=hospital.clock.to_census_days(timestamps).clip(0))
    spells = hospital.spells
    if cohort != ALL_PATIENTS:
        spells = spells[spells["cohort"] == cohort]

    spans = build_episode_spans(spells, events, cohort)
    episodes = spans.groupby("episode").agg(
        patient=("patient", "first"),
        entered=("entered", "min"),
        left=("left", "max"),
        tested=("tested", "min"),
        died=("died", "min"),
    )
    episode_by_visit = spans[spans["visit"] >= 0].set_index("visit")["episode"]
    spells = spells.assign(episode=spells["visit"].map(episode_by_visit))
    patient_indices, patients = pd.factorize(episodes["patient"])
    entered, tested, died = (episodes[day].to_numpy() for day in ("entered", "tested", "died"))
    on_entry = spells["first_day"].to_numpy() == entered[spells["episode"]]
    entry = spells[on_entry].drop_duplicates("episode")

    # Units are numbered as they first appear, so that later records never renumber them.
    visible_spells = spells[
        spells.index.isin(entry.index) | (spells["end_day"] > spells["first_day"])
    ]
    units = pd.Index(visible_spells.sort_values(["first_day", "unit"])["unit"].unique())
    entry_unit, elective = np.full(len(episodes), OUTSIDE), np.zeros(len(episodes), bool)
    entry_unit[entry["episode"]] = units.get_indexer(entry["unit"])
    elective[entry["episode"]] = entry["emergency"] == 0

    stay_traits = spells.melt(["patient", "start", "first_day"], list(TRAITS), "name").dropna()
    stay_traits = stay_traits.rename(columns={"start": "moment", "first_day": "day"})
    bookings = records.bookings[records.bookings["site"] == hospital.site]
    return Panel(
        covered,
        tuple(units),
        Episodes(patient_indices, entered, tested, died, entry_unit, elective),
        _build_days(episodes, spells, units, last_day),
        _build_facts(pd.concat([events[events["kind"] == TRAIT], stay_traits]), patients),
        _build_facts(events[events["kind"] == MEASUREMENT], patients),
        _build_bookings(bookings) if cohort == ALL_PATIENTS else {},
    )


def _concat_ranges(starts: Indices, lengths: Indices) -> Indices:
    """Concatenate `arange(start, start + length)` for each pair of `starts` and `lengths`."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def _build_days(
    episodes: pd.DataFrame, spells: pd.DataFrame, units: pd.Index, last_day: int
) -> Days:
    entered = episodes["entered"].to_numpy()
    recent = entered > last_day - MAX_HISTORY_DAYS
    lengths = (np.minimum(episodes["left"].to_numpy(), last_day + 1) - entered).clip(0) * recent
    episode, first_day = spells["episode"].to_numpy(), spells["first_day"].to_numpy()
    nights = (np.minimum(spells["end_day"].to_numpy(), last_day + 1) - first_day).clip(0)
    nights *= recent[episode]
    first_row = (np.cumsum(lengths) - lengths - entered)[episode] + first_day
    in_bed_rows = _concat_ranges(first_row, nights)

    def build_column(values: np.ndarray, fill_value: np.generic) -> np.ndarray:
        filled = np.full(lengths.sum(), fill_value)
        filled[in_bed_rows] = np.repeat(values, nights)
        return filled

    return Days(
        np.repeat(np.arange(len(episodes), dtype=np.int32), lengths),
        _concat_ranges(entered, lengths).astype(np.int32),
        build_column(units.get_indexer(spells["unit"]), np.int16(OUTSIDE)),
        build_column(spells["icu"].to_numpy(), np.False_),
        build_column(spells["ventilated"].to_numpy(), np.False_),
    )


def _build_facts(events: pd.DataFrame, patients: pd.Index) -> dict[str, Facts]:
    events = events[["name", "day", "moment", "value"]].assign(
        patient=patients.get_indexer(events["patient"])
    )
    events = events[(events["patient"] >= 0) & np.isfinite(events["value"])]
    return {
        name: Facts(
            rows["patient"].to_numpy(np.int32),
            rows["day"].to_numpy(np.int32),
            rows["moment"].to_numpy() / DAY,
            rows["value"].to_numpy(np.float32),
        )
        for name, rows in events.sort_values(["patient", "moment", "value"]).groupby("name")
    }


def _build_bookings(bookings: pd.DataFrame) -> dict[str, Bookings]:
    # A list without a date of its own counts as known on the day it is for.
    dated_bookings = bookings.assign(known_on=bookings["known_on"].fillna(bookings["date"]))
    return {
        unit: Bookings(
            to_ordinals(rows["date"]), to_ordinals(rows["known_on"]), rows["booked"].to_numpy()
        )
        for unit, rows in dated_bookings.sort_values(["date", "known_on"], kind="stable").groupby(
            "unit"
        )
    }
