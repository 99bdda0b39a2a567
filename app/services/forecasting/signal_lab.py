"""Load a series for analysis, and add or delete derived series."""

import pickle
from dataclasses import replace
from hashlib import sha256

from sqlalchemy import Connection

from app.core.errors import ConflictError, NotFoundError
from app.core.series_key import SeriesKey, get_lineage
from app.forecasting.engine import build_current_snapshot
from app.runtime.cache import VersionedCache
from app.services.accounts.principal import Principal
from app.services.forecasting.inputs import load_forecast_inputs
from app.services.ingestion.derived_series import create_derived_series
from app.settings import Settings
from app.signals.analysis import Profile, SignalAnalysis, Survey
from app.signals.derived import Recipe
from app.store.forecasts.forecasts import delete_series_forecasts
from app.store.forecasts.model_settings import (
    delete_model_settings,
    list_models_using_signal,
    read_model_settings,
)
from app.store.observations.derived_series import delete_derived_series_rows, list_derived_series
from app.store.observations.observations import read_histories
from app.store.observations.series import SeriesRecord, find_series, list_series
from app.store.sites.sites import read_sites
from app.timeseries.archive import Archive
from app.timeseries.snapshot import Snapshot

NO_COUNTS = "There are no counts for that site, cohort and measure."
MAX_CACHED_ANALYSES = 16

type _Findings = tuple[SignalAnalysis, Survey | None, Profile | None]
_findings_cache = VersionedCache[_Findings](MAX_CACHED_ANALYSES)


def get_series_record(connection: Connection, principal: Principal, key: SeriesKey) -> SeriesRecord:
    principal.require_site(key.site)
    series_record = find_series(connection, key)
    if series_record is None:
        raise NotFoundError(NO_COUNTS)
    return series_record


def load_snapshot(
    connection: Connection, settings: Settings, principal: Principal, series_record: SeriesRecord
) -> Snapshot:
    """Return the snapshot that a refit uses, without signals that `principal` cannot access."""
    key = series_record.key
    if series_record.is_sum:
        records = [
            record for site in get_lineage(key.site) for record in list_series(connection, site)
        ]
        inputs = Archive(read_histories(connection, records)).build_inputs(key)
    else:
        inputs = load_forecast_inputs(connection, settings, [key])[key]
    accessible_histories = tuple(
        history for history in inputs.related if principal.can_access_site(history.key.site)
    )
    today = read_sites(connection)[key.site].get_today(settings)
    snapshot = build_current_snapshot(replace(inputs, related=accessible_histories), today)
    if snapshot is None:
        raise NotFoundError(NO_COUNTS)
    return snapshot


def analyze_signals(snapshot: Snapshot, window: int, signal: str | None) -> _Findings:
    """Return the profile of `signal`, or the survey if `snapshot` has no such signal.

    The cache key is a digest of the arguments, so it covers new counts and the reader's access.
    """

    def compute_findings() -> _Findings:
        analysis = SignalAnalysis(snapshot, window)
        # An alert may link to an ancestor site's signal that the principal cannot access.
        if signal and signal in analysis.signals:
            return analysis, None, analysis.build_profile(signal)
        return analysis, analysis.build_survey(), None

    digest = sha256(pickle.dumps((snapshot, window, signal))).digest()
    return _findings_cache.get_or_compute(digest, None, compute_findings)


def add_derived_series(
    connection: Connection, settings: Settings, principal: Principal, key: SeriesKey, spec: Recipe
) -> None:
    principal.require_role("planner")
    principal.require_site(key.site)
    create_derived_series(connection, settings, key, spec, principal.actor)
    principal.record_audit(connection, "derived.add", f"{', '.join(key)}: {spec.description}")


def delete_derived_series(connection: Connection, principal: Principal, key: SeriesKey) -> None:
    """Raise ConflictError if another derived series or a model's settings use `key`."""
    principal.require_role("planner")
    series_record = get_series_record(connection, principal, key)
    derived_series = list_derived_series(connection)
    if key not in {derived.key for derived in derived_series}:
        raise NotFoundError("That is not a derived series.")
    for other_key, spec in derived_series:
        if other_key[:2] == key[:2] and key.measure in spec.sources:
            raise ConflictError(f"{other_key.measure} is worked out from it. Remove that first.")
    for site, model in list_models_using_signal(connection, key):
        raise ConflictError(f"The {model} model of {site} uses it. Change its signals first.")
    for model in read_model_settings(connection, [series_record.id])[series_record.id]:
        delete_model_settings(connection, series_record, model)
    delete_series_forecasts(connection, series_record.id)
    delete_derived_series_rows(connection, series_record)
    principal.record_audit(connection, "derived.remove", ", ".join(key))
