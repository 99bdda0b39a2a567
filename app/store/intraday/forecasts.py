"""The issued hourly census forecasts that the track record scores. They never change."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
from sqlalchemy import Column, Connection, ForeignKey, Integer, LargeBinary, Table, select

from app.forecasting.intraday.track_record import IssuedForecast
from app.store.db.schema import metadata
from app.store.sites.sites import sites

intraday_forecasts = Table(
    "intraday_forecasts",
    metadata,
    # The origin's Unix timestamp in minutes.
    Column("origin_minute", Integer, primary_key=True),
    Column("site_id", ForeignKey(sites.c.id), primary_key=True),
    # Little-endian 32-bit floats: the last count, then low, median and high for each scored lead.
    Column("payload", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)


def add_forecasts(connection: Connection, forecasts: Mapping[int, IssuedForecast]) -> None:
    """Store `forecasts` by site id, except where that site already has one from the same origin."""
    columns = intraday_forecasts.c
    minutes = {forecast.origin // 60 for forecast in forecasts.values()}
    query = select(columns.origin_minute, columns.site_id).where(columns.origin_minute.in_(minutes))
    stored = set(map(tuple, connection.execute(query)))
    if rows := [
        {
            "origin_minute": origin // 60,
            "site_id": site_id,
            "payload": np.append(last_value, bands).astype("<f4").tobytes(),
        }
        for site_id, (origin, last_value, bands) in forecasts.items()
        if (origin // 60, site_id) not in stored
    ]:
        connection.execute(intraday_forecasts.insert(), rows)


def read_forecasts(
    connection: Connection, site_ids: Collection[int], since: int
) -> dict[int, list[IssuedForecast]]:
    columns = intraday_forecasts.c
    query = select(intraday_forecasts).where(
        columns.origin_minute >= since // 60, columns.site_id.in_(site_ids)
    )
    forecasts = defaultdict(list)
    for minute, site_id, payload in connection.execute(query):
        values = np.frombuffer(payload, "<f4")
        forecasts[site_id].append(IssuedForecast(minute * 60, values[0], values[1:].reshape(-1, 3)))
    return forecasts


def delete_forecasts_before(connection: Connection, timestamp: int) -> None:
    is_expired = intraday_forecasts.c.origin_minute < timestamp // 60
    connection.execute(intraday_forecasts.delete().where(is_expired))
