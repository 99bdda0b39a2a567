"""Counts a hospital's stored stays: its recent days where that is enough, else all."""

from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from app.core.series_key import OBSERVATION_COLUMNS, SeriesKey, get_lineage, is_within
from app.patients.census_clock import NEVER, CensusClock, to_dates
from app.patients.counts import StayCounts, count_hospital, describe_future_stays, iter_hospitals
from app.patients.records import NO_TIME, Records
from app.patients.recount import (
    MARGIN_DAYS,
    RecountScope,
    RecountState,
    build_state,
    count_recent_days,
)
from app.patients.stay_checks import MAX_FINISHED_COUNT
from app.settings import Settings
from app.store.ledger.assertions import read_counted_ranges
from app.store.observations.series import SeriesRecord, list_series_within
from app.store.patients import records as store
from app.store.sites.sites import Site, read_sites
from app.timeseries.archive import to_ordinals


def get_census_clock(site: Site, settings: Settings) -> CensusClock:
    return CensusClock(site.get_timezone(settings).key, site.census_time or time(0))


def recount_changes(
    connection: Connection,
    settings: Settings,
    site: Site,
    changes: pd.DataFrame | None,
    now: datetime,
) -> StayCounts:
    """Return the counts of the days that `changes` affect, or of all days if it is None.

    A day that was counted before and no longer is has the value NaN.
    """
    stay_site = store.list_stay_sites(connection).get(site.id)
    counts, first_day = count_changes(connection, settings, site, changes, now)
    retained_day = get_first_retained_day(stay_site)
    rows = counts.rows[to_ordinals(counts.rows["date"]) >= retained_day]
    notes = counts.notes
    if stay_site and stay_site.retained_from and len(rows) < len(counts.rows):
        notes += (
            f"{site.path}: Days up to {stay_site.retained_from} are past retention and are not "
            "recounted.",
        )
    withdrawals = _build_withdrawals(connection, site, rows, max(first_day, retained_day))
    return StayCounts.concat_parts([StayCounts(rows, notes), *withdrawals])


def count_changes(
    connection: Connection,
    settings: Settings,
    site: Site,
    changes: pd.DataFrame | None,
    now: datetime,
) -> tuple[StayCounts, int]:
    """Return the counts that `changes` affect, and the ordinal from which they are complete."""
    stay_site = store.list_stay_sites(connection).get(site.id)
    if changes is not None and stay_site and stay_site.recount_state:
        state = RecountState(**stay_site.recount_state)
        scope = state.get_scope(changes)
        if stay_site.clock == str(get_census_clock(site, settings)) and state.is_stable(scope):
            counts = _count_recent_days(connection, settings, site, state, scope, now)
            if counts is not None:
                return counts, scope.first_day
    return count_all_days(connection, settings, site, now), 0


def is_count_current(connection: Connection, settings: Settings, site: Site, now: datetime) -> bool:
    """Whether counting the same stays at `now` would repeat the last count."""
    stay_site, clock = (
        store.list_stay_sites(connection).get(site.id),
        get_census_clock(site, settings),
    )
    if stay_site is None or stay_site.recount_state is None or stay_site.clock != str(clock):
        return False
    return _get_census_day(clock, now) <= RecountState(**stay_site.recount_state).valid_through


def _get_census_day(clock: CensusClock, now: datetime) -> int:
    return int(clock.to_census_days(np.array([int(now.timestamp())]))[0])


def count_all_days(
    connection: Connection, settings: Settings, site: Site, now: datetime
) -> StayCounts:
    stays = store.read_table(connection, "stays", site)
    merges = store.read_patient_merges(connection, site)
    records = Records(stays, merges, store.read_ventilation(connection, site))
    clock = get_census_clock(site, settings)
    hospital = next(iter_hospitals(records, lambda _: clock, now), None)
    counts = count_hospital(hospital) if hospital else StayCounts.concat_parts([])
    state = build_state(hospital, counts.rows) if hospital else None
    _save_stay_site(connection, settings, site, stays, counts.rows, state, now)
    return counts._replace(notes=counts.notes + describe_future_stays(stays, now))


def get_first_retained_day(stay_site: store.StaySite | None) -> int:
    """Earlier days were counted before their stays were deleted, so their counts are kept."""
    return stay_site.retained_from.toordinal() + 2 if stay_site and stay_site.retained_from else 0


def list_counted_series(connection: Connection, site: Site) -> list[SeriesRecord]:
    """Return the series of `site` and its units, without those of a hospital under it."""
    stay_sites = store.list_stay_sites(connection)
    other_hospitals = [
        path
        for path, other in read_sites(connection).items()
        if other.id in stay_sites and site.path in get_lineage(path)[1:]
    ]
    records = list_series_within(connection, site.path)
    return [record for record in records if not is_within(record.key.site, other_hospitals)]


def _count_recent_days(
    connection: Connection,
    settings: Settings,
    site: Site,
    state: RecountState,
    scope: RecountScope,
    now: datetime,
) -> StayCounts | None:
    read_start = date.fromordinal(state.get_read_start(scope.first_day))
    periods = [
        (date.fromordinal(start - MARGIN_DAYS), date.fromordinal(end + MARGIN_DAYS + 1))
        for start, end in scope.windows
    ]
    patients = store.find_discharged_patients(connection, site, periods)
    stays = store.read_recent_stays(
        connection, site, read_start, MAX_FINISHED_COUNT, patients.union(state.sample_patients)
    )
    events = store.read_ventilation(connection, site, stays["patient"].unique())
    clock = get_census_clock(site, settings)
    records = Records(stays, store.read_patient_merges(connection, site), events)
    hospital = next(iter_hospitals(records, lambda _: clock, now), None)
    counts = count_recent_days(hospital, state, scope) if hospital else None
    if hospital is None or counts is None:
        return None
    state = build_state(hospital, counts.rows, state.stable_from)
    _save_stay_site(connection, settings, site, stays, counts.rows, state, now)
    return counts._replace(notes=counts.notes + describe_future_stays(stays, now))


def _save_stay_site(
    connection: Connection,
    settings: Settings,
    site: Site,
    stays: pd.DataFrame,
    rows: pd.DataFrame,
    state: RecountState | None,
    now: datetime,
) -> None:
    stored = store.list_stay_sites(connection).get(site.id)
    retained_from = stored.retained_from if stored else None
    if stays.empty:
        if stored and retained_from:
            store.save_stay_site(connection, stored._replace(recount_state=None))
        else:
            store.delete_stay_site(connection, site.id)
        return
    today = now.astimezone(settings.zone).date()
    newest = min(stays["start"].max().date(), today)
    if state:
        latest = max(filter(pd.notna, (stays[name].max() for name in ("start", "end", "as_of"))))
        is_past = latest.date() < today - timedelta(MARGIN_DAYS)
        census_day = _get_census_day(get_census_clock(site, settings), now)
        state = state._replace(valid_through=NEVER if is_past else census_day)
    stay_site = store.StaySite(
        site.id,
        newest,
        stored.loaded_on if stored and stored.newest >= newest else today,
        str(get_census_clock(site, settings)),
        sorted(rows["cohort"].unique()),
        retained_from,
        state._asdict() if state else None,
    )
    store.save_stay_site(connection, stay_site)


def _build_withdrawals(
    connection: Connection, site: Site, rows: pd.DataFrame, first_day: int
) -> list[StayCounts]:
    records = list_counted_series(connection, site)
    ranges = read_counted_ranges(connection, [record.id for record in records])
    positions: Any = rows.groupby(list(SeriesKey._fields)).indices
    ordinals, withdrawals = to_ordinals(rows["date"]), []
    for record in records:
        if record.id in ranges and record.last_day:
            start, end = ranges[record.id]
            days = np.arange(max(start, first_day), min(end, record.last_day.toordinal()) + 1)
            if len(days := np.setdiff1d(days, ordinals[positions.get(record.key, [])])):
                columns = (*record.key, to_dates(days), np.nan, NO_TIME)
                table = pd.DataFrame(dict(zip(OBSERVATION_COLUMNS, columns, strict=True)))
                withdrawals.append(StayCounts(table, ()))
    return withdrawals
