import json
import subprocess
import sys
from datetime import date, timedelta

import numpy as np

from app.charts import traces as marks
from app.charts.chart import Chart, Table
from app.charts.fan_chart import build_counts_trace, build_fan_chart, get_counts_by_day
from app.forecasting.engine import ModelSet, forecast_series
from tests.forecasting.builders import ORIGIN, make_epidemic_series, make_inputs


def make_chart(values, delay_days=0, step=1):
    inputs = make_inputs(values, end=ORIGIN - timedelta(delay_days), step=step)
    [forecast] = forecast_series(inputs, ORIGIN, ModelSet.from_names(["flat"])).forecasts
    chart = build_fan_chart(inputs.target.to_latest_series(), forecast)
    return chart, {trace["name"]: trace for trace in chart.figure["data"]}


def test_every_fan_trace_starts_from_the_last_count():
    census, _ = make_epidemic_series()
    chart, _ = make_chart(census)
    fan_traces = [trace for trace in chart.figure["data"] if trace["name"] != "Counted"]
    assert len(fan_traces) == 7
    assert {(trace["x"][0], trace["y"][0]) for trace in fan_traces} == {("2024-03-16", census[-1])}


def test_a_late_feeds_gap_is_forecast_and_the_target_days_do_not_shift():
    chart, traces = make_chart(make_epidemic_series()[0], delay_days=3)
    days = [ORIGIN + timedelta(ahead) for ahead in range(-3, 15)]
    assert traces["Forecast"]["x"] == [day.isoformat() for day in days]
    assert [row[0] for row in chart.table.rows] == days[1:]


def test_a_gap_is_drawn_as_a_gap_and_weeks_as_weeks():
    _, traces = make_chart([5, 6, 7, 8, 9, 8, 7, 6, np.nan, 7], step=7)
    assert traces["Counted"]["y"][-3:] == [6, None, 7]
    assert traces["Counted"]["x"][-2:] == ["2024-03-09", "2024-03-16"]
    assert traces["Forecast"]["x"][1:] == ["2024-03-23", "2024-03-30"]


def test_long_history_has_markers_only_on_isolated_counts():
    series = make_inputs([*[5] * 200, np.nan, 6, np.nan, 7, 7]).target.to_latest_series()
    sizes = build_counts_trace(get_counts_by_day(series, date.min, date.max))["marker"]["size"]
    assert np.flatnonzero(sizes).tolist() == [201]


def test_text_is_escaped_and_the_figure_is_strict_json():
    name = '<a href="x">A&E</a>'
    trace = marks.build_line(name, [name], np.array([np.inf]), hovertemplate="<b>%{y}</b>")
    figure = Chart(name, [trace], Table([], []), {"title": {"text": name}}).figure
    text = json.dumps(figure, allow_nan=False)
    assert "<a" not in text
    assert figure["data"][0]["name"] == '&lt;a href="x"&gt;A&amp;E&lt;/a&gt;'
    assert figure["data"][0]["hovertemplate"] == "<b>%{y}</b>"


def test_table_formats_days_numbers_and_missing_values():
    table = Table.from_columns(
        {"Day": [ORIGIN], "n": [1200], "Miss": [1.26], "Gap": [np.nan]}, digits=1
    )
    assert table.formatted_rows == [["Sat 16 Mar 2024", "1,200", "1.3", "–"]]


def test_chart_files_need_no_server_database_or_plotly_import():
    heavy_imports = "{'fastapi', 'sqlalchemy', 'plotly'} & set(sys.modules)"
    script = f"import sys, app.charts.html_export; sys.exit(bool({heavy_imports}))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
