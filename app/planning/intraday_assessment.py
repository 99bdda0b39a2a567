"""Compares the hourly demand of units, totals and pools with their staffed beds."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from app.core.series_key import (
    ALL_PATIENTS,
    SITE_SEPARATOR,
    SeriesKey,
    get_lineage,
    get_parent_path,
)
from app.planning.capacity import Plan
from app.planning.intraday_demand import HourlyDemand, add_demand_totals, sum_demands
from app.planning.intraday_risk import DEFAULT_CHECKPOINTS, HourlyRisk
from app.timeseries.hourly import DAY, EPOCH_ORDINAL, HOUR, to_local_seconds
from app.timeseries.series import Floats


def assess_hourly_demands(
    demands: Mapping[str, HourlyDemand],
    bed_sites: Collection[str],
    plan: Plan,
    zones: Mapping[str, str],
    checkpoints: Mapping[str, tuple[int, ...]],
) -> list[HourlyRisk]:
    """Return the risks, worst first. `bed_sites` are the open sites that count a census at all."""
    totals = add_demand_totals(demands, bed_sites)
    parents = {ancestor for site in bed_sites for ancestor in get_lineage(site)[1:]}
    pool_names = {site: pool.name for pool in plan.pools for site in pool.sites}
    child_beds: dict[str, list[Floats]] = defaultdict(list)
    risks = {}
    for site in sorted(totals, key=lambda path: -path.count(SITE_SEPARATOR)):
        census = totals[site].census
        # The present, then each hour. Midnight belongs to the day that it ends.
        seconds = to_local_seconds(np.append(census.origin + HOUR, census.times) - 1, zones[site])
        beds = plan.get_beds(get_census_key(site), seconds // DAY + EPOCH_ORDINAL)
        if site not in demands or demands[site].census is not census:
            beds = np.fmin(beds, np.sum(child_beds[site], axis=0))
        child_beds[get_parent_path(site)].append(beds)
        risks[site] = HourlyRisk(
            site,
            plan.format_site_label(site),
            zones[site],
            totals[site],
            beds[1:],
            to_bed_count(beds[0]),
            get_checkpoint_hours(checkpoints, site),
            is_total=site in parents,
            pool_name=pool_names.get(site),
        )
    pools = []
    for pool in plan.pools:
        open_sites = [site for site in pool.sites if site in zones]
        members = [risks[site] for site in open_sites if site in risks]
        if len(members) == len(open_sites) and len({risk.zone for risk in members}) == 1:
            pools.append(
                replace(
                    members[0],
                    site=pool.common_ancestor,
                    label=pool.name,
                    demand=sum_demands([risk.demand for risk in members]),
                    beds=np.sum([risk.beds for risk in members], axis=0),
                    beds_now=to_bed_count(
                        np.array([risk.beds_now for risk in members], float).sum()
                    ),
                    members=tuple(open_sites),
                    pool_name=None,
                )
            )
    return sorted([*risks.values(), *pools], key=lambda risk: risk.sort_key)


def get_checkpoint_hours(checkpoints: Mapping[str, tuple[int, ...]], site: str) -> tuple[int, ...]:
    """Return the checkpoints of `site` or of its nearest ancestor that has any."""
    return next(
        (checkpoints[path] for path in get_lineage(site) if path in checkpoints),
        DEFAULT_CHECKPOINTS,
    )


def get_census_key(site: str) -> SeriesKey:
    return SeriesKey(site, ALL_PATIENTS, "census")


def to_bed_count(beds: float) -> int | None:
    return None if np.isnan(beds) else int(beds)
