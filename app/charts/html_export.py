"""Charts in one HTML file that opens anywhere, with no server and no network."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from markupsafe import Markup

from app.charts.fan_chart import build_fan_chart
from app.core.resources import STATIC_DIRECTORY
from app.core.series_key import SeriesKey
from app.core.templating import TEMPLATES
from app.forecasting.forecast import Forecast
from app.forecasting.models.registry import ENSEMBLE
from app.timeseries.series import Series


def write_page(path: Path, template: str, **context: Any) -> None:
    """`template` extends standalone.html, which carries Plotly and our styles inside it."""

    def read_asset(name: str) -> Markup:
        directory = (
            files("plotly") / "package_data" if name == "plotly.min.js" else STATIC_DIRECTORY
        )
        return Markup(directory.joinpath(name).read_text(encoding="utf-8"))

    page = TEMPLATES.get_template(template).render(inline=read_asset, **context)
    path.write_text(page, encoding="utf-8")


def write_forecasts(
    path: Path, forecasts: Iterable[Forecast], histories: Mapping[SeriesKey, Series]
) -> None:
    """Write each series' fan chart for the ensemble (or first model), with the others' medians."""
    by_series: dict[SeriesKey, dict[str, Forecast]] = defaultdict(dict)
    for forecast in forecasts:
        by_series[forecast.key][forecast.model] = forecast
    sections = []
    for key, models in by_series.items():
        main_forecast = models.pop(ENSEMBLE if ENSEMBLE in models else next(iter(models)))
        sections.append((main_forecast, build_fan_chart(histories[key], main_forecast, models)))
    write_page(path, "forecast_file.html", sections=sections)
