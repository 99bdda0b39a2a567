"""Forecasts and backtests for every series of one measure in an archive."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial

from app.core.errors import InputError
from app.core.series_key import SeriesKey
from app.forecasting.engine import ForecastResult, ModelSet, backtest_series, forecast_series
from app.forecasting.forecast import Forecast
from app.forecasting.hierarchy.reconciliation import iter_bounding_keys, reconcile_forecasts
from app.timeseries.archive import Archive
from app.timeseries.snapshot import ForecastInputs, PatientRecords

# Starting worker processes costs about as much as this many ensemble forecasts.
PARALLEL_THRESHOLD = 12

type MapFunction = Callable[
    [Callable[[ForecastInputs], ForecastResult], Iterable[ForecastInputs]], Iterator[ForecastResult]
]


class ForecastBatch:
    """`advance` is called once per key. Large batches use `parallel_map`, which must keep order."""

    def __init__(
        self,
        archive: Archive,
        measure: str,
        model_set: ModelSet,
        country: str | None = None,
        get_patients: Callable[[SeriesKey], PatientRecords | None] | None = None,
        parallel_map: MapFunction = map,
    ) -> None:
        self._parallel_map = parallel_map
        self._archive, self._measure, self._model_set = archive, measure, model_set
        self._country, self._get_patients = country, get_patients or (lambda key: None)
        requested_keys = {key for key in archive.histories if key.measure == measure}
        if not requested_keys:
            available_measures = (
                ", ".join(sorted({key.measure for key in archive.histories})) or "none"
            )
            raise InputError(
                f"There is no measure {measure!r} in the input. It has: {available_measures}."
            )
        for key in sorted(requested_keys):
            if (archive.histories[key].values < 0).mean() > 0.05:
                raise InputError(
                    f"{measure} at {key.site} goes below zero, so it can only be a signal."
                )
        # Also forecast the series that bound these, so that results equal the nightly run's.
        bounding_keys = (
            {other_key for key in requested_keys for _, other_key in iter_bounding_keys(key)}
            if model_set.ensemble
            else set()
        )
        self.keys = sorted(requested_keys | (bounding_keys & archive.histories.keys()))

    def run_forecast(
        self, today: date, horizon: int, on_progress: Callable[[], None]
    ) -> ForecastResult:
        forecast_function = partial(
            forecast_series, today=today, model_set=self._model_set, horizon=horizon
        )
        result = self._collect_results(forecast_function, 1, on_progress)
        return self._filter_by_measure(
            reconcile_forecasts(result.forecasts, self._archive, today), result
        )

    def run_backtest(
        self, origins: Sequence[date], horizon: int, on_progress: Callable[[], None]
    ) -> ForecastResult:
        forecast_function = partial(
            backtest_series, origins=origins, model_set=self._model_set, horizon=horizon
        )
        result = self._collect_results(forecast_function, len(origins), on_progress)
        by_origin = defaultdict(list)
        for forecast in result.forecasts:
            by_origin[forecast.origin].append(forecast)
        reconciled = [
            forecast
            for origin in sorted(by_origin)
            for forecast in reconcile_forecasts(by_origin[origin], self._archive, origin)
        ]
        return self._filter_by_measure(reconciled, result)

    def _collect_results(
        self,
        forecast_function: Callable[[ForecastInputs], ForecastResult],
        origin_count: int,
        on_progress: Callable[[], None],
    ) -> ForecastResult:
        merged_result = ForecastResult()
        for result in self._map_series(forecast_function, origin_count):
            merged_result.forecasts.extend(result.forecasts)
            merged_result.failures.extend(result.failures)
            on_progress()
        return merged_result

    def _map_series(
        self, forecast_function: Callable[[ForecastInputs], ForecastResult], origin_count: int
    ) -> Iterator[ForecastResult]:
        inputs = (
            replace(
                self._archive.build_inputs(key, self._country), patients=self._get_patients(key)
            )
            for key in self.keys
        )
        is_large = len(self.keys) > 1 and len(self.keys) * origin_count > PARALLEL_THRESHOLD
        if is_large and self._model_set.ensemble:
            return self._parallel_map(forecast_function, inputs)
        return map(forecast_function, inputs)

    def _filter_by_measure(
        self, forecasts: list[Forecast], result: ForecastResult
    ) -> ForecastResult:
        return ForecastResult(
            [forecast for forecast in forecasts if forecast.key.measure == self._measure],
            [failure for failure in result.failures if failure.key.measure == self._measure],
        )
