"""Charts of the patient forest: its forecast's components and its evaluation."""

from collections.abc import Callable

from app.charts import traces
from app.charts.chart import Chart, Table
from app.core import formatting
from app.forecasting.forecast import Forecast
from app.forecasting.models.patient_forest.report import METHODS, OutcomeReport, Ranking, TotalScore

_STYLE = {method: style for style, method in enumerate(METHODS)}


def get_split_rows(forecast: Forecast) -> slice:
    """Return the rows from the origin itself, whose discharges are still to come."""
    return slice(max(forecast.ahead.start - 1, 0), None)


def build_split_chart(forecast: Forecast) -> Chart:
    rows = get_split_rows(forecast)
    days = forecast.days[rows]
    current_patients, arrivals, departures = (
        forecast.parts[name][rows] for name in ("here", "to_come", "leaving")
    )
    columns = {
        "Already here": current_patients,
        "Still to come": arrivals,
        "Leaving that day": departures,
    }
    digits = 0 if forecast.last_value >= 20 else 1
    base_traces = (
        traces.build_bars("Already here", days, current_patients),
        traces.build_bars("Still to come", days, arrivals, traces.to_rgba(traces.BRAND, 0.3)),
        traces.build_line("Leaving that day", days, departures, 1),
    )
    return Chart(
        "Patients already here and still to come",
        [
            trace
            | traces.build_tooltips(
                [formatting.format_number(value, digits) for value in trace["y"]]
            )
            for trace in base_traces
        ],
        Table.from_columns({"Day": days, **columns}, digits),
        {
            "barmode": "stack",
            "xaxis": traces.DATE_AXIS,
            "yaxis": _build_axis("Patients expected"),
            "hovermode": "x unified",
        },
    )


def build_r2_chart(report: OutcomeReport) -> Chart:
    # Far below zero, a method's line would flatten all the others.
    return _build_horizon_chart(
        report, "R²", lambda score: score.r2.value if score.r2 else None, range=[-0.5, 1.02]
    )


def build_error_chart(report: OutcomeReport) -> Chart:
    return _build_horizon_chart(
        report, "Largest error", lambda score: score.max_error.value, rangemode="tozero"
    )


def build_roc_chart(ranking: Ranking) -> Chart:
    false_positive_rates = ranking.false_alarms
    curves = {
        METHODS[method]: true_positive_rates
        for method, true_positive_rates in ranking.caught.items()
    }
    return Chart(
        f"ROC curves, {ranking.days_ahead} days ahead",
        [
            traces.build_line(
                METHODS[method], false_positive_rates, true_positive_rates, _STYLE[method]
            )
            for method, true_positive_rates in ranking.caught.items()
        ],
        Table.from_columns({"False alarms": false_positive_rates, **curves}, 3),
        {
            "xaxis": _build_axis("Share of false alarms", range=[0, 1]),
            "yaxis": _build_axis("Share caught", range=[0, 1.02]),
        },
    )


def build_importance_chart(report: OutcomeReport) -> Chart:
    names, percentages = (
        list(report.importance),
        [100 * fraction for fraction in report.importance.values()],
    )
    return Chart(
        "What the forest relies on",
        [traces.build_bars("Importance", percentages, names, orientation="h")],
        Table.from_columns({"Feature": names, "Importance, %": percentages}, 1),
        {
            "xaxis": _build_axis("Share of importance, %", hoverformat=".1f"),
            "yaxis": {"type": "category", "autorange": "reversed", "automargin": True, "dtick": 1},
            "showlegend": False,
        },
    )


def _build_axis(title: str, **options: object) -> dict[str, object]:
    return {"title": {"text": title}, **options}


def _build_horizon_chart(
    report: OutcomeReport,
    title: str,
    get_metric: Callable[[TotalScore], float | None],
    **axis: object,
) -> Chart:
    days = sorted({score.days_ahead for score in report.totals})
    lines: dict[str, list[float | None]] = {}
    for score in report.totals:
        lines.setdefault(score.method, []).append(get_metric(score))
    return Chart(
        f"{title} by days ahead",
        [
            traces.build_line(METHODS[method], days, values, _STYLE[method])
            for method, values in reversed(lines.items())
        ],
        Table.from_columns(
            {"Days ahead": days, **{METHODS[method]: values for method, values in lines.items()}}, 2
        ),
        {
            "xaxis": _build_axis("Days ahead"),
            "yaxis": _build_axis(title, hoverformat=".2f", **axis),
            "hovermode": "x unified",
        },
    )
