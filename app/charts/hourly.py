"""The hourly fan chart."""

from typing import Any

import numpy as np

from app.charts import traces as marks
from app.charts.chart import Chart, Table
from app.forecasting.forecast import LEVELS
from app.forecasting.intraday.forecast import HourlyForecast
from app.timeseries.hourly import DAY, Integers, Readings, to_datetime
from app.timeseries.series import Floats


def build_hourly_chart(
    title: str, history: Readings, forecast: HourlyForecast, zone: str, beds: Floats | None = None
) -> Chart:
    """Plot the last day of `history` and the forecast, against `beds` by forecast hour.

    The axis is elapsed time with local labels, so it is right across DST and in any browser zone.
    """

    def format_times(times: Integers, pattern: str = "%a %H:%M") -> list[str]:
        return [to_datetime(time, zone).strftime(pattern) for time in times]

    def build_labels(times: Integers, values: Floats) -> dict:
        pairs = zip(format_times(times), values, strict=True)
        return marks.build_tooltips([f"{value:,.0f} at {time}" for time, value in pairs])

    times, is_recent = forecast.times, history.times >= forecast.origin - DAY
    low, median, high = (forecast.quantiles[:, LEVELS.index(level)] for level in (0.1, 0.5, 0.9))
    past = history.times[is_recent], history.values[is_recent]
    traces = [
        *marks.build_band("80% range", times, low, high),
        marks.build_line("Expected", times, median, **build_labels(times, median)),
        marks.build_points("Counted", *past, **build_labels(*past)),
    ]
    if len(history.times) and forecast.last_value > history.values[-1]:
        latest = history.times[-1:], np.array([forecast.last_value])
        marker = {"color": marks.INK, "size": 9, "symbol": "circle-open"}
        traces.append(
            marks.build_points(
                "With those waiting", *latest, marker=marker, **build_labels(*latest)
            )
        )
    columns: dict[str, Any] = {
        "Time": format_times(times),
        "Expected": median,
        "80% range": marks.format_ranges(low, high),
    }
    if beds is not None and not np.isnan(beds).all():
        line = {"color": marks.DANGER, "dash": "dash", "width": 2, "shape": "vh"}
        traces.append(marks.build_line("Staffed beds", times, beds, line=line))
        columns["Staffed beds"] = beds
    hours = np.arange(forecast.origin - DAY, times[-1] + 1, 3600)
    ticks = hours[np.isin(format_times(hours, "%H"), ["00", "12"])]
    axis = {"tickvals": ticks, "ticktext": format_times(ticks, "%H:%M\n%a"), "showgrid": True}
    layout = {
        "xaxis": axis | {"unifiedhovertitle": {"text": " "}, "tickangle": 0},
        "yaxis": {"title": {"text": "Patients"}},
        "hovermode": "x unified",
        "shapes": [marks.build_vertical_line(forecast.origin)],
    }
    return Chart(title, traces, Table.from_columns(columns), layout)
