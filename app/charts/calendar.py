"""Weekends, holidays and planners' notes along a chart's days."""

import textwrap
from collections.abc import Mapping
from dataclasses import replace
from datetime import date, timedelta

from app.charts import traces as marks
from app.charts.chart import Chart, Spec

# Weekend shading is illegible over longer ranges.
_MAX_DAYS_WITH_WEEKENDS = 130
_MARKER_AXIS: Spec = {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True}


def add_calendar_markers(
    chart: Chart,
    first_day: date,
    last_day: date,
    holidays: Mapping[date, str],
    notes: Mapping[date, str],
) -> Chart:
    shapes = list(chart.layout["shapes"])
    if (last_day - first_day).days <= _MAX_DAYS_WITH_WEEKENDS:
        saturday = first_day - timedelta((first_day.weekday() - 5) % 7)
        weeks = range((last_day - saturday).days // 7 + 1)
        weekends = [(saturday + timedelta(7 * n), saturday + timedelta(7 * n + 1)) for n in weeks]
        shapes.append(
            marks.build_day_shading("Weekend", weekends, marks.to_rgba(marks.MUTED, 0.07))
            | {"showlegend": False}
        )
    traces = [
        *_build_marker_traces("Holiday", holidays, "star", marks.WATCH, height=0.025),
        *_build_marker_traces("Note", notes, "diamond", marks.STYLES[3][0], height=0.065),
        *chart.traces,
    ]
    return replace(
        chart, traces=traces, layout=chart.layout | {"shapes": shapes, "yaxis2": _MARKER_AXIS}
    )


def _build_marker_traces(
    name: str, texts: Mapping[date, str], symbol: str, colour: str, height: float
) -> list[Spec]:
    if not texts:
        return []
    hover_texts = [textwrap.fill(text, 32, max_lines=4, placeholder="…") for text in texts.values()]
    marker = {"symbol": symbol, "color": colour, "size": 10}
    coordinates = (list(texts), [height] * len(texts))
    return [
        marks.build_points(
            name,
            *coordinates,
            marker=marker,
            yaxis="y2",
            showlegend=False,
            **marks.build_tooltips(hover_texts),
        )
    ]
