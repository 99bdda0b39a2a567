"""Joint sample paths, rebuilt from issued forecasts, for reconciliation and risk."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
from scipy.special import ndtri

from app.core.series_key import (
    ALL_PATIENTS,
    LEVEL_MEASURES,
    SITE_SEPARATOR,
    SeriesKey,
    get_parent_path,
)
from app.forecasting.forecast import LEVELS, NORMAL_SCORES, Forecast
from app.forecasting.hierarchy.error_correlation import PATH_COUNT, compute_path_order
from app.timeseries.series import Floats, Ordinals

_BOUNDS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "within": np.minimum,
    "above": np.maximum,
    "equals": lambda _, other: other,
}


@dataclass(frozen=True, eq=False)
class SamplePaths:
    """A row for the last count and for each step after it; a column for each possible future."""

    start: date
    step: int
    values: Floats
    summed: bool = False
    """Whether they are the sum of the paths of the sites under it."""

    @property
    def ordinals(self) -> Ordinals:
        return self.start.toordinal() + self.step * np.arange(len(self.values))

    def get_rows_at(self, ordinals: Ordinals) -> Floats:
        """The rows for these days. Before the first row and after the last, that row is held."""
        rows = -((self.start.toordinal() - ordinals) // self.step)
        return self.values[rows.clip(0, len(self.values) - 1)]

    def compute_quantiles(self) -> Floats:
        """Return the paths' quantiles, in the layout of `Forecast.quantiles`."""
        ranks = np.rint(np.array(LEVELS) * PATH_COUNT).astype(int)
        ordered = np.sort(self.values[1:], axis=1).astype(float)
        return (ordered[:, ranks - 1] + ordered[:, ranks]) / 2


def generate_sample_paths(forecasts: Iterable[Forecast]) -> Iterator[tuple[Forecast, SamplePaths]]:
    """Yield each reconciled forecast with its paths, units before their totals.

    Column n is the same sample in all of them. A total with parts missing from `forecasts` is
    sampled from its own quantiles. Only one branch of the site tree is in memory at a time.
    """
    by_key = {forecast.key: forecast for forecast in forecasts}
    sums: dict[SeriesKey, Floats] = {}
    part_counts: dict[SeriesKey, int] = defaultdict(int)
    site_paths: dict[SeriesKey, SamplePaths] = {}
    for key in sorted(by_key, key=get_bottom_up_key):
        forecast = by_key[key]
        site_paths = {other: paths for other, paths in site_paths.items() if other.site == key.site}
        paths = _build_paths(forecast, sums.pop(key, None), part_counts.pop(key, 0))
        for relation, *name in forecast.path_metadata.bounds if forecast.path_metadata else ():
            if other := site_paths.get(SeriesKey(key.site, *name)):
                paths = _apply_bound(paths, relation, other)
        site_paths[key] = paths
        total = by_key.get(key._replace(site=get_parent_path(key.site)))
        if (
            total
            and total.path_metadata
            and (total.path_metadata.part_count or total.path_metadata.has_parts_floor)
        ):
            sums[total.key] = sums.get(total.key, 0) + paths.get_rows_at(_get_path_ordinals(total))
            part_counts[total.key] += 1
        yield forecast, paths


def get_bottom_up_key(key: SeriesKey) -> tuple:
    """Sorts each site straight after its descendants, and each series after those that bound it."""
    names = [(0, name) for name in key.site.split(SITE_SEPARATOR)]
    rank = LEVEL_MEASURES.index(key.measure) if key.measure in LEVEL_MEASURES else 9
    return [*names, (1, "")], key.cohort != ALL_PATIENTS, key.cohort, rank, key.measure


def get_unreconciled_quantiles(forecast: Forecast) -> Floats:
    """The quantiles as they were before any floor or bound."""
    if forecast.path_metadata and forecast.path_metadata.unreconciled:
        return np.frombuffer(forecast.path_metadata.unreconciled, "<f4").reshape(-1, len(LEVELS))
    return forecast.quantiles


def _build_paths(forecast: Forecast, parts_sum: Floats | None, part_count: int) -> SamplePaths:
    metadata = forecast.path_metadata
    if metadata is None:
        raise ValueError(f"forecast for {forecast.key} has no path_metadata")
    values = np.empty((len(forecast.quantiles) + 1, PATH_COUNT), np.float32)
    summed = metadata.part_count == part_count > 0
    if parts_sum is not None and summed:
        np.maximum(
            parts_sum + np.array(metadata.remainder or 0, np.float32).reshape(-1, 1), 0, out=values
        )
    else:
        ordered = (
            get_unreconciled_quantiles(forecast).astype(np.float32) @ _INTERPOLATION_MATRIX
        ).clip(0)
        widths = ordered[:, -PATH_COUNT // 10] - ordered[:, PATH_COUNT // 10]
        order = compute_path_order(metadata.changes, metadata.seed, widths)
        np.put_along_axis(values[1:], order, ordered, axis=1)
        if parts_sum is not None and metadata.has_parts_floor:
            np.maximum(values, parts_sum, out=values)
    values[0] = forecast.last_value
    return SamplePaths(forecast.last_data_day, forecast.step, values, summed)


def _apply_bound(paths: SamplePaths, relation: str, other: SamplePaths) -> SamplePaths:
    days, other_days = paths.ordinals, other.ordinals
    overlap = (days > days[0]) & (days >= other_days[0]) & (days <= other_days[-1])
    values = paths.values.copy()
    values[overlap] = _BOUNDS[relation](values[overlap], other.get_rows_at(days[overlap]))
    return replace(paths, values=values)


def _get_path_ordinals(forecast: Forecast) -> Ordinals:
    steps = np.arange(len(forecast.quantiles) + 1)
    return forecast.last_data_day.toordinal() + forecast.step * steps


def _build_interpolation_matrix() -> Floats:
    """Turns quantiles into evenly spaced outcomes: linear in normal scores, tails included."""
    scores = ndtri((np.arange(PATH_COUNT) + 0.5) / PATH_COUNT)
    lower_index = (np.searchsorted(NORMAL_SCORES, scores) - 1).clip(0, len(LEVELS) - 2)
    fraction = (scores - NORMAL_SCORES[lower_index]) / np.diff(NORMAL_SCORES)[lower_index]
    weights = np.zeros((len(LEVELS), PATH_COUNT), np.float32)
    weights[lower_index, np.arange(PATH_COUNT)], weights[lower_index + 1, np.arange(PATH_COUNT)] = (
        1 - fraction,
        fraction,
    )
    return weights


_INTERPOLATION_MATRIX = _build_interpolation_matrix()
