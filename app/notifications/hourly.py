"""Alerts on the next 12 hours, and the briefing's lines about today."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date

from app.core import formatting
from app.core.series_key import get_lineage
from app.notifications.alert_rules import AlertLevel, AlertTransition, BedStatus, FeedStatus
from app.notifications.alerts import MonitoredItem
from app.planning.intraday_assessment import get_census_key
from app.planning.intraday_risk import ALERT_HOURS, HourlyRisk, Today


@dataclass(frozen=True)
class HourlyItem(MonitoredItem):
    """A unit, pool or total over the next `ALERT_HOURS`, or else its feed of timed counts."""

    hourly_risk: HourlyRisk | None = None

    def build_subject_key(self, site_ids: Mapping[str, int]) -> str:
        kind = "hourly feed" if isinstance(self.status, FeedStatus) else "hours"
        pool = f" {self.name}" if self.hourly_risk and self.hourly_risk.members else ""
        return f"{site_ids.get(self.key.site)}/{self.key.cohort}/{self.key.measure}/{kind}{pool}"

    def format_message(self, change: AlertTransition, today: date) -> str:
        if (risk := self.hourly_risk) is None:
            return self.feed_message
        if change == AlertTransition.CLEARED:
            return risk.format_chance(ALERT_HOURS)
        return " ".join([risk.format_instruction(ALERT_HOURS), *risk.demand.warnings[:1]])


def iter_hourly_items(today: Today) -> Iterator[HourlyItem]:
    for risk in today.independent_risks:
        if (probability := risk.get_probability(ALERT_HOURS)) is not None:
            level = AlertLevel(probability, risk.get_shortfall(ALERT_HOURS) or 0)
            status = BedStatus(level, bool(risk.demand.warnings))
            name = risk.label if risk.members else risk.site
            yield HourlyItem(get_census_key(risk.site), name, status, hourly_risk=risk)
    for risk in today.risks:
        if not (risk.is_total or risk.members):
            feed = FeedStatus.STALE if risk.demand.is_late else FeedStatus.FRESH
            message = f"{risk.label} last sent a count at {risk.as_of:%H:%M on %A}."
            yield HourlyItem(get_census_key(risk.site), risk.site, feed, feed_message=message)
    for item in today.daily_sites:
        if item.feed_stopped_at:
            message = f"{item.label} has stopped sending counts by time of day."
            yield HourlyItem(
                get_census_key(item.site), item.site, FeedStatus.STALE, feed_message=message
            )


def build_briefing_lines(today: Today) -> list[str]:
    """Return the expected admissions and discharges of the top sites, and the first instruction."""
    flows = {
        item.site: (item.label, "today", (item.admissions, item.discharges))
        for item in today.daily_sites
    } | {
        risk.site: (risk.label, "from now to midnight", risk.get_flows_until_midnight())
        for risk in today.risks
        if not risk.members and any(rates is not None for rates in risk.demand.flows)
    }
    flows = {site: row for site, row in flows.items() if any(count is not None for count in row[2])}
    sentences = []
    for site, (label, period, counts) in sorted(flows.items()):
        if flows.keys().isdisjoint(get_lineage(site)[1:]):
            parts = [
                formatting.format_count(round(count), noun)
                for count, noun in zip(counts, ("admission", "discharge"), strict=True)
                if count is not None
            ]
            sentences.append(f"{label} expects about {' and '.join(parts)} {period}.")
    if len(sentences) > 3:
        sentences[3:] = [f"The Today page has {len(sentences) - 3} more."]
    return [*([today.headline.message] if today.risks else []), *sentences]
