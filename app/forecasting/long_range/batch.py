"""Long-range forecasts of an archive's series, for `forecast` and `backtest`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date

import numpy as np

from app.core.errors import InputError, ModelFitError
from app.core.series_key import MAX_HORIZON_DAYS, SeriesKey, get_parent_path
from app.forecasting.batch import ForecastBatch
from app.forecasting.engine import ForecastResult, ModelSet
from app.forecasting.evaluation.scores import BASELINE
from app.forecasting.forecast import Failure, Forecast
from app.forecasting.long_range.model import MODEL_NAME, Location, fit_long_range, fit_sibling
from app.forecasting.long_range.paths import continue_outlook
from app.forecasting.long_range.seasonal_shape import SeasonalShape
from app.forecasting.models.registry import ENSEMBLE
from app.timeseries.aggregation import add_aggregates
from app.timeseries.archive import Archive
from app.timeseries.series import Series


class LongRangeBatch:
    """Continues the ensemble of `outlook_batch` past `MAX_HORIZON_DAYS`."""

    def __init__(
        self,
        archive: Archive,
        measure: str,
        model_names: Sequence[str],
        outlook_batch: ForecastBatch,
        location: Location,
    ) -> None:
        self._histories = add_aggregates(archive).histories
        self._model_names, self._outlook_batch, self._location = (
            model_names,
            outlook_batch,
            location,
        )
        baseline = ModelSet.from_names([BASELINE])
        self._baseline_batch = ForecastBatch(archive, measure, baseline, location.country)

    def run_forecast(
        self, today: date, horizon: int, on_progress: Callable[[], None]
    ) -> ForecastResult:
        return self._run_extended(
            lambda batch, days, notify: batch.run_forecast(today, days, notify),
            horizon,
            on_progress,
            today,
        )

    def run_backtest(
        self, origins: Sequence[date], horizon: int, on_progress: Callable[[], None]
    ) -> ForecastResult:
        return self._run_extended(
            lambda batch, days, notify: batch.run_backtest(origins, days, notify),
            horizon,
            on_progress,
            None,
        )

    def _run_extended(
        self,
        run_batch: Callable[[ForecastBatch, int, Callable[[], None]], ForecastResult],
        horizon: int,
        on_progress: Callable[[], None],
        known_by: date | None,
    ) -> ForecastResult:
        """`known_by` admits revisions that arrived after the origin."""
        short_range_names = set(self._model_names) - {ENSEMBLE, BASELINE, MODEL_NAME}
        if short_range_names and horizon > MAX_HORIZON_DAYS:
            raise InputError(
                f"{min(short_range_names)} reaches {MAX_HORIZON_DAYS} days. For a horizon of "
                f"{horizon}, choose {ENSEMBLE}, {MODEL_NAME} or {BASELINE}."
            )
        outlook = run_batch(self._outlook_batch, min(horizon, MAX_HORIZON_DAYS), on_progress)
        result = ForecastResult(
            [forecast for forecast in outlook.forecasts if forecast.model in short_range_names]
            + run_batch(self._baseline_batch, horizon, lambda: None).forecasts,
            list(outlook.failures),
        )
        ensembles = {
            (forecast.key, forecast.origin): forecast
            for forecast in outlook.forecasts
            if forecast.model == ENSEMBLE
        }
        sibling_groups = defaultdict(set)
        for forecast in outlook.forecasts:
            key = forecast.key
            sibling_groups[forecast.origin, get_parent_path(key.site), key.cohort].add(key)
        for (origin, *_), keys in sibling_groups.items():
            histories = (
                self._histories[key].filter_until(origin, known_by) for key in sorted(keys)
            )
            group = [series for history in histories if (series := history.to_latest_series())]
            for long_range in forecast_siblings(group, origin, horizon, self._location):
                if isinstance(long_range, Failure):
                    result.failures.append(long_range)
                    continue
                result.forecasts.append(long_range)
                if ensemble := ensembles.get((long_range.key, origin)):
                    result.forecasts.append(_join_forecasts(ensemble, long_range))
        return result


def forecast_siblings(
    group: Sequence[Series], origin: date, horizon: int, location: Location
) -> Iterator[Forecast | Failure]:
    """Forecast each series in `group`, which must hold only what was known at `origin`."""
    shapes: dict[SeriesKey, SeasonalShape] = {}
    for series in group if len(group) > 1 else ():
        with suppress(ModelFitError):
            shapes[series.key] = fit_sibling(series, location).shape
    for series in group:
        siblings = [shape for key, shape in shapes.items() if key != series.key]
        step_count = (origin - series.last_day).days + horizon
        try:
            fit = fit_long_range(series, step_count, location, siblings=siblings)
        except ModelFitError as error:
            yield Failure(series.key, MODEL_NAME, origin, str(error))
            continue
        yield Forecast(
            series.key,
            MODEL_NAME,
            origin,
            series.last_day,
            float(series.values[-1]),
            series.step,
            fit.quantiles,
            notes=fit.notes,
        )


def _join_forecasts(outlook: Forecast, long_range: Forecast) -> Forecast:
    outlook_days, days = (
        forecast.last_data_day.toordinal() + 1 + np.arange(len(forecast.quantiles))
        for forecast in (outlook, long_range)
    )
    quantiles = continue_outlook(days, long_range.quantiles, outlook_days, outlook.quantiles)
    # The outlook may have held back the last counts, and then starts earlier.
    quantiles = np.vstack([outlook.quantiles[outlook_days < days[0]], quantiles])
    notes = outlook.notes + long_range.notes
    return replace(outlook, quantiles=quantiles, notes=notes, parts={}, path_metadata=None)
