"""The flat unit-by-day table for spreadsheets and BI tools."""

from collections import defaultdict
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from app.forecasting.forecast import Forecast
from app.performance.unit_days import FLOWS, build_unit_columns
from app.planning.roster import ShiftRequirement
from app.services.accounts.principal import Principal
from app.services.performance.scope import check_day_range, read_site_days, resolve_scope
from app.services.planning.assessment import read_assessment
from app.services.planning.staffing import MAX_STAFFING_DAYS, read_roster, read_staffing
from app.settings import Settings
from app.store.forecasts.forecasts import read_latest_forecasts

DEFAULT_PAST_DAYS, TOTAL_CHECK_DAYS = 90, 28


def read_unit_days(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    now: datetime,
    site: str | None = None,
    cohort: str | None = None,
    start: date | None = None,
    end: date | None = None,
    with_totals: bool = False,
) -> pd.DataFrame:
    """Return a row for each unit and day, by default from 90 days ago to the outlook's end."""
    scope = resolve_scope(connection, principal, settings, now, site, cohort, "census")
    end = end or scope.today + timedelta(settings.horizon)
    start = start or min(end, scope.today) - timedelta(DEFAULT_PAST_DAYS)
    check_day_range(scope, start, end)
    # Totals are recognised by their counts, so a range of future days needs some past ones.
    read_start = start
    if start > scope.last_day - timedelta(TOTAL_CHECK_DAYS):
        read_start = max(scope.last_day - timedelta(TOTAL_CHECK_DAYS), start - timedelta(366))
    sites = read_site_days(connection, scope, read_start, end)
    assessment = read_assessment(connection, settings, now, scope.cohort)
    flows: dict[str, dict[str, Forecast]] = defaultdict(dict)
    for measure in FLOWS:
        for stored in read_latest_forecasts(connection, cohort=scope.cohort, measure=measure):
            flows[stored.forecast.key.site][measure] = stored.forecast
    rosters: dict[str, dict[str, dict[date, float]]] = defaultdict(lambda: defaultdict(dict))
    shifts: dict[str, list[ShiftRequirement]] = defaultdict(list)
    # Nurses are needed for the main cohort, not for a subset of it.
    has_nurses = not cohort or (
        cohort == resolve_scope(connection, principal, settings, now, site).cohort
    )
    if has_nurses:
        for (path, day, shift), count in read_roster(connection, scope.roots, start, end).items():
            rosters[path][shift][day] = count
    if has_nurses and end >= scope.today:
        day_count = min((end - scope.today).days + 1, MAX_STAFFING_DAYS)
        for row in read_staffing(connection, principal, settings, now, site, day_count).rows:
            shifts[row.site].append(row)
    parts = defaultdict(list)
    for path, unit in sites.items():
        if unit.is_total and not with_totals:
            continue
        is_open = ~scope.plan.timeline.get_closed_mask(path, unit.days) | (unit.census > 0)
        mask = is_open & (unit.days >= start.toordinal())
        columns = build_unit_columns(
            unit, assessment, flows[path], rosters[path], shifts[path], has_nurses
        )
        for name, values in columns.items():
            parts[name].append(np.broadcast_to(values, len(mask))[mask])
    return pd.DataFrame({name: np.concatenate(arrays) for name, arrays in parts.items()})
