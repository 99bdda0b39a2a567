"""The signal lab's charts."""

from datetime import date

import numpy as np
import pandas as pd

from app.charts import traces as marks
from app.charts.chart import Chart, Spec, Table
from app.core import formatting
from app.forecasting.inspection.section import Section
from app.signals.analysis import Matrix, Profile, SignalAnalysis
from app.signals.changepoints import Trend
from app.signals.hypothesis_tests import Components
from app.timeseries.series import DAILY, Floats, Series

OVERLAID_SIGNALS = 3
MAX_UNSMOOTHED_DAYS = 120
_TIME_LAYOUT = {"xaxis": marks.DATE_AXIS, "hovermode": "x unified"}


def build_overlay_chart(analysis: SignalAnalysis, signals: list[str]) -> Chart:
    """Plot the target and the first `signals`, each min-max scaled to 0-100."""
    days = _list_days(analysis.target)
    columns = {analysis.target.key.measure: analysis.target.values}
    columns |= {name: analysis.align_signal(name) for name in signals[:OVERLAID_SIGNALS]}
    smoothed = analysis.target.step == DAILY and len(days) > MAX_UNSMOOTHED_DAYS
    if smoothed:
        columns = {name: _compute_weekly_means(values) for name, values in columns.items()}
    scaled = {
        formatting.format_measure(name): _scale_to_percent(values)
        for name, values in columns.items()
    }
    traces = [
        marks.build_line(name, days, values, style)
        for style, (name, values) in enumerate(scaled.items())
    ]
    scale = "7-day mean, 0 to 100" if smoothed else "0 = lowest, 100 = highest"
    layout = _TIME_LAYOUT | {"yaxis": _build_axis(scale)}
    return Chart(
        "All on one scale", traces[::-1], Table.from_columns({"Day": days, **scaled}), layout
    )


def build_trend_chart(series: Series, trends: list[Trend]) -> Chart:
    name, days = formatting.format_measure(series.key.measure), _list_days(series)
    x = [day for trend in trends for day in (trend.first_day, trend.last_day, None)]
    y = [end for trend in trends for end in (trend.first_value, trend.last_value, None)]
    fitted = marks.build_line("Trend", x, y, 1, hoverinfo="skip")
    fitted["line"] |= {"dash": "solid", "width": 3}
    counts = marks.build_line(name, days, series.values)
    counts["line"]["width"] = 1
    rows = [(trend.first_day, trend.last_day, trend.direction) for trend in trends]
    table = Table(["From", "To", "Trend"], rows)
    return Chart(f"{name} and its trends", [counts, fitted], table, _TIME_LAYOUT)


def build_lag_chart(analysis: SignalAnalysis, profile: Profile) -> Chart:
    lags = list(range(len(profile.spearman_by_lag)))
    columns = {"Spearman": profile.spearman_by_lag, "Pearson": profile.pearson_by_lag}
    traces = [
        marks.build_line(name, lags, values, style)
        for style, (name, values) in enumerate(columns.items())
    ]
    unit = "Days" if analysis.target.step == DAILY else "Weeks"
    layout = {
        "xaxis": _build_axis(f"{unit} by which the signal comes first") | {"dtick": 1},
        "yaxis": _build_axis("Correlation") | {"hoverformat": ".3f"},
        "hovermode": "x unified",
    }
    return Chart(
        "Correlation by lag", traces[::-1], Table.from_columns({unit: lags, **columns}, 3), layout
    )


def build_scatter_chart(analysis: SignalAnalysis, profile: Profile) -> Chart:
    lag, target = profile.finding.lag or 0, analysis.target
    name, measure = map(formatting.format_measure, (profile.finding.signal, target.key.measure))
    signal_label = (
        f"{name}, {formatting.format_count(lag * target.step, 'day')} earlier" if lag else name
    )
    signal = analysis.align_signal(profile.finding.signal, lag)
    scatter_trace = marks.build_points(name, signal, target.values, marks.BRAND, opacity=0.5)
    table = Table.from_columns(
        {"Day": _list_days(target), signal_label: signal, measure: target.values}, 1
    )
    layout = {
        "xaxis": _build_axis(signal_label),
        "yaxis": _build_axis(measure),
        "showlegend": False,
    }
    return Chart(f"{measure} against {name}", [scatter_trace], table, layout)


def build_matrix_chart(matrix: Matrix) -> Chart:
    names = [formatting.format_measure(name) for name in matrix.names]
    numbers = list(range(1, len(names) + 1))
    heatmap = {
        "type": "heatmap",
        "x": numbers,
        "y": [f"{name} ({number})" for number, name in zip(numbers, names, strict=True)],
        "z": matrix.correlations,
        "zmin": -1,
        "zmax": 1,
        "colorscale": [[0, "#e8a468"], [0.5, "#ffffff"], [1, "#6fb3cc"]],
        "showscale": False,
        "texttemplate": "%{z:.2f}",
        "hoverinfo": "skip",
    }
    rows = [[name, *row] for name, row in zip(names, matrix.correlations, strict=True)]
    layout = {
        "xaxis": {"dtick": 1, "showgrid": False},
        "yaxis": {"autorange": "reversed", "showgrid": False},
    }
    return Chart("Correlation matrix", [heatmap], Table(["Series", *names], rows, 2), layout)


def build_components_chart(components: Components) -> Chart:
    names = [formatting.format_measure(name) for name in components.names]
    titles = [f"Component {n} ({fraction:.0%})" for n, fraction in enumerate(components.shares, 1)]
    # Numbered as in the matrix, since there may be more series than styles.
    arrow_options = {
        "mode": "lines+markers+text",
        "marker": {"size": [0, 8]},
        "textposition": "middle right",
    }
    arrows = [
        marks.build_line(f"{name} ({n})", [0, x], [0, y], n - 1, text=["", str(n)], **arrow_options)
        for n, (name, x, y) in enumerate(zip(names, *components.loadings[:2], strict=True), 1)
    ]
    table = Table.from_columns(
        {"Series": names, **dict(zip(titles, components.loadings, strict=True))}, 2
    )
    layout = {"xaxis": _build_axis(titles[0]), "yaxis": _build_axis(titles[1])}
    return Chart("Principal components", arrows[::-1], table, layout)


def build_section_table(section: Section) -> Table:
    rows = [list(map(_format_cell, section.columns, row, strict=False)) for row in section.rows]
    return Table(section.columns, rows, digits=4)


def build_section_chart(section: Section) -> Chart:
    x, *columns = zip(*section.rows, strict=True)
    series = list(enumerate(zip(section.columns[1:], columns, strict=True)))
    if section.plot == "lines":
        traces = [marks.build_line(name, x, values, style) for style, (name, values) in series]
        return Chart(section.title, traces, build_section_table(section), _TIME_LAYOUT)
    traces = [
        marks.build_bars(name, x, values, marks.STYLES[style][0])
        for style, (name, values) in series
    ]
    horizontal_line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1}
    horizontal_line["line"] = {"color": marks.MUTED, "dash": "dot", "width": 1}
    limits = [
        horizontal_line | {"y0": y, "y1": y} for y in np.array([-1, 1]) * (section.noise or 0)
    ]
    layout = {"xaxis": _build_axis(section.columns[0]), "shapes": limits, "showlegend": True}
    return Chart(section.title, traces, build_section_table(section), layout)


def _format_cell(column: str, cell: object) -> object:
    """Use scientific notation where four decimals would show zero or too many digits."""
    if column in ("p", "Inclusion probability") and isinstance(cell, float):
        return "<0.0001" if cell < 0.00005 else cell
    extreme = isinstance(cell, float) and cell != 0 and not 1e-3 <= abs(cell) < 1e9
    return f"{cell:.2e}" if extreme else cell


def _list_days(series: Series) -> list[date]:
    return [date.fromordinal(day) for day in series.ordinals]


def _build_axis(text: str) -> Spec:
    return {"title": {"text": text}}


def _compute_weekly_means(values: Floats) -> Floats:
    return np.where(np.isnan(values), np.nan, pd.Series(values).rolling(7, 1).mean())


def _scale_to_percent(values: Floats) -> Floats:
    low, high = np.nanmin(values), np.nanmax(values)
    return (100 * (values - low) / (high - low or 1)).round(1)
