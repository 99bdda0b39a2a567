"""`forecast` and `backtest` with a horizon in hours."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import typer

from app.cli._file_runs import check_outputs
from app.cli._tables import print_hourly_forecast, print_scores
from app.core.errors import InputError
from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.forecasting.evaluation.scores import (
    BASELINE,
    INTERVAL_PERCENTS,
    compute_wis,
    summarize_scores,
)
from app.forecasting.forecast import LEVELS, MEDIAN
from app.forecasting.hubverse import build_quantile_table
from app.forecasting.intraday.baseline import forecast_flat
from app.forecasting.intraday.forecast import HourlyForecast
from app.forecasting.intraday.model import MAX_GAP_HOURS, SiteInputs, SiteModel, add_totals
from app.forecasting.models.registry import ENSEMBLE
from app.patients.census_clock import CensusClock
from app.patients.counts import iter_hospitals
from app.patients.hourly_counts import count_hours
from app.patients.records import Records
from app.settings import load_settings
from app.sources.files import ColumnMapping, read_files
from app.sources.files.readings import resolve_readings
from app.timeseries.hourly import DAY, HOUR, Readings, floor_to_hour, to_datetime

DEFAULT_BACKTEST_SECONDS, WARM_UP_SECONDS = 28 * DAY, 7 * DAY
MAX_ORIGINS = 10_000

type Inputs = dict[tuple[str, str], SiteInputs]
"""By site and cohort."""


class Result(NamedTuple):
    key: SeriesKey
    model: str
    origin: int
    quantiles: np.ndarray


class HourlyRun:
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
        self._models = [name.lower() for name in models or [ENSEMBLE]]
        if options or set(self._models) - {ENSEMBLE, BASELINE}:
            raise InputError(
                f"By the hour, the models are {ENSEMBLE} and {BASELINE}, with no --set."
            )
        self._settings, self._measure, self._now = (
            load_settings(),
            measure.lower(),
            datetime.now(UTC),
        )
        self._zone = self._settings.timezone
        columns = ColumnMapping.from_options(mapping or []).merge_fields(site=site, cohort=cohort)
        parsed_files = [
            file for _, file in read_files([(path, path.name) for path in files], columns)
        ]
        self._records = Records.concat_parts(file.records for file in parsed_files if file.records)
        clock = CensusClock(self._zone)
        self._hospitals = list(iter_hospitals(self._records, lambda _: clock, self._now))
        self._file_readings: dict[tuple[str, str], dict[str, Readings]] = defaultdict(dict)
        for file in parsed_files:
            for note in file.notes:
                typer.echo(note, err=True)
        if tables := [file.readings for file in parsed_files if len(file.readings)]:
            table = pd.concat(tables, ignore_index=True)
            series = resolve_readings(
                table[~table["is_daily"]], lambda _: self._zone, int(self._now.timestamp())
            )
            for key, readings in series.items():
                self._file_readings[key.site, key.cohort][key.measure] = readings
        self._actual = {
            SeriesKey(*labels, self._measure): inputs.readings[self._measure]
            for labels, inputs in self._get_inputs(int(self._now.timestamp())).items()
            if self._measure in inputs.readings
        }
        if not self._actual:
            raise InputError(
                f"A horizon in hours needs {self._measure} at several times of day, or stays with "
                "times, and the files have neither."
            )

    def run_forecast(
        self, as_of: datetime | None, horizon: int, output: Path | None, plot: Path | None
    ) -> None:
        now = self._to_timestamp(as_of) if as_of else int(self._now.timestamp())
        known_times = [readings.filter_until(now).times for readings in self._actual.values()]
        last_time = max((int(times[-1]) for times in known_times if len(times)), default=now)
        if now - last_time > MAX_GAP_HOURS * HOUR:
            typer.echo("Historical: the counts ended long ago, so this is not today's forecast.")
            now = last_time
        forecasts = [
            (
                key,
                model,
                replace(
                    forecast, quantiles=forecast.quantiles[:horizon], paths=forecast.paths[:horizon]
                ),
            )
            for key, model, forecast in self._forecast_at(now)
            if model in self._models
        ]
        self._write_results(
            [
                Result(key, model, forecast.origin, forecast.quantiles)
                for key, model, forecast in forecasts
            ],
            output,
        )
        for key, model, forecast in forecasts:
            print_hourly_forecast(key, model, forecast, self._zone)
        if plot:
            from app.charts.hourly import build_hourly_chart
            from app.charts.html_export import write_page

            no_readings = Readings(np.empty(0, int), np.empty(0))
            charts = [
                build_hourly_chart(
                    f"{key.site}: {key.measure}, {model}",
                    self._actual.get(key, no_readings).filter_until(now),
                    forecast,
                    self._zone,
                )
                for key, model, forecast in forecasts
            ]
            write_page(plot, "hourly_forecast_file.html", sections=charts)

    def run_backtest(
        self,
        start: datetime | None,
        end: datetime | None,
        interval_hours: int,
        horizon: int,
        output: Path | None,
    ) -> None:
        first_time = min(int(readings.times[0]) for readings in self._actual.values())
        last_time = max(int(readings.times[-1]) for readings in self._actual.values())
        last = self._to_timestamp(end) if end else last_time
        first = min(max(last - DEFAULT_BACKTEST_SECONDS, first_time + WARM_UP_SECONDS), last)
        first = self._to_timestamp(start) if start else floor_to_hour(first, self._zone)
        if first > last:
            raise InputError(f"The first origin, {self._format_time(first)}, is after the last.")
        origins = range(
            first, min(last, last_time + MAX_GAP_HOURS * HOUR) + 1, interval_hours * HOUR
        )
        if len(origins) > MAX_ORIGINS:
            raise InputError(f"That is {len(origins):,} origins, and the limit is {MAX_ORIGINS:,}.")
        results = [
            Result(key, model, forecast.origin, forecast.quantiles[:horizon])
            for origin in origins
            for key, model, forecast in self._forecast_at(origin)
        ]
        self._write_results([result for result in results if result.model in self._models], output)
        cases = pd.concat(
            [self._score_result(result) for result in results if result.key in self._actual]
        )
        print_scores(
            summarize_scores(cases.dropna(subset="observed").reset_index(drop=True)), "hour"
        )

    def _get_inputs(self, now: int) -> Inputs:
        country = self._settings.country
        inputs = {
            (site, ALL_PATIENTS): SiteInputs(
                site, counts.readings, self._zone, country, counts.stays
            )
            for hospital in self._hospitals
            for site, counts in count_hours(hospital, self._records, now).items()
        }
        for labels, readings in self._file_readings.items():
            counted = inputs.get(labels) or SiteInputs(labels[0], {}, self._zone, country)
            inputs[labels] = replace(counted, readings={**counted.readings, **readings})
        return inputs

    def _forecast_at(self, now: int) -> Iterator[tuple[SeriesKey, str, HourlyForecast]]:
        by_cohort: dict[str, dict[str, HourlyForecast]] = defaultdict(dict)
        for (site, cohort), inputs in self._get_inputs(now).items():
            if forecast := SiteModel(inputs, now).forecast_measure(self._measure):
                by_cohort[cohort][site] = forecast
        for cohort, forecasts in by_cohort.items():
            sites = [key.site for key in self._actual if key.cohort == cohort]
            for site, forecast in sorted(add_totals(forecasts, sites).items()):
                key = SeriesKey(site, cohort, self._measure)
                yield key, ENSEMBLE, forecast
                if site in forecasts:
                    yield key, BASELINE, forecast_flat(self._actual[key], forecasts[site])

    def _score_result(self, result: Result) -> pd.DataFrame:
        quantiles, actual = result.quantiles, self._actual[result.key]
        times = result.origin + HOUR * np.arange(1, len(quantiles) + 1)
        observed = actual.get_values_at(times)
        columns = result.key._asdict() | {
            "origin": result.origin,
            "day": times,
            "model": result.model,
        }
        columns |= {"observed": observed, "error": quantiles[:, MEDIAN] - observed}
        for percent in INTERVAL_PERCENTS:
            index = LEVELS.index(round((100 - percent) / 200, 3))
            low, high = quantiles[:, index], quantiles[:, -1 - index]
            columns[f"in{percent}"] = (low <= observed) & (observed <= high)
        return pd.DataFrame(columns | {"wis": compute_wis(quantiles, observed)})

    def _write_results(self, results: Sequence[Result], output: Path | None) -> None:
        if not results:
            raise InputError(f"No origin has a count from the {MAX_GAP_HOURS} hours before it.")
        if not output:
            return
        rows = [
            (
                model,
                self._format_time(origin),
                key.site,
                key.measure if key.cohort == ALL_PATIENTS else f"{key.cohort} {key.measure}",
                lead,
                self._format_time(origin + lead * HOUR),
            )
            for key, model, origin, quantiles in results
            for lead in range(1, len(quantiles) + 1)
        ]
        values = np.concatenate([result.quantiles for result in results])
        build_quantile_table(rows, values.ravel()).to_csv(output, index=False)

    def _to_timestamp(self, local_time: datetime) -> int:
        return int(local_time.replace(tzinfo=self._settings.zone).timestamp())

    def _format_time(self, timestamp: int) -> str:
        return f"{to_datetime(timestamp, self._zone):%Y-%m-%dT%H:%M}"
