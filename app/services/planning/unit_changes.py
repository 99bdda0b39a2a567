"""Rename, move, merge, split, open and close units."""

from datetime import date
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from app.core.errors import ForbiddenError, InputError, NotFoundError
from app.core.series_key import (
    get_parent_path,
)
from app.services.accounts.principal import Principal
from app.services.accounts.site_access import get_accessible_site
from app.services.ledger.recording import link_sites, record_entry
from app.services.ledger.site_tree import rebuild_site_tree
from app.services.ledger.undo import set_undone
from app.services.planning.unit_editor import UnitEditor
from app.settings import Settings
from app.store.db.connection import Database, LockName, acquire_transaction_lock
from app.store.db.data_version import bump_plan_version
from app.store.ledger.entries import UNIT_CHANGE, add_entry_sites, update_entry
from app.store.sites import unit_changes as change_store
from app.store.sites.sites import (
    read_sites,
    resolve_paths,
)
from app.store.sites.unit_changes import (
    ChangeKind,
    ChangeRecord,
    UnitChange,
    read_due_changes,
    read_unit_changes,
)

UnitChangeKind = Literal["rename", "move", "merge", "split", "open", "close", "break"]


class UnitChangeRequest(NamedTuple):
    kind: UnitChangeKind
    site: str
    day: date | None = None
    name: str | None = None
    target: str | None = None
    staffed_beds: int | None = None


def change_unit(
    connection: Connection, principal: Principal, today: date, request: UnitChangeRequest
) -> list[UnitChange]:
    """Return the recorded changes that `principal` can access, in order of creation."""
    principal.require_role("planner")
    acquire_transaction_lock(connection, LockName.DATA)
    day = request.day or today
    entry_id = record_entry(connection, UNIT_CHANGE, principal, (), "")
    editor = UnitEditor(connection, entry_id, day, today)
    if request.kind == "open":
        path = resolve_paths(connection, [request.site])[request.site]
        principal.require_site(path)
        editor.open_site(path, request.staffed_beds)
        link_sites(connection, entry_id, [path])
    else:
        site = get_accessible_site(connection, principal, request.site)
        link_sites(connection, entry_id, [site.path])
        creates_sibling_path = request.kind in ("rename", "split")
        if creates_sibling_path and not principal.can_access_site(get_parent_path(site.path)):
            raise ForbiddenError("That needs access to the site above this one.")
        match request.kind:
            case "rename":
                editor.rename_or_move(site, _require_value(request.name, "the new name"), None)
            case "split":
                name = _require_value(request.name, "the new unit's name")
                editor.split_unit(site, name, request.staffed_beds)
            case "move" | "merge":
                description = "where it goes" if request.kind == "move" else "the other unit"
                path = _require_value(request.target, description)
                target = get_accessible_site(connection, principal, path)
                link_sites(connection, entry_id, [target.path])
                if request.kind == "move":
                    editor.rename_or_move(site, None, target)
                else:
                    editor.merge_units(site, target)
            case "close":
                editor.close_site(site)
            case "break":
                editor.mark_break(site)
        if (
            request.kind in ("rename", "move", "split")
            and site.parent_id
            and principal.can_access_site(get_parent_path(site.path))
        ):
            add_entry_sites(connection, entry_id, [site.parent_id])
    rebuild_site_tree(connection)
    changes = [change for change in read_unit_changes(connection) if change.entry_id == entry_id]
    changes.sort(key=lambda change: change.id)
    detail = f"{changes[0].site}: {changes[0].description}, from {day}"
    update_entry(connection, entry_id, summary=detail)
    principal.record_audit(connection, f"unit.{request.kind}", detail)
    return [change for change in changes if principal.can_access_site(change.site)]


def remove_unit_break(connection: Connection, principal: Principal, change_id: int) -> None:
    principal.require_role("planner")
    change = _get_visible_change(connection, principal, change_id)
    summary = f"{change.site}: its level does not restart on {change.day}"
    change_store.add_change(
        connection,
        read_sites(connection)[change.site].id,
        entry_id=record_entry(connection, UNIT_CHANGE, principal, [change.site], summary),
        kind=ChangeKind.REMOVE_BREAK,
        day=change.day,
        description=summary,
        is_break=False,
        target_id=change.id,
    )
    principal.record_audit(connection, "unit.remove_break", f"{change.site}: {change.day}")


def cancel_unit_change(
    connection: Connection, principal: Principal, settings: Settings, change_id: int
) -> None:
    """Undo the entry that recorded the change."""
    principal.require_role("planner")
    change = _get_visible_change(connection, principal, change_id)
    set_undone(connection, principal, settings, change.entry_id, True)


def apply_due_unit_changes(database: Database, settings: Settings) -> None:
    today = settings.get_today()
    with database.read() as connection:
        if not read_due_changes(connection, today):
            return
    with database.write() as connection:
        acquire_transaction_lock(connection, LockName.DATA)
        bump_plan_version(connection)
        for change in read_due_changes(connection, today):
            _apply_pending_change(connection, change, today)


def _apply_pending_change(connection: Connection, change: ChangeRecord, today: date) -> None:
    """If `change` has become invalid, append the error to its description instead."""
    # Look up by id, because an earlier change may have altered the paths.
    sites = {site.id: site for site in read_sites(connection).values()}
    site, parent = sites[change.site_id], sites.get(change.new_parent_id or 0)
    try:
        with connection.begin_nested():
            editor = UnitEditor(connection, change.entry_id, change.day, today)
            editor.apply_rename_or_move(change.id, site, change.new_name, parent)
    except InputError as error:
        description = f"{change.description}, but was not: {error}".removesuffix(".")
        change_store.update_change(connection, change.id, description=description, is_waiting=False)


def _get_visible_change(connection: Connection, principal: Principal, change_id: int) -> UnitChange:
    change = next(
        (change for change in read_unit_changes(connection) if change.id == change_id), None
    )
    if change is None or not principal.can_access_site(change.site):
        raise NotFoundError("There is no such change.")
    return change


def _require_value(value: str | None, description: str) -> str:
    if value is None:
        raise InputError(f"Give {description}.")
    return value
