"""The history of changes, and the page that shows what undoing or redoing one would do."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from app.core.errors import ConflictError
from app.services.ledger import history, undo
from app.web.dependencies import Config, Db, Planner, Store
from app.web.fields import Id, SitePath
from app.web.rendering import build_redirect, render_page
from app.web.responses import Offset, Pagination
from app.web.schemas.ledger import LedgerEntry, to_consequences

router = APIRouter(prefix="/history")

PAGE_SIZE = 50


@router.get("")
def render_history_page(
    request: Request, db: Db, principal: Planner, site: SitePath | None = None, offset: Offset = 0
) -> Response:
    records, total = history.list_entries(db, principal, site=site, limit=PAGE_SIZE, offset=offset)
    items = [LedgerEntry.from_record(record) for record in records]
    page = Pagination(offset, PAGE_SIZE).build_page(items, total)
    return render_page(request, "history/list.html", page=page, site=site)


@router.get("/{id}")
def render_entry_page(
    request: Request, id: Id, database: Store, principal: Planner, settings: Config
) -> Response:
    # A preview makes the change and rolls it back, so it needs a write transaction.
    with database.write() as connection:
        entry = undo.get_entry(connection, principal, id)
        differences, conflict = [], None
        try:
            differences = undo.set_undone(
                connection, principal, settings, id, not entry.undone_at, dry_run=True
            )
        except ConflictError as error:
            conflict = str(error)
    return render_page(
        request,
        "history/entry.html",
        entry=entry,
        conflict=conflict,
        consequences=to_consequences(differences),
        consequence_count=len(differences),
    )


@router.post("/{id}")
def submit_entry_change(
    request: Request,
    id: Id,
    is_undone: Annotated[bool, Form()],
    db: Db,
    principal: Planner,
    settings: Config,
) -> Response:
    undo.set_undone(db, principal, settings, id, is_undone)
    return build_redirect(request, "/history", "Undone." if is_undone else "Redone.")
