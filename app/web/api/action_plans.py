"""Action options, recommended and adopted plans, and the elective calendar."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from app.optimization.adoption import AdoptedPlan
from app.optimization.recommendations import ActionPlan, PlanStatus, Recommendation
from app.planning.changes import ActionKind
from app.services.planning import action_plans as plan_service
from app.services.planning import options as option_service
from app.web.dependencies import Audit, Config, Db, Now, Planner, ReadDb, Viewer
from app.web.fields import Id, Name, SitePath
from app.web.filters import SiteScope
from app.web.responses import CSV_RESPONSES, Format, Page, Paging, build_csv_response, to_dataframe
from app.web.schemas.action_plans import (
    MAX_ACTIONS,
    ActionOption,
    PlanDays,
    PlannedAction,
    PlanOutcome,
    PlanScope,
    Probability,
    to_changes,
)

router = APIRouter(tags=["Plans"])


class PlanQuestion(PlanScope):
    actions: list[PlannedAction] | None = Field(
        default=None, max_length=MAX_ACTIONS, description="Score these instead of optimizing."
    )
    alternatives: bool = Field(default=False, description="Add cheaper and safer plans.")


class NewAdoptedPlan(PlanScope):
    actions: list[PlannedAction] = Field(max_length=MAX_ACTIONS)


class PoolRisk(BaseModel):
    name: str
    sites: list[str]
    is_target: bool = Field(description="It lends beds or receives patients.")
    probability_before: float | None
    probability_after: float | None


class ScoredPlan(BaseModel):
    status: PlanStatus = Field(
        description="`above_limit` for a recommended plan means the best that can be done. "
        "`unknown` means within the limit, but with `warnings`."
    )
    actions: list[PlannedAction]
    cost: float | None = Field(description="Null if any action has no recorded cost.")
    decide_by: date | None
    last_day: date
    before: PlanOutcome
    after: PlanOutcome
    pools: list[PoolRisk]
    warnings: list[str]


class RecommendedPlan(ScoredPlan):
    site: str
    is_suggestion: bool = Field(description="No options are recorded; confirm these spare beds.")
    is_optimal: bool = Field(description="It is proven cheapest on the optimizer's sample paths.")
    timed_out: bool = Field(description="It is the best found within the time limit.")
    notes: list[str] = Field(description="Why options were not used.")
    alternatives: list[ScoredPlan]


class AdoptedPlanReply(BaseModel):
    id: int = Field(description="Also the id of its ledger entry.")
    site: str
    adopted_on: date
    adopted_by: str
    last_day: date
    cost: float | None
    before: PlanOutcome
    after: PlanOutcome
    actions: list[PlannedAction]


class ElectiveDayReply(BaseModel):
    site: str
    date: date
    cases: int | None
    is_booked: bool = Field(description="False where `cases` is the usual number for the weekday.")
    room: int | None = Field(description="Cases that fit within `max_probability` on that night.")
    move_out: int = Field(description="Cases to move to later days, to level the week.")
    move_in: int


@router.post("/action-plans")
def recommend_action_plan(
    body: PlanQuestion, db: ReadDb, settings: Config, now: Now, principal: Viewer
) -> RecommendedPlan:
    """The cheapest plan within `max_probability`, or the best that can be done. Stores nothing."""
    context = plan_service.read_context(db, principal, settings, now, body.to_request())
    if body.actions is None:
        result = plan_service.recommend_actions(db, settings, now, context, body.alternatives)
    else:
        changes = to_changes(body.actions)
        result = Recommendation(plan_service.evaluate_actions(db, principal, context, changes))
    return RecommendedPlan(
        **dict(_build_scored_plan(result.plan)),
        site=context.site,
        is_suggestion=result.is_suggestion,
        is_optimal=result.is_optimal,
        timed_out=result.timed_out,
        notes=result.notes,
        alternatives=list(map(_build_scored_plan, result.alternatives)),
    )


@router.get("/adopted-plans", response_model=Page[AdoptedPlanReply], responses=CSV_RESPONSES)
def list_adopted_plans(
    db: Db,
    principal: Viewer,
    sites: SiteScope,
    paging: Paging,
    audit: Audit,
    format: Format = "json",
) -> Page[AdoptedPlanReply] | Response:
    """Newest first. CSV has a row for each action."""
    plans = list(map(_build_adopted_plan, plan_service.list_adopted_plans(db, principal, sites)))
    if format == "json":
        return paging.build_page(plans)
    table = to_dataframe(PlannedAction, [action for plan in plans for action in plan.actions])
    table.insert(0, "plan", [plan.id for plan in plans for _ in plan.actions])
    return build_csv_response(table, "adopted-plans.csv", audit)


@router.post("/adopted-plans", status_code=201)
def adopt_plan(
    body: NewAdoptedPlan, db: Db, settings: Config, now: Now, principal: Planner
) -> AdoptedPlanReply:
    """From now on its actions count in every risk figure."""
    changes = to_changes(body.actions)
    return _build_adopted_plan(
        plan_service.adopt_plan(db, principal, settings, now, body.to_request(), changes)
    )


@router.delete("/adopted-plans/{id}", status_code=204)
def withdraw_plan(id: Id, db: Db, settings: Config, principal: Planner) -> None:
    plan_service.withdraw_plan(db, principal, settings, id)


@router.get("/action-options", response_model=Page[ActionOption], responses=CSV_RESPONSES)
def list_action_options(
    db: Db,
    principal: Viewer,
    sites: SiteScope,
    paging: Paging,
    audit: Audit,
    format: Format = "json",
) -> Page[ActionOption] | Response:
    """The CSV can be edited and uploaded."""
    options = option_service.list_options(db, principal, sites)
    items = [ActionOption(**option._asdict()) for option in options]
    if format == "csv":
        return build_csv_response(to_dataframe(ActionOption, items), "action-options.csv", audit)
    return paging.build_page(items)


@router.put("/action-options")
def set_action_option(body: ActionOption, db: Db, principal: Planner) -> ActionOption:
    """Replaces the option with the same site, action and target."""
    return ActionOption(**option_service.set_option(db, principal, body.to_option())._asdict())


@router.delete("/action-options", status_code=204)
def remove_action_option(
    db: Db, principal: Planner, site: SitePath, action: ActionKind, target: SitePath | None = None
) -> None:
    option_service.remove_option(db, principal, site, action, target)


@router.get("/electives", response_model=Page[ElectiveDayReply], responses=CSV_RESPONSES)
def list_electives(
    db: Db,
    settings: Config,
    now: Now,
    principal: Viewer,
    paging: Paging,
    audit: Audit,
    site: SitePath | None = None,
    cohort: Name | None = None,
    days: Annotated[PlanDays, Query()] = 14,
    max_probability: Annotated[Probability, Query()] = 0.1,
    format: Format = "json",
) -> Page[ElectiveDayReply] | Response:
    """Elective cases against the room for them, by unit and day."""
    request = plan_service.PlanRequest(site, days, max_probability, cohort)
    items = [
        ElectiveDayReply(
            site=calendar.site,
            date=day.day,
            cases=day.cases,
            is_booked=day.is_booked,
            room=day.room,
            move_out=calendar.count_moved_out(day.day),
            move_in=calendar.count_moved_in(day.day),
        )
        for calendar in plan_service.list_elective_calendars(db, principal, settings, now, request)
        for day in calendar.days
    ]
    if format == "csv":
        return build_csv_response(to_dataframe(ElectiveDayReply, items), "electives.csv", audit)
    return paging.build_page(items)


def _build_scored_plan(plan: ActionPlan) -> ScoredPlan:
    return ScoredPlan(
        status=plan.status,
        actions=[
            PlannedAction.from_details(
                action.change,
                cost=action.cost,
                decide_by=action.decide_by,
                description=action.description,
                warning=action.warning or None,
            )
            for action in plan.actions
        ],
        cost=plan.cost,
        decide_by=plan.decide_by,
        last_day=plan.last_day,
        before=PlanOutcome(**plan.before._asdict()),
        after=PlanOutcome(**plan.after._asdict()),
        pools=[
            PoolRisk(
                name=pool.before.name,
                sites=list(pool.before.members or [pool.before.key.site]),
                is_target=pool.is_target,
                probability_before=pool.before.probability,
                probability_after=pool.after.probability,
            )
            for pool in plan.pools
        ],
        warnings=plan.warnings,
    )


def _build_adopted_plan(plan: AdoptedPlan) -> AdoptedPlanReply:
    return AdoptedPlanReply(
        id=plan.id,
        site=plan.site,
        adopted_on=plan.adopted_on,
        adopted_by=plan.adopted_by,
        last_day=plan.last_day,
        cost=plan.cost,
        before=PlanOutcome(**plan.before._asdict()),
        after=PlanOutcome(**plan.after._asdict()),
        actions=[PlannedAction.from_details(a.change, cost=a.cost) for a in plan.actions],
    )
