"""Seasonal shapes that a series borrows: from its siblings, and from other hospitals."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal

import numpy as np

from app.forecasting.long_range.calendar_effects import SHARED_TERM_COUNT
from app.forecasting.long_range.level import HARMONIC_ORDERS
from app.timeseries.series import Floats

type Hemisphere = Literal["north", "south"] | None
"""None in the tropics and where the location is unknown: no winter is assumed."""

# The shipped shape counts as much as this many years of sibling history.
_SHIPPED_WEIGHT_YEARS = 6


@dataclass(frozen=True, eq=False)
class SeasonalShape:
    calendar: Floats
    """Coefficients of the holiday and year-end terms."""
    cycle: Floats
    """Fourier coefficients of the annual cycle."""
    years: float = 0
    """The usable history behind it."""


EMPTY_SHAPE = SeasonalShape(np.zeros(SHARED_TERM_COUNT), np.zeros(len(HARMONIC_ORDERS)))


@cache
def load_shipped_shape(hemisphere: Hemisphere) -> SeasonalShape:
    """The mean shape of bed occupancy at other hospitals, moved to the winter of `hemisphere`."""
    stored = json.loads(files(__package__).joinpath("hospital_shape.json").read_text("utf-8"))
    orders = HARMONIC_ORDERS
    # Half a year's shift negates odd harmonics. Higher ones follow northern school holidays.
    factors = {"north": 1, "south": (-1.0) ** orders * (orders <= 2), None: 0}[hemisphere]
    return SeasonalShape(np.array(stored["calendar"]), np.array(stored["cycle"]) * factors)


def pool_shapes(prior: SeasonalShape, siblings: Sequence[SeasonalShape]) -> SeasonalShape:
    """Average `siblings` by their years of history, shrunk towards `prior`."""
    shapes = [prior, *siblings]
    weights = [_SHIPPED_WEIGHT_YEARS, *(shape.years for shape in siblings)]
    return SeasonalShape(
        np.average([shape.calendar for shape in shapes], axis=0, weights=weights),
        np.average([shape.cycle for shape in shapes], axis=0, weights=weights),
        sum(weights[1:]),
    )
