"""Probability, timing and size of a bed shortage, which is demand reaching the staffed beds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.core import formatting
from app.core.series_key import SeriesKey
from app.planning.data_warnings import DataQualityWarning
from app.planning.demand import (
    SAFE_QUANTILE,
    DatedCount,
    Demand,
    DemandRange,
    PatientPaths,
    get_sorted_quantile,
)
from app.timeseries.series import Floats

LIKELY = 0.5
POSSIBLE = round(1 - SAFE_QUANTILE, 2)


class RiskStatus(StrEnum):
    """Ordered worst first. Only `UNLIKELY` is an all-clear; it requires beds and no warnings."""

    LIKELY = "likely"
    POSSIBLE = "possible"
    UNKNOWN = "unknown"
    UNLIKELY = "unlikely"

    @property
    def rank(self) -> int:
        return _RANKS[self]

    @property
    def display_text(self) -> str:
        return ("Likely to fill", "May fill", "Cannot tell", "Room to spare")[self.rank]

    @property
    def tone(self) -> str:
        return ("danger", "watch", "neutral", "good")[self.rank]


_RANKS = {status: rank for rank, status in enumerate(RiskStatus)}


def classify_risk(
    probability: float | None, has_warnings: bool, warning_probability: float = POSSIBLE
) -> RiskStatus:
    if probability is not None and probability >= warning_probability:
        return RiskStatus.LIKELY if probability >= LIKELY else RiskStatus.POSSIBLE
    return RiskStatus.UNKNOWN if has_warnings or probability is None else RiskStatus.UNLIKELY


class Exceedance(NamedTuple):
    """A level on each day, and the probability of reaching it."""

    level: Floats
    daily_probability: Floats
    cumulative_probability: Floats
    """On that day or any before it."""


class Shortfall(NamedTuple):
    """By day and sample path. Shortfalls are additive across pools; spare beds are not."""

    patients: PatientPaths
    """Patients beyond the staffed beds."""
    beds: PatientPaths
    """Beds that would keep it from being full."""


class ShortfallSummary(NamedTuple):
    """Each figure is for the worst day up to and including its own."""

    probability: Floats
    """The probability that the site, or any pool in it, is full."""
    median_excess: PatientPaths
    """The median number of patients without a bed, over the sample paths that are full."""
    extra_beds: Floats
    """Beds to add for 90% of sample paths to stay below capacity."""
    severity: Floats
    """Mean shortfall in bed-days, used to rank shortages."""


@dataclass(frozen=True, eq=False)
class Risk:
    """The risk of a unit, pool or total. Probabilities are None without beds or a forecast."""

    key: SeriesKey
    """For a pool, the site is the lowest that holds all of it."""
    name: str
    label: str
    """The name without the health system's, where there is only one."""
    days: list[date]
    demand: Demand
    warnings: tuple[DataQualityWarning, ...]
    beds_now: int | None = None
    full: Exceedance | None = None
    shortfall: ShortfallSummary | None = None
    thresholds: Mapping[str, Exceedance] = field(default_factory=dict)
    members: tuple[str, ...] = ()
    """The sites of a pool."""
    pools: tuple[Risk, ...] = ()
    """The pools and unpooled units within a total."""
    warning_probability: float = POSSIBLE
    """The lowest probability that has a warning status."""

    @property
    def range(self) -> DemandRange:
        return DemandRange(*(values[: len(self.days)] for values in self.demand.range))

    @property
    def latest(self) -> DatedCount | None:
        return self.demand.latest

    @property
    def origin(self) -> date | None:
        return self.demand.origin

    @property
    def historical(self) -> bool:
        return self.demand.historical

    @property
    def includes(self) -> frozenset[str]:
        return self.demand.includes

    @property
    def probability(self) -> float | None:
        """Of reaching the staffed beds on any of its days."""
        return float(self.full.cumulative_probability[-1]) if self.full and self.days else None

    @property
    def first_likely_day(self) -> date | None:
        """The first day on which the cumulative probability reaches `LIKELY`."""
        return find_first_likely_day(self.days, self.full)

    @property
    def beds_short(self) -> int | None:
        return int(self.shortfall.median_excess[-1]) if self.shortfall and self.days else None

    @property
    def extra_beds(self) -> int | None:
        return int(self.shortfall.extra_beds[-1]) if self.shortfall and self.days else None

    @property
    def beds_needed(self) -> int | None:
        return int(self.range.needed[-1]) if self.days else None

    @cached_property
    def own_status(self) -> RiskStatus:
        probability = None if self.historical else self.probability
        return classify_risk(probability, bool(self.warnings), self.warning_probability)

    @cached_property
    def status(self) -> RiskStatus:
        """The worst status of this risk and its pools, regardless of spare beds elsewhere."""
        return min(
            (risk.own_status for risk in (self, *self.pools)), key=lambda status: status.rank
        )

    @property
    def title(self) -> str:
        measure = self.key.measure
        return self.label + (
            "" if measure == "census" else f" ({formatting.format_measure(measure)})"
        )

    @property
    def is_unstaffed(self) -> bool:
        """With no beds and no patients it has not run out, but it has no room to spare either."""
        return self.beds_now == 0 and self.own_status == RiskStatus.UNLIKELY

    @property
    def display_text(self) -> str:
        return "No beds staffed" if self.is_unstaffed else self.own_status.display_text

    @property
    def tone(self) -> str:
        return "neutral" if self.is_unstaffed else self.own_status.tone

    @cached_property
    def worst_pool(self) -> Risk | None:
        return min(self.pools, key=get_severity_sort_key, default=None)

    @property
    def busiest(self) -> DatedCount | None:
        """The highest expected number of patients, and its day."""
        if not self.days:
            return None
        index = int(np.argmax(self.range.expected))
        return DatedCount(float(self.range.expected[index]), self.days[index])

    def assess_with_beds(self, beds: int) -> Risk:
        """Reassess with `beds` interchangeable beds on every day."""
        patients, level = self.demand.patients[: len(self.days)], np.full(len(self.days), beds)
        summary = summarize_shortfall(compute_shortfall(patients, level))
        return replace(self, full=compute_exceedance(patients, level), shortfall=summary, pools=())

    def truncate_after(self, last_day: date) -> Risk:
        """Return a copy limited to the days up to and including `last_day`."""
        count = sum(day <= last_day for day in self.days)
        if count == len(self.days) and not self.pools:
            return self
        return replace(
            self,
            days=self.days[:count],
            full=self.full and _truncate_exceedance(self.full, count),
            shortfall=self.shortfall
            and ShortfallSummary._make(values[:count] for values in self.shortfall),
            thresholds={
                name: _truncate_exceedance(exceedance, count)
                for name, exceedance in self.thresholds.items()
            },
            pools=tuple(pool.truncate_after(last_day) for pool in self.pools),
        )


def get_severity_sort_key(risk: Risk) -> tuple:
    severity = (
        risk.shortfall.severity[-1] if risk.shortfall and risk.days and not risk.historical else 0
    )
    return risk.own_status.rank, -severity, risk.name, risk.key.measure


def find_first_likely_day(days: list[date], exceedance: Exceedance | None) -> date | None:
    reached = zip(days, exceedance.cumulative_probability, strict=True) if exceedance else ()
    return next((day for day, probability in reached if probability >= LIKELY), None)


def compute_exceedance(patients: PatientPaths, level: Floats) -> Exceedance:
    reached = _is_reached(patients, level)
    return Exceedance(
        level,
        _compute_path_fraction(reached),
        _compute_path_fraction(np.logical_or.accumulate(reached)),
    )


def compute_shortfall(patients: PatientPaths, beds: Floats) -> Shortfall:
    excess = patients - beds.astype(np.int32)[:, None]
    return Shortfall(np.maximum(excess, 0), np.where(_is_reached(patients, beds), excess + 1, 0))


def summarize_shortfall(shortfall: Shortfall) -> ShortfallSummary:
    excess, beds = (np.sort(np.maximum.accumulate(values), axis=1) for values in shortfall)
    full_path_counts = np.count_nonzero(beds, axis=1)
    median_excess = excess[np.arange(len(excess)), -1 - full_path_counts // 2]
    severity = np.cumsum(shortfall.beds.mean(axis=1))
    return ShortfallSummary(
        full_path_counts / beds.shape[1],
        median_excess,
        get_sorted_quantile(beds, SAFE_QUANTILE),
        severity,
    )


def create_base_risk(key: SeriesKey, name: str, label: str, demand: Demand) -> Risk:
    """Create a risk with demand only, before it is compared with beds."""
    days = [date.fromordinal(day) for day in demand.days.tolist()]
    return Risk(key, name, label, days, demand, demand.warnings)


def _is_reached(patients: PatientPaths, level: Floats) -> NDArray[np.bool_]:
    # A ward with no beds and no patients has not run out.
    return patients >= np.maximum(level, 1).astype(np.int32)[:, None]


def _compute_path_fraction(mask: NDArray[np.bool_]) -> Floats:
    return np.count_nonzero(mask, axis=1) / mask.shape[1]


def _truncate_exceedance(exceedance: Exceedance, count: int) -> Exceedance:
    return Exceedance(*(values[:count] for values in exceedance))
