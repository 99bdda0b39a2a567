"""The Plan, Options and Electives pages. An edited plan is in the query string."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import BaseModel, Field

from app.charts.action_plans import build_tradeoff_chart
from app.core.errors import InputError, NotFoundError
from app.core.series_key import DEFAULT_HORIZON_DAYS, is_within
from app.optimization.options import MAX_LIMIT
from app.optimization.recommendations import PlanContext, Recommendation, describe_pooling
from app.planning.actions import describe_action
from app.planning.changes import ActionKind, Change
from app.planning.messages import is_warning
from app.services.planning import action_plans as plan_service
from app.services.planning import options as option_service
from app.services.planning import scenarios as scenario_service
from app.web.dependencies import Config, Db, Now, Planner, Today, Viewer
from app.web.fields import Day, Id, Name, SitePath
from app.web.rendering import build_redirect, render_page
from app.web.schemas.action_plans import Action, ActionOption, PlanDays
from app.web.schemas.scenarios import DelayDays
from app.web.views import action_plans as views

router = APIRouter()

# Larger plans do not fit in a URL; they are edited one hospital at a time.
MAX_EDITABLE_ACTIONS = 50
MAX_LISTED_POOLS = 30
EncodedActions = Annotated[str, Field(max_length=1_000_000)]
Amount = Annotated[int, Field(ge=0, le=MAX_LIMIT)]


class ScopeForm(BaseModel):
    site: SitePath | None = None
    cohort: Name | None = None
    days: PlanDays = DEFAULT_HORIZON_DAYS
    risk: int = Field(default=10, ge=1, le=99)

    def to_request(self) -> plan_service.PlanRequest:
        return plan_service.PlanRequest(self.site, self.days, self.risk / 100, self.cohort)

    def to_query(self) -> dict[str, Any]:
        return self.model_dump(include=set(ScopeForm.model_fields))


class PlanQuery(ScopeForm):
    """`amounts`, `first_days` and `last_days` edit `actions`; the `new_` fields add one."""

    scenario: Id | None = None
    actions: EncodedActions | None = None
    amounts: list[Amount] = []
    first_days: list[Day] = []
    last_days: list[Day] = []
    new_kind: ActionKind = "open_beds"
    new_site: SitePath | None = None
    new_target: SitePath | None = None
    new_amount: Amount | None = None
    new_first_day: Day | None = None
    new_last_day: Day | None = None
    new_delay_days: DelayDays | None = None

    def to_changes(self) -> list[Change] | None:
        if self.actions is None:
            return None
        changes = views.decode_actions(self.actions)
        edits = zip(self.amounts, self.first_days, self.last_days, strict=False)
        for index, (amount, start, end) in zip(range(len(changes)), edits, strict=False):
            changes[index] = changes[index]._replace(amount=amount, start=start, end=end)
        if self.new_amount:
            if not (self.new_site and self.new_first_day):
                raise InputError("Give the added action a unit and a first day.")
            action = Action(
                kind=self.new_kind,
                site=self.new_site,
                target=self.new_target,
                first_day=self.new_first_day,
                last_day=self.new_last_day or self.new_first_day,
                amount=self.new_amount,
                delay_days=self.new_delay_days,
            )
            changes.append(action.to_change())
        return [change for change in changes if change.amount]


class PlanForm(ScopeForm):
    actions: EncodedActions


class ShareForm(PlanForm):
    name: Name


@router.get("/plan")
def render_plan_page(
    request: Request,
    query: Annotated[PlanQuery, Query()],
    db: Db,
    settings: Config,
    now: Now,
    today: Today,
    principal: Viewer,
) -> Response:
    saved = query.scenario and scenario_service.get_scenario(db, principal, query.scenario)
    if saved:
        query = query.model_copy(update={"site": saved.site, "cohort": saved.cohort})
    result: dict[str, Any] = {}
    context, error_message = None, None
    try:
        context = plan_service.read_context(db, principal, settings, now, query.to_request())
        query = query.model_copy(update={"site": context.site})
        changes = saved.list_current_changes(today) if saved else query.to_changes()
        if changes is None:
            recommendation = plan_service.recommend_actions(db, settings, now, context, True)
        else:
            plan = plan_service.evaluate_actions(db, principal, context, changes)
            recommendation = Recommendation(plan)
        result = _build_result_context(context, recommendation)
        result["is_edited"] = changes is not None
    except NotFoundError:
        raise
    except InputError as error:
        error_message = str(error)
    adopted = plan_service.list_adopted_plans(
        db, principal, [context.site] if context else [], today
    )
    return render_page(
        request,
        "plan.html",
        today=today,
        scope=query.to_query(),
        sites=views.list_forecast_sites(db, principal, settings, now),
        saved=saved,
        problem=error_message,
        result=result,
        adopted=[
            (plan, [describe_action(change, context.assessment.plan) for change in plan.changes])
            for plan in adopted
            if context
        ],
        hidden_plan_count=context
        and plan_service.count_hidden_plans(db, principal, context.site, today),
        labels=views.ACTION_LABELS,
        encode_actions=views.encode_actions,
    )


@router.post("/plan/adopt")
def adopt_plan(
    request: Request,
    form: Annotated[PlanForm, Form()],
    db: Db,
    settings: Config,
    now: Now,
    principal: Planner,
) -> Response:
    changes = views.decode_actions(form.actions)
    plan_service.adopt_plan(db, principal, settings, now, form.to_request(), changes)
    message = "Adopted. Its actions now count in the outlook, the alerts and the staffing."
    return build_redirect(request, "/plan", message, **form.to_query())


@router.post("/plan/share")
def share_plan(
    request: Request,
    form: Annotated[ShareForm, Form()],
    db: Db,
    settings: Config,
    now: Now,
    principal: Planner,
) -> Response:
    root = plan_service.read_context(db, principal, settings, now, form.to_request()).root
    changes = views.decode_actions(form.actions)
    saved = scenario_service.save_scenario(db, principal, settings, now, form.name, root, changes)
    message = "Saved. Anyone who may see these sites can open this page's address."
    return build_redirect(
        request, "/plan", message, scenario=saved.id, days=form.days, risk=form.risk
    )


@router.post("/plan/withdraw")
def withdraw_plan(
    request: Request,
    db: Db,
    settings: Config,
    principal: Planner,
    id: Annotated[Id, Form()],
    site: Annotated[SitePath | None, Form()] = None,
) -> Response:
    plan_service.withdraw_plan(db, principal, settings, id)
    return build_redirect(request, "/plan", "The plan is withdrawn.", site=site)


@router.get("/plan/options")
def render_options_page(
    request: Request,
    db: Db,
    principal: Viewer,
    edit: Annotated[int | None, Query(ge=0)] = None,
) -> Response:
    options = option_service.list_options(db, principal)
    return render_page(
        request,
        "plan_options.html",
        options=options,
        edited=options[edit] if edit is not None and edit < len(options) else None,
        sites=option_service.list_accessible_sites(db, principal),
        labels=views.ACTION_LABELS,
    )


@router.post("/plan/options")
def set_option(
    request: Request, form: Annotated[ActionOption, Form()], db: Db, principal: Planner
) -> Response:
    option_service.set_option(db, principal, form.to_option())
    return build_redirect(request, "/plan/options", "The option is saved.")


@router.post("/plan/options/remove")
def remove_option(
    request: Request,
    db: Db,
    principal: Planner,
    site: Annotated[SitePath, Form()],
    action: Annotated[ActionKind, Form()],
    target: Annotated[SitePath | None, Form()] = None,
) -> Response:
    option_service.remove_option(db, principal, site, action, target)
    return build_redirect(request, "/plan/options", "The option is removed.")


@router.get("/electives")
def render_electives_page(
    request: Request,
    query: Annotated[ScopeForm, Query()],
    db: Db,
    settings: Config,
    now: Now,
    principal: Viewer,
) -> Response:
    calendars = plan_service.list_elective_calendars(
        db, principal, settings, now, query.to_request()
    )
    return render_page(
        request,
        "electives.html",
        scope=query.to_query(),
        sites=views.list_forecast_sites(db, principal, settings, now),
        calendars=calendars,
        encode_actions=views.encode_actions,
    )


def _build_result_context(context: PlanContext, recommendation: Recommendation) -> dict[str, Any]:
    plan = recommendation.plan
    plans = views.label_plans(recommendation) if plan.actions and plan.cost else {}
    other_measures = [
        risk.title
        for key, risk in context.assessment.risks.items()
        if key.measure != "census" and is_within(key.site, [context.site])
        if not risk.pools and is_warning(risk.truncate_after(plan.last_day).own_status)
    ]
    return {
        "recommendation": recommendation,
        "plan": plan,
        "outcome": views.describe_outcome(plan),
        "has_options": bool(context.options),
        "plans": plans if len(plans) > 1 else {},
        "chart": len(plans) > 1 and build_tradeoff_chart(plans, context.max_probability),
        "pools": [
            pool
            for index, pool in enumerate(plan.pools)
            if index < MAX_LISTED_POOLS or pool.is_target
        ],
        "pooling_hints": list(describe_pooling(context, plan)),
        "stay_assumptions": sorted(
            {
                f"Patients moved from {action.change.site} stay {action.stay_description}."
                for action in plan.scenario.actions
                if action.stay_description
            }
        ),
        "other_measures": other_measures,
        "max_editable": MAX_EDITABLE_ACTIONS,
    }
