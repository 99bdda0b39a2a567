"""What drives a forecast, in sentences that need no statistics."""

import calendar
from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np

from app.core import formatting
from app.forecasting.forecast import Forecast
from app.forecasting.models.registry import ENSEMBLE
from app.timeseries.series import DAILY, Series

DESCRIPTIONS = {
    ENSEMBLE: "blends the other models, trusting those that do best on counts like these",
    "flat": "assumes no change from the last count",
    "seasonal": "follows the weekly rhythm, holidays and the recent trend",
    "vecm": "follows signals that move before this count does",
    "forest": "looks for what happened after similar days here",
    "pretrained": "draws on how counts have moved at many other hospitals",
    "hospital": "knows how everyday hospital counts move around weekends and holidays",
    "patient-forest": "adds up the outlook of the patients here now, and those still to come",
    "ar": "projects the last few counts forward",
    "arima": "projects recent changes and surprises forward",
    "var": "projects this count and its signals together",
    "lstm": "is a neural network trained on this count's history",
    "gru": "is a smaller neural network trained on this count's history",
    "consensus": "combines ar, arima, lstm and gru",
    "mobility-regression": "adjusts the consensus for how much people are moving about",
    "search-average": "estimates the count from internet searches",
}
# A member with a lower weight is not reported as a driver, nor are its inputs.
_MIN_DRIVER_WEIGHT = 0.1
_SEASONALITY_WEEKS = 8


def describe_drivers(
    forecast: Forecast,
    members: Mapping[str, Forecast],
    history: Series,
    holidays: Mapping[date, str],
    include_models: bool = True,
) -> list[str]:
    """`members` are the other forecasts from the same origin, by model."""
    weights = sorted(forecast.weights, key=lambda weight: -weight.fraction)
    leading = [weight for weight in weights if weight.fraction >= _MIN_DRIVER_WEIGHT]
    sources = [members[model] for model, _ in leading if model in members] or [forecast]
    forecast_days = forecast.days[forecast.ahead]
    messages = [
        _describe_trend(forecast, history),
        _describe_weekly_seasonality(forecast, history),
        *(
            f"{share:.0%} of it comes from {model}, which {DESCRIPTIONS[model]}."
            for model, share in leading
            if include_models
        ),
        ""
        if leading or not include_models
        else f"The {forecast.model} model {DESCRIPTIONS[forecast.model]}.",
        _describe_inputs(sources),
        *(
            f"{name} falls on {formatting.format_short_day(day)}; "
            f"counts are often unusual around a holiday."
            for day, name in holidays.items()
            if forecast_days[0] <= day <= forecast_days[-1]
        ),
    ]
    return [message for message in messages if message]


def _describe_trend(forecast: Forecast, history: Series) -> str:
    steps = 7 // forecast.step
    past_days = forecast.last_data_day.toordinal() - forecast.step * np.arange(2 * steps)
    recent, before = history.get_values_at(past_days).reshape(2, steps).mean(axis=1)
    if np.isnan(recent + before):
        return ""
    next_week_mean = forecast.median[forecast.ahead][:steps].mean()
    figures = (
        formatting.format_number(float(value), int(recent < 10))
        for value in (recent, before, next_week_mean)
    )
    return (
        "The last week of counts averaged {}, against {} the week before. "
        "The coming week is forecast to average {}."
    ).format(*figures)


def _describe_weekly_seasonality(forecast: Forecast, history: Series) -> str:
    """Describe the weekday pattern if it occurs in all but one recent week and in the forecast."""
    if forecast.step != DAILY or len(forecast.quantiles) < 7:
        return ""
    # Each week's columns fall on the weekdays of the forecast's first seven rows.
    first = forecast.last_data_day.toordinal() + 1 - 7 * _SEASONALITY_WEEKS
    weeks = history.get_values_at(first + np.arange(7 * _SEASONALITY_WEEKS)).reshape(-1, 7)
    weeks = weeks[np.isfinite(weeks).all(axis=1)]
    if len(weeks) < _SEASONALITY_WEEKS - 1:
        return ""
    # Without the trend, which would make the last weekday of a rise look like a weekly peak.
    weeks = weeks - np.arange(7) * (weeks[-1] - weeks[0]).mean() / (7 * (len(weeks) - 1))
    weekday_means = weeks.mean(axis=0)
    high, low, amplitude = (
        int(weekday_means.argmax()),
        int(weekday_means.argmin()),
        np.ptp(weekday_means),
    )
    is_consistent = (weeks[:, high] > weeks[:, low]).sum() >= len(weeks) - 1
    if (
        amplitude < 1
        or not is_consistent
        or forecast.median[high] - forecast.median[low] < amplitude / 3
    ):
        return ""
    busiest, quietest = (calendar.day_name[forecast.days[row].weekday()] for row in (high, low))
    return (
        f"{busiest}s usually run about {formatting.format_number(amplitude)} "
        f"above {quietest}s here."
    )


def _describe_inputs(sources: Sequence[Forecast]) -> str:
    names = sorted(
        {formatting.format_measure(name) for source in sources for name in source.inputs}
    )
    if not names:
        return "It reads this count's own history and no other."
    return f"Besides this count's own history it reads: {', '.join(names)}."
