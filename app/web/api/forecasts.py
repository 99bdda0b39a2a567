"""Issued forecasts, and the models that could not give one."""

from datetime import date, datetime
from typing import TYPE_CHECKING, Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.forecasting.forecast import LEVELS, MEDIAN
from app.forecasting.hubverse import build_hubverse_table
from app.forecasting.models.registry import ENSEMBLE, MODEL_NAMES
from app.services.forecasting.signal_access import SignalRedactor
from app.store.forecasts.forecasts import (
    StoredForecast,
    read_latest_failures,
    read_latest_forecasts,
    read_past_forecasts,
)
from app.timeseries.frequency import is_historical
from app.web.dependencies import Audit, Db, Today, Viewer
from app.web.fields import Day, Name, SitePath
from app.web.filters import SeriesFilterQuery
from app.web.responses import (
    CSV_RESPONSES,
    Format,
    Page,
    Paging,
    build_csv_response,
    check_csv_size,
)
from app.web.schemas.forecasts import ModelFailure

router = APIRouter(tags=["Forecasts"])

if TYPE_CHECKING:
    ModelName = str
else:
    ModelName = Literal[MODEL_NAMES]

_LEVEL_NAMES = [str(level) for level in LEVELS]


class ForecastDay(BaseModel):
    date: Annotated[date, Field(description="The target day.")]
    horizon: int = Field(description="Steps of the series after the origin, from 1.")
    median: float
    quantiles: dict[str, float] = Field(
        description="The 23 hubverse levels. The 80% range runs from `0.1` to `0.9`."
    )


class IssuedForecast(BaseModel):
    site: str
    cohort: str
    measure: str
    model: str
    origin: date = Field(description="The day that it was made from.")
    issued_at: datetime = Field(description="When it was stored.")
    last_data_day: date = Field(description="The last day that had a count.")
    last_value: float
    age_days: int = Field(description="Days from `origin` to today.")
    historical: bool = Field(description="Its counts ended long ago: it says nothing of today.")
    live: bool = Field(description="False for a backtest.")
    step_days: int = Field(description="1 for daily, 7 for weekly.")
    inputs: tuple[str, ...] = Field(description="The other measures that the model used.")
    notes: tuple[str, ...]
    weights: dict[str, float] = Field(description="Each member's share in an ensemble.")
    days: list[ForecastDay] = Field(description="The days after the origin.")


@router.get("/forecasts", response_model=Page[IssuedForecast], responses=CSV_RESPONSES)
def list_forecasts(
    db: Db,
    series_filter: SeriesFilterQuery,
    paging: Paging,
    today: Today,
    audit: Audit,
    model: ModelName = ENSEMBLE,
    origin: Annotated[Day | None, Query(description="By default, the latest.")] = None,
    format: Format = "json",
) -> Page[IssuedForecast] | Response:
    """One forecast for each matching series. CSV is in the hubverse layout."""
    if origin:
        stored_forecasts = read_past_forecasts(
            db, *series_filter.key, model, start=origin, end=origin
        )
    else:
        stored_forecasts = read_latest_forecasts(db, *series_filter.key, model)
    if not stored_forecasts:
        series_filter.check_site(db)
    redactor = SignalRedactor(db, series_filter.principal)
    stored_forecasts = [
        stored._replace(forecast=redactor.redact_forecast(stored.forecast))
        for stored in stored_forecasts
        if series_filter.principal.can_access_site(stored.forecast.key.site)
    ]
    if format == "csv":
        forecasts = [stored.forecast for stored in stored_forecasts]
        check_csv_size(sum(forecast.quantiles.size for forecast in forecasts))
        filename = "forecasts.csv" if model == ENSEMBLE else f"forecasts-{model}.csv"
        return build_csv_response(build_hubverse_table(forecasts), filename, audit)
    return paging.build_page(
        [_to_response(stored, today) for stored in paging.slice_items(stored_forecasts)],
        len(stored_forecasts),
    )


@router.get("/forecasts/failures")
def list_model_failures(
    db: Db,
    principal: Viewer,
    paging: Paging,
    site: SitePath,
    measure: Name,
    cohort: Name = ALL_PATIENTS,
) -> Page[ModelFailure]:
    """The models that could not fit a series when it was last refitted, and why."""
    failures = map(
        SignalRedactor(db, principal).redact_failure,
        read_latest_failures(db, SeriesKey(site, cohort, measure)),
    )
    return paging.build_page([ModelFailure.from_failure(failure) for failure in failures])


def _to_response(stored: StoredForecast, today: date) -> IssuedForecast:
    forecast, ahead = stored.forecast, stored.forecast.ahead
    rows = zip(
        forecast.days[ahead],
        forecast.horizons[ahead],
        forecast.quantiles[ahead].round(3).tolist(),
        strict=True,
    )
    return IssuedForecast(
        **forecast.key._asdict(),
        model=forecast.model,
        origin=forecast.origin,
        issued_at=stored.issued_at,
        last_data_day=forecast.last_data_day,
        last_value=forecast.last_value,
        age_days=max((today - forecast.origin).days, 0),
        historical=is_historical(forecast.last_data_day, forecast.step, today),
        live=stored.live,
        step_days=forecast.step,
        inputs=forecast.inputs,
        notes=forecast.notes,
        weights=dict(forecast.weights),
        days=[
            ForecastDay(
                date=day,
                horizon=horizon,
                median=row[MEDIAN],
                quantiles=dict(zip(_LEVEL_NAMES, row, strict=True)),
            )
            for day, horizon, row in rows
        ],
    )
