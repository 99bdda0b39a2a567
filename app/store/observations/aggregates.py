"""Materializes the histories of aggregate series, so that they are read like any other series."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
from sqlalchemy import Connection

from app.core.series_key import SeriesKey
from app.store.observations.observations import insert_revisions, observations, read_own_histories
from app.store.observations.series import (
    build_series_summary,
    create_series,
    list_series_within,
    update_series,
)
from app.store.sites.sites import Site
from app.timeseries.revisions import find_first_difference, select_rows
from app.timeseries.series import History

NO_IMPORT = 0
_NO_FORECAST = {"run_id": None, "members_run_id": None, "backtested": False}


def save_aggregates(
    connection: Connection, sites: Mapping[str, Site], root: str, aggregates: Sequence[History]
) -> dict[SeriesKey, int]:
    """Replace the aggregates under `root` with `aggregates`, and return its series' ids."""
    histories_by_key = {history.key: history for history in aggregates if history.key.site in sites}
    new_keys = histories_by_key.keys() - {
        record.key for record in list_series_within(connection, root)
    }
    create_series(
        connection, [(sites[key.site].id, *key[1:]) for key in sorted(new_keys)], is_sum=True
    )
    records = list_series_within(connection, root)
    aggregate_records = [record for record in records if record.is_sum]
    for record, stored in zip(
        aggregate_records, read_own_histories(connection, aggregate_records), strict=True
    ):
        history = histories_by_key.get(record.key) or select_rows(stored, np.empty(0, int))
        if since := find_first_difference(stored, history):
            _delete_observations(connection, record.id, since)
            new_rows = select_rows(history, history.days >= since.toordinal())
            insert_revisions(connection, {record.id: new_rows}, NO_IMPORT)
            forecast_reset = {} if record.key in histories_by_key else _NO_FORECAST
            update_series(
                connection,
                {record.id: build_series_summary(history.to_latest_series()) | forecast_reset},
            )
    return {record.key: record.id for record in records}


def clear_aggregates(connection: Connection, series_ids: Sequence[int]) -> None:
    """Empty these aggregates and make them ordinary series, whose next import is a first load."""
    for series_id in series_ids:
        _delete_observations(connection, series_id, date.min)
    empty_summary = dict.fromkeys(build_series_summary(None)) | {"is_sum": False}
    update_series(connection, dict.fromkeys(series_ids, empty_summary))


def _delete_observations(connection: Connection, series_id: int, since: date) -> None:
    is_in_series = observations.c.series_id == series_id
    connection.execute(observations.delete().where(is_in_series, observations.c.day >= since))
