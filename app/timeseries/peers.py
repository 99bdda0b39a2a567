"""Selects the series of other sites that inform a unit's forecast."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

from app.core.series_key import LEVEL_MEASURES, SeriesKey, get_parent_path

# Bounds the data loaded per series.
MAX_SIBLINGS = 6


class PeerIndex:
    def __init__(self, keys: Iterable[SeriesKey]) -> None:
        self._keys = {key for key in keys if key.measure in LEVEL_MEASURES}
        self._children: dict[SeriesKey, list[SeriesKey]] = defaultdict(list)
        for key in sorted(self._keys):
            self._children[key._replace(site=get_parent_path(key.site))].append(key)

    def select_peers(self, key: SeriesKey) -> list[SeriesKey]:
        """Return the parent's series if it has its own counts, else the siblings that follow
        `key` in name order. Top-level sites are unrelated to one another and have no peers.
        """
        parent = key._replace(site=get_parent_path(key.site))
        if not parent.site or key not in self._keys:
            return []
        if parent in self._keys:
            return [parent]
        siblings = self._children[parent]
        start, count = bisect_right(siblings, key), min(MAX_SIBLINGS, len(siblings) - 1)
        return [siblings[(start + offset) % len(siblings)] for offset in range(count)]
