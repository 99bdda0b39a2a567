"""Recommend, evaluate, adopt and withdraw action plans."""

from collections.abc import Collection, Sequence
from datetime import date, datetime, timedelta
from threading import Lock
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Engine

from app.core import formatting
from app.core.errors import ConflictError, InputError, NotFoundError
from app.core.series_key import SeriesKey, get_lineage, get_parent_path, is_within
from app.optimization.adoption import AdoptedPlan
from app.optimization.electives import ElectiveCalendar, build_calendar
from app.optimization.problem import list_units
from app.optimization.recommendations import (
    ActionPlan,
    PlanContext,
    Recommendation,
    recommend_plan,
    score_plan,
)
from app.planning.assessment import CapacityAssessment
from app.planning.changes import ACTION_KINDS, Change
from app.planning.overview import Overview
from app.planning.staffing import get_inherited_value
from app.runtime.cache import VersionedCache
from app.services.accounts.principal import COMMAND_LINE, Principal
from app.services.accounts.site_access import get_accessible_site
from app.services.ledger.recording import record_entry
from app.services.ledger.undo import set_undone
from app.services.planning.assessment import (
    read_assessment,
    read_overview,
    read_training_assessment,
)
from app.services.planning.flows import read_booked_days, read_flows
from app.services.planning.options import list_options
from app.services.planning.scenarios import resolve_change_sites
from app.settings import Settings
from app.store.db.connection import LockName, acquire_transaction_lock
from app.store.db.data_version import get_assessment_versions
from app.store.planning import adopted_plans as plan_store

MAX_CACHED_RECOMMENDATIONS, MAX_REMEMBERED_PLANS = 8, 1000
# For units without a recorded option to move electives.
DEFAULT_MOVE_LEAD_DAYS, DEFAULT_MOVE_LIMIT = 2, 5


class PlanRequest(NamedTuple):
    site: str | None = None
    """By default, the hospital of the worst unit."""
    days: int = 14
    """The plan covers today and this many days after it."""
    max_probability: float = 0.1
    cohort: str | None = None


class _RecommendationCache:
    def __init__(self) -> None:
        # One solve at a time, which leaves a core for other requests and solves a repeat once.
        self.lock = Lock()
        self.results = VersionedCache[Recommendation](MAX_CACHED_RECOMMENDATIONS)
        self.previous_changes = VersionedCache[list[Change]](MAX_REMEMBERED_PLANS)


_caches: WeakKeyDictionary[Engine, _RecommendationCache] = WeakKeyDictionary()


def read_context(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    now: datetime,
    request: PlanRequest,
) -> PlanContext:
    site = request.site and get_accessible_site(connection, principal, request.site).path
    overview = read_overview(
        connection, settings, now, [site] if site else principal.sites, request.cohort
    )
    assessment = read_assessment(connection, settings, now, overview.cohort)
    if not site:
        site = _select_default_site(overview, assessment, principal)
    if not site:
        raise InputError("There is no current forecast of patients in beds to plan from.")
    adopted = plan_store.read_adopted_plans(connection, assessment.today)
    return PlanContext(
        assessment,
        site,
        assessment.today + timedelta(request.days),
        request.max_probability,
        [
            option
            for option in list_options(connection, principal)
            if is_within(option.site, [site]) or option.site in get_lineage(site)
        ],
        read_flows(connection, settings, now, SeriesKey(site, assessment.cohort, "census")),
        [change for plan in adopted if plan.cohort == assessment.cohort for change in plan.changes],
        principal.sites,
    )


def recommend_actions(
    connection: Connection,
    settings: Settings,
    now: datetime,
    context: PlanContext,
    with_alternatives: bool = False,
) -> Recommendation:
    """`context` comes from `read_context`, which has applied the caller's site limits."""
    cache, assessment = (
        _caches.setdefault(connection.engine, _RecommendationCache()),
        context.assessment,
    )
    days = (context.last_day - assessment.today).days
    key = (context.root, days, context.max_probability, tuple(context.accessible_sites or ()))
    bookings = [(site, *(flow.bookings or {}).items()) for site, flow in context.flows.items()]
    version = (get_assessment_versions(connection), assessment.today, *context.options, *bookings)

    def compute_recommendation() -> Recommendation:
        sites = {context.site, *(option.target for option in context.options if option.target)}
        training = read_training_assessment(connection, settings, now, assessment.cohort, sites)
        previous = cache.previous_changes.get(key, tuple(context.committed)) or []
        recommendation = recommend_plan(context, training, previous, with_alternatives)
        cache.previous_changes.put(key, tuple(context.committed), recommendation.plan.changes)
        return recommendation

    if cached := cache.results.get((key, with_alternatives), version):
        return cached
    with cache.lock:
        return cache.results.get_or_compute(
            (key, with_alternatives), version, compute_recommendation
        )


def evaluate_actions(
    connection: Connection, principal: Principal, context: PlanContext, changes: Sequence[Change]
) -> ActionPlan:
    if any(change.kind not in ACTION_KINDS for change in changes):
        raise InputError(f"An action is one of {', '.join(ACTION_KINDS)}.")
    return score_plan(context, resolve_change_sites(connection, principal, changes))


def adopt_plan(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    now: datetime,
    request: PlanRequest,
    changes: Sequence[Change],
) -> AdoptedPlan:
    """Record `changes` in the ledger, from which they enter every risk figure."""
    principal.require_role("planner")
    if not changes:
        raise InputError("A plan needs at least one action.")
    acquire_transaction_lock(connection, LockName.DATA)
    context = read_context(connection, principal, settings, now, request)
    plan = evaluate_actions(connection, principal, context, changes)
    if any(
        other.changes == plan.changes
        for other in plan_store.read_adopted_plans(connection, context.assessment.today)
    ):
        raise ConflictError("This plan is already adopted.")
    for action in plan.actions:
        if action.exceeds_limit:
            raise ConflictError(
                f"{action.description}: with the adopted plans, that is above the option's limit. "
                "Lower the amount, or raise the limit."
            )
    summary = formatting.format_list(
        [action.description for action in plan.actions], separator="; "
    )
    adopted = AdoptedPlan.from_plan(plan, 0, context.site, principal.actor)
    entry_id = record_entry(connection, "action_plan", principal, adopted.sites, summary)
    adopted = adopted._replace(id=entry_id)
    plan_store.insert_plan(connection, adopted)
    principal.record_audit(connection, "plan.adopt", f"{context.site}: {summary}")
    return adopted


def list_adopted_plans(
    connection: Connection,
    principal: Principal,
    sites: Collection[str] | None = None,
    since: date = date.min,
) -> list[AdoptedPlan]:
    """Return the plans that act within `sites` and end on or after `since`, newest first.

    `principal` must have access to every site of a plan.
    """
    return [
        plan
        for plan in reversed(plan_store.read_adopted_plans(connection, since))
        if all(map(principal.can_access_site, plan.sites))
        and any(is_within(site, sites) for change in plan.changes for site in change.sites)
    ]


def count_hidden_plans(connection: Connection, principal: Principal, site: str, since: date) -> int:
    """Count the plans that act within `site` and name a site that `principal` cannot access."""
    principal.require_site(site)
    plans = list_adopted_plans(connection, COMMAND_LINE, [site], since)
    return sum(not all(map(principal.can_access_site, plan.sites)) for plan in plans)


def withdraw_plan(
    connection: Connection, principal: Principal, settings: Settings, plan_id: int
) -> None:
    """Undo the plan's ledger entry."""
    principal.require_role("planner")
    if all(plan.id != plan_id for plan in list_adopted_plans(connection, principal)):
        raise NotFoundError("There is no such adopted plan.")
    set_undone(connection, principal, settings, plan_id, True)


def list_elective_calendars(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    now: datetime,
    request: PlanRequest,
) -> list[ElectiveCalendar]:
    """Return a calendar for each unit with elective cases. Without a site, for every such unit."""
    site = request.site and get_accessible_site(connection, principal, request.site).path
    sites = [site] if site else principal.sites
    cohort = read_overview(connection, settings, now, sites, request.cohort).cohort
    units = list_units(read_assessment(connection, settings, now, cohort), "census")
    roots = {
        min((path for path in get_lineage(unit.key.site) if is_within(path, sites)), key=len)
        for unit in units
        if is_within(unit.key.site, sites)
    }
    requests = [request._replace(site=root, cohort=cohort) for root in sorted(roots)]
    contexts = (read_context(connection, principal, settings, now, r) for r in requests)
    return [calendar for context in contexts for calendar in _build_calendars(connection, context)]


def _select_default_site(
    overview: Overview, assessment: CapacityAssessment, principal: Principal
) -> str | None:
    """Return the hospital of the worst unit, or else that unit itself."""
    forecast_sites = [
        key.site
        for key, demand in assessment.demands.items()
        if key.measure == "census" and demand.is_current and principal.can_access_site(key.site)
    ]
    units = [
        min(row.members or [row.key.site]) for row in overview.rows if row.key.measure == "census"
    ]
    candidates = (site for unit in units for site in (get_parent_path(unit), unit))
    return next((site for site in (*candidates, *forecast_sites) if site in forecast_sites), None)


def _build_calendars(connection: Connection, context: PlanContext) -> list[ElectiveCalendar]:
    assessment, calendars = context.assessment, []
    booked_days = read_booked_days(connection, assessment.today)
    options = {o.site: o for o in context.options if o.action == "move_electives"}
    for unit in sorted(list_units(assessment, "census"), key=lambda unit: unit.key):
        site, flow = unit.key.site, context.flows.get(unit.key.site)
        if not (flow and any(map(flow.get_elective_cases, unit.days))):
            continue
        pool = (assessment.find_pool(unit.key) or unit).truncate_after(context.last_day)
        if not (pool.full and pool.days):
            continue
        option = get_inherited_value(options, site)
        lead_days = option.lead_days if option else DEFAULT_MOVE_LEAD_DAYS
        assert unit.latest
        calendars.append(
            build_calendar(
                unit,
                pool,
                flow,
                booked_days[site],
                context.max_probability,
                max(assessment.today + timedelta(lead_days), unit.latest.day + timedelta(1)),
                option.limit if option else DEFAULT_MOVE_LIMIT,
                option.stay_nights if option else None,
            )
        )
    return calendars
