"""Bed demand as integer sample paths."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from compression import zstd
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, lru_cache, reduce
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.core.series_key import (
    BOARDERS,
    DEMAND_MEASURES,
    LEVEL_MEASURES,
    PEAK_CENSUS,
    SeriesKey,
    get_lineage,
    get_parent_path,
)
from app.forecasting.forecast import Forecast
from app.forecasting.hierarchy.sample_paths import SamplePaths, generate_sample_paths
from app.planning.data_warnings import (
    DataQualityWarning,
    FeedState,
    WarningKind,
    find_feed_warnings,
    is_last_count_excluded,
)
from app.timeseries.frequency import is_historical
from app.timeseries.series import DAILY, Floats, Ordinals

type PatientPaths = NDArray[np.signedinteger]
"""A row for each day and a column for each sample path."""

SAFE_QUANTILE = 0.9
_NO_DAYS = np.empty(0, int)
# Sample paths have no repeats to find, so only the entropy coding pays.
_COMPRESSION_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.min_match: 7,
}


class DatedCount(NamedTuple):
    value: float
    day: date


class DemandRange(NamedTuple):
    """Quantiles by day. `low` and `high` bound the 80% interval."""

    low: Floats
    expected: Floats
    high: Floats
    needed: Floats
    """The bed count that 90% of sample paths stay below on every day so far."""


@dataclass(frozen=True, eq=False)
class Demand:
    days: Ordinals
    """From today, or from the origin if it is historical. Empty without a forecast."""
    patients: PatientPaths
    latest: DatedCount | None
    origin: date | None = None
    historical: bool = False
    is_aggregate: bool = False
    """Whether it is the sum of the sites under it."""
    includes: frozenset[str] = frozenset()
    """Which of the day's peak and boarders are counted."""
    warnings: tuple[DataQualityWarning, ...] = ()

    @classmethod
    def create_unknown(
        cls, latest: DatedCount | None, warnings: Iterable[DataQualityWarning]
    ) -> Demand:
        return cls(_NO_DAYS, np.empty((0, 1), np.int16), latest, warnings=tuple(warnings))

    @property
    def is_current(self) -> bool:
        return len(self.days) > 0 and not self.historical

    @cached_property
    def range(self) -> DemandRange:
        sorted_paths = np.sort(self.patients, axis=1)
        low, median, high = (
            get_sorted_quantile(sorted_paths, fraction)
            for fraction in (1 - SAFE_QUANTILE, 0.5, SAFE_QUANTILE)
        )
        peaks = np.sort(np.maximum.accumulate(self.patients), axis=1)
        return DemandRange(low, median, high, get_sorted_quantile(peaks, SAFE_QUANTILE) + 1)

    def select_days(self, days: Ordinals) -> PatientPaths:
        return self.patients[np.searchsorted(self.days, days)]


class CompressedDemand(Demand):
    """Stores `patients` losslessly in about a quarter of the memory, for long-lived caches."""

    @property
    def patients(self) -> PatientPaths:
        return _decompress_paths(*vars(self)["compressed"])

    @patients.setter
    def patients(self, paths: PatientPaths) -> None:
        # Grouped by significance: the high bytes are nearly constant.
        byte_planes = np.ascontiguousarray(paths).view(np.uint8).reshape(-1, paths.itemsize).T
        data = zstd.compress(byte_planes.tobytes(), options=_COMPRESSION_OPTIONS)
        vars(self)["compressed"] = data, paths.dtype, paths.shape


@lru_cache(maxsize=256)
def _decompress_paths(data: bytes, dtype: np.dtype, shape: tuple[int, ...]) -> PatientPaths:
    byte_planes = np.frombuffer(zstd.decompress(data), np.uint8).reshape(dtype.itemsize, -1)
    paths = np.stack(list(byte_planes), axis=1).view(dtype).reshape(shape)
    paths.flags.writeable = False
    return paths


def get_sorted_quantile(sorted_paths: NDArray, fraction: float) -> Floats:
    """Return the lower `fraction` quantile of each row of `sorted_paths`."""
    return sorted_paths[:, max(round(fraction * sorted_paths.shape[1]) - 1, 0)].astype(float)


def round_patients(values: Floats) -> PatientPaths:
    return np.rint(values).astype(np.int16 if values.max(initial=0) < 2**14 else np.int32)


def pool_demands(members: Sequence[Demand]) -> Demand:
    """Sum current demands path by path over their common days."""
    days = reduce(np.intersect1d, (member.days for member in members))
    counts = [member.latest for member in members if member.latest]
    patients = np.zeros((len(days), members[0].patients.shape[1]), np.int32)
    for member in members:
        patients += member.select_days(days)
    return Demand(
        days,
        patients,
        DatedCount(sum(count.value for count in counts), min(count.day for count in counts)),
        min(member.origin for member in members if member.origin),
        is_aggregate=True,
        includes=frozenset().union(*(member.includes for member in members)),
        warnings=tuple(warning for member in members for warning in member.warnings),
    )


def compute_demands(
    forecasts: Iterable[Forecast], feeds: Mapping[SeriesKey, FeedState], today: date
) -> dict[SeriesKey, Demand]:
    """The demand for beds, ICU beds and ventilators, from one cohort's reconciled forecasts."""
    forecasts = list(forecasts)
    demands = dict(_generate_demands(forecasts, feeds, today))
    for key, feed in feeds.items():
        if key not in demands and key.measure in LEVEL_MEASURES:
            demands[key] = Demand.create_unknown(
                _get_last_count(feed), find_feed_warnings(feed, None)
            )
    _add_supplement_warnings(demands, {forecast.key: forecast for forecast in forecasts}, feeds)
    return demands


def _generate_demands(
    forecasts: Iterable[Forecast], feeds: Mapping[SeriesKey, FeedState], today: date
) -> Iterator[tuple[SeriesKey, Demand]]:
    # By parent site: each child's daytime peak minus its census.
    peak_offsets: dict[str, list[SamplePaths]] = defaultdict(list)
    for site, group in groupby(generate_sample_paths(forecasts), lambda pair: pair[0].key.site):
        by_measure = {forecast.key.measure: (forecast, paths) for forecast, paths in group}
        for measure in ("icu", "ventilated"):
            if measure in by_measure:
                forecast, paths = by_measure[measure]
                yield forecast.key, _build_demand(forecast, paths, feeds, today)
        child_peak_offsets = peak_offsets.pop(site, [])
        if "census" not in by_measure:
            continue
        forecast, paths = by_measure["census"]
        extra = {
            name: by_measure[name]
            for name in DEMAND_MEASURES
            if name in by_measure and _is_usable_supplement(by_measure[name][0], forecast)
        }
        added = {PEAK_CENSUS: child_peak_offsets if paths.summed else []}
        if PEAK_CENSUS in extra:
            peak_offset = (extra[PEAK_CENSUS][1].get_rows_at(paths.ordinals) - paths.values).clip(0)
            added[PEAK_CENSUS] = [replace(paths, values=peak_offset)]
        if BOARDERS in extra:
            added[BOARDERS] = [extra[BOARDERS][1]]
        peak_offsets[get_parent_path(site)] += added[PEAK_CENSUS]
        yield forecast.key, _build_demand(forecast, paths, feeds, today, added)


def _build_demand(
    forecast: Forecast,
    paths: SamplePaths,
    feeds: Mapping[SeriesKey, FeedState],
    today: date,
    added: Mapping[str, Sequence[SamplePaths]] | None = None,
) -> Demand:
    days = paths.ordinals
    historical = is_historical(forecast.last_data_day, forecast.step, today)
    historical = historical or bool(days[-1] < today.toordinal())
    days = days[days > (forecast.origin.toordinal() if historical else today.toordinal() - 1)]
    latest = DatedCount(forecast.last_value, forecast.last_data_day)
    warnings: tuple[DataQualityWarning, ...] = ()
    feed = feeds.get(forecast.key)
    if feed and paths.summed:
        # An aggregate's own counts detect patients outside its units, so warn if they are late.
        warnings = tuple(
            warning
            for warning in find_feed_warnings(feed, forecast)
            if warning.kind == WarningKind.LATE
        )
    elif feed:
        warnings = tuple(find_feed_warnings(feed, forecast))
        latest = latest if is_last_count_excluded(feed, forecast) else _get_last_count(feed)
    supplements = {
        name: supplement_paths
        for name, supplement_paths in (added or {}).items()
        if supplement_paths
    }
    values = sum(
        (
            supplement.get_rows_at(days)
            for supplement_paths in supplements.values()
            for supplement in supplement_paths
        ),
        paths.get_rows_at(days),
    )
    return Demand(
        days,
        round_patients(values),
        latest,
        forecast.origin,
        historical,
        paths.summed,
        frozenset(supplements),
        warnings,
    )


def _add_supplement_warnings(
    demands: dict[SeriesKey, Demand],
    forecasts: Mapping[SeriesKey, Forecast],
    feeds: Mapping[SeriesKey, FeedState],
) -> None:
    """Add the warnings of each peak or boarders feed to the nearest census at or above its site.

    A feed that has stopped is no longer in the demand, so only its warning prevents an all-clear.
    """
    for key, feed in feeds.items():
        if key.measure not in DEMAND_MEASURES:
            continue
        lineage = (SeriesKey(site, key.cohort, "census") for site in get_lineage(key.site))
        census_key = next((candidate for candidate in lineage if candidate in demands), None)
        if census_key and (demand := demands[census_key]).is_current:
            warnings = find_feed_warnings(feed, forecasts.get(key))
            demands[census_key] = replace(demand, warnings=(*demand.warnings, *warnings))


def _is_usable_supplement(extra: Forecast, census: Forecast) -> bool:
    return extra.step == DAILY and not is_historical(extra.last_data_day, DAILY, census.origin)


def _get_last_count(feed: FeedState) -> DatedCount:
    return DatedCount(float(feed.counts.values[-1]), feed.counts.last_day)
