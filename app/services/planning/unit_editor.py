"""Validates unit changes and records them under one entry."""

from dataclasses import dataclass
from datetime import date

from sqlalchemy import Connection

from app.core.errors import InputError
from app.core.series_key import (
    ALL_PATIENTS,
    SITE_SEPARATOR,
    SeriesKey,
    get_lineage,
    get_parent_path,
)
from app.planning.bed_schedule import BedAction, Period
from app.planning.capacity import get_beds_on_day
from app.services.ledger.beds import assert_beds
from app.services.ledger.recording import link_sites
from app.services.ledger.site_tree import rebuild_site_tree
from app.services.ledger.totals import refresh_summaries
from app.store.observations.series import find_series
from app.store.planning.capacity import BedAssertion, BedKey, read_schedules
from app.store.sites import unit_changes as change_store
from app.store.sites.sites import Site, find_site, normalize_site_path, read_sites
from app.store.sites.unit_changes import ChangeKind


@dataclass(frozen=True)
class UnitEditor:
    """Applies unit changes that take effect on `day`, without permission checks."""

    connection: Connection
    entry_id: int
    day: date
    today: date

    def rename_or_move(self, site: Site, name: str | None, parent: Site | None) -> None:
        """Apply the change now, or validate it and record it as pending if `day` is to come."""
        if parent is None:
            name = _build_sibling_path(site, name or "").rpartition(SITE_SEPARATOR)[2]
        self._record_change(
            site,
            f"To be moved under {parent.path}" if parent else f"To be renamed {name}",
            ChangeKind.MOVE if parent else ChangeKind.RENAME,
            new_name=name,
            new_parent_id=parent.id if parent else None,
            old_name=site.name,
            old_parent_id=site.parent_id,
            is_waiting=True,
        )
        change_id = max(record.id for record in change_store.read_change_records(self.connection))
        with self.connection.begin_nested() as savepoint:
            self.apply_rename_or_move(change_id, site, name, parent)
            if self.day > self.today:
                savepoint.rollback()

    def apply_rename_or_move(
        self, change_id: int, site: Site, name: str | None, parent: Site | None
    ) -> None:
        """A site moves with its history, so that the totals of both parents stay continuous."""
        old_parent = get_parent_path(site.path)
        if parent and site.path in get_lineage(parent.path):
            raise InputError("A site cannot move into itself.")
        if parent:
            path = f"{parent.path}{SITE_SEPARATOR}{site.name}"
            description = f"Moved from {old_parent or 'the top level'}"
        else:
            path, description = _build_sibling_path(site, name or ""), f"Renamed from {site.name}"
        if self._require_unused_path(path, allowed_site=site) == site.path:
            raise InputError(f"That would leave {site.path} as it is.")
        change_store.update_change(
            self.connection,
            change_id,
            description=description,
            is_waiting=False,
            applied_on=self.today,
        )
        rebuild_site_tree(self.connection)
        if parent:
            self._record_transfer_breaks(old_parent, parent.path, site)

    def close_site(self, site: Site) -> None:
        if site.opened_on and self.day < site.opened_on:
            raise InputError(f"{site.path} cannot close before it opens.")
        if not site.is_open(self.day):
            raise InputError(f"{site.path} is closed on that day already.")
        self._require_no_later_transfer(site)
        self._record_change(site, "Closed", ChangeKind.CLOSE)

    def open_site(self, path: str, beds: int | None) -> None:
        """Create or reopen a site. A `day` on or before its closure cancels the closure."""
        site = find_site(self.connection, path)
        if site is None:
            site = self._create_site(path, "Opened")
        else:
            self._reopen_site(site)
        if beds is not None:
            periods = [Period(self.day, self.day, beds)]
            assertion = BedAssertion(self.entry_id, BedAction.USUAL, periods)
            assert_beds(self.connection, BedKey(site.id, ALL_PATIENTS, "census"), assertion)

    def merge_units(self, site: Site, target: Site) -> None:
        """Close `site`. While it is closed, `target` has its beds and any counts sent for it."""
        self._require_units(site, target)
        if site == target:
            raise InputError("Choose another unit to merge it into.")
        self._require_no_later_transfer(site)
        without_beds = [unit for unit in (site, target) if self._get_beds(unit) is None]
        if len(without_beds) == 1 and self._has_earlier_counts(without_beds[0]):
            raise InputError(
                f"How many staffed beds has {without_beds[0].path} on {self.day}? Enter them "
                "first, so that the merged unit has the beds of both."
            )
        description = f"Merged into {target.name}"
        self._record_change(site, description, ChangeKind.MERGE, target_id=target.id)
        self._record_change(target, f"Took in {site.name}", is_break=True)
        self._record_transfer_breaks(get_parent_path(site.path), get_parent_path(target.path), site)
        refresh_summaries(self.connection, [target.path])

    def split_unit(self, site: Site, name: str, beds: int | None) -> None:
        """Create a sibling of `site` that takes `beds` of its beds, or all on a day with fewer."""
        self._require_units(site)
        current_beds = self._get_beds(site)
        if current_beds is not None and (beds is None or beds > current_beds):
            raise InputError(f"Say how many of its {current_beds} staffed beds go to the new unit.")
        new_site = self._create_site(
            self._require_unused_path(_build_sibling_path(site, name)), f"Split from {site.name}"
        )
        self._record_change(
            site,
            f"Split off {new_site.name}",
            ChangeKind.SPLIT,
            is_break=True,
            target_id=new_site.id,
            beds=beds,
        )

    def mark_break(self, site: Site) -> None:
        self._record_change(site, "Counts something different", is_break=True)

    def _reopen_site(self, site: Site) -> None:
        if site.closed_on is None and site.is_open(self.day):
            raise InputError(f"{site.path} is open already.")
        if (site.closed_on and site.is_open(self.day)) or self.day == site.closed_on:
            day = site.closed_on
            self._record_change(site, "Closure cancelled", ChangeKind.REOPEN, day=day)
        else:
            day = self.day
            self._record_change(site, "Reopened", ChangeKind.REOPEN, is_break=True)
        rebuild_site_tree(self.connection)
        if not read_sites(self.connection)[site.path].is_open(day or self.day):
            if site.opened_on and self.day < site.opened_on:
                raise InputError(f"{site.path} opens on {site.opened_on}. Cancel that first.")
            raise InputError(f"{site.path} is closed with the site above it. Open that one.")

    def _get_beds(self, site: Site) -> int | None:
        key = SeriesKey(site.path, ALL_PATIENTS, "census")
        return get_beds_on_day(read_schedules(self.connection, site).get(key, ()), self.day)

    def _has_earlier_counts(self, site: Site) -> bool:
        record = find_series(self.connection, SeriesKey(site.path, ALL_PATIENTS, "census"))
        return bool(record and record.first_day and record.first_day < self.day)

    def _require_no_later_transfer(self, site: Site) -> None:
        for transfer in change_store.read_transfers(self.connection):
            is_involved = site.path in (transfer.source, transfer.target)
            if is_involved and self.day < transfer.day < transfer.stop:
                raise InputError(
                    f"{site.path} is part of a {'merge' if transfer.is_merge else 'split'} on "
                    f"{transfer.day}. Cancel that first."
                )

    def _require_units(self, *units: Site) -> None:
        parents = {site.parent_id for site in read_sites(self.connection).values()}
        for unit in units:
            if unit.id in parents:
                raise InputError(f"{unit.path} has units of its own. Change those instead.")
            if not unit.is_open(self.day):
                raise InputError(f"{unit.path} is not open on that day.")

    def _require_unused_path(self, path: str, allowed_site: Site | None = None) -> str:
        existing_site = find_site(self.connection, path)
        if existing_site and existing_site != allowed_site:
            raise InputError(f"{path} is, or once was, the name of another site.")
        return path

    def _create_site(self, path: str, description: str) -> Site:
        site = link_sites(self.connection, self.entry_id, [path])[path]
        self._record_change(site, description, ChangeKind.OPEN)
        return site

    def _record_transfer_breaks(self, old_parent: str, new_parent: str, unit: Site) -> None:
        """Record a level break for every ancestor that lost or gained `unit`."""
        sites = read_sites(self.connection)
        for path in sorted(
            (set(get_lineage(old_parent)) ^ set(get_lineage(new_parent))) & sites.keys()
        ):
            verb = "Lost" if path in get_lineage(old_parent) else "Gained"
            self._record_change(sites[path], f"{verb} {unit.name}", is_break=True)

    def _record_change(
        self, site: Site, description: str, kind: ChangeKind = ChangeKind.NOTE, **values: object
    ) -> None:
        defaults = {"entry_id": self.entry_id, "day": self.day, "is_break": False}
        change_store.add_change(
            self.connection, site.id, description=description, kind=kind, **defaults | values
        )


def _build_sibling_path(site: Site, name: str) -> str:
    if SITE_SEPARATOR in (name := normalize_site_path(name)):
        raise InputError(f'Give the name alone, without "{SITE_SEPARATOR.strip()}".')
    return site.path.removesuffix(site.name) + name
