"""Forecasts and scores as terminal tables."""

from collections import Counter
from collections.abc import Iterable
from datetime import date

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Column, Table

from app.core.series_key import SeriesKey
from app.forecasting.evaluation.scores import INTERVAL_PERCENTS
from app.forecasting.forecast import LEVELS, MEDIAN, Failure, Forecast
from app.forecasting.intraday.forecast import HourlyForecast
from app.timeseries.hourly import to_datetime


def _make_console(stderr: bool = False) -> Console:
    # Site names are the user's text, never Rich markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def _make_table(first_header: str, *numeric_headers: str) -> Table:
    columns = (Column(header, justify="right") for header in numeric_headers)
    return Table(first_header, *columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)


def print_forecast(forecast: Forecast, today: date) -> None:
    console = _make_console()
    site, cohort, measure = forecast.key
    console.print(f"{site}: {measure}, {cohort} patients, {forecast.model}", style="bold")
    console.print(
        f"From {forecast.origin}; last count {forecast.last_value:g} on {forecast.last_data_day}."
    )
    if forecast.origin < today:
        console.print("Historical: the counts ended long ago, so this is not today's forecast.")
    for note in forecast.notes:
        console.print(note)
    table = _make_table("Day", "Median", *(f"{percent}% range" for percent in INTERVAL_PERCENTS))
    digits = 0 if forecast.quantiles.max() >= 10 else 2
    bands = [forecast.get_interval(percent) for percent in INTERVAL_PERCENTS]
    for row, day in list(enumerate(forecast.days))[forecast.ahead]:
        ranges = (f"{low[row]:.{digits}f} to {high[row]:.{digits}f}" for low, high in bands)
        table.add_row(f"{day:%a} {day}", f"{forecast.median[row]:.{digits}f}", *ranges)
    console.print(table)


def print_hourly_forecast(key: SeriesKey, model: str, forecast: HourlyForecast, zone: str) -> None:
    console = _make_console()
    console.print(f"{key.site}: {key.measure}, {key.cohort} patients, {model}", style="bold")
    last_time = to_datetime(forecast.last_time, zone)
    console.print(f"Last count {forecast.last_value:g} at {last_time:%Y-%m-%d %H:%M}.")
    table = _make_table("Hour", "Median", *(f"{percent}% range" for percent in INTERVAL_PERCENTS))
    indices = [LEVELS.index(round((100 - percent) / 200, 3)) for percent in INTERVAL_PERCENTS]
    for time, row in zip(forecast.times, forecast.quantiles, strict=True):
        ranges = (f"{row[index]:.0f} to {row[-1 - index]:.0f}" for index in indices)
        table.add_row(f"{to_datetime(time, zone):%a %Y-%m-%d %H:%M}", f"{row[MEDIAN]:.0f}", *ranges)
    console.print(table)


def print_scores(scores: pd.DataFrame, step: str = "day") -> None:
    console = _make_console()
    if scores.empty:
        console.print(
            f"None of the forecast {step}s has been observed yet, so there are no scores."
        )
        return
    metrics = ["wis", "mae", "rmse", "mape"]
    table = _make_table(
        "Model",
        f"{step.title()}s",
        *map(str.upper, metrics),
        *(f"{percent}% held" for percent in INTERVAL_PERCENTS),
    )
    for model, row in scores.iterrows():
        cells = [_format_error(row[name], row[f"flat_{name}"]) for name in metrics]
        coverages = (f"{row[f'in{percent}']:.0%}" for percent in INTERVAL_PERCENTS)
        table.add_row(str(model), f"{row['n']:.0f}", *cells, *coverages)
    console.print(table)
    console.print(f"In brackets: the error relative to flat on the same {step}s. Lower is better.")


def _format_error(error: float, baseline_error: float) -> str:
    if pd.isna(error):
        return "-"
    return f"{error:,.2f}" + (f"\n({error / baseline_error:.2f})" if baseline_error > 0 else "")


def print_failures(failures: Iterable[Failure]) -> None:
    counts = Counter((failure.model, failure.reason) for failure in failures)
    for (model, reason), count in counts.most_common(10):
        count_suffix = f" ({count} times)" if count > 1 else ""
        _make_console(stderr=True).print(f"{model} could not fit{count_suffix}: {reason}")
