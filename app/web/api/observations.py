"""Reading counts and signals."""

import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from app.core.errors import InputError
from app.store.observations.observations import count_observations, read_observations
from app.store.observations.series import SeriesRecord
from app.web.dependencies import Audit, Db
from app.web.fields import Day
from app.web.filters import SeriesFilterQuery
from app.web.responses import (
    CSV_RESPONSES,
    Format,
    Page,
    Pagination,
    Paging,
    build_csv_response,
    check_csv_size,
)

router = APIRouter(tags=["Data"])


class Observation(BaseModel):
    site: str
    cohort: str
    measure: str
    date: Annotated[datetime.date, Field(description="The day that the value describes.")]
    value: float
    known_on: Annotated[
        datetime.date, Field(description="The day on which this value became known.")
    ]


@router.get("/observations", response_model=Page[Observation], responses=CSV_RESPONSES)
def list_observations(
    db: Db,
    series_filter: SeriesFilterQuery,
    pagination: Paging,
    audit: Audit,
    start: Annotated[Day | None, Query(description="The first day wanted.")] = None,
    end: Annotated[Day | None, Query(description="The last day wanted.")] = None,
    as_of: Annotated[Day | None, Query(description="Only what was known on this day.")] = None,
    format: Format = "json",
) -> Page[Observation] | Response:
    """Each day's latest value, by series and then by day. A day with no value has no row."""
    if start and end and start > end:
        raise InputError("start is after end.")
    records = series_filter.list_series(db)
    counts = count_observations(db, series_filter.key, start, end, as_of)
    total = sum(counts.get(record.id, 0) for record in records)
    if format == "csv":
        check_csv_size(total)
        table = read_observations(db, records, start, end, as_of)
        return build_csv_response(table, "observations.csv", audit)
    page_records, skip_count = _select_page_series(records, counts, pagination)
    table = read_observations(db, page_records, start, end, as_of).iloc[
        skip_count : skip_count + pagination.limit
    ]
    table = table.assign(date=table["date"].dt.date, known_on=table["known_on"].dt.date)
    return pagination.build_page([Observation(**row) for row in table.to_dict("records")], total)


def _select_page_series(
    records: list[SeriesRecord], counts: dict[int, int], pagination: Pagination
) -> tuple[list[SeriesRecord], int]:
    """The series that have rows on the page, and how many of their rows come before it."""
    page_records, skip_count, cumulative_count = [], pagination.offset, 0
    for record in records:
        if cumulative_count >= pagination.offset + pagination.limit:
            break
        cumulative_count += counts.get(record.id, 0)
        if cumulative_count <= pagination.offset:
            skip_count = pagination.offset - cumulative_count
        else:
            page_records.append(record)
    return page_records, skip_count
