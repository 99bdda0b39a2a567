"""Load the forecast inputs of series from the database."""

from collections.abc import Collection
from dataclasses import replace

from sqlalchemy import Connection

from app.core.series_key import SeriesKey, get_parent_path
from app.services.ingestion.patient_records import load_patients
from app.settings import Settings
from app.store.observations.observations import read_archive, read_histories
from app.store.observations.series import list_series_within
from app.store.sites.sites import read_sites
from app.store.sites.unit_changes import read_timeline
from app.timeseries.peers import PeerIndex
from app.timeseries.series import History
from app.timeseries.snapshot import ForecastInputs


def load_forecast_inputs(
    connection: Connection,
    settings: Settings,
    keys: Collection[SeriesKey],
    *,
    include_patients: bool = False,
) -> dict[SeriesKey, ForecastInputs]:
    """Return the inputs of each of `keys` that exists. Loading patient records can take seconds."""
    sites = read_sites(connection)
    archive = read_archive(connection, {key.site for key in keys})
    breaks = read_timeline(connection).breaks
    records = load_patients(connection, settings, keys) if include_patients else {}
    peers = _load_peers(connection, keys)
    return {
        key: replace(
            archive.build_inputs(key, sites[key.site].country or settings.country),
            breaks=breaks.get(key.site, ()),
            patients=records.get(key),
            peers=peers[key],
        )
        for key in keys
        if key in archive.histories
    }


def _load_peers(
    connection: Connection, keys: Collection[SeriesKey]
) -> dict[SeriesKey, tuple[History, ...]]:
    records = {
        record.key: record
        for parent in {get_parent_path(key.site) for key in keys} - {""}
        for record in list_series_within(connection, parent)
        if not record.is_sum and record.last_day is not None
    }
    index = PeerIndex(records)
    peer_keys = {key: index.select_peers(key) for key in keys}
    selected = [records[peer] for peer in sorted(set().union(*peer_keys.values()))]
    histories = {history.key: history for history in read_histories(connection, selected)}
    return {
        key: tuple(histories[peer] for peer in peer_keys[key] if peer in histories) for key in keys
    }
