"""Fan charts: recent counts followed by a forecast's prediction intervals."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta

import numpy as np

from app.charts import traces as marks
from app.charts.chart import Chart, Spec, Table
from app.core import formatting
from app.core.series_key import ALL_PATIENTS, FORECAST_MEASURES, SeriesKey
from app.forecasting.forecast import Forecast
from app.timeseries.series import DAILY, Series

HISTORY_STEPS = 42
_OPACITY = {95: 0.13, 80: 0.2, 50: 0.24}
ALL_BANDS, DEFAULT_BANDS = (95, 80, 50), (80,)
_MAX_MARKERS = 130

type Levels = Mapping[date, float]
"""A line such as staffed beds, by day."""


def format_series_title(key: SeriesKey) -> str:
    cohort = "" if key.cohort == ALL_PATIENTS else f" ({formatting.format_cohort(key.cohort)})"
    return f"{key.site}: {formatting.format_measure(key.measure)}{cohort}"


def get_decimal_digits(measure: str, typical_value: float) -> int:
    """Patients are whole, but a signal that is forecast may be a small rate."""
    return 0 if measure in FORECAST_MEASURES or abs(typical_value) >= 100 else 2


def get_counts_by_day(series: Series, first_day: date, last_day: date) -> dict[date, float]:
    """The series between these days, with NaN for each gap."""
    ordinals = series.ordinals
    in_range = (first_day.toordinal() <= ordinals) & (ordinals <= last_day.toordinal())
    days = map(date.fromordinal, ordinals[in_range].tolist())
    return dict(zip(days, series.values[in_range].tolist(), strict=True))


def get_medians_by_day(forecast: Forecast) -> dict[date, float]:
    return dict(zip(forecast.days, forecast.median.tolist(), strict=True))


def build_counts_trace(counts_by_day: Levels, name: str = "Counted", hollow: bool = False) -> Spec:
    values = np.array(list(counts_by_day.values()))
    gaps = np.isnan(np.r_[np.nan, values, np.nan])
    # Long histories have no markers, except isolated values, which a line cannot show.
    sizes = 5 if len(values) <= _MAX_MARKERS else 4 * (gaps[:-2] & gaps[2:])
    marker = {"size": sizes, "color": "#fff" if hollow else marks.INK, "opacity": 1}
    return marks.build_line(
        name,
        list(counts_by_day),
        values,
        mode="lines+markers",
        line={"color": marks.INK, "width": 1.5},
        marker={**marker, "line": {"color": marks.INK, "width": 1.5 if hollow else 0}},
        hovertemplate="%{y:,.6~r}",
    )


def build_fan_traces(
    forecast: Forecast, name: str = "Forecast", style: int = 0, bands: Sequence[int] = ALL_BANDS
) -> list[Spec]:
    """Return the intervals, widest first, and the median. All start from the last count."""
    colour, dash = marks.STYLES[style % len(marks.STYLES)]
    days, start = [forecast.last_data_day, *forecast.days], forecast.last_value
    digits = get_decimal_digits(forecast.key.measure, start)
    traces = []
    for percent in bands:
        low, high = (np.r_[start, edge] for edge in forecast.get_interval(percent))
        label = f"{percent}% range" if style == 0 else f"{name}, {percent}% range"
        traces += marks.build_band(label, days, low, high, _OPACITY[percent], colour, digits)
    line_style = {"color": colour, "dash": dash, "width": 3 if bands else 2}
    median = np.r_[start, forecast.median]
    hover_options = marks.build_tooltips(
        [formatting.format_number(value, digits) for value in median]
    )
    return [*traces, marks.build_line(name, days, median, line=line_style, **hover_options)]


def build_level_trace(name: str, levels: Levels, main: bool = True) -> Spec:
    """Staffed beds, or with `main` false a lesser threshold. It steps between days."""
    line_style = {"color": marks.DANGER, "dash": "dash", "width": 2}
    if not main:
        line_style = {"color": marks.WATCH, "dash": "dot", "width": 1.5}
    trace = marks.build_line(
        name, list(levels), list(levels.values()), line={**line_style, "shape": "hvh"}
    )
    return {**trace, "hovertemplate": "%{y:,.0f}"}


def build_level_traces(levels: Mapping[str, Levels]) -> list[Spec]:
    """The first of `levels` is drawn as the main threshold."""
    return [build_level_trace(name, levels[name], not rank) for rank, name in enumerate(levels)]


def build_fan_table(
    forecast: Forecast,
    columns: Mapping[str, Mapping[date, object]] = {},
    bands: Sequence[int] = ALL_BANDS,
) -> Table:
    """A row for each forecast day, a late feed's gap included, with more `columns` by day."""
    digits = get_decimal_digits(forecast.key.measure, forecast.last_value)
    ranges = {
        f"{percent}% range": marks.format_ranges(*forecast.get_interval(percent), digits)
        for percent in sorted(bands)
    }
    extra_columns = {
        name: [cells.get(day) for day in forecast.days] for name, cells in columns.items()
    }
    date_heading = "Day" if forecast.step == DAILY else "Week of count"
    return Table.from_columns(
        {date_heading: forecast.days, "Forecast": forecast.median, **ranges, **extra_columns},
        digits,
    )


def build_fan_layout(
    measure: str, first_day: date, last_day: date, shapes: Sequence[Spec] = ()
) -> Spec:
    span = [first_day - timedelta(1), last_day + timedelta(1)]
    return {
        "xaxis": {**marks.DATE_AXIS, "range": span},
        "yaxis": {
            "title": {"text": formatting.format_measure(measure)},
            "rangemode": "nonnegative",
        },
        "hovermode": "x unified",
        "shapes": shapes,
    }


def build_fan_chart(
    history: Series,
    forecast: Forecast,
    others: Mapping[str, Forecast] = {},
    levels: Mapping[str, Levels] = {},
    history_steps: int = HISTORY_STEPS,
) -> Chart:
    """Plot recent counts and the intervals, with the medians of `others` and lines for `levels`."""
    first_day = max(history.start, forecast.last_data_day - timedelta(history_steps * history.step))
    last_day = forecast.days[-1]
    traces = build_fan_traces(forecast)
    for style, (name, other) in enumerate(others.items(), start=1):
        traces += build_fan_traces(other, name, style, bands=())
    traces += build_level_traces(levels)
    traces.append(build_counts_trace(get_counts_by_day(history, first_day, last_day)))
    columns = {name: get_medians_by_day(other) for name, other in others.items()}
    return Chart(
        format_series_title(forecast.key),
        traces,
        build_fan_table(forecast, {**columns, **levels}),
        build_fan_layout(
            forecast.key.measure, first_day, last_day, [marks.build_vertical_line(forecast.origin)]
        ),
    )
