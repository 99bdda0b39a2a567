"""Loads each site's readings, hourly counts from stays and ward reports, with caching."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection

from app.core.series_key import ALL_PATIENTS, BOARDERS
from app.forecasting.intraday.model import HISTORY_HOURS, SiteInputs
from app.forecasting.intraday.patient_flow import STAY_HISTORY_HOURS
from app.patients.counts import iter_hospitals
from app.patients.hourly_counts import HourlyCounts, count_hours
from app.patients.movements import DECISION_TO_ADMIT, ED_DEPARTURE
from app.patients.records import Records
from app.planning.intraday_demand import is_feed_late
from app.planning.ward_report import WardReport
from app.runtime.cache import VersionedCache
from app.services.ingestion.patient_records import get_census_clock
from app.settings import Settings
from app.sources.files.readings import MAX_CLOCK_SKEW_SECONDS
from app.store.intraday import readings as reading_store
from app.store.intraday.versions import read_site_versions
from app.store.intraday.ward_reports import read_reports
from app.store.patients import records as record_store
from app.store.sites.sites import Site
from app.timeseries.hourly import HOUR, Integers, Readings, floor_to_hour, has_several_daily_times

REPORT_HISTORY = timedelta(weeks=4)
MAX_CACHE_ENTRIES = 20_000


class SiteData(NamedTuple):
    inputs: SiteInputs
    reports: Sequence[WardReport]
    cutoff: int
    """The last Unix timestamp to use: the present, allowing for a sender's clock skew."""
    version: Hashable
    """Changes with anything that a forecast of the site depends on."""
    event_times: Integers | None = None
    """Set if the census is counted from stays."""
    has_boarders_in_census: bool = False


@dataclass
class InputLoader:
    _readings: VersionedCache[list[Readings]] = field(
        default_factory=lambda: VersionedCache(MAX_CACHE_ENTRIES)
    )
    _counts: VersionedCache[dict[str, HourlyCounts]] = field(
        default_factory=lambda: VersionedCache(MAX_CACHE_ENTRIES)
    )

    def load_sites(
        self, connection: Connection, settings: Settings, sites: Mapping[str, Site], now: datetime
    ) -> dict[str, SiteData]:
        """Return those of `sites` with any data by time of day. Reported counts override stays."""
        timestamp = int(now.timestamp())
        series = {
            key: record
            for key, record in reading_store.list_series(connection).items()
            if key.cohort == ALL_PATIENTS and key.site in sites
        }
        # A cached list is empty for a series that never has several readings in a day.
        cached = {
            record.id: self._readings.get(record.id, record.version) for record in series.values()
        }
        stale_ids = [series_id for series_id, value in cached.items() if value is None]
        loaded = reading_store.read_readings(
            connection, stale_ids, timestamp - HISTORY_HOURS * HOUR
        )
        readings: dict[str, dict[str, Readings]] = defaultdict(dict)
        versions: dict[str, list[Hashable]] = defaultdict(list)
        for key, record in series.items():
            if (value := cached[record.id]) is None:
                zone = sites[key.site].get_timezone(settings).key
                own = loaded.get(record.id)
                value = [own] if own and has_several_daily_times(own.times, zone) else []
                self._readings.put(record.id, record.version, value)
            if value:
                readings[key.site][key.measure] = value[0]
                versions[key.site].append(record.version)

        counts: dict[str, HourlyCounts] = {}
        site_versions, stay_sites = (
            read_site_versions(connection),
            record_store.list_stay_sites(connection),
        )
        for site in sites.values():
            if site.id in stay_sites:
                version = (
                    site_versions[site.id],
                    site,
                    floor_to_hour(timestamp, site.get_timezone(settings).key),
                )
                if (hospital_counts := self._counts.get(site.id, version)) is None:
                    hospital_counts = _count_stays(connection, settings, site, now)
                    self._counts.put(site.id, version, hospital_counts)
                counts |= hospital_counts
                for path, unit_counts in hospital_counts.items():
                    versions[path].append((version, unit_counts.event_times[-1:].tobytes()))

        reports = read_reports(connection, now - REPORT_HISTORY, now)
        data = {}
        for path in sites.keys() & {*readings, *counts, *reports}:
            zone = sites[path].get_timezone(settings).key
            origin = floor_to_hour(timestamp, zone)
            cutoff = min(timestamp + MAX_CLOCK_SKEW_SECONDS, origin + HOUR - 1)
            inputs = SiteInputs(path, readings[path], zone, sites[path].country or settings.country)
            known_counts = [
                len(item.filter_until(cutoff).times) for item in readings[path].values()
            ]
            site_reports = tuple(reports.get(path, ()))
            site_version = (origin, sites[path], *versions[path], *known_counts, site_reports)
            data[path] = SiteData(inputs, site_reports, cutoff, site_version)
            if counted := counts.get(path):
                merged = counted.readings | readings[path]
                is_counted = "census" not in readings[path]
                if not is_counted:
                    # A reported census that has stopped must not hide a live feed of stays.
                    reported, from_stays = readings[path]["census"], counted.readings["census"]
                    is_counted = reported.times[-1] < from_stays.times[-1] - 24 * HOUR
                    merged["census"] = from_stays if is_counted else reported
                # Stays from a nightly extract would miss the discharges that later counts show.
                is_live = not is_feed_late(
                    counted.event_times, int(merged["census"].times[-1])
                ) and not (site_reports and is_feed_late(counted.event_times, timestamp))
                data[path] = data[path]._replace(
                    inputs=replace(
                        inputs, readings=merged, stays=counted.stays if is_live else None
                    ),
                    event_times=counted.event_times if is_counted else None,
                    has_boarders_in_census=counted.has_boarders_in_census
                    and BOARDERS not in readings[path],
                )
        return data


def _count_stays(
    connection: Connection, settings: Settings, site: Site, now: datetime
) -> dict[str, HourlyCounts]:
    since = now - timedelta(hours=STAY_HISTORY_HOURS)
    records = Records(
        record_store.read_recent_stays(connection, site, since.date()),
        bookings=record_store.read_table(connection, "bookings", site),
    )
    clock = get_census_clock(site, settings)
    hospital = next(iter_hospitals(records, lambda _: clock, now), None)
    if hospital is None:
        return {}
    movements = record_store.read_table(connection, "movements", site)
    is_waiting = movements["action"].isin([DECISION_TO_ADMIT, ED_DEPARTURE])
    records = replace(records, movements=movements[is_waiting])
    return count_hours(hospital, records, int(now.timestamp()), int(since.timestamp()))
