"""Planners' dated notes."""

from datetime import date, datetime

from fastapi import APIRouter
from pydantic import BaseModel

from app.services.planning import notes as note_service
from app.store.sites import notes
from app.web.dependencies import Db, Planner, Viewer
from app.web.fields import Day, Id, SitePath
from app.web.responses import Page, Paging
from app.web.schemas.notes import NewNote

router = APIRouter(tags=["Notes"])


class Note(BaseModel):
    id: int
    site: str
    day: date
    text: str
    author: str
    written_at: datetime


@router.get("/notes")
def list_notes(
    db: Db,
    principal: Viewer,
    paging: Paging,
    site: SitePath | None = None,
    start: Day | None = None,
    end: Day | None = None,
) -> Page[Note]:
    """Notes by the day that they describe."""
    matching_notes = notes.list_notes(
        db, [site] if site else None, start or date.min, end or date.max
    )
    return paging.build_page(
        [Note(**note._asdict()) for note in matching_notes if principal.can_access_site(note.site)]
    )


@router.post("/notes", status_code=201)
def add_note(note: NewNote, db: Db, principal: Planner) -> Note:
    """A note shows on the charts of its site and of the sites under it. It changes no forecast."""
    stored_note = note_service.add_note(db, principal, note.site, note.day, note.text)
    return Note(**stored_note._asdict())


@router.delete("/notes/{note_id}", status_code=204)
def delete_note(note_id: Id, db: Db, principal: Planner) -> None:
    note_service.delete_note(db, principal, note_id)
