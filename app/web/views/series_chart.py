"""The series page's chart and its two tables."""

from datetime import date

import numpy as np

from app.charts import fan_chart
from app.charts import traces as marks
from app.charts.calendar import add_calendar_markers
from app.charts.chart import Chart, Spec, Table
from app.core import formatting
from app.forecasting.forecast import Forecast
from app.forecasting.inspection.in_sample import InSampleFit
from app.planning.risk_grid import build_grid_cells
from app.web.views.series import SeriesView

_FIT_STYLE, _PEAK_STYLE = 2, 3
_PEAK_LABEL = "At its busiest"


def build_series_chart(view: SeriesView, compare: bool, analysis: bool) -> Chart:
    """Build the chart with a table of observations. See `build_forecast_table` for the forecast."""
    forecast, observations = view.forecast, view.observations
    last_data_day = forecast.last_data_day if forecast else date.max
    traces, shapes = _build_fit_traces(view), []
    if forecast:
        traces += fan_chart.build_fan_traces(forecast, bands=_get_bands(analysis))
        label = "Today" if forecast.origin == view.today else "Forecast from here"
        shapes.append(marks.build_vertical_line(forecast.origin, label))
    for style, (name, other_forecast) in enumerate(
        view.other_forecasts.items() if compare else (), start=1
    ):
        traces += fan_chart.build_fan_traces(other_forecast, name, style, bands=())
    if (risk := view.risk) and risk.includes:
        # The risk then includes more patients than the fan chart shows.
        traces.append(marks.build_line(_PEAK_LABEL, risk.days, risk.range.expected, _PEAK_STYLE))
    traces += fan_chart.build_level_traces(view.levels)
    if later_observations := {
        day: value for day, value in observations.items() if day > last_data_day
    }:
        name = "What happened" if view.replay else "Not in this forecast"
        traces.append(fan_chart.build_counts_trace(later_observations, name, hollow=True))
    traces.append(
        fan_chart.build_counts_trace(
            {day: observations[day] for day in observations if day <= last_data_day}
        )
    )

    days = sorted(observations, reverse=True)
    values = [observations[day] for day in days]
    all_integers = all(np.isnan(value) or value.is_integer() for value in values)
    annotations = _build_annotations(view)
    fit_digits = _get_fit_digits(view)
    fit_ranges = {
        day: marks.format_ranges([low], [high], fit_digits)[0]
        for day, (low, _, high) in view.fitted_values.items()
    }
    extra_columns: dict[str, dict] = {
        **view.levels,
        "Fit": {
            day: formatting.format_number(middle, fit_digits)
            for day, (_, middle, _) in view.fitted_values.items()
        },
        "Fit's 95% band": fit_ranges,
        "Notes": {day: annotations.get(day, "") for day in days},
    }
    columns: dict[str, list] = {"Day": days, "Counted": values}
    columns |= {name: list(map(cells.get, days)) for name, cells in extra_columns.items() if cells}
    chart = Chart(
        fan_chart.format_series_title(view.key),
        traces,
        Table.from_columns(columns, digits=0 if all_integers else 2),
        fan_chart.build_fan_layout(view.key.measure, view.first_day, view.last_day, shapes),
    )
    return add_calendar_markers(
        chart, view.first_day, view.last_day, view.holidays, view.notes_by_day
    )


def build_forecast_table(
    view: SeriesView, forecast: Forecast, compare: bool, analysis: bool
) -> Table:
    columns: dict = dict(view.levels)
    if (risk := view.risk) and risk.includes:
        columns[_PEAK_LABEL] = dict(zip(risk.days, risk.range.expected, strict=True))
    if (risk := view.pool or view.risk) and risk.full:
        cells = filter(None, build_grid_cells(risk, risk.days))
        columns["Free or short, in its pool" if view.pool else "Free or short"] = {
            cell.day: f"{cell.balance_text} {cell.occupancy_text and f'({cell.occupancy_text})'}"
            for cell in cells
        }
    if probabilities := view.full_probabilities:
        columns["Chance full"] = {
            day: formatting.format_percent(probability)
            for day, probability in probabilities.items()
        }
    if view.replay:
        columns["What happened"] = view.observations
    if compare:
        columns |= {
            name: fan_chart.get_medians_by_day(other_forecast)
            for name, other_forecast in view.other_forecasts.items()
        }
    annotations = _build_annotations(view)
    if any(day in annotations for day in forecast.days):
        columns["Notes"] = {day: annotations.get(day, "") for day in forecast.days}
    return fan_chart.build_fan_table(forecast, columns, _get_bands(analysis))


def _get_bands(analysis: bool) -> tuple[int, ...]:
    return fan_chart.ALL_BANDS if analysis else fan_chart.DEFAULT_BANDS


def _get_fit_digits(view: SeriesView) -> int:
    """A fit is not an integer, so small values need decimals even if they count patients."""
    largest = max((abs(middle) for _, middle, _ in view.fitted_values.values()), default=0)
    return 2 if largest < 10 else 1 if largest < 20 else 0


def _build_fit_traces(view: SeriesView) -> list[Spec]:
    if not (isinstance(view.fit, InSampleFit) and (fitted := view.fitted_values)):
        return []
    days, (low, middle, high) = list(fitted), np.array(list(fitted.values())).T
    colour, _ = marks.STYLES[_FIT_STYLE]
    digits = _get_fit_digits(view)
    name, tooltips = (
        f"In-sample fit ({view.fit.model})",
        [formatting.format_number(value, digits) for value in middle],
    )
    return [
        *marks.build_band("Fit's 95% band", days, low, high, 0.13, colour, digits),
        marks.build_line(name, days, middle, _FIT_STYLE, **marks.build_tooltips(tooltips)),
    ]


def _build_annotations(view: SeriesView) -> dict[date, str]:
    notes = view.notes_by_day
    return {
        day: "; ".join(filter(None, (view.holidays.get(day), notes.get(day))))
        for day in {*view.holidays, *notes}
    }
