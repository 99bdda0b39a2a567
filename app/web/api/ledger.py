"""Lists, undoes and redoes the ledger's entries."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from app.services.ledger import history, undo
from app.web.dependencies import Audit, Config, Db, Planner
from app.web.fields import Id, Name, SitePath
from app.web.responses import (
    CSV_RESPONSES,
    MAX_CSV_ROWS,
    Format,
    Page,
    Paging,
    build_csv_response,
    to_dataframe,
)
from app.web.schemas.ledger import MAX_CONSEQUENCES, Consequence, LedgerEntry, to_consequences

router = APIRouter(prefix="/ledger", tags=["Review"])

DryRun = Annotated[bool, Query(description="Report the changes, but make none.")]


class Outcome(BaseModel):
    changes: list[Consequence] = Field(description=f"The first {MAX_CONSEQUENCES}.")
    change_count: int


@router.get("", response_model=Page[LedgerEntry], responses=CSV_RESPONSES)
def list_ledger_entries(
    db: Db,
    principal: Planner,
    paging: Paging,
    audit: Audit,
    site: SitePath | None = None,
    kind: Name | None = None,
    format: Format = "json",
) -> Page[LedgerEntry] | Response:
    """Every import, correction, bed figure, setting and unit change that you may undo."""
    limit, offset = (MAX_CSV_ROWS, 0) if format == "csv" else (paging.limit, paging.offset)
    records, total = history.list_entries(
        db, principal, site=site, kinds=[kind] if kind else None, limit=limit, offset=offset
    )
    items = [LedgerEntry.from_record(record) for record in records]
    if format == "csv":
        table = to_dataframe(LedgerEntry, items)
        table["sites"] = table["sites"].map("; ".join)
        return build_csv_response(table, "ledger.csv", audit)
    return paging.build_page(items, total)


@router.post("/{id}/undo")
def undo_entry(
    id: Id, db: Db, principal: Planner, settings: Config, dry_run: DryRun = False
) -> Outcome:
    """Return to the state that would exist had this entry never been made."""
    differences = undo.set_undone(db, principal, settings, id, True, dry_run=dry_run)
    return Outcome(changes=to_consequences(differences), change_count=len(differences))


@router.post("/{id}/redo")
def redo_entry(
    id: Id, db: Db, principal: Planner, settings: Config, dry_run: DryRun = False
) -> Outcome:
    """Put an undone entry back in its original position."""
    differences = undo.set_undone(db, principal, settings, id, False, dry_run=dry_run)
    return Outcome(changes=to_consequences(differences), change_count=len(differences))
