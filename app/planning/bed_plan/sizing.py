"""Beds that meet a target, and their split into core and escalation beds."""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from app.core.errors import InputError
from app.timeseries.series import Floats, Ordinals

DEFAULT_FULL_NIGHTS = 0.05


@dataclass(frozen=True)
class Target:
    """At most one of the fractions `full_nights` and `occupancy`. The default is 5% of nights."""

    full_nights: float | None = None
    occupancy: float | None = None

    def __post_init__(self) -> None:
        if self.full_nights and self.occupancy:
            raise InputError("Give full_nights or occupancy as the target, not both.")

    @property
    def full_fraction(self) -> float:
        return self.full_nights or DEFAULT_FULL_NIGHTS

    def format_label(self) -> str:
        if self.occupancy:
            return f"{100 * self.occupancy:g}% average occupancy"
        return f"full on at most {100 * self.full_fraction:g}% of nights"

    def compute_beds(self, patients: np.ndarray) -> int:
        """Return the fewest beds that meet the target, given whole-number `patients` by night.

        A night is full when patients reach the beds.
        """
        if not patients.any():
            return 0
        if self.occupancy:
            return ceil(patients.mean() / self.occupancy - 1e-9)
        nights_at_or_below = np.bincount(patients.ravel()).cumsum()
        return (
            int(nights_at_or_below.searchsorted((1 - self.full_fraction) * patients.size - 1e-9))
            + 1
        )


class Costs(NamedTuple):
    """Of one bed for one day."""

    core: float
    escalation: float


class Budget(NamedTuple):
    core_beds: int
    peak_escalation_beds: int
    core_bed_days: int
    escalation_bed_days: int
    core_cost: float | None
    escalation_cost: float | None

    @property
    def total_cost(self) -> float | None:
        return None if self.core_cost is None else self.core_cost + (self.escalation_cost or 0)


def choose_core_beds(beds_needed: Ordinals, day_counts: Ordinals, costs: Costs | None) -> int:
    """Return the cheapest number of beds to staff all year; without `costs`, the median need.

    A bed is cheaper as a core bed if it is needed on more than core / escalation of the days.
    """
    break_even = min(costs.core / costs.escalation, 1) if costs else 0.5
    daily_need: Floats = np.repeat(beds_needed, day_counts)
    return int(np.quantile(daily_need, 1 - break_even, method="inverted_cdf"))


def compute_budget(
    core_beds: int, escalation_beds: Ordinals, day_counts: Ordinals, costs: Costs | None
) -> Budget:
    core_days, escalation_days = (
        core_beds * int(day_counts.sum()),
        int(escalation_beds @ day_counts),
    )
    return Budget(
        core_beds,
        int(escalation_beds.max()),
        core_days,
        escalation_days,
        costs.core * core_days if costs else None,
        costs.escalation * escalation_days if costs else None,
    )
