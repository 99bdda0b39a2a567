"""Charts of forecast accuracy."""

from collections.abc import Sequence

import numpy as np

from app.charts import traces as marks
from app.charts.chart import Chart, Table
from app.forecasting.evaluation.accuracy import Score, WeekError, compute_error_threshold
from app.forecasting.evaluation.scores import BASELINE
from app.forecasting.models.registry import ENSEMBLE
from app.timeseries.series import DAILY

_BIN_COUNT = 20


def build_error_by_horizon_chart(title: str, scores: Sequence[Score], step: int) -> Chart:
    """The table lists every model; the plot shows only the ensemble and the baseline."""
    horizons = sorted({score.horizon for score in scores})
    mae_by_model: dict[str, list[float | None]] = {}
    for score in scores:
        row = mae_by_model.setdefault(score.model, [None] * len(horizons))
        row[horizons.index(score.horizon)] = score.mae
    trace_options = {"mode": "lines+markers", "hovertemplate": "%{y:,.1f}"}
    names = ((BASELINE, "Assuming no change", 1), (ENSEMBLE, "Our forecast", 0))
    traces = [
        marks.build_line(name, horizons, mae_by_model[model], style, **trace_options)
        for model, name, style in names
        if model in mae_by_model
    ]
    axis_title = "Days ahead" if step == DAILY else "Weeks ahead"
    layout = {
        "xaxis": {
            "title": {"text": axis_title},
            "dtick": 1 + len(horizons) // 10,
            "showgrid": False,
        },
        "yaxis": {"title": {"text": "Average miss"}, "rangemode": "tozero"},
        "hovermode": "x unified",
    }
    return Chart(
        title, traces, Table.from_columns({axis_title: horizons, **mae_by_model}, digits=1), layout
    )


def build_mape_histogram(errors: Sequence[WeekError]) -> Chart:
    mapes = [error.mape for error in errors]
    width = _round_bin_width(max(mapes) / _BIN_COUNT)
    edges = width * np.arange(int(max(mapes) // width) + 2)
    labels = [f"{low:g}% to {low + width:g}%" for low in edges[:-1]]
    traces, columns = [], {}
    for name, live, pattern in (("Backtest", False, "/"), ("Issued live", True, "")):
        bin_counts, _ = np.histogram([error.mape for error in errors if error.live == live], edges)
        if bin_counts.any():
            columns[name] = bin_counts
            colour = marks.BRAND if live else "#a9cbd8"
            marker = {
                "color": colour,
                "pattern": {"shape": pattern, "fillmode": "overlay", "solidity": 0.1},
            }
            hover_options = marks.build_tooltips(
                [f"{n} from {label}" for n, label in zip(bin_counts, labels, strict=True)]
            )
            traces.append(
                marks.build_bars(
                    name, edges[:-1] + width / 2, bin_counts, marker=marker, **hover_options
                )
            )
    shapes = [marks.build_vertical_line(float(np.median(mapes)), "Median", marks.INK)]
    if (limit := compute_error_threshold(mapes)) is not None:
        shapes.append(marks.build_vertical_line(limit, "95th", marks.DANGER, "dash"))
    max_count = np.sum(list(columns.values()), axis=0).max()
    layout = {
        "xaxis": {"title": {"text": "Average miss over a week (MAPE)"}, "ticksuffix": "%"},
        "yaxis": {"title": {"text": "Forecasts"}, "range": [0, 1.15 * max_count]},
        "barmode": "stack",
        "bargap": 0.08,
        "showlegend": True,
        "shapes": shapes,
    }
    return Chart(
        "Weekly errors by size", traces, Table.from_columns({"Error": labels, **columns}), layout
    )


def _round_bin_width(min_width: float) -> float:
    power = 10.0 ** np.floor(np.log10(max(min_width, 0.1)))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_width)
