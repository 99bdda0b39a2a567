"""The one forecast type that models, scores, storage, charts and the API share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from app.core.series_key import SeriesKey
from app.forecasting.hierarchy.path_metadata import PathMetadata
from app.timeseries.series import Floats

LEVELS = (0.01, 0.025, *(round(0.05 * i, 2) for i in range(1, 20)), 0.975, 0.99)
MEDIAN = LEVELS.index(0.5)
NORMAL_SCORES: Floats = ndtri(np.array(LEVELS))
NO_COVARIATES_REASON = (
    "It needs another measure or signal that is up to date, has three weeks of history "
    "and moves with this one."
)


class Weight(NamedTuple):
    """A member's weight in an ensemble."""

    model: str
    fraction: float


@dataclass(frozen=True, eq=False)
class Forecast:
    """Quantiles at `LEVELS`, a row for each step after `last_data_day`.

    When counts are late the first rows cover the gap up to the origin; `ahead` leaves those out.
    """

    key: SeriesKey
    model: str
    origin: date
    last_data_day: date
    last_value: float
    step: int
    quantiles: Floats
    inputs: tuple[str, ...] = ()
    """The other measures that the model used."""
    notes: tuple[str, ...] = ()
    """Plain sentences for the reader, such as a count that was held back."""
    weights: tuple[Weight, ...] = ()
    parts: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """Named expected values, one for each row, such as the patients who are already here."""
    path_metadata: PathMetadata | None = None
    """Metadata for rebuilding sample paths. `reconcile_forecasts` sets it on every ensemble
    forecast.
    """

    def __post_init__(self) -> None:
        quantiles = self.quantiles
        if quantiles.ndim != 2 or quantiles.shape[1] != len(LEVELS) or not len(quantiles):
            raise ValueError(f"a forecast needs rows of {len(LEVELS)} quantiles")
        if not np.isfinite(quantiles).all() or quantiles.min() < 0:
            raise ValueError("quantiles must be finite and not negative")
        if (np.diff(quantiles, axis=1) < 0).any():
            raise ValueError("quantiles must not cross")
        if self.last_data_day > self.origin:
            raise ValueError("a forecast cannot use data from after its origin")
        quantiles.flags.writeable = False

    @property
    def days(self) -> list[date]:
        """The day that each row describes."""
        rows = range(1, len(self.quantiles) + 1)
        return [self.last_data_day + timedelta(days=self.step * row) for row in rows]

    @property
    def horizons(self) -> list[int]:
        """Steps from the origin to each row; zero or less within the gap."""
        return [-((self.origin - day).days // self.step) for day in self.days]

    @property
    def ahead(self) -> slice:
        """The rows after the origin."""
        return slice((self.origin - self.last_data_day).days // self.step, None)

    @property
    def median(self) -> Floats:
        return self.quantiles[:, MEDIAN]

    def get_interval(self, percent: int) -> tuple[Floats, Floats]:
        """The lower and upper edge of the central 50, 80 or 95% range."""
        lower_index = LEVELS.index(round((100 - percent) / 200, 3))
        return self.quantiles[:, lower_index], self.quantiles[:, -1 - lower_index]


class Failure(NamedTuple):
    """A model that gave no forecast, and why, in a plain sentence."""

    key: SeriesKey
    model: str
    origin: date
    reason: str

    @property
    def is_expected(self) -> bool:
        """Whether the model does not apply to this series, which is not a fault."""
        return self.reason == NO_COVARIATES_REASON
