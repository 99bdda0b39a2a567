"""Counts stays by the hour, for each hospital and unit."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from app.core.series_key import ALL_PATIENTS, BOARDERS, SITE_SEPARATOR
from app.patients.census_clock import NEVER
from app.patients.counts import Hospital
from app.patients.movements import DECISION_TO_ADMIT, ED_DEPARTURE, get_current_stays
from app.patients.records import Records
from app.timeseries.hourly import DAY, HOUR, Integers, Readings, floor_to_hour

_EMERGENCY_NAME = re.compile(r"(?i)\b(?:ed|er|a ?& ?e|emergency(?: (?:department|dept|room))?)$")
# A wait with no recorded end is dropped after this long, so that a lost message is not permanent.
MAX_WAIT_SECONDS = 3 * DAY
RECENT_SECONDS = 28 * DAY


@dataclass(frozen=True, eq=False)
class UnitStays:
    """The periods that patients spent in one unit, as Unix timestamps."""

    starts: Integers
    ends: Integers
    """Later than any origin while the stay is open."""
    is_elective: NDArray[np.bool_]
    bookings: Mapping[int, float] = field(default_factory=dict)
    """Elective admissions booked, by day ordinal."""
    excess_waiting: float = 0.0
    """This unit's share of the emergency department's boarders, minus its usual share."""


class HourlyCounts(NamedTuple):
    readings: dict[str, Readings]
    """By measure. Levels end with a reading at the last event."""
    stays: UnitStays
    event_times: Integers
    """The hospital's recent arrivals and departures, which show whether its feed is late."""
    has_boarders_in_census: bool


def count_hours(
    hospital: Hospital, records: Records, until: int = NEVER - 1, since: int = 0
) -> dict[str, HourlyCounts]:
    """Return counts of all patients by site path, using only what was known at `until`.

    They cover the days with a complete census, from `since` to the last event. As in the daily
    counts, a transfer is neither an admission nor a discharge.
    """
    spells, cohorts = hospital.spells, set(hospital.spells["cohort"])
    is_one_cohort = len(cohorts) == 1 and ALL_PATIENTS not in cohorts
    if not hospital.timed or is_one_cohort or not len(hospital.coverage.census):
        return {}
    wait_starts, wait_ends, is_in_census = _find_waits(hospital, records)
    # A wait that ends at `MAX_WAIT_SECONDS` ended by assumption, which is no event.
    known_wait_ends = wait_ends[wait_ends < wait_starts + MAX_WAIT_SECONDS]
    known_ends = spells.loc[~spells["assumed_end"], "end"]
    events = np.concatenate([spells["start"], known_ends, wait_starts, known_wait_ends])
    if not (is_known := events <= min(until, NEVER - 1)).any():
        return {}
    last_event = int(events[is_known].max())
    days = hospital.coverage.census
    first_time, last_complete = hospital.clock.get_census_timestamps(days[[0, -1]]).tolist()
    # An extract that lacks its current patients has events long after its last complete day.
    last_time = last_event if last_event <= last_complete + 2 * DAY else last_complete
    if until < NEVER - 1 and (events[~is_known] < NEVER).any() and until <= last_complete:
        last_time = until
    last_hour = floor_to_hour(last_time, hospital.clock.zone)
    hours = np.arange(last_hour, max(first_time, since) - 1, -HOUR)[::-1]
    hour_days = hospital.clock.to_census_days(hours - 1)
    hours = hours[np.isin(hour_days, days) | (hour_days > days[-1])]
    if not len(hours):
        return {}
    times = np.union1d(hours, [last_time])
    boarders = _count_present(wait_starts, wait_ends, times)
    excess_waiting = boarders[-1] - _get_usual_level(times, boarders)
    shares = _compute_unit_shares(spells, last_time)

    event_times = np.unique(events[(events <= last_time) & (events > last_time - RECENT_SECONDS)])
    counts = {}
    for unit, unit_spells in _iter_units(spells):
        starts, ends = unit_spells["start"].to_numpy(), unit_spells["end"].to_numpy()
        if starts.min() > last_time:
            continue
        is_admission, is_discharge = (
            unit_spells[name].to_numpy() for name in ("admits", "discharges")
        )
        readings = {
            "census": Readings(times, _count_present(starts, ends, times)),
            "admissions": Readings(hours, _count_by_hour(starts[is_admission], hours)),
            "discharges": Readings(hours, _count_by_hour(ends[is_discharge], hours)),
        }
        if not unit and (wait_starts <= last_time).any():
            readings[BOARDERS] = Readings(times, boarders)
        # Consecutive spells of a visit are one period in the unit, or in the hospital.
        is_first = is_admission | (starts != np.roll(ends, 1))
        is_first[0] = True
        stays = UnitStays(
            starts[is_first],
            ends[np.roll(is_first, -1)],
            (is_admission & (unit_spells["emergency"].to_numpy() == 0))[is_first],
            _get_bookings(records.bookings, hospital.site, unit, last_time),
            float(excess_waiting * shares.get(unit, 0)),
        )
        site = f"{hospital.site}{SITE_SEPARATOR}{unit}" if unit else hospital.site
        counts[site] = HourlyCounts(readings, stays, event_times, is_in_census)
    return counts


def is_emergency_unit(site: str) -> bool:
    return bool(_EMERGENCY_NAME.search(site.rpartition(SITE_SEPARATOR)[2]))


def _iter_units(spells: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the whole hospital as "", then each unit."""
    yield "", spells
    yield from ((str(unit), rows) for unit, rows in spells.groupby("unit") if unit)


def _count_present(starts: Integers, ends: Integers, times: Integers) -> NDArray[np.float64]:
    started, ended = (np.searchsorted(np.sort(events), times, "right") for events in (starts, ends))
    return (started - ended).astype(float)


def _count_by_hour(events: Integers, hours: Integers) -> NDArray[np.float64]:
    return _count_present(events, events + HOUR, hours)


def _find_waits(hospital: Hospital, records: Records) -> tuple[Integers, Integers, bool]:
    """Return the starts and ends of waits for a bed, and whether most are also in the census.

    A wait runs from a decision to admit until the patient leaves the emergency department. Without
    such decisions, it is an admitted patient's spell in that department.
    """
    spells, clock = hospital.spells, hospital.clock
    movements = records.movements[records.movements["site"] == hospital.site]
    if not (is_decision := movements["action"].to_numpy() == DECISION_TO_ADMIT).any():
        spells = spells[_mark_emergency_units(spells)]
        return spells["start"].to_numpy(), spells["end"].to_numpy(), True
    times = pd.Series(clock.to_timestamps(movements["time"], movements["utc"]), movements["stay"])
    starts = times[is_decision].groupby("stay").min()
    stays = get_current_stays(records)
    stays = stays[(stays["site"] == hospital.site) & stays["stay"].isin(starts.index)]
    is_emergency = _mark_emergency_units(stays).to_numpy()
    bed_times = pd.Series(clock.to_timestamps(stays["start"], stays["utc"]), stays["stay"])
    departures = [times[movements["action"].to_numpy() == ED_DEPARTURE], bed_times[~is_emergency]]
    ends = pd.concat([*departures, starts + MAX_WAIT_SECONDS]).groupby("stay").min()[starts.index]
    is_in_census = bool(2 * stays.loc[is_emergency, "stay"].nunique() > len(starts))
    return starts.to_numpy(), np.maximum(ends.to_numpy(), starts.to_numpy()), is_in_census


def _mark_emergency_units(spells: pd.DataFrame) -> pd.Series:
    return spells["unit"].isin(list(filter(is_emergency_unit, spells["unit"].unique())))


def _get_usual_level(times: Integers, values: NDArray[np.float64]) -> float:
    """Return the recent mean at the last reading's time of day."""
    ages = times[-1] - times
    return float(values[(ages <= RECENT_SECONDS) & (ages % DAY < HOUR)].mean())


def _compute_unit_shares(spells: pd.DataFrame, until: int) -> dict[str, float]:
    """Return each unit's share of recent unplanned patients, by their first unit with beds."""
    recent = spells[
        spells["start"].between(until - RECENT_SECONDS, until) & (spells["emergency"] != 0)
    ]
    is_emergency = _mark_emergency_units(recent)
    is_first_bed = (recent["admits"] | is_emergency.shift(fill_value=False)) & ~is_emergency
    return recent.loc[is_first_bed, "unit"].value_counts(normalize=True).to_dict()


def _get_bookings(bookings: pd.DataFrame, site: str, unit: str, until: int) -> dict[int, float]:
    """Return the latest list known at `until` for the days around it, by day ordinal."""
    if bookings.empty:
        return {}
    now = pd.Timestamp(until, unit="s")
    rows = bookings[(bookings["site"] == site) & (bookings["date"] > now - pd.Timedelta(days=2))]
    rows = rows[~(rows["known_on"] > now) & ((rows["unit"] == unit) | (not unit))]
    rows = rows.sort_values("known_on").drop_duplicates(["unit", "date"], keep="last")
    return {day.toordinal(): booked for day, booked in rows.groupby("date")["booked"].sum().items()}
