"""The accuracy of one series' forecasts, for the page and the API."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Annotated

import numpy as np
from fastapi import Query
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from app.forecasting.evaluation import accuracy
from app.forecasting.evaluation.accuracy import Score, WeekError
from app.forecasting.evaluation.scores import BASELINE
from app.forecasting.models.registry import ENSEMBLE
from app.store.forecasts.forecasts import StoredForecast, list_origins, read_past_forecasts
from app.timeseries.series import Series

DEFAULT_DAYS = 91
ScoringDays = Annotated[
    int, Query(ge=7, le=730, description="Score the live forecasts of this many days.")
]


class Record(BaseModel):
    """Forecasts of one kind: issued live, or made afterwards in a backtest."""

    forecasts: int
    first_origin: date
    last_origin: date
    sentences: dict[int, str] = Field(description="The ensemble's record in words, by horizon.")
    scores: list[Score]


class TrackRecord(BaseModel):
    site: str
    cohort: str
    measure: str
    step: int = Field(description="Days in one step of a horizon.")
    live: Record | None
    backtest: Record | None
    week_errors: list[WeekError]
    median_mape: float | None
    mape_95th_percentile: float | None


def load_track_record(
    connection: Connection, actual: Series, days: int, every_model: bool = True
) -> TrackRecord:
    """Without `every_model`, the live record is of the ensemble and the baseline alone."""
    key = actual.key
    # The window ends at the last origin, so that an ended series still has scores.
    start = max(list_origins(connection, key), default=actual.last_day) - timedelta(days)
    live = [
        stored
        for model in ([None] if every_model else [ENSEMBLE, BASELINE])
        for stored in read_past_forecasts(connection, *key, model=model, start=start, live=True)
    ]
    backtest = read_past_forecasts(connection, *key, model=None, live=False)
    errors = _compute_week_errors(actual, [*backtest, *live])
    mapes = [error.mape for error in errors]
    return TrackRecord(
        **key._asdict(),
        step=actual.step,
        live=_build_record(live, actual),
        backtest=_build_record(backtest, actual),
        week_errors=errors,
        median_mape=float(np.median(mapes)) if mapes else None,
        mape_95th_percentile=accuracy.compute_error_threshold(mapes),
    )


def _compute_week_errors(
    actual: Series, stored_forecasts: Sequence[StoredForecast]
) -> list[WeekError]:
    ensembles_by_origin = {
        stored.forecast.origin: stored
        for stored in stored_forecasts
        if stored.forecast.model == ENSEMBLE
    }
    return accuracy.compute_week_errors(
        [(stored.forecast, stored.live) for stored in ensembles_by_origin.values()], actual
    )


def _build_record(stored_forecasts: Sequence[StoredForecast], actual: Series) -> Record | None:
    # Daily and weekly horizons are not comparable, and a source may have changed frequency.
    forecasts = [
        stored.forecast for stored in stored_forecasts if stored.forecast.step == actual.step
    ]
    scores = accuracy.compute_scores(forecasts, actual)
    if not scores:
        return None
    origin_days = {forecast.origin for forecast in forecasts if forecast.origin < actual.last_day}
    return Record(
        forecasts=len(origin_days),
        first_origin=min(origin_days),
        last_origin=max(origin_days),
        sentences=accuracy.describe_accuracy(scores, actual.key.measure, actual.step),
        scores=scores,
    )
