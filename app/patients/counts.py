"""Turns stays into daily counts for each hospital, unit and cohort."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pandas as pd

from app.core.series_key import ALL_PATIENTS, OBSERVATION_COLUMNS, SITE_SEPARATOR
from app.patients.census_clock import NEVER, CensusClock, to_dates
from app.patients.coverage import Coverage, compute_coverage
from app.patients.movements import get_current_stays
from app.patients.record_merge import apply_extracts
from app.patients.records import NO_TIME, Records
from app.patients.renumbering import resolve_event_patients
from app.patients.stay_segments import normalize_spells
from app.timeseries.series import Ordinals

ELECTIVE_ADMISSIONS = "elective_admissions"
OVERDUE_DAYS = 180
_ONE_DAY = pd.Timedelta(days=1)

type ClockLookup = Callable[[str], CensusClock]


class StayCounts(NamedTuple):
    rows: pd.DataFrame
    """Observations."""
    notes: tuple[str, ...]
    """Which days were left out, and why."""

    @classmethod
    def concat_parts(cls, parts: Sequence[StayCounts]) -> StayCounts:
        tables = [part.rows for part in parts if len(part.rows)]
        rows = pd.concat(
            tables or [_build_observations("", "", "", np.arange(0), np.arange(0))],
            ignore_index=True,
        )
        return cls(rows, tuple(note for part in parts for note in part.notes))


class Hospital(NamedTuple):
    site: str
    clock: CensusClock
    timed: bool
    """Whether its stays have times of day."""
    spells: pd.DataFrame
    """Normalized spells, with the census days of `start` and `end` as `first_day` and `end_day`."""
    coverage: Coverage
    notes: tuple[str, ...] = ()
    """The corrections made to its stays."""

    def iter_groups(self) -> Iterator[tuple[str, str, pd.DataFrame]]:
        """The spells of each site and cohort that has counts."""
        cohort_names = sorted(self.spells["cohort"].unique())
        # An extract of one cohort says nothing about all patients.
        cohorts = cohort_names if len(cohort_names) == 1 else sorted({ALL_PATIENTS, *cohort_names})
        for cohort in cohorts:
            spells = self.spells
            if cohort != ALL_PATIENTS:
                spells = spells[spells["cohort"] == cohort]
            yield self.site, cohort, spells
            for unit, unit_spells in spells.groupby("unit"):
                if unit:
                    yield f"{self.site}{SITE_SEPARATOR}{unit}", cohort, unit_spells


def iter_hospitals(
    records: Records, get_clock: ClockLookup | None = None, now: datetime | None = None
) -> Iterator[Hospital]:
    until = int(now.timestamp()) if now else NEVER - 1
    events = resolve_event_patients(records)
    for site, stays in get_current_stays(records, get_clock).groupby("site"):
        clock = get_clock(site) if get_clock else CensusClock()
        if stays.loc[stays["listing"] != "", "as_of"].nunique() > 1 and (stays["end"].isna().all()):
            # Several bed lists that have not been merged, as in a preview.
            received = pd.Timestamp(now or stays["as_of"].max().tz_localize(UTC))
            stays = apply_extracts(stays[:0], stays, received.tz_convert(clock.zone))
        has_times = bool((stays["start"] != stays["start"].dt.normalize()).any())
        notes: list[str] = []
        spells = normalize_spells(stays, events, clock, until, notes)
        if len(spells):
            spells["first_day"] = clock.to_census_days(spells["start"].to_numpy())
            spells["end_day"] = clock.to_census_days(spells["end"].to_numpy())
            coverage = compute_coverage(spells, clock, has_times, until)
            yield Hospital(site, clock, has_times, spells, coverage, tuple(notes))


def count_stays(
    records: Records, get_clock: ClockLookup | None = None, now: datetime | None = None
) -> StayCounts:
    """Counts for every complete day. Units add up to their hospital, but for `peak_census`."""
    rows, notes = StayCounts.concat_parts(
        [count_hospital(hospital) for hospital in iter_hospitals(records, get_clock, now)]
    )
    return StayCounts(rows, notes + (describe_future_stays(records.stays, now) if now else ()))


def describe_future_stays(stays: pd.DataFrame, now: datetime) -> tuple[str, ...]:
    # Two days allow for any time zone.
    count = (stays["start"] > pd.Timestamp(now.date()) + 2 * _ONE_DAY).sum()
    note = f"Stays or spells that begin in the future, and are not counted: {count:,}."
    return (note,) if count else ()


def count_hospital(hospital: Hospital) -> StayCounts:
    tables = []
    for site, cohort, spells in hospital.iter_groups():
        is_whole_hospital = site == hospital.site
        opening_day = 0 if is_whole_hospital else spells["first_day"].min()
        for measure, days, values in _compute_measures(hospital, cohort, spells, is_whole_hospital):
            mask = days >= opening_day
            tables.append(_build_observations(site, cohort, measure, days[mask], values[mask]))
    notes = tuple(
        f"{hospital.site}: {note}"
        for note in (*hospital.notes, *hospital.coverage.notes, *_describe_overdue_stays(hospital))
    )
    if not len(hospital.coverage.census):
        notes += (
            f"{hospital.site}: The stays cover no day completely, so there is no census yet.",
        )
    return StayCounts(pd.concat(tables), notes)


def _describe_overdue_stays(hospital: Hospital) -> Iterator[str]:
    """Yield a note on stays open for over `OVERDUE_DAYS`: a lost discharge inflates the census
    permanently.
    """
    spells = hospital.spells
    open_start_days = spells.loc[spells["end"] == NEVER, "first_day"]
    if count := (open_start_days < spells["first_day"].max() - OVERDUE_DAYS).sum():
        yield (
            f"Stays still open after {OVERDUE_DAYS} days in one unit: {count:,}. They are "
            "counted, so send their discharges if they have left."
        )


def _build_observations(
    site: str, cohort: str, measure: str, days: Ordinals, values: Ordinals
) -> pd.DataFrame:
    columns = (site, cohort, measure, to_dates(days), values.astype(float), NO_TIME)
    return pd.DataFrame(dict(zip(OBSERVATION_COLUMNS, columns, strict=True)))


def _count_cumulative(event_days: pd.Series, days: Ordinals) -> Ordinals:
    return np.searchsorted(np.sort(event_days), days, "right")


def count_present(spells: pd.DataFrame, days: Ordinals) -> Ordinals:
    return _count_cumulative(spells["first_day"], days) - _count_cumulative(spells["end_day"], days)


def _compute_measures(
    hospital: Hospital, cohort: str, spells: pd.DataFrame, is_whole_hospital: bool
) -> Iterator[tuple[str, Ordinals, Ordinals]]:
    days = hospital.coverage.census
    yield "census", days, count_present(spells, days)
    if hospital.timed:
        yield "peak_census", days, _compute_daily_peaks(spells, days)
    for state in ("icu", "ventilated"):
        # An intensive care unit's ICU count would only repeat its census.
        if spells[state].any() and (is_whole_hospital or state != "icu" or not spells[state].all()):
            yield state, days, count_present(spells[spells[state]], days)
    admitted, admission_days = spells[spells["admits"]], hospital.coverage.admissions
    flows = [
        ("admissions", admission_days, admitted["first_day"]),
        ("discharges", days, spells.loc[spells["discharges"], "end_day"]),
    ]
    if cohort == ALL_PATIENTS and (elective := admitted["emergency"] == 0).any():
        flows.append((ELECTIVE_ADMISSIONS, admission_days, admitted.loc[elective, "first_day"]))
    for measure, flow_days, event_days in flows:
        yield (
            measure,
            flow_days,
            _count_cumulative(event_days, flow_days) - _count_cumulative(event_days, flow_days - 1),
        )


def _compute_daily_peaks(spells: pd.DataFrame, days: Ordinals) -> Ordinals:
    """Return each day's maximum occupancy. At equal timestamps, discharges precede admissions."""
    timestamps = np.concatenate([spells["end"], spells["start"]])
    order = np.argsort(timestamps, kind="stable")
    occupied = np.cumsum(np.repeat([-1, 1], len(spells))[order])
    is_last_at_timestamp = np.diff(timestamps[order], append=-1) != 0
    event_days = np.concatenate([spells["end_day"], spells["first_day"]])[order]
    daily_maxima = (
        pd.Series(occupied[is_last_at_timestamp]).groupby(event_days[is_last_at_timestamp]).max()
    )
    return np.maximum(
        daily_maxima.reindex(days, fill_value=0).to_numpy(), count_present(spells, days - 1)
    )
