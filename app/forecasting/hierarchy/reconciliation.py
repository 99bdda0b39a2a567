"""Makes a run's ensemble forecasts agree with one another before they are issued.

Units add up to their hospital and system path by path, cohorts stay within all patients, and
ventilated within ICU within census, each wherever the site's own history does.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import numpy as np

from app.core.series_key import (
    ALL_PATIENTS,
    FORECAST_MEASURES,
    LEVEL_MEASURES,
    PEAK_CENSUS,
    SeriesKey,
    get_parent_path,
)
from app.forecasting.forecast import LEVELS, Forecast
from app.forecasting.hierarchy.error_correlation import HISTORY_STEPS, SEED, encode_recent_changes
from app.forecasting.hierarchy.path_metadata import PathMetadata
from app.forecasting.hierarchy.sample_paths import generate_sample_paths, get_unreconciled_quantiles
from app.forecasting.models.registry import ENSEMBLE
from app.timeseries.aggregation import group_parts_by_total
from app.timeseries.archive import Archive
from app.timeseries.frequency import is_historical
from app.timeseries.series import Floats, Ordinals, Series, interpolate_gaps
from app.timeseries.site_lifecycle import EMPTY_LIFECYCLE, SiteLifecycle

CHECKED_STEPS = 56
# A relation holds if at most this fraction of recent days violate it, which tolerates typos.
MAX_VIOLATION_FRACTION = 0.05
# Parts replace their total's forecast when their sum is within this fraction of its counts.
MAX_REMAINDER_FRACTION = 0.05
# Counts taken a few minutes apart differ by this many patients, however small the hospital.
TIMING_TOLERANCE = 2
# A total is not issued when feeds that have stopped make up more of it than this.
MAX_STOPPED_FRACTION = 0.2
MAX_NAMED_SITES = 5


def reconcile_forecasts(
    forecasts: Iterable[Forecast],
    archive: Archive,
    today: date,
    lifecycle: SiteLifecycle = EMPTY_LIFECYCLE,
) -> list[Forecast]:
    """Return the forecasts to issue, adding missing totals. Member forecasts pass through.

    `forecasts` must have one ensemble forecast per series, for whole site trees. Some may be from
    an earlier run: reconciliation is idempotent. Only counts known by `today` are read.
    """
    forecasts = list(forecasts)
    ensemble_forecasts = {
        forecast.key: forecast for forecast in forecasts if forecast.model == ENSEMBLE
    }
    hierarchy = _SiteHierarchy(archive, today, lifecycle)
    for forecast in ensemble_forecasts.values():
        hierarchy.add_forecast(forecast)
    for total, parts in group_parts_by_total(archive.histories).items():
        hierarchy.add_total(total, parts)
    reconciled = {
        key: hierarchy.attach_bounds(forecast) for key, forecast in hierarchy.forecasts.items()
    }
    for forecast, paths in generate_sample_paths(
        _select_dependent_forecasts(filter_active_forecasts(reconciled.values(), lifecycle))
    ):
        if _is_derived(forecast):
            reconciled[forecast.key] = replace(forecast, quantiles=paths.compute_quantiles())
    return [
        *(forecast for forecast in forecasts if forecast.model != ENSEMBLE),
        *reconciled.values(),
    ]


def filter_active_forecasts(
    forecasts: Iterable[Forecast], lifecycle: SiteLifecycle
) -> list[Forecast]:
    """Without closed units. One stays until its total has a count from after the closure.

    Its patients have moved to units whose forecasts do not show them before then.
    """
    by_key = {forecast.key: forecast for forecast in forecasts}
    return [
        forecast
        for key, forecast in by_key.items()
        if not lifecycle.is_closed(
            key.site,
            by_key.get(key._replace(site=get_parent_path(key.site)), forecast).last_data_day,
        )
    ]


class _SiteHierarchy:
    """Each series' forecast, with the counts that it was made from."""

    def __init__(self, archive: Archive, today: date, lifecycle: SiteLifecycle) -> None:
        self.archive, self.today, self.lifecycle = archive, today, lifecycle
        self.forecasts: dict[SeriesKey, Forecast] = {}
        self.counts: dict[SeriesKey, Series] = {}
        self.incomplete: set[SeriesKey] = set()

    def add_forecast(self, forecast: Forecast) -> None:
        counts = self._get_known_series(forecast.key, forecast.last_data_day)
        if counts and not (forecast.path_metadata and forecast.path_metadata.part_count):
            self.counts[forecast.key] = counts
            self.forecasts[forecast.key] = replace(
                forecast,
                quantiles=np.asarray(get_unreconciled_quantiles(forecast), float),
                path_metadata=PathMetadata(SEED, encode_recent_changes(counts)),
            )

    def add_total(self, key: SeriesKey, part_keys: Sequence[SeriesKey]) -> None:
        parts = [self.forecasts[part] for part in part_keys if part in self.forecasts]
        is_unrequested = not parts and self.incomplete.isdisjoint(part_keys)
        if is_unrequested or self.lifecycle.is_closed(key.site, self.today):
            return
        reported = self._get_known_series(key, self.today)
        has_missing_part = any(
            part not in self.forecasts and self._is_expected(part) for part in part_keys
        )
        summed = None if has_missing_part else self._sum_parts(key, parts)
        remainder = self._estimate_remainder(reported, summed[1]) if reported and summed else 0.0
        if summed and remainder is not None:
            self._add_sum(*summed, remainder)
        elif key not in self.forecasts:
            self.incomplete.add(key)
        elif summed and reported and _is_within(summed[1], reported):
            forecast = self.forecasts[key]
            self.forecasts[key] = _replace_metadata(forecast, has_parts_floor=True)

    def attach_bounds(self, forecast: Forecast) -> Forecast:
        key, counts = forecast.key, self.counts[forecast.key]
        bounds = []
        for relation, other_key in iter_bounding_keys(key):
            other = self.counts.get(other_key)
            if other is None or other.step != counts.step:
                continue
            below, above = _is_within(counts, other), _is_within(other, counts)
            if (
                below
                and above
                and not _get_metadata(forecast).part_count
                and _is_identical(counts, other)
            ):
                bounds.append(("equals", *other_key[1:]))
            elif below if relation == "within" else above:
                bounds.append((relation, *other_key[1:]))
        metadata = _get_metadata(forecast)
        if not metadata.part_count and (bounds or metadata.has_parts_floor):
            forecast = _replace_metadata(
                forecast, unreconciled=forecast.quantiles.astype("<f4").tobytes()
            )
        # An equality goes first, so that it cannot undo another bound.
        return _replace_metadata(forecast, bounds=tuple(sorted(bounds))) if bounds else forecast

    def _get_known_series(self, key: SeriesKey, through: date) -> Series | None:
        history = self.archive.histories.get(key)
        series = history and history.filter_until(through, self.today).to_latest_series()
        return series.tail(HISTORY_STEPS + 1) if series else None

    def _is_expected(self, key: SeriesKey) -> bool:
        if self.lifecycle.is_closed(key.site, self.today):
            return False
        return key in self.incomplete or self._get_known_series(key, self.today) is not None

    def _sum_parts(
        self, key: SeriesKey, parts: Sequence[Forecast]
    ) -> tuple[list[Forecast], Series] | None:
        """The parts that count, and their sum through the last day that all current ones have."""
        open_parts = [
            part for part in parts if not self.lifecycle.is_closed(part.key.site, part.origin)
        ]
        if not open_parts or len({part.step for part in open_parts}) > 1:
            return None
        origin, step = max(part.origin for part in open_parts), open_parts[0].step
        open_parts = [
            part for part in open_parts if not self.lifecycle.is_closed(part.key.site, origin)
        ]
        current = [
            part for part in open_parts if not is_historical(part.last_data_day, step, origin)
        ]
        if not current:
            return None
        last_day = min(part.last_data_day for part in current)
        total_value = sum(part.last_value for part in open_parts)
        stopped = total_value - sum(part.last_value for part in current)
        if stopped > MAX_STOPPED_FRACTION * total_value + 1e-6:
            return None
        days = last_day.toordinal() - step * np.arange(HISTORY_STEPS + 1)[::-1]
        days = days[days >= min(self.counts[part.key].start for part in parts).toordinal()]
        values = np.sum([self._interpolate_counts(part, days) for part in parts], axis=0)
        included = [part for part in parts if not self.lifecycle.is_closed(part.key.site, last_day)]
        return included, Series(key, date.fromordinal(int(days[0])), step, values)

    def _interpolate_counts(self, part: Forecast, days: Ordinals) -> Floats:
        """The part's counts with gaps bridged, and nothing before it opened or once it closed."""
        counts = self.counts[part.key]
        values = np.interp(days, counts.ordinals, interpolate_gaps(counts.values), left=0)
        return np.where(self.lifecycle.get_closed_mask(part.key.site, days), 0, values)

    def _estimate_remainder(self, reported: Series, summed: Series) -> float | None:
        """Return the typical `reported` minus `summed`, or None if it exceeds the tolerance."""
        days = summed.ordinals[summed.ordinals <= reported.last_day.toordinal()][-14:]
        remainder = reported.get_values_at(days) - summed.get_values_at(days)
        remainder = remainder[np.isfinite(remainder)]
        if reported.step != summed.step or not len(remainder):
            return None
        tolerance = MAX_REMAINDER_FRACTION * np.mean(summed.get_values_at(days))
        median_remainder = float(np.median(remainder))
        # A surge ward that no unit reports shows first in the newest count.
        overflows = remainder[-1] - median_remainder > max(tolerance, TIMING_TOLERANCE)
        return (
            median_remainder
            if np.median(np.abs(remainder)) <= tolerance and not overflows
            else None
        )

    def _add_sum(self, parts: list[Forecast], counts: Series, remainder: float) -> None:
        origin = max(part.origin for part in parts)
        end = max(part.days[-1] for part in parts)
        steps = max((end - counts.last_day).days // counts.step, 1)
        days = counts.last_day.toordinal() + counts.step * np.arange(steps + 1)
        # Paths begin at a part's last count; on earlier days, what it really counted stands in.
        remainders = np.full(len(days), remainder)
        for part in parts:
            earlier = days < part.last_data_day.toordinal()
            if earlier.any():
                remainders[earlier] += (
                    self._interpolate_counts(part, days[earlier]) - part.last_value
                )
        last_value = float(max(counts.values[-1] + remainder, 0))
        self.counts[counts.key] = replace(counts, values=(counts.values + remainder).clip(0))
        self.forecasts[counts.key] = Forecast(
            counts.key,
            ENSEMBLE,
            origin,
            counts.last_day,
            last_value,
            counts.step,
            np.zeros((steps, len(LEVELS))),
            notes=tuple(_generate_notes(parts, origin)),
            path_metadata=PathMetadata(
                SEED,
                encode_recent_changes(counts),
                part_count=len(parts),
                remainder=tuple(remainders.round(3).tolist()) if remainders.any() else (),
            ),
        )


def _generate_notes(parts: Sequence[Forecast], origin: date) -> Iterator[str]:
    yield "This is the sum of the forecasts for the sites under it."
    newest = max(part.last_data_day for part in parts)
    late = [part for part in parts if part.last_data_day <= newest - timedelta(part.step)]
    for part in late[:MAX_NAMED_SITES]:
        day = part.last_data_day
        stopped = is_historical(day, part.step, origin)
        yield (
            f"{part.key.site} has no usable count after {day.day} {day:%b %Y}, so the total uses "
            + (
                "its last forecast. Mark it closed if it has closed."
                if stopped
                else "its forecast."
            )
        )
    if len(late) > MAX_NAMED_SITES:
        yield f"The same holds for {len(late) - MAX_NAMED_SITES} more."


def iter_bounding_keys(key: SeriesKey) -> Iterator[tuple[str, SeriesKey]]:
    """The series of the same site that may bound this one."""
    if key.measure == PEAK_CENSUS:
        yield "above", key._replace(measure="census")
    if key.measure in LEVEL_MEASURES:
        for outer in LEVEL_MEASURES[: LEVEL_MEASURES.index(key.measure)]:
            yield "within", key._replace(measure=outer)
    if key.cohort != ALL_PATIENTS and key.measure in FORECAST_MEASURES:
        yield "within", key._replace(cohort=ALL_PATIENTS)


def _compute_excess(inner: Series, outer: Series) -> Floats:
    excess = inner.values[-CHECKED_STEPS:] - outer.get_values_at(inner.ordinals[-CHECKED_STEPS:])
    return excess[np.isfinite(excess)]


def _is_within(inner: Series, outer: Series) -> bool:
    excess = _compute_excess(inner, outer)
    return bool(
        len(excess) and excess[-1] <= 1e-6 and np.mean(excess > 1e-6) <= MAX_VIOLATION_FRACTION
    )


def _is_identical(series: Series, other: Series) -> bool:
    """Such as an ICU's census and its ICU count. Two runs of zeros prove nothing."""
    same_days = series.last_day == other.last_day
    return (
        same_days
        and not _compute_excess(series, other).any()
        and bool(np.nanmin(series.values[-14:]) > 0)
    )


def _get_metadata(forecast: Forecast) -> PathMetadata:
    assert forecast.path_metadata
    return forecast.path_metadata


def _replace_metadata(forecast: Forecast, **changes: Any) -> Forecast:
    return replace(forecast, path_metadata=replace(_get_metadata(forecast), **changes))


def _is_derived(forecast: Forecast) -> bool:
    return bool(_get_metadata(forecast).part_count or _get_metadata(forecast).unreconciled)


def _select_dependent_forecasts(forecasts: Sequence[Forecast]) -> list[Forecast]:
    """Return the derived forecasts and the forecasts that they depend on."""
    derived = {forecast.key for forecast in forecasts if _is_derived(forecast)}
    bounding = {
        SeriesKey(forecast.key.site, *name)
        for forecast in forecasts
        for _, *name in _get_metadata(forecast).bounds
    }
    return [
        forecast
        for forecast in forecasts
        if forecast.key in derived
        or forecast.key in bounding
        or forecast.key._replace(site=get_parent_path(forecast.key.site)) in derived
    ]
