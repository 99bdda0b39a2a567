"""Reads the files for `forecast` and `backtest`, runs the batch, and reports it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import Progress

from app.cli._site_errors import print_site_errors, read_attributes
from app.cli._tables import print_failures, print_forecast, print_scores
from app.core.errors import InputError
from app.core.series_key import MAX_HORIZON_DAYS, SeriesKey
from app.forecasting.batch import ForecastBatch
from app.forecasting.engine import ForecastResult, ModelSet
from app.forecasting.evaluation.scores import BASELINE, score_cases, summarize_scores
from app.forecasting.forecast import Forecast
from app.forecasting.hubverse import build_hubverse_table
from app.forecasting.long_range.batch import LongRangeBatch
from app.forecasting.long_range.model import MODEL_NAME as LONG_RANGE
from app.forecasting.long_range.model import Location
from app.forecasting.models.option_parsing import parse_settings
from app.forecasting.models.registry import ENSEMBLE
from app.patients.census_clock import CensusClock
from app.patients.panel_builder import PanelCache
from app.services.forecasting.executor import map_in_processes
from app.settings import load_settings
from app.settings.hemisphere import find_hemisphere
from app.settings.weights import read_weights_directory
from app.sources.files import ColumnMapping, read_inputs
from app.timeseries.aggregation import add_aggregates
from app.timeseries.archive import Archive
from app.timeseries.series import Series

DEFAULT_BACKTEST_PERIOD, WARM_UP_PERIOD = timedelta(weeks=26), timedelta(days=13)


def check_outputs(files: Sequence[Path], outputs: Sequence[Path | None]) -> None:
    for path in filter(None, outputs):
        if not path.parent.is_dir():
            raise InputError(f"There is no folder {path.parent} to write {path.name} in.")
        if path.exists() and any(path.samefile(file) for file in files):
            raise InputError(f"{path} is one of the input files. Write somewhere else.")


class FileRun:
    def __init__(
        self,
        files: Sequence[Path],
        measure: str,
        models: Sequence[str] | None,
        options: Sequence[str] | None,
        site: str | None,
        cohort: str | None,
        mapping: Sequence[str] | None,
        outputs: Sequence[Path | None],
    ) -> None:
        check_outputs(files, outputs)
        self._settings = load_settings()
        self._models = [name.lower() for name in models or [ENSEMBLE]]
        model_set = ModelSet.from_names(
            [*(name for name in self._models if name != LONG_RANGE), BASELINE],
            parse_settings(options or []),
            read_weights_directory(),
        )
        clock, now = CensusClock(self._settings.timezone), datetime.now(UTC)
        columns = ColumnMapping.from_options(mapping or [])
        today = self._settings.get_today()
        self._inputs = read_inputs(files, site, cohort, columns, lambda _: clock, now, today)
        for note in self._inputs.notes:
            typer.echo(note)
        rows, records = self._inputs.rows, self._inputs.records
        get_patients = PanelCache(records, lambda _: clock, now).get_patients if records else None
        self._archive = Archive.from_rows(rows)
        self._measure = measure.lower()
        self._batch = ForecastBatch(
            self._archive,
            self._measure,
            model_set,
            self._settings.country,
            get_patients,
            map_in_processes,
        )

    def run_forecast(
        self, as_of: date | None, horizon: int, output: Path | None, plot: Path | None
    ) -> None:
        today = as_of or self._settings.get_today()
        with self._show_progress("Forecasting") as on_progress:
            result = self._select_batch(horizon).run_forecast(today, horizon, on_progress)
        forecasts = self._export_forecasts(result, output, f"No count was known by {today}.")
        for forecast in forecasts:
            print_forecast(forecast, today)
        if plot:
            from app.charts.html_export import write_forecasts

            write_forecasts(plot, forecasts, self._get_observations(today))

    def run_backtest(
        self,
        start: date | None,
        end: date | None,
        interval_days: int,
        horizon: int,
        output: Path | None,
        attributes: Path | None,
    ) -> None:
        site_attributes = read_attributes(attributes) if attributes else None
        actual = self._get_observations(date.max)
        first_day = min(series.start for series in actual.values())
        last_day = max(series.last_day for series in actual.values())
        end = end or last_day
        start = start or min(max(end - DEFAULT_BACKTEST_PERIOD, first_day + WARM_UP_PERIOD), end)
        if start > end:
            raise InputError(f"The first origin, {start}, is after the last, {end}.")
        days = range(
            start.toordinal(), min(end.toordinal(), last_day.toordinal() + 28) + 1, interval_days
        )
        origins = [date.fromordinal(day) for day in days if day >= first_day.toordinal()]
        with self._show_progress("Backtesting") as on_progress:
            result = self._select_batch(horizon).run_backtest(origins, horizon, on_progress)
        self._export_forecasts(
            result, output, f"No origin has recent counts; they run {first_day} to {last_day}."
        )
        scored_forecasts = [
            forecast
            for forecast in result.forecasts
            if forecast.model in (*self._models, BASELINE) and forecast.key in actual
        ]
        cases = score_cases(scored_forecasts, actual)
        print_scores(summarize_scores(cases))
        if site_attributes is not None:
            print_site_errors(cases, site_attributes)

    def _select_batch(self, horizon: int) -> ForecastBatch | LongRangeBatch:
        if horizon <= MAX_HORIZON_DAYS and LONG_RANGE not in self._models:
            return self._batch
        country = self._settings.country
        location = Location(country, find_hemisphere(country, self._settings.timezone))
        return LongRangeBatch(self._archive, self._measure, self._models, self._batch, location)

    def _export_forecasts(
        self, result: ForecastResult, output: Path | None, empty_message: str
    ) -> list[Forecast]:
        """Print failures. Return the requested models' forecasts, also written to `output`."""
        forecasts = [forecast for forecast in result.forecasts if forecast.model in self._models]
        print_failures(result.failures)
        if not forecasts:
            raise InputError("No model gave a forecast." if result.failures else empty_message)
        if output:
            build_hubverse_table(forecasts).to_csv(output, index=False)
        return forecasts

    def _get_observations(self, known_by: date) -> dict[SeriesKey, Series]:
        return {
            key: series
            for key, history in add_aggregates(self._archive).histories.items()
            if key.measure == self._measure
            and (series := history.filter_until(known_by).to_latest_series())
        }

    @contextmanager
    def _show_progress(self, description: str) -> Iterator[Callable[[], None]]:
        console = Console(stderr=True)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task(description, total=len(self._batch.keys))
            yield lambda: bar.advance(task)
