"""Charts of the bed plan: beds by month, and patients by week."""

from datetime import date
from typing import Any

import numpy as np

from app.charts.chart import Chart, Table
from app.charts.traces import (
    DANGER,
    DATE_AXIS,
    INK,
    build_band,
    build_bars,
    build_line,
    build_vertical_line,
)
from app.planning.bed_plan.months import format_month
from app.planning.bed_plan.plan import BedPlan
from app.timeseries.series import Floats


def build_month_chart(bed_plan: BedPlan, base: BedPlan | None = None) -> Chart:
    """`base` is the plan without the scenario."""
    total, labels = bed_plan.total, [format_month(month) for month in bed_plan.months]
    columns: dict[str, Any] = {
        "Beds needed": total.beds_needed,
        "Bad winter": total.beds["bad"],
        "Mild winter": total.beds["mild"],
    }
    if base:
        columns["Without the changes"] = base.total.beds_needed
    traces = [build_bars("Expected patients", labels, np.rint(total.expected_census), "#b9d3dd")]
    traces += [
        build_line(name, labels, beds, style) for style, (name, beds) in enumerate(columns.items())
    ]
    if np.isfinite(total.staffed_beds).any():
        columns["Staffed beds"] = total.staffed_beds
        line = {"color": DANGER, "width": 2, "shape": "hvh"}
        traces.append(build_line("Staffed beds", labels, total.staffed_beds, line=line))
    values = np.concatenate([total.expected_census, *columns.values()])
    layout = {
        "xaxis": {"type": "category"},
        "yaxis": {"title": {"text": "Beds"}, "range": [0, 1.08 * np.nanmax(values) + 1]},
    }
    return Chart(
        "Beds needed by month", traces, Table.from_columns({"Month": labels, **columns}), layout
    )


def build_week_chart(bed_plan: BedPlan, history: Floats) -> Chart:
    """`history` has the site's daily patients for a whole number of weeks up to yesterday."""
    today = int(bed_plan.days[0])
    past_weeks = history.reshape(-1, 7)
    is_complete = np.isfinite(past_weeks).sum(axis=1) >= 4
    past = np.where(
        is_complete,
        np.nansum(past_weeks, axis=1) / np.isfinite(past_weeks).sum(axis=1).clip(1),
        np.nan,
    )
    past_days = [date.fromordinal(day) for day in range(today - len(history), today, 7)]
    first = int(is_complete.argmax())
    low, median, high = np.rint(bed_plan.daily_range[:, :364].reshape(3, -1, 7).mean(axis=2))
    days = [date.fromordinal(day) for day in range(today, today + 364, 7)]
    traces = [
        *build_band("80% range of a night", days, low, high),
        build_line(
            "Counted", past_days[first:], np.rint(past[first:]), line={"color": INK, "width": 1.5}
        ),
        build_line("Expected", days, median),
    ]
    table = Table.from_columns({"Week from": days, "Expected": median, "Low": low, "High": high})
    layout = {
        "xaxis": DATE_AXIS,
        "yaxis": {"title": {"text": "Patients"}},
        "shapes": [build_vertical_line(days[0], "Today")],
    }
    return Chart("Patients by week", traces, table, layout)
