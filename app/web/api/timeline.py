"""What the series page shows: counts and one forecast, day by day."""

from datetime import date, datetime
from math import isnan

import pandas as pd
from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.forecasting.evaluation.scores import INTERVAL_PERCENTS
from app.forecasting.models.registry import ENSEMBLE
from app.planning.capacity import STAFFED_BEDS
from app.web.dependencies import Audit, Config, Db, Now, Viewer
from app.web.fields import Name, SitePath
from app.web.responses import CSV_RESPONSES, Format, build_csv_response
from app.web.views.series import SeriesView, ViewOptionsDependency, load_series_view

router = APIRouter(tags=["Forecasts"])


class TimelineDay(BaseModel):
    date: date
    counted: float | None = None
    median: float | None = None
    low_50: float | None = None
    high_50: float | None = None
    low_80: float | None = None
    high_80: float | None = None
    low_95: float | None = None
    high_95: float | None = None
    staffed_beds: float | None = None
    probability_full: float | None = None
    fit: float | None = None
    fit_low: float | None = None
    fit_high: float | None = None
    holiday: str | None = None
    note: str | None = None


class Timeline(BaseModel):
    site: str
    cohort: str
    measure: str
    model: str
    origin: date | None
    issued_at: datetime | None = Field(description="Null when this model has no forecast.")
    live: bool | None = Field(description="False for a backtest.")
    historical: bool = Field(description="The counts ended too long ago to forecast today.")
    last_count_day: date
    drivers: list[str]
    notices: list[str] = Field(description="The forecast's notes, and doubts about recent counts.")
    fit_model: str | None = Field(description="The model behind `fit`, when that is asked for.")
    models: list[str] = Field(description="Those with a forecast from this origin.")
    failures: dict[str, str] = Field(description="Why each other model has none.")
    origins: list[date] = Field(description="Those that can be replayed.")
    days: list[TimelineDay]


@router.get("/timeline", response_model=Timeline, responses=CSV_RESPONSES)
def read_timeline(
    db: Db,
    settings: Config,
    principal: Viewer,
    now: Now,
    audit: Audit,
    options: ViewOptionsDependency,
    site: SitePath,
    cohort: Name = ALL_PATIENTS,
    measure: Name = "census",
    format: Format = "json",
) -> Timeline | Response:
    """Counts and a forecast by day, and what drives it. `origin` replays a past forecast."""
    view = load_series_view(db, settings, principal, now, SeriesKey(site, cohort, measure), options)
    days = _build_days(view)
    labels: dict = view.key._asdict() | {"model": view.model, "origin": view.origin}
    if format == "csv":
        table = pd.DataFrame([labels | day.model_dump() for day in days])
        filename = "-".join((view.site.name, cohort, measure, str(view.origin or view.today)))
        suffix = "" if view.model == ENSEMBLE else f"-{view.model}"
        return build_csv_response(table, f"{filename}{suffix}.csv", audit)
    stored = view.issued.get(view.model)
    notes = stored.forecast.notes if stored else ()
    return Timeline(
        **labels,
        issued_at=stored.issued_at if stored else None,
        live=stored.live if stored else None,
        historical=view.historical,
        last_count_day=view.history.last_day,
        drivers=view.describe_drivers(),
        notices=[
            *notes,
            *(flag.message for flag in view.anomalies),
            *(warning.message for warning in view.warnings),
            *([view.fit] if isinstance(view.fit, str) else []),
        ],
        fit_model=getattr(view.fit, "model", None),
        models=list(view.issued),
        failures={failure.model: failure.reason for failure in view.failures},
        origins=view.origins,
        days=days,
    )


def _build_days(view: SeriesView) -> list[TimelineDay]:
    columns: dict[str, dict] = {
        "counted": {
            day: None if isnan(value) else value for day, value in view.observations.items()
        }
    }
    if forecast := view.forecast:
        curves = {"median": forecast.median}
        for percent in INTERVAL_PERCENTS:
            curves[f"low_{percent}"], curves[f"high_{percent}"] = forecast.get_interval(percent)
        for name, values in curves.items():
            columns[name] = dict(zip(forecast.days, values.round(3).tolist(), strict=True))
    for index, name in enumerate(("fit_low", "fit", "fit_high")):
        columns[name] = {day: round(values[index], 3) for day, values in view.fitted_values.items()}
    days = sorted({day for cells in columns.values() for day in cells})
    columns |= {
        "staffed_beds": view.levels.get(STAFFED_BEDS, {}),
        "probability_full": view.full_probabilities,
        "holiday": view.holidays,
        "note": view.notes_by_day,
    }
    return [
        TimelineDay(date=day, **{name: cells.get(day) for name, cells in columns.items()})
        for day in days
    ]
