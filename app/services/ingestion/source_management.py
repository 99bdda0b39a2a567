"""An admin's operations on sources: create, update, delete, preview and request a pull."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from app.core.errors import InputError, NotFoundError
from app.services.accounts.principal import Principal
from app.services.ingestion.source_config import INBOX_NAME, build_source_config, save_source
from app.services.ingestion.source_runner import fetch_first_batch
from app.settings import Settings
from app.sources.files import ColumnMapping, Preview
from app.sources.files.preview import build_preview
from app.store.db.connection import Database
from app.store.observations.sources import SavedSource, find_source, record_progress, remove_source


def get_source(connection: Connection, source_id: int) -> SavedSource:
    if source := find_source(connection, source_id):
        return source
    raise NotFoundError("There is no such source.")


def create_source(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    *,
    name: str,
    kind: str,
    values: Mapping[str, Any],
    enabled: bool,
) -> SavedSource:
    principal.require_role("admin")
    config = build_source_config(settings, kind, values, None)
    source = save_source(connection, settings, name, config, enabled)
    principal.record_audit(connection, "source.add", f"{source.name} ({source.kind})")
    return source


def update_source(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    source_id: int,
    *,
    name: str,
    kind: str,
    values: Mapping[str, Any],
    enabled: bool,
) -> SavedSource:
    principal.require_role("admin")
    previous = get_source(connection, source_id)
    config = build_source_config(settings, kind, values, previous)
    source = save_source(connection, settings, name, config, enabled, previous)
    detail = f"{source.name} ({source.kind}, {'on' if source.enabled else 'off'})"
    principal.record_audit(connection, "source.change", detail)
    return source


def delete_source(connection: Connection, principal: Principal, source_id: int) -> None:
    """Delete the source but not the data that it imported."""
    principal.require_role("admin")
    source = get_source(connection, source_id)
    if source.name == INBOX_NAME:
        raise InputError("The inbox cannot be removed, but it can be turned off.")
    remove_source(connection, source)
    principal.record_audit(connection, "source.remove", source.name)


def request_pull(
    connection: Connection, principal: Principal, source_id: int, due_at: datetime
) -> SavedSource:
    principal.require_role("admin")
    source = get_source(connection, source_id)
    if not source.enabled:
        raise InputError("Turn the source on first.")
    record_progress(connection, source, due_at=due_at)
    principal.record_audit(connection, "source.pull", source.name)
    return source._replace(due_at=due_at)


def preview_source(
    database: Database,
    principal: Principal,
    settings: Settings,
    kind: str,
    values: Mapping[str, Any],
    source_id: int | None,
) -> Preview:
    """Fetch the first batch without storing it, using the saved secrets of `source_id` if given."""
    principal.require_role("admin")
    with database.read() as connection:
        saved_source = get_source(connection, source_id) if source_id else None
    source = build_source_config(settings, kind, values, saved_source).build_source()
    with database.write() as connection:
        principal.record_audit(
            connection, "source.test", saved_source.name if saved_source else kind
        )
    batch = fetch_first_batch(database, settings, source)
    if batch and batch.parsed_files:
        return build_preview(batch.parsed_files[0])
    return Preview(mapping=ColumnMapping(), ready=True)
