"""Presents a stored source with its status."""

from datetime import date

from app.services.ingestion.pull import is_pull_running, is_watched
from app.store.db.connection import Database
from app.store.observations.sources import SavedSource
from app.web.schemas.sources import SourceState, Status


def to_source_state(database: Database, source: SavedSource, today: date) -> SourceState:
    return SourceState(
        **source._asdict(),
        credentials=source.secret_names,
        status=_get_status(database, source),
        last_success=source.succeeded_at,
        lag_days=(today - source.last_day).days if source.last_day else None,
        next_pull=source.due_at if source.enabled else None,
    )


def _get_status(database: Database, source: SavedSource) -> Status:
    if not source.enabled:
        return "off"
    if not is_watched(source) and is_pull_running(database, source):
        return "pulling"
    if source.error:
        return "failing"
    if is_watched(source):
        return "watching"
    return (
        "working" if source.succeeded_at and source.succeeded_at > source.changed_at else "waiting"
    )
