"""Alert state transitions. Each is reported once, however often it is evaluated."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

# Hysteresis: a probability near the threshold must not raise and clear an alert every day.
CLEAR_THRESHOLD_FRACTION = 0.5
WORSENING_PROBABILITY_DELTA = 0.25
WORSENING_BED_DELTA, WORSENING_BED_FACTOR = 3, 1.5


class AlertTransition(StrEnum):
    RAISED = "raised"
    WORSENED = "worsened"
    STALE = "stale"
    CLEARED = "cleared"
    RESUMED = "resumed"
    WITHDRAWN = "withdrawn"


class AlertLevel(NamedTuple):
    probability: float = 0.0
    beds_short: int = 0


class BedStatus(NamedTuple):
    level: AlertLevel | None
    """None when there is no current forecast."""
    stale: bool
    is_pooled: bool = False
    """If true, `level` is that of the unit's pool, and can only clear an open alert."""


class FeedStatus(StrEnum):
    FRESH = "fresh"
    AWAITED = "awaited"
    """Behind, but not yet past the time by which counts are due."""
    STALE = "stale"


MonitoredStatus = BedStatus | FeedStatus
NotifiedLevels = Mapping[str, AlertLevel]
"""The open alerts by subject, each at the highest level notified to the recipient."""


def compute_transitions(
    notified_levels: NotifiedLevels, statuses: Mapping[str, MonitoredStatus], threshold: float
) -> tuple[dict[str, AlertTransition], NotifiedLevels]:
    """Return the transitions by subject, and the updated `notified_levels`."""
    # Drop subjects absent from `statuses`, unless a stale feed may explain their absence.
    has_stale_feed = any(status is FeedStatus.STALE for status in statuses.values())
    updated_levels = {
        subject: level
        for subject, level in notified_levels.items()
        if has_stale_feed or subject in statuses
    }
    changes = {}
    for subject, status in statuses.items():
        notified_level = notified_levels.get(subject)
        if isinstance(status, FeedStatus):
            change, level = (
                _compute_feed_transition(notified_level is not None, status),
                AlertLevel(),
            )
        elif status.level:
            change, level = (
                _compute_bed_transition(notified_level, status.level, status.stale, threshold),
                status.level,
            )
            if status.is_pooled and change != AlertTransition.CLEARED:
                continue
        else:
            continue
        if change in (AlertTransition.CLEARED, AlertTransition.RESUMED):
            del updated_levels[subject]
        elif change:
            worst = notified_level or level
            updated_levels[subject] = AlertLevel(
                max(worst.probability, level.probability), max(worst.beds_short, level.beds_short)
            )
        if change:
            changes[subject] = change
    return changes, updated_levels


def _compute_feed_transition(is_open: bool, feed: FeedStatus) -> AlertTransition | None:
    if is_open:
        return AlertTransition.RESUMED if feed is FeedStatus.FRESH else None
    return AlertTransition.STALE if feed is FeedStatus.STALE else None


def _compute_bed_transition(
    notified_level: AlertLevel | None, current_level: AlertLevel, stale: bool, threshold: float
) -> AlertTransition | None:
    if current_level.probability < threshold:
        has_cleared = (
            notified_level
            and not stale
            and current_level.probability < CLEAR_THRESHOLD_FRACTION * threshold
        )
        return AlertTransition.CLEARED if has_cleared else None
    if notified_level is None:
        return AlertTransition.RAISED
    shortfall_threshold = max(
        notified_level.beds_short + WORSENING_BED_DELTA,
        notified_level.beds_short * WORSENING_BED_FACTOR,
    )
    has_worsened = (
        current_level.probability >= notified_level.probability + WORSENING_PROBABILITY_DELTA
        or current_level.beds_short >= shortfall_threshold
    )
    return AlertTransition.WORSENED if has_worsened else None
