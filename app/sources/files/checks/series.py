"""Removes filler zeros from a file's series, and handles flows that change to weekly totals."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from app.core.series_key import (
    ALL_PATIENTS,
    FLOW_MEASURES,
    HOSPITAL_COUNTS,
    SeriesKey,
    get_lineage,
)
from app.quality import feed_artifacts
from app.sources.files.ambiguity import AmbiguityError
from app.sources.files.mapping import ColumnMapping
from app.timeseries.archive import to_ordinals
from app.timeseries.series import WEEKLY, Ordinals

# While other series carry on, a longer run of zeros is a closure.
MAX_UNFILLED_DAYS = 7
# A large site's sheet may be left unfilled for the rest of its month.
MAX_MONTH_DAYS = 31
_ZERO_CHOICES = {"keep": "There were no patients", "empty_days": "Those days were not filled in"}
_WEEKLY_CHOICES = {
    "spread": "Share each total among the seven days that end on its date",
    "keep": "They are single days' counts",
}

type Positions = dict[SeriesKey, Ordinals]


def check_series(rows: pd.DataFrame, mapping: ColumnMapping, notes: list[str]) -> pd.DataFrame:
    """`rows` holds a file's observations and capacity."""
    rows = rows.reset_index(drop=True)
    if mapping.weekly_totals != "keep":
        rows = _convert_weekly_totals(rows, mapping, notes)
    if mapping.zeros != "keep" and (rows["value"] == 0).any():
        rows = _drop_filler_zeros(rows, mapping, notes)
    return rows


def _group_positions(rows: pd.DataFrame, measures: Iterable[str]) -> Positions:
    """Return each series' row positions in date order. Series with revisions are skipped."""
    counts = rows[~rows["is_capacity"] & rows["measure"].isin(measures) & (rows["value"] >= 0)]
    days, index = to_ordinals(counts["date"]), counts.index.to_numpy()
    groups: Any = counts.groupby(list(SeriesKey._fields), observed=True).indices
    positions = {}
    for key, group in groups.items():
        ordered = group[np.argsort(days[group])]
        if np.diff(days[ordered]).all():
            positions[SeriesKey(*key)] = index[ordered]
    return positions


def _drop_filler_zeros(
    rows: pd.DataFrame, mapping: ColumnMapping, notes: list[str]
) -> pd.DataFrame:
    values, days = rows["value"].to_numpy(), to_ordinals(rows["date"])
    positions = _group_positions(rows, HOSPITAL_COUNTS)
    if not positions:
        return rows
    is_count = np.zeros(len(rows), bool)
    is_count[np.concatenate(list(positions.values()))] = True
    is_zero = values == 0
    # Days on which every count in the file is zero, as formulas over blank cells give.
    daily_sums = rows[is_count].groupby("date")["value"].sum()
    is_empty_day = is_zero & rows["date"].isin(daily_sums.index[daily_sums == 0]).to_numpy()
    is_placeholder = is_zero & is_count & (mapping.zeros == "missing")
    if mapping.zeros == "empty_days":
        is_placeholder |= is_empty_day
    elif mapping.zeros is None:
        _check_empty_days(daily_sums, has_census=any(key.measure == "census" for key in positions))
    if len(positions) > 1:
        for start, stop in feed_artifacts.find_placeholder_runs(daily_sums.to_numpy()):
            is_placeholder |= is_zero & rows["date"].isin(daily_sums.index[start:stop]).to_numpy()
    is_before_opening, is_closure = np.zeros((2, len(rows)), bool)
    no_beds = rows[rows["is_capacity"] & is_zero]
    closed_days = set(zip(no_beds["site"], to_ordinals(no_beds["date"]), strict=True))
    for key, index in positions.items():
        if not is_zero[index].any():
            continue
        # A cohort or ventilator can be absent for months from a unit that is open.
        if key.cohort == ALL_PATIENTS and key.measure != "ventilated":
            length = feed_artifacts.count_zeros_before_opening(values[index])
            is_before_opening[index[:length]] = True
        for start, stop in feed_artifacts.find_placeholder_runs(values[index]):
            run = index[start:stop]
            if not is_empty_day[run].all() and (key.site, days[run[0]]) in closed_days:
                continue
            if is_empty_day[run].all() or days[run[-1]] - days[run[0]] < MAX_UNFILLED_DAYS:
                is_placeholder[run] = True
            elif stop == len(index):
                is_closure[run] = True
    keep_hint = 'If they are real, use the mapping "zeros=keep".'
    for mask, text, hint in (
        (is_placeholder, "Zeros left out as days not filled in", keep_hint),
        (is_before_opening, "Zeros left out as days before a unit opened", keep_hint),
        (
            is_closure & ~is_placeholder,
            "Zeros read as a unit that has closed",
            'If they are days not filled in, use the mapping "zeros=missing".',
        ),
    ):
        if mask.any():
            notes.append(f"{text}: {mask.sum():,} ({_describe_rows(rows[mask])}). {hint}")
    placeholder_days = rows["date"].isin(rows["date"][is_placeholder]).to_numpy()
    is_placeholder |= is_empty_day & placeholder_days & rows["is_capacity"].to_numpy()
    return rows[~(is_placeholder | is_before_opening)]


def _check_empty_days(daily_sums: pd.Series, has_census: bool) -> None:
    """Ask about days without any patient that may be a closure as well as days not filled in."""
    sums, days = daily_sums.to_numpy(), daily_sums.index
    for start, stop in feed_artifacts.find_placeholder_runs(sums)[-1:]:
        is_large = sums[start - 1] >= feed_artifacts.LARGE_COUNT
        # A template's zeros for days that have not come are no evidence of a closure.
        duration = min(days[-1], pd.Timestamp.now()) - days[start]
        if stop == len(sums) and duration.days >= (
            MAX_MONTH_DAYS if is_large else MAX_UNFILLED_DAYS
        ):
            text = f"Every count is zero from {days[start]:%Y-%m-%d} on. Why?"
            raise AmbiguityError("zeros", text, _ZERO_CHOICES)
    runs = feed_artifacts.find_weekly_zero_runs(sums)
    if has_census and runs and np.median(sums[sums > 0]) >= feed_artifacts.LARGE_COUNT:
        text = f"Every count is zero each {days[runs[-1][0]]:%A}. Why?"
        raise AmbiguityError("zeros", text, _ZERO_CHOICES)


def _convert_weekly_totals(
    rows: pd.DataFrame, mapping: ColumnMapping, notes: list[str]
) -> pd.DataFrame:
    values, days = rows["value"].to_numpy(), to_ordinals(rows["date"])
    positions = _group_positions(rows, FLOW_MEASURES)
    totals_by_key, dropped, added = {}, [], []
    weekdays = defaultdict(set)
    for key, index in positions.items():
        totals = index[feed_artifacts.find_weekly_totals(days[index], values[index])]
        weekdays[_get_root_key(key)].add(days[totals[-1]] % WEEKLY if len(totals) else None)
        if len(totals):
            totals_by_key[key] = totals
        reverse = index[::-1]
        early = reverse[feed_artifacts.find_weekly_totals(days[reverse], values[reverse])]
        if len(early) > 1:
            dropped.append(index[days[index] <= days[early[0]]])
            notes.append(
                "Weekly totals left out, as daily counts follow them: "
                f"{_describe_rows(rows.loc[early])}."
            )
    for key, totals in totals_by_key.items():
        index = positions[key]
        text = (
            f"{key.measure} at {key.site} changes from daily counts to weekly totals on "
            f"{rows['date'][totals[0]]:%Y-%m-%d}."
        )
        if mapping.weekly_totals == "spread":
            dropped.append(index[days[index] > days[totals[0]] - WEEKLY])
            added.append(_spread_totals(rows.loc[totals]))
            notes.append(f"{text} Each total is shared evenly among its days.")
        elif len(weekdays[_get_root_key(key)]) > 1:
            # A parent site would add one unit's week to another's day.
            raise AmbiguityError("weekly_totals", f"{text} Other sites do not.", _WEEKLY_CHOICES)
        else:
            dropped.append(np.setdiff1d(index, totals))
            added.append(
                _sum_into_weeks(rows.loc[index[days[index] < days[totals[0]]]], totals, days)
            )
            notes.append(
                f"{text} The earlier days are added into weeks, and it is forecast by week."
            )
    if not dropped:
        return rows
    return pd.concat([rows.drop(np.concatenate(dropped)), *added], ignore_index=True)


def _get_root_key(key: SeriesKey) -> SeriesKey:
    return key._replace(site=get_lineage(key.site)[-1])


def _spread_totals(totals: pd.DataFrame) -> pd.DataFrame:
    known_on = totals["known_on"].fillna(totals["date"])
    shares = totals.assign(value=(totals["value"] / WEEKLY).round(2), known_on=known_on)
    parts = [shares.assign(date=shares["date"] - pd.Timedelta(days=lag)) for lag in range(WEEKLY)]
    return pd.concat(parts).drop_duplicates("date")


def _sum_into_weeks(daily: pd.DataFrame, totals: Ordinals, days: Ordinals) -> pd.DataFrame:
    """Sum whole weeks onto their last day. The other days become NaN, which withdraws any daily
    count that an earlier import stored.
    """
    weeks, offsets = np.divmod(days[totals[0]] - to_ordinals(daily["date"]), WEEKLY)
    sums = daily["value"].groupby(weeks).transform("sum")
    is_whole = daily["value"].groupby(weeks).transform("size") == WEEKLY
    return daily.assign(value=sums.where(is_whole & (offsets == 0)))


def _describe_rows(rows: pd.DataFrame) -> str:
    site_names = list(dict.fromkeys(rows["site"]))
    site_list = ", ".join(site_names[:3]) + (" and others" if len(site_names) > 3 else "")
    day_range = dict.fromkeys(f"{day:%Y-%m-%d}" for day in (rows["date"].min(), rows["date"].max()))
    return f"{site_list}, {' to '.join(day_range)}"
