"""One hospital's patients of one cohort, day by day. It holds no identifiers."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.patients.census_clock import NEVER
from app.timeseries.series import Floats, Ordinals

type Flags = NDArray[np.bool_]
type Indices = NDArray[np.integer]

OUTCOMES = {"census": "In hospital", "icu": "In ICU", "ventilated": "Ventilated", "dead": "Dead"}
OUTSIDE = -1


class Episodes(NamedTuple):
    """In order of entry. Patients are numbered in that order too."""

    patient: Indices
    entered: Ordinals
    tested: Ordinals
    died: Ordinals
    unit: Indices
    """Where the patient was on entry."""
    elective: Flags


class Days(NamedTuple):
    """A row for each day of each episode, at the census time, by episode and then by day."""

    episode: Indices
    day: Ordinals
    unit: Indices
    icu: Flags
    ventilated: Flags


class Facts(NamedTuple):
    """The values of one trait or measurement, by patient and then in order of time."""

    patient: Indices
    day: Ordinals
    time: Floats
    """In days, with fractions."""
    value: Floats


class Bookings(NamedTuple):
    """Each state of one unit's list, by day and then by when it became known."""

    day: Ordinals
    known_on: Ordinals
    booked: Floats


def take_rows[Columns: (Episodes, Days, Facts, Bookings)](
    table: Columns, rows: np.ndarray
) -> Columns:
    return type(table)(*(column[rows] for column in table))


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    covered: Ordinals
    """The days on which all arrivals are on record."""
    units: tuple[str, ...]
    episodes: Episodes
    days: Days
    traits: Mapping[str, Facts]
    measurements: Mapping[str, Facts]
    bookings: Mapping[str, Bookings]

    @property
    def last_day(self) -> int:
        return int(self.covered.max(initial=0))

    def truncate_to_day(self, today: int) -> Panel:
        """Return the panel that an extract taken at the census of `today` would produce."""
        covered = self.covered[self.covered <= today]
        day = int(covered.max(initial=0))
        episodes = take_rows(self.episodes, self.episodes.entered <= day)
        days = take_rows(self.days, self.days.day <= day)
        patient_count = episodes.patient.max(initial=-1) + 1

        def truncate_facts(facts: Mapping[str, Facts]) -> dict[str, Facts]:
            masks = {
                name: (fact_table.day <= day) & (fact_table.patient < patient_count)
                for name, fact_table in facts.items()
            }
            return {
                name: take_rows(facts[name], rows) for name, rows in masks.items() if rows.any()
            }

        return Panel(
            covered,
            self.units[: max(episodes.unit.max(initial=-1), days.unit.max(initial=-1)) + 1],
            episodes._replace(
                tested=np.where(episodes.tested <= day, episodes.tested, NEVER),
                died=np.where(episodes.died <= day, episodes.died, NEVER),
            ),
            days,
            truncate_facts(self.traits),
            truncate_facts(self.measurements),
            {
                unit: take_rows(unit_bookings, rows)
                for unit, unit_bookings in self.bookings.items()
                if (rows := unit_bookings.known_on <= today).any()
            },
        )

    @cached_property
    def digest(self) -> bytes:
        mappings = (self.traits, self.measurements, self.bookings)
        digest = hashlib.sha256(
            repr((self.units, [list(mapping) for mapping in mappings])).encode()
        )
        tables = [
            self.episodes,
            self.days,
            *(table for mapping in mappings for table in mapping.values()),
        ]
        for column in (self.covered, *(column for table in tables for column in table)):
            digest.update(np.ascontiguousarray(column).data)
        return digest.digest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Panel) and self.digest == other.digest

    def get_state_flags(self, outcome: str) -> Flags:
        """Whether each row is in hospital, in ICU or ventilated."""
        return self.days.unit != OUTSIDE if outcome == "census" else getattr(self.days, outcome)

    def get_future_flags(self, flags: Flags, rows: Indices, horizon: int) -> Floats:
        """Each row's flag 1 to `horizon` days on: 0 after its episode, NaN if not yet known."""
        episode = self.days.episode
        future_flags = np.empty((len(rows), horizon), np.float32)
        for offset in range(1, horizon + 1):
            future_rows = np.minimum(rows + offset, len(episode) - 1)
            future_flags[:, offset - 1] = (
                flags[future_rows]
                & (episode[future_rows] == episode[rows])
                & (future_rows == rows + offset)
            )
        return self._mask_unobserved(future_flags, rows)

    def get_outcomes(self, outcome: str, rows: Indices, horizon: int) -> Floats:
        if outcome != "dead":
            return self.get_future_flags(self.get_state_flags(outcome), rows, horizon)
        days_left = self.episodes.died[self.days.episode[rows]] - self.days.day[rows]
        return self._mask_unobserved(
            (days_left[:, None] <= np.arange(1, horizon + 1)).astype(np.float32), rows
        )

    def _mask_unobserved(self, outcomes: Floats, rows: Indices) -> Floats:
        observed_days = self.last_day - self.days.day[rows]
        outcomes[observed_days[:, None] < np.arange(1, outcomes.shape[1] + 1)] = np.nan
        return outcomes


@dataclass(frozen=True, eq=False)
class Patients:
    """A hospital's panel, and the unit to forecast."""

    panel: Panel
    unit: str | None = None

    def filter_as_of(self, origin: date) -> Patients:
        return replace(self, panel=self.panel.truncate_to_day(origin.toordinal()))

    def compute_fingerprint(self) -> bytes:
        return self.panel.digest + repr(self.unit).encode()
