"""Derives each site's path, former paths and opening dates from the active unit changes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from sqlalchemy import Connection

from app.core.errors import ConflictError
from app.core.series_key import SITE_SEPARATOR
from app.store.sites import unit_changes as store
from app.store.sites.sites import mark_changed, normalize_site_path
from app.store.sites.unit_changes import ChangeKind, ChangeRecord


def rebuild_site_tree(connection: Connection) -> None:
    """Raise ConflictError if two sites would share a path, or one would lie under itself."""
    records = store.read_change_records(connection)
    _rebuild_opening_dates(connection, records)
    _rebuild_paths(connection, [record for record in records if record.old_name])


def _rebuild_opening_dates(connection: Connection, records: Sequence[ChangeRecord]) -> None:
    dates: dict[int, dict[str, Any]] = {
        record.site_id: {"opened_on": None, "closed_on": None, "closures": []} for record in records
    }
    for record in records:
        site = dates[record.site_id]
        if not record.is_active:
            continue
        if record.kind == ChangeKind.OPEN:
            site["opened_on"] = site["opened_on"] or record.day
        elif record.kind in (ChangeKind.CLOSE, ChangeKind.MERGE):
            site["closed_on"] = site["closed_on"] or record.day
        elif record.kind == ChangeKind.REOPEN and site["closed_on"]:
            if site["closed_on"] < record.day:
                site["closures"].append([site["closed_on"].isoformat(), record.day.isoformat()])
            site["closed_on"] = None
    store.update_sites(connection, dates)


def _rebuild_paths(connection: Connection, records: Sequence[ChangeRecord]) -> None:
    """Replay `records`, the renames and moves, from each site's original name and parent."""
    sites = {site.id: site for site in store.read_site_rows(connection)}
    names = {site.id: site.path.rpartition(SITE_SEPARATOR)[2] for site in sites.values()}
    parents = {site.id: site.parent_id for site in sites.values()}
    for record in sorted(records, key=lambda record: -record.id):
        names[record.site_id], parents[record.site_id] = record.old_name or "", record.old_parent_id
    applied = [record for record in records if record.is_active and record.applied_on]
    paths = _build_paths(names, parents)
    aliases: dict[str, int] = {}
    for record in sorted(applied, key=lambda record: (record.applied_on or date.min, record.id)):
        names[record.site_id] = record.new_name or names[record.site_id]
        parents[record.site_id] = record.new_parent_id or parents[record.site_id]
        old_paths, paths = paths, _build_paths(names, parents)
        aliases |= {path: site_id for site_id, path in old_paths.items() if path != paths[site_id]}

    # A hidden site gives up its path to a visible one.
    for site in sorted(sites.values(), key=lambda site: len(paths[site.id])):
        if site.is_hidden and _count_paths(paths)[paths[site.id].casefold()] > 1:
            names[site.id] += f" ({site.id})"
            paths = _build_paths(names, parents)
    path_counts = _count_paths(paths)
    moved_ids = [site.id for site in sites.values() if site.path != paths[site.id]]
    for site_id in moved_ids:
        if path_counts[normalize_site_path(paths[site_id]).casefold()] > 1:
            raise ConflictError(f"Two sites would be named {paths[site_id]}. Rename one first.")
    # Two steps, because sites may exchange paths and the column is unique.
    store.update_sites(connection, {site_id: {"path": f"\t{site_id}"} for site_id in moved_ids})
    store.update_sites(
        connection,
        {site_id: {"path": paths[site_id], "parent_id": parents[site_id]} for site_id in moved_ids},
    )
    store.replace_derived_aliases(connection, aliases)
    mark_changed(connection, moved_ids)


def _count_paths(paths: Mapping[int, str]) -> Counter[str]:
    return Counter(path.casefold() for path in paths.values())


def _build_paths(names: Mapping[int, str], parents: Mapping[int, int | None]) -> dict[int, str]:
    paths = {}
    for site_id in names:
        lineage = [site_id]
        while (parent_id := parents[lineage[-1]]) is not None:
            if parent_id in lineage:
                raise ConflictError("A site cannot move into itself.")
            lineage.append(parent_id)
        paths[site_id] = SITE_SEPARATOR.join(names[ancestor] for ancestor in reversed(lineage))
    return paths
