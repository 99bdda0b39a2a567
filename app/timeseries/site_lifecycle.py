"""When units opened, closed, or began to count something else."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.timeseries.series import Ordinals


class Transfer(NamedTuple):
    """A merge of `source` into `target`, or a split of `target` from `source`, as an interval."""

    entry_id: int
    is_merge: bool
    source: str
    target: str
    day: date
    beds: int | None = None
    """The beds that a split transfers."""
    stop: date = date.max
    """The day on which a merged unit reopens."""


@dataclass(frozen=True)
class SiteLifecycle:
    """Opening, closing and break dates by site. The default has none."""

    opened: Mapping[str, date] = field(default_factory=dict)
    closed: Mapping[str, date] = field(default_factory=dict)
    """The first day on which each is closed, with no reopening."""
    breaks: Mapping[str, tuple[date, ...]] = field(default_factory=dict)
    """Days from which a site's level restarts."""
    closures: Mapping[str, tuple[tuple[date, date], ...]] = field(default_factory=dict)
    """The first closed day and the reopening day of each closure that ends."""

    def is_closed(self, site: str, day: date) -> bool:
        closures = self.closures.get(site, ())
        return day >= self.closed.get(site, date.max) or any(
            start <= day < stop for start, stop in closures
        )

    def get_closed_mask(self, site: str, days: Ordinals) -> NDArray[np.bool_]:
        mask = days >= self.closed.get(site, date.max).toordinal()
        for start, stop in self.closures.get(site, ()):
            mask |= (days >= start.toordinal()) & (days < stop.toordinal())
        return mask

    def list_boundaries(self, site: str) -> list[date]:
        """Return the days on which `site` opens, closes or reopens."""
        days = [day for closure in self.closures.get(site, ()) for day in closure]
        return sorted(filter(None, (*days, self.opened.get(site), self.closed.get(site))))

    def get_last_break(self, site: str, as_of: date) -> date:
        return max((day for day in self.breaks.get(site, ()) if day <= as_of), default=date.min)

    def get_next_change(self, site: str, after: date) -> date:
        """Return the first break or closure later than `after`, or `date.max`."""
        starts = (start for start, _ in self.closures.get(site, ()))
        days = (*self.breaks.get(site, ()), *starts, self.closed.get(site, date.max))
        return min((day for day in days if day > after), default=date.max)


EMPTY_LIFECYCLE = SiteLifecycle()
