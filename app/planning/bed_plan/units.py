"""The inputs of a bed plan: each unit's past and future demand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.core.series_key import BOARDERS, MAX_LONG_RANGE_DAYS, SeriesKey
from app.timeseries.series import DAILY, Floats, Ordinals, Series

HORIZON_DAYS = MAX_LONG_RANGE_DAYS
_REDUCED_CAPACITY_FRACTION = 0.7
_MIN_SUPPLEMENT_DAYS, _MAX_SUPPLEMENT_AGE_DAYS = 7, 28


@dataclass(frozen=True, eq=False)
class UnitDemand:
    key: SeriesKey
    census: Series
    history: Series
    """The demand for beds: `census`, with the day's peak and boarders where they are counted."""
    includes: frozenset[str]
    days: Ordinals
    """Today and each of the `HORIZON_DAYS` days after it."""
    paths: Floats
    """A row for each of `days`. A column is the same future in every unit."""
    notes: tuple[str, ...] = ()


def add_supplement(
    demand: Series, supplement: Series, subtract: Series | None = None
) -> Series | None:
    """Add `supplement` less `subtract` to `demand`; None if `supplement` is too short or stale.

    Days without the supplement get its mean, so that the start of its feed is not a step.
    """
    if (
        supplement.step != DAILY
        or (demand.last_day - supplement.last_day).days > _MAX_SUPPLEMENT_AGE_DAYS
    ):
        return None
    extra = supplement.align_to(demand) - (subtract.align_to(demand) if subtract else 0)
    is_observed = np.isfinite(extra)
    if is_observed.sum() < _MIN_SUPPLEMENT_DAYS:
        return None
    extra = np.where(is_observed, extra, extra[is_observed][:364].mean()).clip(0)
    return Series(demand.key, demand.start, demand.step, demand.values + extra)


def add_shared_boarders(
    unit: UnitDemand, boarders: UnitDemand, wards: Sequence[UnitDemand]
) -> UnitDemand:
    """Add a hospital's `boarders` in proportion to `unit`'s part of the census of `wards`."""
    means = {ward.key: np.nanmean(ward.census.values[-365:]) for ward in wards}
    share = float(means[unit.key] / max(sum(means.values()), 1e-9))
    history = add_supplement(
        unit.history, replace(boarders.history, values=share * boarders.history.values)
    )
    if history is None:
        return unit
    return replace(
        unit,
        history=history,
        includes=unit.includes | {BOARDERS},
        paths=unit.paths + share * boarders.paths,
        notes=(*unit.notes, "The hospital's boarders are shared among its units by their size."),
    )


def sum_histories(histories: Sequence[Series], days: Ordinals) -> Floats:
    """The total on each of `days`, NaN unless every one of `histories` has a value."""
    return np.sum([history.get_values_at(days) for history in histories], axis=0)


def mask_reduced_capacity(demand: Series, beds: Floats) -> Series:
    """Replace with NaN the days of a closure, whole or partial, that has since ended.

    `beds` has a value for each day of `demand`.
    """
    earlier_max = np.fmax.accumulate(beds)
    later_max = np.fmax.accumulate(beds[::-1])[::-1]
    usual = np.nanmedian(beds) if np.isfinite(beds).any() else np.nan
    is_reduced = beds < _REDUCED_CAPACITY_FRACTION * np.minimum(
        np.minimum(earlier_max, later_max), usual
    )
    return replace(
        demand,
        values=np.where(is_reduced | (beds == 0) & (demand.values == 0), np.nan, demand.values),
    )
