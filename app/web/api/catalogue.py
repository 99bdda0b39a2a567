"""Lists series with their latest value and its age."""

from datetime import date, datetime

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from app.store.observations.series import SeriesRecord
from app.timeseries.frequency import is_historical
from app.web.dependencies import Audit, Db, Today
from app.web.filters import SeriesFilterQuery
from app.web.responses import CSV_RESPONSES, Format, Page, Paging, build_csv_response, to_dataframe

router = APIRouter(tags=["Data"])


class SeriesSummary(BaseModel):
    site: str
    cohort: str
    measure: str
    is_target: bool = Field(description="Whether it is forecast, rather than only a signal.")
    has_forecast: bool
    step_days: int | None = Field(description="1 for daily, 7 for weekly.")
    first_day: date | None
    last_day: date | None = Field(description="Null when every day has been withdrawn.")
    last_value: float | None
    age_days: int | None = Field(description="Days from `last_day` to today.")
    historical: bool = Field(description="It ended too long ago to be forecast from today.")
    updated_at: datetime | None = Field(description="When a value last arrived or changed.")


@router.get("/series", response_model=Page[SeriesSummary], responses=CSV_RESPONSES)
def list_all_series(
    db: Db,
    series_filter: SeriesFilterQuery,
    pagination: Paging,
    today: Today,
    audit: Audit,
    format: Format = "json",
) -> Page[SeriesSummary] | Response:
    """Every series, with its latest value and that value's age."""
    records = series_filter.list_series(db)
    if format == "csv":
        table = to_dataframe(
            SeriesSummary, [_to_series_summary(record, today) for record in records]
        )
        return build_csv_response(table, "series.csv", audit)
    return pagination.build_page(
        [_to_series_summary(record, today) for record in pagination.slice_items(records)],
        len(records),
    )


def _to_series_summary(record: SeriesRecord, today: date) -> SeriesSummary:
    last_day, step = record.last_day, record.step
    return SeriesSummary(
        **record.key._asdict(),
        is_target=record.is_target,
        has_forecast=record.run_id is not None,
        step_days=step,
        first_day=record.first_day,
        last_day=last_day,
        last_value=record.last_value,
        age_days=(today - last_day).days if last_day else None,
        historical=bool(last_day and step and is_historical(last_day, step, today)),
        updated_at=record.updated_at,
    )
