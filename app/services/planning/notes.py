"""Add and delete planners' dated notes."""

from datetime import date

from sqlalchemy import Connection

from app.core.errors import InputError, NotFoundError
from app.services.accounts.principal import Principal
from app.store.sites import notes as note_store
from app.store.sites.notes import Note
from app.store.sites.sites import read_sites


def add_note(connection: Connection, principal: Principal, site: str, day: date, text: str) -> Note:
    principal.require_role("planner")
    principal.require_site(site)
    site_record = read_sites(connection).get(site)
    if site_record is None:
        raise NotFoundError("There is no such site.")
    if not text.strip():
        raise InputError("The note is empty.")
    note = note_store.add_note(connection, site_record, day, text.strip(), principal.name)
    principal.record_audit(connection, "note.add", f"{site}, {day}")
    return note


def delete_note(connection: Connection, principal: Principal, note_id: int) -> Note:
    """Return the deleted note."""
    principal.require_role("planner")
    note = note_store.find_note(connection, note_id)
    if note is None or not principal.can_access_site(note.site):
        raise NotFoundError("There is no such note.")
    note_store.delete_note(connection, note_id)
    principal.record_audit(connection, "note.delete", f"{note.site}, {note.day}")
    return note
