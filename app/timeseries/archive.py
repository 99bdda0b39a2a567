"""Builds each series' forecast inputs from a table of observations."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date

import numpy as np
import pandas as pd

from app.core.series_key import ALL_PATIENTS, HOSPITAL_COUNTS, SeriesKey, get_lineage
from app.timeseries.peers import PeerIndex
from app.timeseries.series import History, Ordinals
from app.timeseries.snapshot import ForecastInputs

_EPOCH = date(1970, 1, 1).toordinal()


def to_ordinals(days: pd.Series) -> Ordinals:
    return days.to_numpy().astype("datetime64[D]").astype(np.int64) + _EPOCH


class Archive:
    """Histories by series key, and the rule that selects each series' related histories."""

    def __init__(self, histories: Iterable[History]) -> None:
        self.histories = {history.key: history for history in histories}
        self._by_site: dict[str, list[SeriesKey]] = defaultdict(list)
        for key in sorted(self.histories):
            self._by_site[key.site].append(key)
        self._peer_index = PeerIndex(self.histories)

    @classmethod
    def from_rows(cls, rows: pd.DataFrame) -> Archive:
        """Build an archive. `known_on` defaults to the row's date; among duplicates the last row
        wins.
        """
        days = to_ordinals(rows["date"])
        known_on = to_ordinals(rows["known_on"].fillna(rows["date"]))
        values = rows["value"].to_numpy(dtype=float)
        histories = []
        for key, index in rows.groupby(list(SeriesKey._fields), observed=True).indices.items():
            order = index[np.lexsort((known_on[index], days[index]))]
            histories.append(History(SeriesKey(*key), days[order], known_on[order], values[order]))
        return cls(histories)

    def build_inputs(self, key: SeriesKey, country: str | None = None) -> ForecastInputs:
        related: dict[str, History] = {}
        for site in get_lineage(key.site):
            for cohort in (key.cohort, ALL_PATIENTS):
                for other_key in self._by_site.get(site, ()):
                    is_same_cohort_and_site = (site, cohort) == key[:2]
                    if other_key.cohort == cohort and (
                        is_same_cohort_and_site or other_key.measure not in HOSPITAL_COUNTS
                    ):
                        related.setdefault(other_key.measure, self.histories[other_key])
        related.pop(key.measure, None)
        peers = tuple(self.histories[peer] for peer in self._peer_index.select_peers(key))
        return ForecastInputs(self.histories[key], tuple(related.values()), country, peers=peers)
