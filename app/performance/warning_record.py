"""How often a warning of a full day came true, and how many full days had no warning."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from app.core.series_key import BOARDERS, PEAK_CENSUS, get_lineage
from app.forecasting.forecast import LEVELS, Forecast
from app.performance.misses import IssuedForecast, select_forecasts
from app.performance.site_days import SiteDays, get_full_mask
from app.planning.capacity import Pool
from app.planning.demand import compute_demands
from app.timeseries.frequency import is_historical
from app.timeseries.series import DAILY


class WarningRecord(NamedTuple):
    """Counts of days for one unit or pool, from either live forecasts or backtests."""

    name: str
    sites: tuple[str, ...]
    is_backtest: bool
    days: int = 0
    warnings: int = 0
    came_true: int = 0
    full_days: int = 0
    full_days_without_forecast: int = 0
    """Not in `days` or `full_days`. Only a live record has them."""

    @property
    def missed(self) -> int:
        return self.full_days - self.came_true


def add_records(name: str, records: Sequence[WarningRecord]) -> WarningRecord:
    """`records` must not be empty, and must agree in `is_backtest`."""
    totals = (sum(counts) for counts in zip(*(record[3:] for record in records), strict=True))
    return WarningRecord(name, (), records[0].is_backtest, *totals)


def list_scored_pools(sites: Mapping[str, SiteDays], pools: Iterable[Pool]) -> list[Pool]:
    """Return each pool, and each other lowest site with beds, so that no day is counted twice.

    A pool with a member outside `sites` is omitted with its members, whose own beds do not decide
    its warnings.
    """
    staffed = [
        path for path, site in sites.items() if np.isfinite(site.beds).any() and not site.is_weekly
    ]
    scored, excluded = [], {parent for path in staffed for parent in get_lineage(path)[1:]}
    for pool in pools:
        members = tuple(path for path in pool.sites if path in staffed)
        if not set(pool.sites) <= sites.keys():
            excluded.update(members)
        elif len(members) > 1:
            scored.append(pool._replace(sites=members))
            excluded.update(members)
    return scored + [Pool(path, (path,)) for path in staffed if path not in excluded]


def score_warnings(
    name: str,
    members: Sequence[SiteDays],
    issued: Iterable[IssuedForecast],
    lead_days: int,
    warning_probability: float,
) -> list[WarningRecord]:
    """Score each day once. `issued` has the members' census, peak and boarders forecasts."""
    by_origin: dict[date, list[Forecast]] = defaultdict(list)
    primary = []
    for item in issued:
        forecast = item.forecast
        is_current = not is_historical(forecast.last_data_day, forecast.step, forecast.origin)
        if forecast.step == DAILY and is_current:
            by_origin[forecast.origin].append(forecast)
            if forecast.key == members[0].key:
                primary.append(item)
    selected = select_forecasts(primary, lead_days)
    beds = np.sum([member.beds for member in members], axis=0)
    is_full = get_full_mask(np.sum([member.patients for member in members], axis=0), beds)
    counts: dict[bool, Counter[str]] = defaultdict(Counter)
    for index in np.flatnonzero(np.isfinite(beds)):
        day = date.fromordinal(members[0].days[index])
        chosen = selected.get(day)
        forecasts = by_origin[chosen.forecast.origin] if chosen else []
        forecasts = [forecast for forecast in forecasts if _get_row(forecast, day) is not None]
        if not (chosen and {m.key for m in members} <= {f.key for f in forecasts}):
            counts[False]["full_days_without_forecast"] += int(is_full[index])
            continue
        patients = sum(
            member.compute_patients(
                [f.key.measure for f in forecasts if f.key.site == member.key.site]
            )[index]
            for member in members
        )
        if np.isfinite(patients):
            level = max(beds[index], 1)
            has_warning = is_warning(forecasts, day, level, warning_probability)
            was_full = bool(patients >= level)
            counts[chosen.is_backtest].update(
                days=1,
                warnings=int(has_warning),
                came_true=int(has_warning and was_full),
                full_days=int(was_full),
            )
    sites = tuple(member.key.site for member in members)
    return [
        WarningRecord(name, sites, is_backtest, **counter)
        for is_backtest, counter in sorted(counts.items())
        if counter.total()
    ]


def is_warning(
    forecasts: Sequence[Forecast], day: date, beds: float, warning_probability: float
) -> bool:
    """Return whether `forecasts`, all from one origin, give a warning of reaching `beds`."""
    if len({f.key.site for f in forecasts}) == 1 and all(
        forecast.key.measure != BOARDERS for forecast in forecasts
    ):
        # Demand is the larger of census and peak, so their quantiles bound the probability, at a
        # fraction of the cost of sample paths.
        probabilities = [
            1 - np.interp(beds - 0.5, f.quantiles[_get_row(f, day)], LEVELS, left=0, right=1)
            for f in forecasts
        ]
        if not max(probabilities) < warning_probability <= sum(probabilities):
            return bool(max(probabilities) >= warning_probability)
    demands = compute_demands(forecasts, {}, forecasts[0].origin)
    patients = sum(
        demands[forecast.key].select_days(np.array([day.toordinal()])).astype(int)
        for forecast in forecasts
        if forecast.key.measure not in (PEAK_CENSUS, BOARDERS)
    )
    return bool(np.mean(patients >= beds) >= warning_probability)


def _get_row(forecast: Forecast, day: date) -> int | None:
    row = (day - forecast.last_data_day).days - 1
    return row if row < len(forecast.quantiles) else None
