"""Saves source configurations with encrypted secrets, and loads them for a pull."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from app.core.errors import InputError
from app.core.series_key import SeriesKey
from app.settings import Settings
from app.sources.configuration import SourceConfig, get_source_class
from app.sources.credentials import decrypt_secrets, encrypt_secrets
from app.sources.kinds.folder import INBOX
from app.sources.source import Source
from app.sources.states import get_statewide_site
from app.store.db.connection import Database, LockName, acquire_transaction_lock
from app.store.observations.sources import (
    SavedSource,
    add_source,
    list_saved_sources,
    update_source,
)
from app.store.sites.sites import configure_site, ensure_sites, resolve_paths

INBOX_NAME = "Inbox"


def load_source_config(saved_source: SavedSource, settings: Settings) -> SourceConfig:
    return SourceConfig(
        saved_source.kind,
        saved_source.settings,
        decrypt_secrets(saved_source.encrypted_secrets, settings.get_secret_key()),
    )


def build_source_config(
    settings: Settings, kind: str, values: Mapping[str, Any], saved_source: SavedSource | None
) -> SourceConfig:
    """Build a configuration from `values`, keeping the secrets of `saved_source` that it omits."""
    if saved_source and saved_source.kind != kind:
        raise InputError("A source's kind cannot change. Add another source instead.")
    keeps_secrets = saved_source and set(saved_source.secret_names) - values.keys()
    return SourceConfig.from_input(
        kind,
        values,
        load_source_config(saved_source, settings) if saved_source and keeps_secrets else None,
    )


def save_source(
    connection: Connection,
    settings: Settings,
    name: str,
    config: SourceConfig,
    enabled: bool = True,
    saved_source: SavedSource | None = None,
) -> SavedSource:
    """Add a source, or update `saved_source`. Changed settings reset its cursor."""
    acquire_transaction_lock(connection, LockName.SOURCES)
    if saved_source and saved_source.name == INBOX_NAME != name:
        raise InputError("The inbox keeps its name.")
    series = _resolve_series_keys(connection, config.build_source())
    for other_source in list_saved_sources(connection):
        if saved_source and other_source.id == saved_source.id:
            continue
        if other_source.name.casefold() == name.casefold():
            raise InputError("Another source has that name.")
        if series and (
            conflicting_keys := series & _get_series_keys(connection, settings, other_source)
        ):
            key = min(conflicting_keys)
            raise InputError(f"{other_source.name} already supplies {key.measure} to {key.site}.")
    values = {
        "name": name,
        "enabled": enabled,
        "settings": config.settings,
        "secret_names": sorted(config.secrets),
        "encrypted_secrets": encrypt_secrets(config.secrets, settings.get_secret_key()),
    }
    if saved_source is None:
        return add_source(connection, kind=config.kind, **values)
    progress_reset: dict[str, object] = (
        {"cursor": {}, "last_day": None} if config.settings != saved_source.settings else {}
    )
    return update_source(connection, saved_source, error=None, **values, **progress_reset)


def list_enabled_sources(database: Database, settings: Settings) -> list[SavedSource]:
    """Return the enabled sources, creating the inbox source on the first call."""
    with database.read() as connection:
        sources = list_saved_sources(connection)
    if not _has_inbox(sources):
        with database.write() as connection:
            acquire_transaction_lock(connection, LockName.SOURCES)
            if not _has_inbox(list_saved_sources(connection)):
                save_source(
                    connection,
                    settings,
                    INBOX_NAME,
                    SourceConfig.from_input("folder", {"path": INBOX}),
                )
            sources = list_saved_sources(connection)
    return [source for source in sources if source.enabled]


def ensure_state_sources(
    connection: Connection, settings: Settings, state_code: str, address: str | None
) -> list[SavedSource]:
    """Create or update the CDC sources of `state_code`, with the state as a site."""
    site = get_statewide_site(state_code)
    existing = {saved_source.name: saved_source for saved_source in list_saved_sources(connection)}
    common_settings = {"site": site, "state": state_code} | (
        {"address": address} if address else {}
    )
    kinds = {"cdc-hospitals": {"as_counts": True}, "cdc-emergency": {}, "cdc-wastewater": {}}
    sources = []
    for kind, kind_settings in kinds.items():
        name = f"{get_source_class(kind).title}, for {site}"
        saved_source = existing.get(name)
        config = SourceConfig.from_input(
            kind, (saved_source.settings if saved_source else kind_settings) | common_settings
        )
        if saved_source is None or config.settings != saved_source.settings:
            saved_source = save_source(
                connection, settings, name, config, saved_source=saved_source
            )
        sources.append(saved_source)
    if (stored_site := ensure_sites(connection, [site])[site]).country is None:
        configure_site(connection, stored_site, country="US")
    return sources


def _has_inbox(sources: list[SavedSource]) -> bool:
    return any(source.name.casefold() == INBOX_NAME.casefold() for source in sources)


def _resolve_series_keys(connection: Connection, source: Source) -> set[SeriesKey]:
    keys = source.get_owned_series()
    paths = resolve_paths(connection, {key.site for key in keys})
    return {key._replace(site=paths[key.site]) for key in keys}


def _get_series_keys(
    connection: Connection, settings: Settings, saved_source: SavedSource
) -> set[SeriesKey]:
    # A source whose configuration cannot be loaded writes no series.
    with suppress(InputError):
        return _resolve_series_keys(
            connection, load_source_config(saved_source, settings).build_source()
        )
    return set()
