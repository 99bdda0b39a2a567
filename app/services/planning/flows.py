"""Reads each unit's admissions, lengths of stay and elective cases."""

from collections.abc import Collection, Iterable, Mapping
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from app.core.series_key import ALL_PATIENTS, SeriesKey, is_within
from app.optimization.adoption import AdoptedPlan
from app.planning.flow import FLOW_DAYS, STAY_DAYS, PatientFlow, estimate_flow, estimate_survival
from app.settings import Settings
from app.store.observations.observations import read_histories
from app.store.observations.series import list_series_within
from app.store.planning.adopted_plans import read_adopted_plans
from app.store.planning.flows import SECONDS_PER_DAY, Booking, read_bookings, read_stay_times
from app.store.sites.sites import Site, read_sites

# The arrivals series for each measure. A site's `admissions` apply only to its census.
_ARRIVALS = {"census": "admissions", "icu": "icu_admissions"}
_ELECTIVES = {"census": "elective_admissions"}


def read_flows(
    connection: Connection, settings: Settings, now: datetime, key: SeriesKey
) -> dict[str, PatientFlow]:
    """Return the flow of `key.site` and of each site under it."""
    today = now.astimezone(settings.zone).date()
    flows = _read_counted_flows(connection, key, today)
    if (key.cohort, key.measure) != (ALL_PATIENTS, "census"):
        return flows
    sites = {
        site.id: site
        for path, site in read_sites(connection).items()
        if is_within(path, [key.site])
    }
    stay_times = read_stay_times(connection, list(sites), today - timedelta(STAY_DAYS))
    for _, unit_stays in stay_times.groupby("unit_id"):
        site = sites[int(unit_stays["unit_id"].iloc[0])]
        nights, has_ended = _count_nights(unit_stays, site, settings, now)
        is_elective = (unit_stays["emergency"] == 0).to_numpy()
        flows[site.path] = flows.get(site.path, PatientFlow())._replace(
            survival=estimate_survival(nights, has_ended),
            elective_survival=estimate_survival(nights[is_elective], has_ended[is_elective]),
        )
    bookings, adopted = read_bookings(connection, today), read_adopted_plans(connection, today)
    for site in sites.values():
        flow = flows.get(site.path, PatientFlow())
        if cases := _apply_adopted_moves(site.path, flow, bookings.get(site.id, {}), adopted):
            flows[site.path] = flow._replace(bookings=cases)
    return flows


def read_booked_days(connection: Connection, today: date) -> dict[str, Collection[date]]:
    bookings = read_bookings(connection, today)
    return {path: bookings.get(site.id, ()) for path, site in read_sites(connection).items()}


def _read_counted_flows(
    connection: Connection, key: SeriesKey, today: date
) -> dict[str, PatientFlow]:
    arrivals, electives = (names.get(key.measure, "") for names in (_ARRIVALS, _ELECTIVES))
    selected_series = [
        record
        for record in list_series_within(connection, key.site)
        if record.key.cohort == key.cohort
        and record.key.measure in (key.measure, arrivals, electives)
    ]
    histories = read_histories(connection, selected_series, today - timedelta(FLOW_DAYS))
    recent = {
        (history.key.site, history.key.measure): history.to_latest_series() for history in histories
    }
    return {
        site: estimate_flow(
            census, recent.get((site, arrivals)), recent.get((site, electives)), today
        )
        for (site, measure), census in recent.items()
        if census and measure == key.measure
    }


def _count_nights(
    stay_times: pd.DataFrame, site: Site, settings: Settings, now: datetime
) -> tuple[np.ndarray, np.ndarray]:
    """Return the midnights within each stay, and whether the stay has ended."""
    utc_offset = now.astimezone(site.get_timezone(settings)).utcoffset() or timedelta()
    offsets = stay_times["utc"].to_numpy() * utc_offset.total_seconds()
    start, end = (stay_times[name].to_numpy() + offsets for name in ("start", "end"))
    # An open stay is known to last until the latest event in the records.
    known_end = np.nan_to_num(end, nan=np.nanmax([start, end]))
    nights = known_end // SECONDS_PER_DAY - start // SECONDS_PER_DAY
    return nights.clip(0, STAY_DAYS).astype(int), np.isfinite(end)


def _apply_adopted_moves(
    site: str, flow: PatientFlow, bookings: Mapping[date, Booking], adopted: Iterable[AdoptedPlan]
) -> dict[date, int]:
    """Return the cases by day. A list dated after a plan's adoption already has its moves."""
    cases = {day: booking.cases for day, booking in bookings.items()}
    moves = (
        (plan.adopted_on, day + timedelta(offset), sign * round(change.amount))
        for plan in adopted
        for change in plan.changes
        if change.site == site and change.delay_days
        for day in change.list_days()
        for offset, sign in ((0, -1), (change.delay_days, 1))
    )
    for adopted_on, day, delta in moves:
        if day not in bookings or bookings[day].known_on <= adopted_on:
            cases[day] = max(cases.get(day, flow.get_elective_cases(day) or 0) + delta, 0)
    return cases
