"""What the Plan and Electives pages show, and how a plan is carried in a URL."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError
from sqlalchemy import Connection

from app.core import formatting
from app.core.errors import InputError
from app.optimization.recommendations import ActionPlan, Recommendation
from app.planning.changes import Change
from app.services.accounts.principal import Principal
from app.services.planning.assessment import read_assessment, read_overview
from app.settings import Settings
from app.web.schemas.action_plans import MAX_ACTIONS, Action, to_changes

ACTION_LABELS = {
    "open_beds": "Open escalation beds",
    "borrow_beds": "Borrow beds",
    "divert_admissions": "Divert admissions",
    "move_electives": "Move electives",
    "expedite_discharges": "Bring discharges forward",
}
_ACTION_LIST = TypeAdapter[list[Action]](Annotated[list[Action], Field(max_length=MAX_ACTIONS)])


def encode_actions(changes: Sequence[Change]) -> str:
    return _ACTION_LIST.dump_json(
        list(map(Action.from_change, changes)), exclude_none=True
    ).decode()


def decode_actions(text: str) -> list[Change]:
    try:
        return to_changes(_ACTION_LIST.validate_json(text))
    except ValidationError:
        raise InputError("The address does not hold a whole plan. Ask for it again.") from None


def list_forecast_sites(
    connection: Connection, principal: Principal, settings: Settings, now: datetime
) -> list[str]:
    """Return the accessible sites that have a current census forecast."""
    cohort = read_overview(connection, settings, now, principal.sites).cohort
    return sorted(
        key.site
        for key, risk in read_assessment(connection, settings, now, cohort).risks.items()
        if key.measure == "census"
        and risk.demand.is_current
        and principal.can_access_site(key.site)
    )


def round_cost(cost: float) -> float:
    return float(f"{cost:.3g}")


def describe_outcome(plan: ActionPlan) -> str:
    before, after = (formatting.format_percent(o.probability) for o in (plan.before, plan.after))
    subject = "any unit fills" if len(plan.pools) > 1 else "it fills"
    subject = f"The chance that {subject} by {formatting.format_short_day(plan.last_day)}"
    if not plan.actions:
        return f"{subject} is {before}."
    cost = "" if plan.cost is None else f", for about {round_cost(plan.cost):,.0f}"
    if before == after:
        return f"{subject} stays at {after}{cost}."
    verb = "falls" if plan.after.probability < plan.before.probability else "rises"
    return f"{subject} {verb} from {before} to {after}{cost}."


def label_plans(recommendation: Recommendation) -> dict[str, ActionPlan]:
    """Return the recommended plan and its alternatives by label, cheapest first."""
    chosen, plans = recommendation.plan, {}
    for plan in recommendation.alternatives:
        if not plan.actions:
            plans["Do nothing"] = plan
        elif (plan.cost or 0) >= (chosen.cost or 0):
            plans["Safer"] = plan
    cheaper = [p for p in recommendation.alternatives if 0 < (p.cost or 0) < (chosen.cost or 0)]
    plans |= dict(zip(("Cheaper", "Cheapest"), reversed(cheaper), strict=False))
    plans["Recommended"] = chosen
    return dict(sorted(plans.items(), key=lambda item: item[1].cost or 0))
