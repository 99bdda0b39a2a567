"""Record, remove and import action options, rosters and agency rates."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import Connection

from app.core import formatting
from app.core.errors import ForbiddenError, InputError, NotFoundError
from app.core.series_key import SITE_SEPARATOR, get_lineage, is_within
from app.optimization.options import Option, validate_option
from app.planning.roster import MAX_SHIFTS, RosterEntry, normalize_shift
from app.services.accounts.principal import Principal
from app.services.accounts.site_access import get_accessible_site
from app.services.ledger.recording import link_sites, record_entry
from app.sources.files.planning_tables import PlanningRows
from app.store.planning import options as option_store
from app.store.planning import rosters as roster_store
from app.store.sites.sites import read_sites, resolve_paths


class UnknownSiteError(InputError):
    """A file names a site that does not exist."""


def list_accessible_sites(connection: Connection, principal: Principal) -> list[str]:
    return list(filter(principal.can_access_site, read_sites(connection)))


def list_options(
    connection: Connection, principal: Principal, sites: Collection[str] | None = None
) -> list[Option]:
    """Return the options within `sites` of which `principal` can access both ends."""
    return [
        option
        for option in option_store.read_options(connection)
        if is_within(option.site, sites) and all(map(principal.can_access_site, option.sites))
    ]


def set_option(connection: Connection, principal: Principal, option: Option) -> Option:
    """Create or replace an option, and return it as stored. A limit of 0 removes it."""
    principal.require_role("planner")
    option = _resolve_option_sites(connection, principal, option)
    validate_option(option)
    summary = f"{' to '.join(option.sites)}: {option.action}" + (
        f", up to {option.limit:,} a day" if option.limit else " removed"
    )
    entry_id = record_entry(connection, "option", principal, option.sites, summary)
    option_store.insert_options(connection, entry_id, [option])
    principal.record_audit(connection, "option.set" if option.limit else "option.remove", summary)
    return option


def remove_option(
    connection: Connection, principal: Principal, site: str, action: str, target: str | None
) -> None:
    principal.require_role("planner")
    removal = Option._make((site, action, 0, 0, 0, target, None))
    removal = _resolve_option_sites(connection, principal, removal)
    if all(option.key != removal.key for option in list_options(connection, principal)):
        raise NotFoundError("There is no such option.")
    set_option(connection, principal, removal)


def set_roster(connection: Connection, principal: Principal, roster: Sequence[RosterEntry]) -> None:
    principal.require_role("planner")
    paths = {
        site: get_accessible_site(connection, principal, site).path
        for site in {entry.site for entry in roster}
    }
    try:
        roster = [e._replace(site=paths[e.site], shift=normalize_shift(e.shift)) for e in roster]
    except InputError as error:
        raise InputError(f"The roster {error}.") from None
    _check_shift_count(roster)
    summary = (
        f"Roster of {formatting.format_list(sorted(set(paths.values())))}: "
        f"{formatting.format_count(len(roster), 'shift')}"
    )
    entry_id = record_entry(connection, "roster", principal, paths.values(), summary)
    roster_store.insert_roster(connection, entry_id, roster)
    principal.record_audit(connection, "roster.set", summary)


def set_agency_rate(
    connection: Connection, principal: Principal, path: str, shift_cost: float | None
) -> str:
    """Set the cost of one agency shift at a site and those under it. Return the stored path."""
    principal.require_role("planner")
    site = get_accessible_site(connection, principal, path)
    cost = "no cost" if shift_cost is None else f"{shift_cost:,g}"
    summary = f"{site.path}: {cost} for an agency shift"
    entry_id = record_entry(connection, "agency_rate", principal, [site.path], summary)
    roster_store.insert_agency_rate(connection, entry_id, site, shift_cost)
    principal.record_audit(connection, "agency_rate.set", summary)
    return site.path


def link_planning_sites(
    connection: Connection, entry_id: int, files: Sequence[PlanningRows]
) -> None:
    """Link the sites that exist already, so that a preview can show their old values."""
    if names := {site for rows in files for site in rows.sites}:
        paths = resolve_paths(connection, names).values()
        link_sites(connection, entry_id, read_sites(connection).keys() & paths)


def require_planning_sites(
    connection: Connection, principal: Principal, rows: PlanningRows
) -> None:
    """Raise the same error for a site that is inaccessible and for one that does not exist."""
    try:
        resolved = _resolve_planning_rows(connection, rows)
    except UnknownSiteError:
        resolved = None
    if not (resolved and all(map(principal.can_access_site, resolved.sites))):
        raise ForbiddenError(
            "The file names a site that is not among yours, so nothing was loaded."
        )


def import_planning_rows(
    connection: Connection,
    entry_id: int,
    files: Sequence[PlanningRows],
    undone_ids: Collection[int] = (),
) -> PlanningRows:
    """Store and return the rows of `files`, without those that `undone_ids` asserted."""
    rows = PlanningRows(
        [option for rows in files for option in rows.options],
        [entry for rows in files for entry in rows.roster],
    )
    if not rows.row_count:
        return rows
    rows = _resolve_planning_rows(connection, rows)
    undone_options = option_store.read_asserted_options(connection, undone_ids)
    undone_shifts = roster_store.read_asserted_shifts(connection, undone_ids)
    rows = PlanningRows(
        [option for option in rows.options if option not in undone_options],
        [shift for shift in rows.roster if shift not in undone_shifts],
    )
    link_sites(connection, entry_id, rows.sites)
    if rows.options:
        option_store.insert_options(connection, entry_id, rows.options)
    if rows.roster:
        _check_shift_count(rows.roster)
        roster_store.insert_roster(connection, entry_id, rows.roster)
    return rows


def _resolve_planning_rows(connection: Connection, rows: PlanningRows) -> PlanningRows:
    """Return `rows` with stored site paths. A target may be relative to an ancestor of its site."""
    known_paths = read_sites(connection)
    candidates: dict[tuple[str, str], list[str]] = {(site, ""): [site] for site in rows.sites}
    for option in rows.options:
        if option.target:
            relative = [f"{a}{SITE_SEPARATOR}{option.target}" for a in get_lineage(option.site)[1:]]
            candidates[option.target, option.site] = [option.target, *relative]
    paths = resolve_paths(connection, {path for group in candidates.values() for path in group})

    def resolve_site(name: str, relative_to: str = "") -> str:
        for candidate in candidates[name, relative_to]:
            if paths[candidate] in known_paths:
                return paths[candidate]
        raise UnknownSiteError(
            f"There is no site {name}, so nothing was loaded. Give each site's full path, and "
            "load its counts first."
        )

    options = [
        option._replace(
            site=resolve_site(option.site),
            target=option.target and resolve_site(option.target, option.site),
        )
        for option in rows.options
    ]
    for option in options:
        validate_option(option)
    return PlanningRows(options, [e._replace(site=resolve_site(e.site)) for e in rows.roster])


def _resolve_option_sites(connection: Connection, principal: Principal, option: Option) -> Option:
    site, *target = (get_accessible_site(connection, principal, s).path for s in option.sites)
    return option._replace(site=site, target=target[0] if target else None)


def _check_shift_count(roster: Sequence[RosterEntry]) -> None:
    shifts = defaultdict(set)
    for entry in roster:
        shifts[entry.site].add(entry.shift)
        if len(shifts[entry.site]) > MAX_SHIFTS:
            raise InputError(f"The roster of {entry.site} has more than {MAX_SHIFTS} shift names.")
