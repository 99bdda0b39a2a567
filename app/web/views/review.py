"""The review lists, as both the API and the pages show them."""

from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy import Connection

from app.quality.anomalies import Flag
from app.runtime.cache import VersionedCache
from app.services.accounts.principal import Principal
from app.services.ingestion import review
from app.store.observations import corrections
from app.web.filters import SeriesFilter
from app.web.responses import Page, Pagination
from app.web.schemas.review import Correction, FlaggedValue, HeldValue


async def _get_flag_cache(request: Request) -> VersionedCache[list[Flag]]:
    state = request.app.state
    if not hasattr(state, "flag_cache"):
        state.flag_cache = VersionedCache(review.MAX_CACHED_SERIES)
    return state.flag_cache


FlagCache = Annotated[VersionedCache[list[Flag]], Depends(_get_flag_cache)]


def paginate_quarantined_values(
    connection: Connection,
    principal: Principal,
    series_filter: SeriesFilter,
    pagination: Pagination,
) -> Page[HeldValue]:
    rows = review.list_quarantined_values(connection, principal, series_filter.key)
    items = [
        HeldValue(**row.key._asdict(), **row._asdict()) for row in pagination.slice_items(rows)
    ]
    return pagination.build_page(items, len(rows))


def paginate_flags(
    connection: Connection,
    cache: VersionedCache[list[Flag]],
    series_filter: SeriesFilter,
    pagination: Pagination,
) -> Page[FlaggedValue]:
    flags = review.list_recent_flags(connection, cache, series_filter.list_series(connection))
    return pagination.build_page(
        [FlaggedValue(**key._asdict(), **vars(flag)) for key, flag in flags]
    )


def paginate_corrections(
    connection: Connection,
    principal: Principal,
    series_filter: SeriesFilter,
    pagination: Pagination,
) -> Page[Correction]:
    rows = review.list_corrections(connection, principal, series_filter.key)
    return pagination.build_page([to_correction_response(row) for row in rows])


def to_correction_response(correction: corrections.Correction) -> Correction:
    return Correction(**correction.key._asdict(), **correction._asdict())
