"""Determines the days that an extract of stays covers completely.

An extract lacks patients at its boundaries, which would look like a rise or fall in demand.
"""

from dataclasses import dataclass
from datetime import date
from itertools import pairwise

import numpy as np
import pandas as pd

from app.patients.census_clock import DAY, NEVER, CensusClock, Seconds
from app.patients.stay_checks import is_selected_by_discharge
from app.timeseries.series import Ordinals

MIN_SAMPLE_SIZE = 50
MAX_EDGE_DAYS = 30
RATE_DAYS = 14
MAX_EXTRACT_DELAY = 14 * DAY
MIN_BUSY_CENSUS = 4
# A gap with more expected admissions than this is treated as missing data.
MAX_EXPECTED_GAP_ADMISSIONS = 30


@dataclass(frozen=True)
class Coverage:
    admissions: Ordinals
    """The days with complete admissions."""
    census: Ordinals
    """The days with a complete census."""
    notes: tuple[str, ...]


def compute_coverage(
    spells: pd.DataFrame, clock: CensusClock, has_times: bool, now: int
) -> Coverage:
    admission_days = clock.to_census_days(spells.loc[spells["admits"], "start"].to_numpy())
    visit_ends = spells.groupby("visit")["end"].max().to_numpy()
    discharge_days = clock.to_census_days(visit_ends)
    # An assumed end says nothing about which days the extract covers.
    is_assumed = spells.groupby("visit")["assumed_end"].last().to_numpy()
    reported_days = np.where(is_assumed, NEVER, discharge_days)
    edges = [-NEVER, *_find_restart_days(np.sort(admission_days)).tolist(), NEVER]
    is_closed_only = bool(spells["closed_only"].iloc[spells["end"].argmax()])
    admissions, census, notes = [], [], []
    for since, until in pairwise(edges):
        in_period = (admission_days >= since) & (admission_days < until)
        first_day, last_day = (
            int(admission_days[in_period].min()),
            int(admission_days[in_period].max()),
        )
        if until == NEVER:
            last_day = _find_last_complete_day(spells, admission_days, clock, has_times, now)
        elif until == edges[-2]:
            earlier = f", nor in {len(edges) - 3} earlier gaps" if len(edges) > 3 else ""
            notes.append(
                f"Nobody was admitted between {_format_day(last_day)} and "
                f"{_format_day(until)}{earlier}: not counted."
            )
        census_start = first_day
        if (spells["listing"] != "").all():
            # The first list lacks those who left before it, and nobody leaves until the second.
            first_day = min(int(reported_days[in_period].min()), last_day + 1)
            census_start = first_day - 1
            notes.append(f"Census starts on {_format_day(census_start)}, with the first list.")
        elif in_period.sum() >= MIN_SAMPLE_SIZE:
            edge_days = _estimate_max_stay_days(admission_days[in_period], reported_days[in_period])
            # An extract of everyone present from some day has no discharge before that day.
            first_discharge_day = min(int(reported_days[in_period].min()), last_day)
            if first_discharge_day - first_day > max(edge_days // 2, 2):
                first_day, census_start = (
                    first_discharge_day,
                    max(first_discharge_day, first_day + edge_days),
                )
                notes.append(
                    f"Counts start on {_format_day(first_day)}, as no stay ends before then."
                )
            else:
                census_start = first_day + _estimate_warmup_days(
                    admission_days[in_period], discharge_days[in_period]
                )
            if census_start > first_day + 1:
                notes.append(
                    f"Census starts on {_format_day(census_start)}: until "
                    f"then, patients admitted before the "
                    "stays begin were still in beds."
                )
        if _lacks_current_patients(
            admission_days[in_period], discharge_days[in_period], is_closed_only and until == NEVER
        ):
            nights = (discharge_days - admission_days)[in_period]
            last_day -= max(
                _estimate_max_stay_days(admission_days[in_period], discharge_days[in_period]),
                int(np.quantile(nights, 0.95)),
            )
            notes.append(
                "Every stay has ended, so patients still in hospital seem to be missing, and "
                f"counts stop on {_format_day(last_day)}. Include open stays, with no discharge "
                "time."
            )
        admissions.append(np.arange(first_day, last_day + 1))
        census.append(np.arange(census_start, last_day + 1))
    return Coverage(np.concatenate(admissions), np.concatenate(census), tuple(notes))


def _format_day(day: int) -> str:
    return date.fromordinal(day).isoformat()


def _find_restart_days(admission_days: Ordinals) -> Ordinals:
    """Return the days on which admissions resume after missing data. `admission_days` is sorted."""
    gaps = np.flatnonzero(np.diff(admission_days) > RATE_DAYS)
    stopped, resumed = admission_days[gaps], admission_days[gaps + 1]
    count_before = gaps + 1 - np.searchsorted(admission_days, stopped - RATE_DAYS, "right")
    count_after = np.searchsorted(admission_days, resumed + RATE_DAYS) - gaps - 1
    return resumed[
        np.minimum(count_before, count_after) / RATE_DAYS * (resumed - stopped)
        > MAX_EXPECTED_GAP_ADMISSIONS
    ]


def _estimate_max_stay_days(admission_days: Ordinals, discharge_days: Ordinals) -> int:
    """Return the 99th percentile length of stay. Only the earliest stays are used, so that the
    first counted day is stable as data is appended.
    """
    nights = (discharge_days - admission_days)[
        (discharge_days < NEVER) & (admission_days <= discharge_days.min() + 2 * MAX_EDGE_DAYS)
    ]
    return min(int(np.quantile(nights, 0.99)), MAX_EDGE_DAYS) if len(nights) else 0


def _estimate_warmup_days(admission_days: Ordinals, discharge_days: Ordinals) -> int:
    """Return the days until the census is complete. Open stays are right-censored, since completed
    stays alone underestimate length of stay in a short extract.
    """
    early = admission_days <= admission_days.min() + 2 * MAX_EDGE_DAYS
    is_censored = (discharge_days == NEVER) & early
    nights = (np.where(is_censored, admission_days.max(), discharge_days) - admission_days)[early]
    # Kaplan-Meier estimate of the fraction of stays longer than each of `lengths`.
    lengths = np.arange(MAX_EDGE_DAYS)
    ended = np.bincount(nights[~is_censored[early]].clip(max=len(lengths)), minlength=len(lengths))
    at_risk = len(nights) - np.searchsorted(np.sort(nights), lengths)
    survival = np.cumprod(1 - ended[lengths] / at_risk.clip(1))
    return int(np.sum(survival > 0.01))


def _lacks_current_patients(
    admission_days: Ordinals, discharge_days: Ordinals, is_closed_only: bool
) -> bool:
    """Return whether the stays were chosen by discharge date.

    `is_closed_only` is the verdict on their whole extract. Without it, only a hospital too busy to
    be empty by chance is judged.
    """
    if discharge_days.max() == NEVER:
        return False
    nights = discharge_days - admission_days
    mean_census = nights.sum() / max(discharge_days.max() - admission_days.min(), RATE_DAYS)
    return is_closed_only or bool(
        len(nights) >= MIN_SAMPLE_SIZE
        and mean_census >= MIN_BUSY_CENSUS
        and is_selected_by_discharge(admission_days, discharge_days)
    )


def _find_last_complete_day(
    spells: pd.DataFrame, admission_days: Ordinals, clock: CensusClock, has_times: bool, now: int
) -> int:
    starts, ends = spells["start"].to_numpy(), spells["end"].to_numpy()
    timestamps = np.sort(np.concatenate([starts, ends[ends < NEVER]]))
    # An extract chosen by admission date has discharges from after its window.
    last_admission = starts[spells["admits"]].max()
    daily_rate = np.sum(admission_days > admission_days.max() - RATE_DAYS) / RATE_DAYS
    if daily_rate * (timestamps[-1] - last_admission) / DAY > MAX_EXPECTED_GAP_ADMISSIONS:
        timestamps = timestamps[timestamps <= last_admission]
    days = clock.to_census_days(timestamps)
    dated = spells[spells["as_of"].notna() & (spells["end"] == NEVER)]
    extract_time = clock.to_timestamps(dated["as_of"], dated["utc"]).max(initial=-NEVER)
    # A record may be edited long after the last event, but a list's date is its own.
    max_delay = NEVER if (dated["listing"] != "").any() else MAX_EXTRACT_DELAY
    if 0 < extract_time - timestamps[-1] <= max_delay:
        # An extract made in the last minute before the census covers that day.
        last_day = clock.to_census_days(np.array([extract_time + 60]))[0] - 1
    else:
        last_day = days[-1] - (has_times and _is_last_day_truncated(timestamps, days, clock))
    return int(
        min(last_day, clock.to_census_days(np.array([now]))[0] - 1) if now < NEVER - 1 else last_day
    )


def _is_last_day_truncated(timestamps: Seconds, days: Ordinals, clock: CensusClock) -> bool:
    """Return whether the gap between the last event and the census is longest on the last day."""
    is_last_of_day = np.diff(days, append=NEVER) != 0
    idle_seconds = (clock.get_census_timestamps(days[is_last_of_day]) - timestamps[is_last_of_day])[
        -29:
    ]
    return len(timestamps) >= MIN_SAMPLE_SIZE and idle_seconds[-1] > max(
        idle_seconds[:-1], default=0
    )
