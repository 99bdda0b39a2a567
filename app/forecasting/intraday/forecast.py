"""The hourly forecast type."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.forecasting.forecast import LEVELS, MEDIAN
from app.timeseries.hourly import HOUR, Integers
from app.timeseries.series import Floats

PATH_COUNT = 500


@dataclass(frozen=True, eq=False)
class HourlyForecast:
    """A row for each hour after `origin`. Times are Unix timestamps."""

    origin: int
    last_time: int
    last_value: float
    quantiles: Floats
    """At `LEVELS`."""
    paths: Floats
    """A column for each sample path. Equal columns of different series are one joint draw."""
    history_hours: int
    """The time from the first reading to the last."""

    @property
    def times(self) -> Integers:
        return self.origin + HOUR * np.arange(1, len(self.paths) + 1)

    @property
    def median(self) -> Floats:
        return self.quantiles[:, MEDIAN]

    def shift_level(self, shift: Floats) -> HourlyForecast:
        """Return a copy moved by `shift` for each hour, clipped at zero."""
        quantiles, paths = (
            np.maximum(values + shift[:, None], 0) for values in (self.quantiles, self.paths)
        )
        return replace(self, quantiles=quantiles, paths=paths.astype(np.float32))

    def replace_paths(self, paths: Floats) -> HourlyForecast:
        """Return a copy with `paths`, clipped at zero, and their quantiles."""
        paths = np.maximum(paths, 0).astype(np.float32)
        indices = (np.array(LEVELS) * paths.shape[1]).astype(int)
        return replace(self, paths=paths, quantiles=np.sort(paths)[:, indices].astype(float))


def sum_forecasts(parts: Sequence[HourlyForecast], remainder: float = 0) -> HourlyForecast:
    """Add forecasts with one origin path by path, plus a constant `remainder`."""
    total = replace(
        parts[0],
        last_time=min(part.last_time for part in parts),
        last_value=sum(part.last_value for part in parts) + remainder,
        history_hours=min(part.history_hours for part in parts),
    )
    return total.replace_paths(np.sum([part.paths for part in parts], axis=0) + remainder)
