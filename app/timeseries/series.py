"""A series as seen on one day, and the revisions from which any such view is rebuilt."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
from numpy.typing import NDArray

from app.core.series_key import SeriesKey

type Floats = NDArray[np.floating]
type Ordinals = NDArray[np.integer]
"""Days as `date.toordinal` counts them."""

DAILY, WEEKLY = 1, 7


@dataclass(frozen=True, eq=False)
class Series:
    """Values `step` days apart. Gaps are NaN; the first and last values are never gaps."""

    key: SeriesKey
    start: date
    step: int
    values: Floats

    @property
    def last_day(self) -> date:
        return self.start + timedelta(days=self.step * (len(self.values) - 1))

    @property
    def ordinals(self) -> Ordinals:
        return self.start.toordinal() + self.step * np.arange(len(self.values))

    def get_future_ordinals(self, steps: int) -> Ordinals:
        return self.last_day.toordinal() + self.step * np.arange(1, steps + 1)

    def tail(self, count: int) -> Series:
        """At most the last `count` steps."""
        first = max(len(self.values) - count, 0)
        first += int(np.argmax(np.isfinite(self.values[first:])))
        start = self.start + timedelta(days=self.step * first)
        return replace(self, start=start, values=self.values[first:])

    def get_values_at(self, ordinals: Ordinals) -> Floats:
        """The values on these days, NaN where there is none. A weekly value lasts its week."""
        index = (ordinals - self.start.toordinal()) // self.step
        in_range = (index >= 0) & (index < len(self.values))
        return np.where(in_range, self.values[np.clip(index, 0, len(self.values) - 1)], np.nan)

    def align_to(self, other: Series) -> Floats:
        """This series on `other`'s days; daily values are averaged into weeks."""
        if self.step >= other.step:
            return self.get_values_at(other.ordinals)
        weeks = self.get_values_at(other.ordinals[:, None] - np.arange(other.step))
        finite_count = np.isfinite(weeks).sum(axis=1)
        return np.where(
            finite_count > other.step // 2, np.nansum(weeks, axis=1) / finite_count.clip(1), np.nan
        )


def interpolate_gaps(values: Floats) -> Floats:
    """Interpolate gaps linearly and extend the end values. For fitting, never for display."""
    is_finite = np.isfinite(values)
    if is_finite.all() or not is_finite.any():
        return values
    return np.interp(np.arange(len(values)), np.flatnonzero(is_finite), values[is_finite])


@dataclass(frozen=True, eq=False)
class History:
    """Every revision of a series, ordered by day and then by when it became known.

    A NaN value withdraws the day from then on.
    """

    key: SeriesKey
    days: Ordinals
    known_on: Ordinals
    values: Floats

    def filter_until(self, day: date, known_by: date | None = None) -> History:
        """The revisions of days through `day` that were known by `known_by` (default: `day`)."""
        mask = (self.days <= day.toordinal()) & (self.known_on <= (known_by or day).toordinal())
        return History(self.key, self.days[mask], self.known_on[mask], self.values[mask])

    def to_latest_series(self) -> Series | None:
        """The newest revision of each day, or None when no day has a value."""
        is_latest = np.diff(self.days, append=np.iinfo(np.int32).max) != 0
        is_latest &= np.isfinite(self.values)
        days, values = self.days[is_latest], self.values[is_latest]
        if not len(days):
            return None
        step = infer_step(days)
        # Counted back from the last day, so that a change of reporting weekday keeps old weeks.
        steps_back = np.rint((days[-1] - days) / step).astype(int)
        grid = np.full(steps_back[0] + 1, np.nan)
        grid[steps_back[0] - steps_back] = values
        return Series(self.key, date.fromordinal(int(days[-1] - step * steps_back[0])), step, grid)


def infer_step(days: Ordinals) -> int:
    """Weekly when recent days are mostly a week or more apart, else daily."""
    gaps = np.diff(days[-9:])
    return WEEKLY if len(gaps) and np.mean(gaps >= WEEKLY - 1) > 0.7 and WEEKLY in gaps else DAILY
