"""Daily census against its forecast, and an adopted plan against what happened."""

from collections.abc import Sequence
from datetime import date

from app.charts import traces
from app.charts.chart import Chart, Table

type Column = Sequence[float | None]


def build_comparison_chart(
    title: str,
    days: Sequence[date],
    forecast: tuple[Column, Column, Column],
    actual: Column,
    beds: Column | None = None,
) -> Chart:
    """`forecast` is the low edge, median and high edge of the 80% range."""
    low, expected, high = forecast
    lines = [
        *traces.build_band("80% range", days, low, high),
        traces.build_line("Forecast", days, expected),
        traces.build_points("What happened", days, actual),
    ]
    columns = {
        "Day": days,
        "Forecast": expected,
        "80% range": traces.format_ranges(low, high),
        "What happened": actual,
    }
    if beds is not None:
        line = {"color": traces.DANGER, "dash": "dash", "width": 2, "shape": "hvh"}
        lines.append(traces.build_line("Staffed beds", days, beds, line=line))
        columns["Staffed beds"] = beds
    layout = {"xaxis": traces.DATE_AXIS, "yaxis": {"title": {"text": "Patients"}}}
    return Chart(title, lines, Table.from_columns(columns), layout)
