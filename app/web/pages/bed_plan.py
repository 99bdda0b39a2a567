"""The bed plan, its board paper and its track record. The URL holds the whole question."""

from datetime import date, timedelta
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import Field

from app.charts.bed_plan import build_month_chart, build_week_chart
from app.core.errors import InputError, NotFoundError
from app.core.series_key import SeriesKey
from app.planning.bed_plan import tables
from app.planning.bed_plan.sizing import Target
from app.planning.bed_plan.units import sum_histories
from app.services.planning import scenarios as scenario_service
from app.services.planning.bed_plan import (
    BedPlanReport,
    build_report,
    compute_track_record,
    list_plannable_sites,
)
from app.web.dependencies import Config, Db, Now, Planner, Viewer
from app.web.fields import Id, Name
from app.web.rendering import build_redirect, render_page
from app.web.schemas.bed_plan import BedPlanQuery
from app.web.views.bed_plan import resolve_query

router = APIRouter(prefix="/bed-plan")

MAX_COMPARED_SCENARIOS = 4
CHART_HISTORY_DAYS = 3 * 364
_TARGET_LIMITS = {"full_nights": (0.1, 50), "occupancy": (30, 100)}
_DEFAULT_PERCENTS = {"full_nights": 5, "occupancy": 85}


class BedPlanForm(BedPlanQuery):
    target: Literal["full_nights", "occupancy"] = "full_nights"
    percent: float | None = None
    compare: list[Id] = Field(default=[], max_length=MAX_COMPARED_SCENARIOS)
    name: Name | None = None

    def to_target(self) -> Target:
        percent = _DEFAULT_PERCENTS[self.target] if self.percent is None else self.percent
        low, high = _TARGET_LIMITS[self.target]
        if not low <= percent <= high:
            raise InputError(f"For that kind of target, give a percentage from {low} to {high}.")
        return Target(**{self.target: percent / 100})

    def to_query(self, *names: str) -> dict[str, Any]:
        """The non-default fields among `names`, or among all fields."""
        return self.model_dump(include=set(names) or None, exclude={"name"}, exclude_defaults=True)

    @property
    def target_query(self) -> dict[str, Any]:
        return self.to_query("target", "percent", "core_cost", "escalation_cost")


FormQuery = Annotated[BedPlanForm, Query()]


@router.get("")
def render_bed_plan_page(
    request: Request, form: FormQuery, db: Db, settings: Config, now: Now, principal: Viewer
) -> Response:
    context = _build_context(form, db, settings, now, principal)
    if report := context["report"]:
        past_days = report.plan.days[0] - CHART_HISTORY_DAYS + np.arange(CHART_HISTORY_DAYS)
        history = sum_histories([unit.history for unit in report.units], past_days)
        context |= {
            "week_chart": build_week_chart(report.plan, history),
            "winters": _list_past_winters(report),
        }
    sites = list_plannable_sites(db, principal, context["form"].cohort, context["form"].measure)
    return render_page(request, "bed_plan/page.html", sites=sites, **context)


@router.get("/paper")
def render_board_paper(
    request: Request, form: FormQuery, db: Db, settings: Config, now: Now, principal: Viewer
) -> Response:
    return render_page(
        request, "bed_plan/paper.html", **_build_context(form, db, settings, now, principal)
    )


@router.get("/track-record")
def render_long_range_track_record(
    request: Request, form: FormQuery, db: Db, settings: Config, now: Now, principal: Viewer
) -> Response:
    key = next((key for key, _ in resolve_query(db, principal, form)), None)
    scores = compute_track_record(db, principal, settings, now, key) if key else []
    return render_page(request, "bed_plan/track_record.html", key=key, scores=scores)


@router.post("")
def save_bed_plan_scenario(
    request: Request,
    form: Annotated[BedPlanForm, Form()],
    db: Db,
    settings: Config,
    now: Now,
    principal: Planner,
) -> Response:
    if not (form.name and form.site):
        raise InputError("Give the scenario a name.")
    key = SeriesKey(form.site, form.cohort, form.measure)
    saved = scenario_service.save_scenario(
        db, principal, settings, now, form.name, key, form.to_changes(key.site), is_long_range=True
    )
    message = "Saved. Anyone who may see this site can open this page's address."
    return build_redirect(request, "/bed-plan", message, scenario=saved.id, **form.target_query)


@router.post("/remove")
def remove_bed_plan_scenario(
    request: Request, db: Db, principal: Planner, id: Annotated[Id, Form()]
) -> Response:
    scenario = scenario_service.get_scenario(db, principal, id)
    scenario_service.remove_scenario(db, principal, id)
    return build_redirect(request, "/bed-plan", "The scenario is removed.", site=scenario.site)


def _build_context(
    form: BedPlanForm, db: Db, settings: Config, now: Now, principal: Viewer
) -> dict[str, Any]:
    questions = resolve_query(db, principal, form)
    context: dict[str, Any] = dict.fromkeys(
        ("key", "saved", "scenarios", "problem", "report", "winters")
    )
    if not questions:
        return context | {"form": form}
    key, changes = questions[0]
    saved = scenario_service.get_scenario(db, principal, form.scenario) if form.scenario else None
    scenarios = [
        scenario
        for scenario in scenario_service.list_scenarios(db, principal)
        if (scenario.site, scenario.cohort, scenario.measure) == key
    ]
    context |= {
        "form": form.fill_changes(key, changes if saved else ()),
        "key": key,
        "saved": saved,
        "scenarios": scenarios,
        "tables": tables,
    }
    try:
        target, costs = form.to_target(), form.to_costs()
        report = build_report(db, principal, settings, now, key, changes, target, costs)
        compared = [
            (scenario.name, scenario.changes)
            for scenario in scenarios
            if scenario.id in form.compare and scenario != saved
        ]
        plans = [
            (
                name,
                build_report(db, principal, settings, now, key, other, target, costs).plan
                if other
                else None,
            )
            for name, other in compared
        ]
        base = (
            build_report(db, principal, settings, now, key, (), target, costs)
            if changes
            else report
        )
    except NotFoundError:
        raise
    except InputError as error:
        return context | {"problem": str(error)}
    current = [(saved.name if saved else "With these changes", report.plan)] if changes else []
    comparison = [
        ("As forecast", base.plan),
        *current,
        *((name, plan or base.plan) for name, plan in plans),
    ]
    return context | {
        "report": report,
        "comparison": tables.build_comparison_table(comparison) if len(comparison) > 1 else None,
        "month_chart": build_month_chart(report.plan, base.plan if changes else None),
        "api_query": form.to_query(*BedPlanQuery.model_fields)
        | key._asdict()
        | {"full_nights": target.full_nights, "occupancy": target.occupancy},
    }


def _list_past_winters(report: BedPlanReport) -> list[tuple[str, date, date]]:
    """Return the label, first day and last day of each whole winter in every unit's history."""
    first_day = max(unit.history.start for unit in report.units)
    last_day = min(unit.history.last_day for unit in report.units)
    winters = []
    for year in range(last_day.year, first_day.year - 1, -1):
        start = date(year, 5 if report.hemisphere == "south" else 11, 1)
        end = (start + timedelta(155)).replace(day=1) - timedelta(1)
        if first_day <= start and end <= last_day:
            winters.append((f"{year}" if end.year == year else f"{year}–{end:%y}", start, end))
    return winters[:5]
