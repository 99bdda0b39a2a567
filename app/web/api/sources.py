"""Routes that configure and test sources and report their status."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from app.services.ingestion import source_management
from app.sources.configuration import describe_source_kind
from app.sources.files import Preview
from app.sources.kinds import get_source_kinds
from app.sources.suggestions import Location, Suggestion, build_suggestions
from app.store.observations.sources import list_saved_sources
from app.web.dependencies import Admin, Config, Db, Now, Store, Today
from app.web.fields import Id, Name, Schema
from app.web.responses import Page, Paging
from app.web.schemas.sources import SourceState
from app.web.views.sources import to_source_state

router = APIRouter(tags=["Sources"])

Values = Annotated[
    dict[str, Any],
    Field(
        max_length=100,
        description="As the kind's `settings_schema` describes. A saved credential that is left "
        "out is kept, and null removes it.",
    ),
]


class SourceKind(BaseModel):
    kind: str
    title: str
    about: str
    from_internet: bool
    settings_schema: dict[str, Any]


class SourceEntry(Schema):
    name: Name
    kind: Name
    enabled: bool = True
    settings: Values


class SourceTrial(Schema):
    kind: Name
    settings: Values
    id: Id | None = Field(None, description="A saved source whose credentials are to be used.")


@router.get("/source-kinds")
def list_source_kinds(_: Admin) -> list[SourceKind]:
    return [
        SourceKind(
            kind=kind,
            title=model.title,
            about=describe_source_kind(kind),
            from_internet=model.from_internet,
            settings_schema=model.model_json_schema(),
        )
        for kind, model in get_source_kinds().items()
    ]


@router.get("/source-suggestions")
def suggest_sources(location: Annotated[Location, Query()], _: Admin) -> list[Suggestion]:
    """The public sources that match a location."""
    return build_suggestions(location)


@router.post("/source-tests")
def try_source(trial: SourceTrial, database: Store, settings: Config, principal: Admin) -> Preview:
    """Contacts the source and shows what it would bring. Nothing is stored."""
    return source_management.preview_source(
        database, principal, settings, trial.kind, trial.settings, trial.id
    )


@router.get("/sources")
def list_sources(
    db: Db, database: Store, _: Admin, today: Today, pagination: Paging
) -> Page[SourceState]:
    return pagination.build_page(
        [to_source_state(database, source, today) for source in list_saved_sources(db)]
    )


@router.post("/sources", status_code=201)
def add_source(
    entry: SourceEntry, db: Db, database: Store, settings: Config, principal: Admin, today: Today
) -> SourceState:
    """Its first pull starts within a minute."""
    source = source_management.create_source(
        db,
        principal,
        settings,
        name=entry.name,
        kind=entry.kind,
        values=entry.settings,
        enabled=entry.enabled,
    )
    return to_source_state(database, source, today)


@router.get("/sources/{source_id}")
def read_source(source_id: Id, db: Db, database: Store, _: Admin, today: Today) -> SourceState:
    return to_source_state(database, source_management.get_source(db, source_id), today)


@router.put("/sources/{source_id}")
def change_source(
    source_id: Id,
    entry: SourceEntry,
    db: Db,
    database: Store,
    settings: Config,
    principal: Admin,
    today: Today,
) -> SourceState:
    """New settings make it pull its whole history again."""
    source = source_management.update_source(
        db,
        principal,
        settings,
        source_id,
        name=entry.name,
        kind=entry.kind,
        values=entry.settings,
        enabled=entry.enabled,
    )
    return to_source_state(database, source, today)


@router.delete("/sources/{source_id}", status_code=204)
def remove_source(source_id: Id, db: Db, principal: Admin) -> None:
    """What it has loaded stays."""
    source_management.delete_source(db, principal, source_id)


@router.post("/sources/{source_id}/pulls", status_code=202)
def pull_source(
    source_id: Id, db: Db, database: Store, principal: Admin, now: Now, today: Today
) -> SourceState:
    """The pull starts within a minute."""
    return to_source_state(
        database, source_management.request_pull(db, principal, source_id, now), today
    )
