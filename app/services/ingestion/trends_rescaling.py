"""Rescales Google Trends exports to match the stored values."""

from collections.abc import Iterator

import pandas as pd
from sqlalchemy import Connection

from app.core.series_key import SeriesKey
from app.sources.files import ParsedFile
from app.sources.files.trends_exports import rescale_exports
from app.store.observations.observations import read_observations
from app.store.observations.series import list_series
from app.store.sites.sites import resolve_paths


def rescale_relative_values(
    connection: Connection, parsed_files: list[ParsedFile]
) -> Iterator[ParsedFile]:
    def read_stored_values(key: SeriesKey) -> pd.Series:
        key = key._replace(site=resolve_paths(connection, [key.site])[key.site])
        rows = read_observations(connection, list_series(connection, *key))
        return rows.set_index("date")["value"]

    return rescale_exports(parsed_files, read_stored_values)
