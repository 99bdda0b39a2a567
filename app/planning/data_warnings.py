"""Data quality warnings, which prevent a low probability from being reported as an all-clear."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from app.core import formatting
from app.core.series_key import SeriesKey
from app.forecasting.forecast import Forecast
from app.forecasting.preprocessing.cleaning import LEVEL_DROP
from app.quality.anomalies import Oddity, detect_running_total, find_flags, find_frozen_start
from app.timeseries.frequency import is_historical
from app.timeseries.series import DAILY, Series

# Models accept a drop after two days, even one caused by an extract that is missing wards.
DROP_WARNING_DAYS = 14


class WarningKind(StrEnum):
    STOPPED = "stopped"
    LATE = "late"
    PARTIAL = "partial"
    FALLEN = "fallen"
    FROZEN = "frozen"
    RUNNING_TOTAL = "running_total"
    NOT_REFITTED = "not_refitted"
    NO_COUNTS = "no_counts"
    CLOSED = "closed"
    CHANGED = "changed"
    WEEKLY = "weekly"
    COHORT_ONLY = "cohort_only"


class DataQualityWarning(NamedTuple):
    kind: WarningKind
    site: str
    message: str


@dataclass(frozen=True)
class FeedState:
    """The current counts of a series, which may be newer than its forecast."""

    counts: Series
    today: date
    """At the site."""
    changed_since_forecast: bool = False
    last_break: date = date.min


def build_warning(kind: WarningKind, key: SeriesKey, predicate: str) -> DataQualityWarning:
    return DataQualityWarning(kind, key.site, f"{_format_subject(key)} {predicate}.")


def is_warning_about(warning: DataQualityWarning, key: SeriesKey) -> bool:
    """Whether `warning` describes `key` itself, and not another site or measure."""
    subject = _format_subject(key)
    is_other_measure = warning.message.startswith(f"{subject} (")
    return warning.site == key.site and warning.message.startswith(subject) and not is_other_measure


def _format_subject(key: SeriesKey) -> str:
    measure = "" if key.measure == "census" else f" ({formatting.format_measure(key.measure)})"
    return f"{key.site}{measure}"


def is_last_count_excluded(feed: FeedState, forecast: Forecast) -> bool:
    return feed.counts.last_day > forecast.last_data_day and not feed.changed_since_forecast


def find_feed_warnings(feed: FeedState, forecast: Forecast | None) -> Iterator[DataQualityWarning]:
    counts, key = feed.counts, feed.counts.key
    last_day, last_value = counts.last_day, counts.values[-1]
    age = formatting.format_relative_day(last_day, feed.today)
    if is_historical(last_day, counts.step, feed.today):
        yield build_warning(
            WarningKind.STOPPED,
            key,
            f"was last counted on {formatting.format_day(last_day)}, {age}",
        )
    elif (feed.today - last_day).days > counts.step:
        yield build_warning(
            WarningKind.LATE,
            key,
            f"was last counted on {formatting.format_short_day(last_day)}, {age}",
        )
    elif counts.step != DAILY:
        yield build_warning(WarningKind.WEEKLY, key, "is counted once a week")
    if detect_running_total(counts):
        yield build_warning(
            WarningKind.RUNNING_TOTAL, key, "has risen for weeks without once falling"
        )
    if frozen := find_frozen_start(counts):
        since = formatting.format_short_day(frozen)
        yield build_warning(
            WarningKind.FROZEN,
            key,
            f"has repeated {formatting.format_number(last_value)} since {since}",
        )
    is_excluded = forecast is not None and is_last_count_excluded(feed, forecast)
    if not is_excluded and (drop_description := _describe_unexplained_drop(feed)):
        yield build_warning(WarningKind.FALLEN, key, drop_description)
    reported = (
        f"reported {formatting.format_number(last_value)} for "
        f"{formatting.format_short_day(last_day)}"
    )
    if forecast is None:
        yield build_warning(WarningKind.NOT_REFITTED, key, "has no forecast yet")
    elif is_excluded:
        yield build_warning(WarningKind.PARTIAL, key, f"{reported}, far from the days before")
    elif feed.changed_since_forecast and (
        last_day != forecast.last_data_day or last_value != forecast.last_value
    ):
        yield build_warning(
            WarningKind.NOT_REFITTED, key, f"{reported} after the forecast was made"
        )


def _describe_unexplained_drop(feed: FeedState) -> str | None:
    """Describe a recent, sustained drop that no level break explains, or return None."""
    counts = feed.counts
    recent = counts.tail(DROP_WARNING_DAYS // counts.step + 1)
    if counts.values[-1] >= LEVEL_DROP * np.nanmax(recent.values):
        return None
    for flag in find_flags(counts):
        # A unit is often emptied a day or two after the date given for its change.
        explained = flag.first - timedelta(2) <= feed.last_break
        if flag.kind == Oddity.JUMP and flag.first > recent.start and not explained:
            earlier = counts.values[counts.ordinals < flag.first.toordinal()]
            before = float(earlier[np.isfinite(earlier)][-3:].min())
            after = counts.get_values_at(np.array([flag.first.toordinal()]))[0]
            if max(after, counts.values[-1]) < LEVEL_DROP * before:
                return (
                    f"fell from about {formatting.format_number(before)} "
                    f"to {formatting.format_number(after)} "
                    f"on {formatting.format_short_day(flag.first)}"
                )
    return None
