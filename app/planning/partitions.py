"""Splits an installation into partitions that can be assessed independently.

A partition is a set of whole site trees. Demand and shortfalls only flow up a tree, so two trees
depend on each other only through a link: a bed pool, a merge or an adopted plan.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from app.core.series_key import SITE_SEPARATOR, SeriesKey
from app.planning.assessment import CapacityAssessment
from app.planning.capacity import Plan
from app.planning.criteria import RiskCriteria
from app.timeseries.site_lifecycle import SiteLifecycle


class Partitioning:
    """Assigns each site to a partition, whose name is the path of one of its root sites."""

    def __init__(self, links: Iterable[Iterable[str]]) -> None:
        """Each item of `links` holds sites that must be in the same partition."""
        linked_roots: dict[str, set[str]] = {}
        for sites in links:
            roots = set(map(_get_root_path, sites))
            roots = roots.union(*(linked_roots.get(root, ()) for root in roots))
            linked_roots |= dict.fromkeys(roots, roots)
        self._names = {root: min(roots) for root, roots in linked_roots.items()}

    def get_name(self, site: str) -> str:
        root = _get_root_path(site)
        return self._names.get(root, root)

    def split_items[Item](
        self, items: Iterable[Item], get_site: Callable[[Item], str]
    ) -> defaultdict[str, list[Item]]:
        parts = defaultdict(list)
        for item in items:
            parts[self.get_name(get_site(item))].append(item)
        return parts

    def split_mapping[Key: (str, SeriesKey, tuple[str, str]), Value](
        self, mapping: Mapping[Key, Value]
    ) -> defaultdict[str, dict[Key, Value]]:
        """Split a mapping whose keys are sites, or tuples that begin with one."""
        parts: defaultdict[str, dict[Key, Value]] = defaultdict(dict)
        for key, value in mapping.items():
            parts[self.get_name(key if isinstance(key, str) else key[0])][key] = value
        return parts

    def split_plan(self, plan: Plan, names: Iterable[str]) -> dict[str, Plan]:
        """Return the part of `plan` that an assessment reads, for each partition in `names`."""
        schedules = self.split_mapping(plan.schedules)
        thresholds = self.split_mapping(plan.thresholds)
        pools = self.split_items(plan.pools, lambda pool: pool.sites[0])
        fallback_keys = self.split_items(plan.fallback_keys, lambda key: key.site)
        timeline = {field: self.split_mapping(days) for field, days in vars(plan.timeline).items()}
        return {
            name: Plan(
                schedules[name],
                thresholds[name],
                pools[name],
                timeline=SiteLifecycle(**{field: days[name] for field, days in timeline.items()}),
                fallback_keys=frozenset(fallback_keys[name]),
                root_site=plan.root_site,
            )
            for name in names
        }


def merge_assessments(
    empty: CapacityAssessment, parts: Sequence[CapacityAssessment], criteria: RiskCriteria
) -> CapacityAssessment:
    """Add `parts`, which have `criteria` applied, to `empty`, which holds the whole plan."""
    plan = replace(
        empty.plan,
        schedules=_merge_mappings(part.plan.schedules for part in parts),
        components=_merge_mappings(part.plan.components for part in parts),
    )
    # Linked trees need not be adjacent. The stable sort keeps each tree's bottom-up order.
    risks = sorted(
        (item for part in parts for item in part.risks.items()),
        key=lambda item: _get_root_path(item[0].site),
    )
    return replace(
        empty,
        plan=plan,
        demands=_merge_mappings(part.demands for part in parts),
        risks=dict(risks),
        pools=sorted((pool for part in parts for pool in part.pools), key=lambda pool: pool.name),
        criteria=criteria,
    )


def _get_root_path(site: str) -> str:
    return site.partition(SITE_SEPARATOR)[0]


def _merge_mappings[Key, Value](mappings: Iterable[Mapping[Key, Value]]) -> dict[Key, Value]:
    merged: dict[Key, Value] = {}
    for mapping in mappings:
        merged.update(mapping)
    return merged
