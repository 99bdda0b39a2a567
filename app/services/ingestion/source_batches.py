"""Stores a source's batch, with `known_on` dates that prevent look-ahead in backtests."""

from datetime import date

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from app.core.series_key import SeriesKey
from app.services.ingestion.importer import import_data
from app.services.ledger.counts import ObservationChanges
from app.settings import Settings
from app.sources.source import SourceBatch
from app.store.ledger.entries import Provenance
from app.store.observations.observations import read_observations
from app.store.observations.series import SeriesRecord, list_series
from app.store.observations.sources import SavedSource
from app.store.sites.sites import resolve_paths

KEY_COLUMNS = list(SeriesKey._fields)


def store_source_batch(
    connection: Connection, settings: Settings, source: SavedSource, batch: SourceBatch, today: date
) -> ObservationChanges:
    if batch.content is None:
        return ObservationChanges()
    label = f"{source.name}: {batch.label}" if batch.label else source.name
    provenance = Provenance("pull", label, source_id=source.id)
    content = batch.content
    if batch.lag_days or batch.replaces:
        rows = batch.observations
        rows = rows.assign(site=rows["site"].map(resolve_paths(connection, set(rows["site"]))))
        keys = set(map(SeriesKey._make, rows[KEY_COLUMNS].drop_duplicates().to_numpy()))
        stored_series = [
            record for record in list_series(connection) if record.key in keys and record.updated_at
        ]
        content = _assign_known_dates(rows, stored_series, batch.lag_days, today)
        if batch.replaces and stored_series:
            content = _add_withdrawals(content, read_observations(connection, stored_series))
    return import_data(connection, settings, content, provenance)


def _assign_known_dates(
    rows: pd.DataFrame, stored_series: list[SeriesRecord], lag_days: int, today: date
) -> pd.DataFrame:
    """Default `known_on` to `date + lag_days` for new series. Unset it for `stored_series`."""
    published = pd.to_datetime(rows["known_on"]).fillna(rows["date"] + pd.Timedelta(days=lag_days))
    published = published.clip(upper=pd.Timestamp(today))
    is_existing_series = pd.MultiIndex.from_frame(rows[KEY_COLUMNS]).isin(
        [record.key for record in stored_series]
    )
    return rows.assign(known_on=published.mask(is_existing_series))


def _add_withdrawals(rows: pd.DataFrame, stored_rows: pd.DataFrame) -> pd.DataFrame:
    withdrawn = stored_rows.assign(value=np.nan, known_on=pd.NaT)
    return pd.concat([rows, withdrawn], ignore_index=True).drop_duplicates([*KEY_COLUMNS, "date"])
