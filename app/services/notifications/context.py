"""Builds briefings and alerts from the current capacity assessment."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from app.core import formatting
from app.core.series_key import is_within
from app.notifications.alert_rules import NotifiedLevels, compute_transitions
from app.notifications.alerts import (
    Alert,
    MonitoredItem,
    build_alerts,
    build_withdrawals,
    iter_monitored_items,
)
from app.notifications.briefing import NOTE_DAYS, Briefing
from app.notifications.data_freshness import FeedState, SeriesTiming, iter_feed_states
from app.notifications.hourly import build_briefing_lines, iter_hourly_items
from app.notifications.preferences import Preferences
from app.planning.assessment import CapacityAssessment
from app.planning.criteria import DEFAULT_CRITERIA, RiskCriteria
from app.services.intraday.today import read_today
from app.services.planning.assessment import read_assessment, read_cohorts, read_overview
from app.settings import Settings
from app.store.forecasts.runs import Kind, list_unfinished_runs
from app.store.observations.series import list_series
from app.store.sites.notes import list_notes
from app.store.sites.sites import read_sites

SitePaths = Sequence[str] | None
# After this long, an unfinished refit no longer delays briefings and stale-feed alerts.
MAX_REFIT_WAIT = timedelta(hours=1)


class NotificationContext:
    """The state at time `now`, shared by all recipients."""

    def __init__(self, connection: Connection, settings: Settings, now: datetime) -> None:
        self._connection, self._settings, self._now = connection, settings, now
        self._sites = read_sites(connection)
        self.is_refit_pending = any(
            run.kind in (Kind.NIGHTLY, Kind.UPDATE, Kind.PREVIEW, Kind.REFIT)
            and abs(now - run.requested_at) < MAX_REFIT_WAIT
            for run in list_unfinished_runs(connection)
        )
        self._timings = {
            series_record.key: SeriesTiming(
                now.astimezone(site.get_timezone(settings)), site.census_time, series_record.step
            )
            for series_record in list_series(connection)
            if series_record.step
            and not series_record.is_sum
            and (site := self._sites[series_record.key.site])
        }

    def get_local_time(self, sites: SitePaths) -> datetime:
        """Return `now` in the common time zone of `sites`, or else in the installation's."""
        zones = {
            self._sites[path].timezone for path in sites or self._root_paths if path in self._sites
        }
        common_zone = zones.pop() if len(zones) == 1 else None
        return self._now.astimezone(ZoneInfo(common_zone or self._settings.timezone))

    def build_briefing(
        self,
        sites: SitePaths,
        counts_due: time = Preferences.counts_due,
        criteria: RiskCriteria = DEFAULT_CRITERIA,
    ) -> Briefing:
        overview = read_overview(
            self._connection, self._settings, self._now, sites, criteria=criteria
        )
        today = overview.today
        notes = list_notes(self._connection, None, today, today + timedelta(NOTE_DAYS))
        return Briefing(
            overview,
            sites,
            self.get_local_time(sites),
            self._list_feed_states(self._read_assessment(overview.cohort), sites, counts_due),
            [
                f"{formatting.format_short_day(note.day)}, {note.site}: {note.text}"
                for note in notes
                if is_within(note.site, sites)
            ],
            self._settings.demo,
            build_briefing_lines(read_today(self._connection, self._settings, self._now, sites)),
        )

    def compute_new_alerts(
        self, sites: SitePaths, preferences: Preferences, notified_levels: NotifiedLevels
    ) -> tuple[list[Alert], NotifiedLevels]:
        """Return the alerts not covered by `notified_levels`, and the updated levels."""
        monitored_items = self._collect_monitored_items(sites, preferences)
        statuses = {subject: item.status for subject, item in monitored_items.items()}
        changes, updated_levels = compute_transitions(notified_levels, statuses, preferences.chance)
        today = self._now.astimezone(self._settings.zone).date()
        withdrawals = build_withdrawals(
            sorted(notified_levels.keys() - updated_levels.keys() - changes.keys()),
            {site.id: path for path, site in self._sites.items() if is_within(path, sites)},
        )
        return [*build_alerts(changes, monitored_items, today), *withdrawals], updated_levels

    def _collect_monitored_items(
        self, sites: SitePaths, preferences: Preferences
    ) -> dict[str, MonitoredItem]:
        site_ids, items = {path: site.id for path, site in self._sites.items()}, {}
        for cohort in read_cohorts(self._connection, self._settings, self._now, sites):
            assessment = self._read_assessment(cohort)
            overview = read_overview(self._connection, self._settings, self._now, sites, cohort)
            feeds = self._list_feed_states(assessment, sites, preferences.counts_due)
            for item in iter_monitored_items(
                assessment, overview, feeds, sites, preferences.within_days
            ):
                items[item.build_subject_key(site_ids)] = item
        if preferences.hourly_alerts:
            today = read_today(self._connection, self._settings, self._now, sites)
            items |= {item.build_subject_key(site_ids): item for item in iter_hourly_items(today)}
        return items

    @property
    def _root_paths(self) -> list[str]:
        return [path for path, site in self._sites.items() if site.parent_id is None]

    def _read_assessment(self, cohort: str) -> CapacityAssessment:
        return read_assessment(self._connection, self._settings, self._now, cohort)

    def _list_feed_states(
        self, assessment: CapacityAssessment, sites: SitePaths, counts_due: time
    ) -> list[FeedState]:
        return list(
            iter_feed_states(assessment, self._timings, sites, counts_due, self.is_refit_pending)
        )
