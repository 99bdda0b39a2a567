"""Whether each count is in by the time that it is due."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, time, timedelta
from typing import NamedTuple

from app.core import formatting
from app.core.series_key import SeriesKey, is_within
from app.notifications.alert_rules import FeedStatus
from app.planning.assessment import CapacityAssessment
from app.planning.data_warnings import WarningKind, build_warning
from app.planning.demand import Demand
from app.timeseries.series import DAILY

_FEED_FAILURES = (
    WarningKind.STOPPED,
    WarningKind.FALLEN,
    WarningKind.FROZEN,
    WarningKind.RUNNING_TOTAL,
)


class SeriesTiming(NamedTuple):
    """Of one series."""

    now: datetime
    """In the site's time zone."""
    census_time: time | None
    step: int


class FeedState(NamedTuple):
    key: SeriesKey
    status: FeedStatus
    message: str
    is_pending: bool = False
    """Whether waiting may still bring today's count, or the forecast from it."""


def iter_feed_states(
    assessment: CapacityAssessment,
    timings: Mapping[SeriesKey, SeriesTiming],
    sites: Collection[str] | None,
    counts_due: time,
    is_refit_pending: bool = False,
) -> Iterator[FeedState]:
    """For each count of beds that these open sites supply.

    While `is_refit_pending`, a late feed is only awaited: the run may pull and forecast its counts.
    """
    for key in sorted(assessment.risks.keys() & timings.keys()):
        demand = assessment.demands[key]
        if is_within(key.site, sites) and not demand.is_aggregate:
            state = _compute_feed_state(key, demand, timings[key], counts_due)
            is_awaited = is_refit_pending and state.is_pending
            yield state._replace(status=FeedStatus.AWAITED) if is_awaited else state


def _compute_feed_state(
    key: SeriesKey, demand: Demand, timing: SeriesTiming, counts_due: time
) -> FeedState:
    def format_message(predicate: str) -> str:
        return build_warning(WarningKind.LATE, key, predicate).message

    warnings = {warning.kind: warning.message for warning in demand.warnings}
    for kind in _FEED_FAILURES:
        if kind in warnings:
            return FeedState(key, FeedStatus.STALE, warnings[kind])
    if demand.latest is None or demand.origin is None:
        return FeedState(
            key, FeedStatus.AWAITED, format_message("has no forecast yet"), is_pending=True
        )

    today = timing.now.date()
    counted_this_morning = time() < (timing.census_time or time()) < counts_due
    due_day = today if counted_this_morning else today - timedelta(1)
    # A weekly count is often reported up to a week after the week that it describes.
    grace_days = 0 if timing.step == DAILY else 2 * timing.step - 1
    count_delay_days = (due_day - demand.latest.day).days - grace_days
    delay_days = max(count_delay_days, (today - demand.origin).days)
    if delay_days <= 0:
        if WarningKind.NOT_REFITTED in warnings:
            return FeedState(
                key, FeedStatus.AWAITED, warnings[WarningKind.NOT_REFITTED], is_pending=True
            )
        return FeedState(key, FeedStatus.FRESH, format_message("is up to date again"))
    if count_delay_days > 0:
        last_counted = format_message(
            f"was last counted on {formatting.format_short_day(demand.latest.day)}"
        )
        message = warnings.get(WarningKind.PARTIAL, last_counted)
    else:
        message = format_message(
            f"has had no new forecast since {formatting.format_short_day(demand.origin)}"
        )
    overdue = delay_days > 1 or timing.now.time() >= counts_due
    return FeedState(
        key, FeedStatus.STALE if overdue else FeedStatus.AWAITED, message, is_pending=True
    )
