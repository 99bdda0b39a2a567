"""Creates derived series, and brings them up to date before each refit."""

import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from app.core.errors import InputError
from app.core.series_key import HOSPITAL_COUNTS, SeriesKey
from app.services.ledger.counts import add_observations
from app.settings import Settings
from app.signals.derived import Recipe, derive_series
from app.store.db.connection import Database, LockName, acquire_transaction_lock
from app.store.ledger.entries import Provenance
from app.store.observations.derived_series import (
    add_derived_series_spec,
    clear_derived_values,
    list_derived_series,
)
from app.store.observations.observations import read_histories, to_datetime64
from app.store.observations.series import find_series, list_series
from app.timeseries.series import History

log = logging.getLogger(__name__)
CHANNEL = "derived"


def create_derived_series(
    connection: Connection, settings: Settings, key: SeriesKey, spec: Recipe, actor: str
) -> None:
    acquire_transaction_lock(connection, LockName.DATA)
    existing = find_series(connection, key)
    if key.measure in HOSPITAL_COUNTS or (existing and existing.updated_at):
        raise InputError(f"The name {key.measure!r} is taken. Choose another.")
    history = derive_series(key, spec, _read_measures(connection, key, spec.sources))
    if history.to_latest_series() is None:
        raise InputError("That gives no values: there is too little history, or too many gaps.")
    _add_history(connection, settings, history, actor)
    [record] = list_series(connection, *key)
    add_derived_series_spec(connection, record, spec)


def refresh_derived_series(database: Database, settings: Settings) -> None:
    """Values that have changed are added as revisions known today."""
    with database.read() as connection:
        if not list_derived_series(connection):
            return
    with database.write() as connection:
        acquire_transaction_lock(connection, LockName.DATA)
        for key, spec in list_derived_series(connection):
            try:
                stored, *sources = _read_measures(connection, key, (key.measure, *spec.sources))
                latest_histories = [
                    replace(history, known_on=np.zeros_like(history.days)) for history in sources
                ]
                current = derive_series(key, spec, latest_histories)
            except InputError:
                log.warning("a derived series no longer fits its sources", extra=key._asdict())
                continue
            values = pd.Series(current.values, current.days)
            values = values.reindex(np.union1d(stored.days, current.days))
            rows = _build_rows(key, values.index.to_numpy(), values.to_numpy())
            add_observations(connection, settings, rows, Provenance(CHANNEL, key.measure))


def rebuild_derived_series(
    connection: Connection, settings: Settings, site_paths: Collection[str]
) -> None:
    """Replace every revision of the derived series at `site_paths` with those that their sources
    now give. A series whose source has gone keeps its recipe, and has no values.
    """
    for key, spec in list_derived_series(connection):
        if key.site in site_paths and (record := find_series(connection, key)):
            clear_derived_values(connection, record)
            with suppress(InputError):
                history = derive_series(key, spec, _read_measures(connection, key, spec.sources))
                _add_history(connection, settings, history, None)


def _add_history(
    connection: Connection, settings: Settings, history: History, actor: str | None
) -> None:
    rows = _build_rows(history.key, history.days, history.values)
    rows = rows.assign(known_on=to_datetime64(history.known_on))
    add_observations(connection, settings, rows, Provenance(CHANNEL, history.key.measure, actor))


def _read_measures(
    connection: Connection, key: SeriesKey, measures: tuple[str, ...]
) -> list[History]:
    records_by_measure = {
        record.key.measure: record for record in list_series(connection, key.site, key.cohort)
    }
    if missing := [measure for measure in measures if measure not in records_by_measure]:
        raise InputError(f"{key.site} has no series named {missing[0]!r} in that cohort.")
    return read_histories(connection, [records_by_measure[measure] for measure in measures])


def _build_rows(key: SeriesKey, days: np.ndarray, values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {**key._asdict(), "date": to_datetime64(days), "value": values, "known_on": pd.NaT}
    )
