"""Units that are renamed, moved, merged, split, opened or closed."""

from datetime import date

from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.services.planning import unit_changes as unit_change_service
from app.store.sites import unit_changes as stored
from app.store.sites.unit_changes import read_unit_changes
from app.web.dependencies import Config, Db, Planner, Today, Viewer
from app.web.fields import Id, SitePath
from app.web.responses import Page, Paging
from app.web.schemas.unit_changes import NewUnitChange

router = APIRouter(tags=["Capacity"])


class UnitChange(BaseModel):
    id: int
    site: str
    day: date
    description: str
    is_break: bool = Field(description="Whether the site's level restarts on that day.")
    is_waiting: bool = Field(description="Whether it is a rename or move whose day is to come.")
    entry_id: int = Field(description="The ledger entry that made it.")

    @classmethod
    def from_record(cls, change: stored.UnitChange) -> UnitChange:
        return cls.model_validate(change, from_attributes=True)


@router.get("/unit-changes")
def list_unit_changes(
    db: Db, principal: Viewer, paging: Paging, site: SitePath | None = None
) -> Page[UnitChange]:
    """Newest first."""
    changes = [
        change
        for change in read_unit_changes(db)
        if principal.can_access_site(change.site) and site in (None, change.site)
    ]
    return paging.build_page([UnitChange.from_record(change) for change in changes])


@router.post("/unit-changes", status_code=201)
def change_unit(body: NewUnitChange, db: Db, principal: Planner, today: Today) -> list[UnitChange]:
    """Answers with what was recorded. Old names still work in imports, and a refit follows."""
    changes = unit_change_service.change_unit(db, principal, today, body.to_request())
    return [UnitChange.from_record(change) for change in changes]


@router.delete("/unit-changes/{id}/break", status_code=204)
def remove_unit_break(id: Id, db: Db, principal: Planner) -> None:
    """Let the site's level run on across this change."""
    unit_change_service.remove_unit_break(db, principal, id)


@router.delete("/unit-changes/{id}", status_code=204)
def cancel_unit_change(id: Id, db: Db, principal: Planner, settings: Config) -> None:
    """Cancel a planned change, or undo a past one."""
    unit_change_service.cancel_unit_change(db, principal, settings, id)
