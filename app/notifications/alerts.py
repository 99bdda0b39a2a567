"""The items monitored for a recipient, and the message for each alert transition."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

from app.core import formatting
from app.core.series_key import SeriesKey, get_lineage, is_within
from app.notifications.alert_rules import (
    AlertLevel,
    AlertTransition,
    BedStatus,
    FeedStatus,
    MonitoredStatus,
)
from app.notifications.data_freshness import FeedState
from app.notifications.message import Message
from app.planning.assessment import CapacityAssessment
from app.planning.data_warnings import WarningKind
from app.planning.messages import CAPACITY_NOUNS, build_headline
from app.planning.overview import Overview
from app.planning.risk import Risk

LABELS = {
    AlertTransition.RAISED: "Alert",
    AlertTransition.WORSENED: "Worse",
    AlertTransition.STALE: "Stale feed",
    AlertTransition.CLEARED: "Cleared",
    AlertTransition.RESUMED: "Feed is back",
    AlertTransition.WITHDRAWN: "Withdrawn",
}
MAX_LINES = 40
_BED_SUBJECT_PATTERN = re.compile(r"(\w+)/(.+?)/(census|icu|ventilated)/(?:beds|pool (.+))")
# These warnings describe how a site always reports, so they would keep an alert open indefinitely.
_PERMANENT_WARNINGS = (WarningKind.WEEKLY, WarningKind.COHORT_ONLY)


@dataclass(frozen=True)
class MonitoredItem:
    """A unit, pool or total against its beds, or else one feed."""

    key: SeriesKey
    name: str
    status: MonitoredStatus
    risk: Risk | None = None
    feed_message: str = ""

    @property
    def is_pooled_unit(self) -> bool:
        """If true, `risk` is that of the unit's pool."""
        return isinstance(self.status, BedStatus) and self.status.is_pooled

    @property
    def is_pool(self) -> bool:
        return bool(self.risk and self.risk.members) and not self.is_pooled_unit

    def build_subject_key(self, site_ids: Mapping[str, int]) -> str:
        """By the site's id, so that renaming it neither repeats an alert nor loses one."""
        site = site_ids.get(self.key.site)
        kind = "feed" if self.risk is None else f"pool {self.name}" if self.is_pool else "beds"
        return f"{site}/{self.key.cohort}/{self.key.measure}/{kind}"

    def format_message(self, change: AlertTransition, today: date) -> str:
        risk = self.risk
        if risk is None:
            return self.feed_message
        if change == AlertTransition.CLEARED:
            prefix = f"{self.name} now shares its beds. " if self.is_pooled_unit else ""
            return (
                f"{prefix}{risk.label} now has a "
                f"{formatting.format_percent(risk.probability or 0)} "
                f"chance of running out "
                f"of {CAPACITY_NOUNS[self.key.measure]} through "
                f"{formatting.format_short_day(risk.days[-1])}."
            )
        summary = build_headline(risk, today)
        return " ".join(
            [summary.message, summary.detail, *(warning.message for warning in risk.warnings[:1])]
        )


@dataclass(frozen=True)
class Alert:
    change: AlertTransition
    item: MonitoredItem
    message: str

    @property
    def payload(self) -> dict[str, Any]:
        """As JSON, for webhooks and the API."""
        risk = self.item.risk
        level = self.item.status.level if isinstance(self.item.status, BedStatus) else None
        first_day = risk and risk.first_likely_day
        return {
            "change": self.change.value,
            **self.item.key._asdict(),
            "name": self.item.name,
            "sentence": self.message,
            "probability": round(level.probability, 3) if level else None,
            "through": risk and risk.days[-1].isoformat(),
            "first_likely_day": first_day and first_day.isoformat(),
            "beds_short": risk and risk.beds_short,
        }


def iter_monitored_items(
    assessment: CapacityAssessment,
    overview: Overview,
    feeds: Sequence[FeedState],
    sites: Sequence[str] | None,
    within_days: int,
) -> Iterator[MonitoredItem]:
    """Yield items by descending risk. Includes totals, which boarders can fill first."""
    delayed_keys = {
        state.key._replace(site=site)
        for state in feeds
        if state.status is not FeedStatus.FRESH
        for site in get_lineage(state.key.site)
    }
    totals = [
        risk
        for key, risk in assessment.risks.items()
        if len(risk.pools) > 1
        and is_within(key.site, sites)
        and risk not in overview.rows
        and assessment.find_pool(key) is None
    ]
    for full_horizon_risk in (*overview.rows, *totals):
        if full_horizon_risk.beds_now is None:
            continue
        risk = replace(full_horizon_risk, pools=()).truncate_after(
            assessment.today + timedelta(within_days)
        )
        keys = [risk.key._replace(site=site) for site in risk.members] or [risk.key]
        stale = not delayed_keys.isdisjoint(keys) or any(
            warning.kind not in _PERMANENT_WARNINGS for warning in risk.warnings
        )
        level = None
        if risk.probability is not None and not risk.historical:
            level = AlertLevel(risk.probability, risk.beds_short or 0)
        yield MonitoredItem(risk.key, risk.name, BedStatus(level, stale), risk)
        for key in keys if risk.members else ():
            yield MonitoredItem(key, key.site, BedStatus(level, stale, is_pooled=True), risk)
    for state in feeds:
        yield MonitoredItem(state.key, state.key.site, state.status, feed_message=state.message)


def build_withdrawals(subjects: Iterable[str], site_paths: Mapping[int, str]) -> list[Alert]:
    """Return an alert for each open bed alert in `subjects`, which are no longer monitored."""
    alerts = []
    for subject in subjects:
        match = _BED_SUBJECT_PATTERN.fullmatch(subject)
        if match is None:
            continue
        site_id, cohort, measure, pool_name = match.groups()
        site = site_paths.get(int(site_id), "") if site_id.isdigit() else ""
        name = pool_name or site or "A removed unit"
        message = (
            f"{name} is no longer watched for {CAPACITY_NOUNS[measure]}: it has closed or been "
            "reorganised, or its beds or counts were removed. This is not an all-clear."
        )
        item = MonitoredItem(SeriesKey(site, cohort, measure), name, BedStatus(None, False))
        alerts.append(Alert(AlertTransition.WITHDRAWN, item, message))
    return alerts


def build_alerts(
    changes: Mapping[str, AlertTransition],
    monitored_items: Mapping[str, MonitoredItem],
    today: date,
) -> list[Alert]:
    """Sort by transition, and merge feeds of one site that have the same transition."""
    alerts: dict[object, Alert] = {}
    for subject, change in changes.items():
        item = monitored_items[subject]
        deduplication_key = (
            subject if isinstance(item.status, BedStatus) else (change, item.key.site)
        )
        alerts.setdefault(
            deduplication_key, Alert(change, item, item.format_message(change, today))
        )
    return sorted(alerts.values(), key=lambda alert: list(AlertTransition).index(alert.change))


def build_alert_message(alerts: Sequence[Alert], today: date, public_url: str | None) -> Message:
    first, remaining_count = alerts[0], len(alerts) - 1
    risk = first.item.risk
    name = risk.label if risk and not first.item.is_pooled_unit else first.item.name
    subject = f"{LABELS[first.change]}: {name}"
    if risk:
        noun = CAPACITY_NOUNS[risk.key.measure]
        subject += (
            f", {formatting.format_percent(risk.probability or 0)} chance of running out of {noun}"
        )
    if remaining_count:
        subject += f" (and {remaining_count:,} more)"
    text = "\n\n".join(_iter_paragraphs(alerts, today, public_url)) + "\n"
    return Message("alert", subject, text, data={"alerts": [alert.payload for alert in alerts]})


def _iter_paragraphs(alerts: Sequence[Alert], today: date, public_url: str | None) -> Iterable[str]:
    yield f"Wardcast, {formatting.format_day(today)}"
    yield from (f"{LABELS[alert.change]}: {alert.message}" for alert in alerts[:MAX_LINES])
    if alerts[MAX_LINES:]:
        yield f"There are {len(alerts) - MAX_LINES:,} more."
    if public_url:
        yield f"The latest: {public_url}/\nTo change or stop these: {public_url}/alerts"
