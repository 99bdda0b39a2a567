"""Expected patients against staffed beds: the overview's sparkline and the scenario chart."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from app.charts import traces as marks
from app.charts.chart import Chart, Table
from app.charts.fan_chart import build_fan_layout, build_level_trace
from app.core import formatting
from app.planning.risk import Risk
from app.planning.staffing import NurseRequirement
from app.timeseries.series import Floats

_LEFT, _RIGHT, _TOP, _BOTTOM = 34, 396, 10, 128


class Sparkline(NamedTuple):
    """SVG coordinates, so that the first screen need not wait for Plotly."""

    band: str
    expected: str
    beds: str
    beds_at: float
    """The baseline of its label, on the side away from the expected patients."""
    values: list[tuple[float, int]]
    days: list[tuple[float, date]]


def build_sparkline(risk: Risk) -> Sparkline | None:
    if risk.full is None or len(risk.days) < 2:
        return None
    low, expected, high, _ = risk.range
    beds = risk.full.level
    min_value, max_value = min(low.min(), beds.min()), max(high.max(), beds.max())
    margin = 0.12 * (max_value - min_value) + 0.5
    x = np.linspace(_LEFT, _RIGHT, len(risk.days))

    def scale_y(values: Any) -> Any:
        return np.interp(values, [min_value - margin, max_value + margin], [_BOTTOM, _TOP]).round(1)

    def format_points(x_values: Floats, values: Floats) -> str:
        return " ".join(f"{a:.0f},{b}" for a, b in zip(x_values, scale_y(values), strict=True))

    steps = np.r_[x[0], np.repeat((x[1:] + x[:-1]) / 2, 2), x[-1]]
    tick_values: list[float] = []
    for value in (beds[0], beds.min(), min_value, max_value):
        if all(abs(scale_y(value) - scale_y(other)) > 14 for other in tick_values):
            tick_values.append(float(value))
    return Sparkline(
        format_points(np.r_[x, x[::-1]], np.r_[high, low[::-1]]),
        format_points(x, expected),
        format_points(steps, np.repeat(beds, 2)),
        float(scale_y(beds[-1])) + (13 if expected[-3:].mean() >= beds[-1] else -5),
        [(float(scale_y(value)), int(value)) for value in tick_values],
        [
            (float(x[index].round()), risk.days[index])
            for index in sorted({0, len(x) // 2, len(x) - 1})
        ],
    )


def build_comparison_chart(
    risks: Mapping[str, Risk], nurses: Mapping[str, NurseRequirement | None]
) -> Chart:
    """The first of `risks` is the base forecast. The table adds daily probabilities and nurses."""
    base, *_ = risks.values()
    *_, last_risk = risks.values()
    traces = []
    columns: dict[str, Iterable[object]] = {"Day": base.days}
    # The second style would be mistaken for the line of staffed beds.
    for style, (name, risk) in zip((0, 3), risks.items(), strict=False):
        low, expected, high, _ = risk.range
        colour = marks.STYLES[style][0]
        traces += marks.build_band(f"{name}, 80% range", risk.days, low, high, 0.14, colour)
        traces.append(marks.build_line(name, risk.days, expected, style, hovertemplate="%{y:,.0f}"))
        columns[f"{name}: patients"] = expected
        columns[f"{name}: 80% range"] = marks.format_ranges(low, high)
        if risk.full:
            columns[f"{name}: beds"] = risk.full.level
            columns[f"{name}: chance full"] = list(
                map(formatting.format_percent, risk.full.daily_probability)
            )
            levels = dict(zip(risk.days, risk.full.level, strict=True))
            if not style:
                traces.append(build_level_trace("Staffed beds", levels))
            elif base.full and not np.array_equal(risk.full.level, base.full.level):
                traces.append(build_level_trace(f"{name}, staffed beds", levels, main=False))
        for threshold, exceedance in risk.thresholds.items():
            columns[f"{name}: chance of {threshold}"] = list(
                map(formatting.format_percent, exceedance.daily_probability)
            )
            if risk is last_risk:
                levels = dict(zip(risk.days, exceedance.level, strict=True))
                traces.append(build_level_trace(threshold, levels, main=False))
        if staffing := nurses[name]:
            by_day = dict(zip(staffing.days, staffing.expected, strict=True))
            columns[f"{name}: nurses"] = [by_day.get(day) for day in risk.days]
    layout = build_fan_layout("patients", base.days[0], base.days[-1])
    return Chart(f"Patients expected at {base.label}", traces, Table.from_columns(columns), layout)
