"""Run, save and remove what-if scenarios."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection

from app.core.errors import NotFoundError
from app.core.series_key import SeriesKey
from app.planning.changes import BED_ACTIONS, Change
from app.planning.scenario import BeyondOutlookError, ScenarioResult, simulate_scenario
from app.services.accounts.principal import NO_SUCH_SITE, Principal
from app.services.accounts.site_access import get_accessible_site
from app.services.planning.assessment import read_assessment
from app.services.planning.bed_plan import build_report
from app.services.planning.flows import read_flows
from app.settings import Settings
from app.store.planning import scenarios as scenario_store
from app.store.planning.scenarios import Scenario
from app.store.sites.sites import read_sites, resolve_paths


def run_scenario(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    now: datetime,
    key: SeriesKey,
    changes: Sequence[Change],
) -> ScenarioResult:
    key = key._replace(site=get_accessible_site(connection, principal, key.site).path)
    changes = resolve_change_sites(connection, principal, changes)
    assessment = read_assessment(connection, settings, now, key.cohort)
    moves_patients = any(change.kind not in ("beds", *BED_ACTIONS) for change in changes)
    flows = read_flows(connection, settings, now, key) if moves_patients else {}
    return simulate_scenario(assessment, key.site, key.measure, changes, flows, principal.sites)


def resolve_change_sites(
    connection: Connection, principal: Principal, changes: Sequence[Change]
) -> list[Change]:
    """Return `changes` with current site paths. Both ends of a transfer must be accessible."""
    names = {site for change in changes for site in change.sites}
    paths, sites = resolve_paths(connection, names), read_sites(connection)
    if not all(path in sites and principal.can_access_site(path) for path in paths.values()):
        raise NotFoundError(NO_SUCH_SITE)
    return [
        change._replace(site=paths[change.site], target=change.target and paths[change.target])
        for change in changes
    ]


def list_scenarios(connection: Connection, principal: Principal) -> list[Scenario]:
    """Return the scenarios of which `principal` can access every site, newest first."""
    return [
        scenario
        for scenario in scenario_store.read_scenarios(connection)
        if principal.can_access_site(scenario.site)
        and all(principal.can_access_site(s) for change in scenario.changes for s in change.sites)
    ]


def get_scenario(connection: Connection, principal: Principal, scenario_id: int) -> Scenario:
    for scenario in list_scenarios(connection, principal):
        if scenario.id == scenario_id:
            return scenario
    raise NotFoundError("There is no such scenario.")


def save_scenario(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    now: datetime,
    name: str,
    key: SeriesKey,
    changes: Sequence[Change],
    is_long_range: bool = False,
) -> Scenario:
    """Validate the scenario by running it as a what-if or a bed plan, then store its definition."""
    principal.require_role("planner")
    key = key._replace(site=get_accessible_site(connection, principal, key.site).path)
    changes = resolve_change_sites(connection, principal, changes)
    if not is_long_range:
        try:
            run_scenario(connection, principal, settings, now, key, changes)
        except BeyondOutlookError:
            is_long_range = True
    if is_long_range:
        build_report(connection, principal, settings, now, key, changes)
    scenario_id = scenario_store.save_scenario(connection, name, *key, changes, principal.actor)
    principal.record_audit(connection, "scenario.save", f"{key.site}: {name}")
    return get_scenario(connection, principal, scenario_id)


def remove_scenario(connection: Connection, principal: Principal, scenario_id: int) -> None:
    principal.require_role("planner")
    scenario = get_scenario(connection, principal, scenario_id)
    scenario_store.remove_scenario(connection, scenario)
    principal.record_audit(connection, "scenario.remove", f"{scenario.site}: {scenario.name}")
