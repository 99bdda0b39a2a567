"""The what-if page. The scenario is in the query string, so that its URL can be shared."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from app.charts.capacity import build_comparison_chart
from app.core import formatting
from app.core.errors import InputError, NotFoundError
from app.core.series_key import SeriesKey, get_lineage
from app.planning.capacity import MAX_BEDS
from app.planning.changes import ACTION_KINDS
from app.planning.messages import (
    build_headline,
    describe_counted_measures,
    get_resource_noun,
    group_warnings,
)
from app.planning.risk import Risk
from app.planning.scenario import BeyondOutlookError, ScenarioResult, list_scenario_risks
from app.planning.staffing import compute_nurse_requirement
from app.services.accounts.site_access import get_accessible_site
from app.services.planning import scenarios as scenario_service
from app.services.planning.assessment import read_assessment, read_overview
from app.web.dependencies import Config, Db, Now, Planner, Viewer
from app.web.fields import Day, Id, Name, SitePath
from app.web.rendering import build_redirect, render_page
from app.web.schemas.bed_plan import BedPlanQuery
from app.web.schemas.capacity import LevelMeasure
from app.web.schemas.scenarios import DelayDays, Electives, Nights, Question, SavedScenario

router = APIRouter(prefix="/what-if")

MAX_LISTED_UNITS = 30
MAX_LISTED_SCENARIOS = 100
Count = Annotated[int, Field(ge=0, le=MAX_BEDS)]
Percent = Annotated[float, Field(ge=0, le=1000)]


class ScenarioForm(BaseModel):
    """The form: at most one change of each kind, all over the same days."""

    model_config = ConfigDict(allow_inf_nan=False)

    site: SitePath | None = None
    cohort: Name | None = None
    measure: LevelMeasure = "census"
    start: Day | None = None
    end: Day | None = None
    beds: Annotated[int, Field(ge=-MAX_BEDS, le=MAX_BEDS)] | None = None
    beds_at: SitePath | None = None
    defer_electives: Percent | None = None
    electives_per_weekday: Electives | None = None
    elective_nights: Nights | None = None
    shorten_stays: Percent | None = None
    surge: Percent | None = None
    stay_nights: Nights | None = None
    rebook_days: DelayDays | None = None
    borrow_beds: Count | None = None
    divert_admissions: Count | None = None
    target: SitePath | None = None
    scenario: Id | None = None
    name: Name | None = None

    def to_request(self, key: SeriesKey) -> Question:
        fields_by_kind: dict[str, dict[str, object]] = {
            "beds": {"site": self.beds_at},
            "defer_electives": {
                "stay_nights": self.elective_nights,
                "electives_per_weekday": self.electives_per_weekday,
                "delay_days": self.rebook_days,
            },
            "borrow_beds": {"target": self.target},
            "divert_admissions": {"target": self.target, "stay_nights": self.stay_nights},
            "surge": {"stay_nights": self.stay_nights},
            "shorten_stays": {"stay_nights": self.stay_nights},
        }
        changes = [
            {"kind": kind, "amount": amount, "start": self.start, "end": self.end, **extra_fields}
            for kind, extra_fields in fields_by_kind.items()
            if (amount := getattr(self, kind))
        ]
        return Question.model_validate({**key._asdict(), "changes": changes})

    @classmethod
    def from_request(cls, scenario_request: Question) -> ScenarioForm:
        fields: dict[str, object] = scenario_request.key._asdict()
        for change in scenario_request.changes:
            fields |= {change.kind: change.amount, "start": change.start, "end": change.end}
            if change.kind == "beds":
                fields["beds_at"] = change.site
            elif change.kind == "defer_electives":
                fields["elective_nights"] = change.stay_nights
                fields["rebook_days"] = change.delay_days
                fields["electives_per_weekday"] = change.electives_per_weekday
            else:
                fields["stay_nights"] = change.stay_nights or fields.get("stay_nights")
                fields["target"] = change.target or fields.get("target")
        return cls.model_validate(fields)


@router.get("")
def render_what_if_page(
    request: Request,
    form: Annotated[ScenarioForm, Query()],
    db: Db,
    settings: Config,
    now: Now,
    principal: Viewer,
) -> Response:
    saved = None
    if form.scenario:
        saved = SavedScenario.from_scenario(
            scenario_service.get_scenario(db, principal, form.scenario)
        )
        if saved.changes and all(change.kind in ACTION_KINDS for change in saved.changes):
            return build_redirect(request, "/plan", scenario=saved.id)
        form = ScenarioForm.from_request(saved)
    for name in ("site", "beds_at", "target"):
        if path := getattr(form, name):
            setattr(form, name, get_accessible_site(db, principal, path).path)
    overview = read_overview(db, settings, now, principal.sites, form.cohort)
    assessment = read_assessment(db, settings, now, overview.cohort)
    current = [
        key
        for key in assessment.risks
        if principal.can_access_site(key.site) and assessment.demands[key].is_current
    ]
    key = SeriesKey(form.site, overview.cohort, form.measure) if form.site else None
    if key is None and current:
        key = next((row.key for row in overview.rows if row.key in current), current[0])
    result, error_message, past_changes = None, None, []
    if key:
        try:
            scenario_request = saved or form.to_request(key)
            changes = scenario_request.to_changes()
            past_changes = [
                c
                for c in changes
                if c.end and c.end < overview.today and (c.start or c.end) <= c.end
            ]
            changes = [change for change in changes if change not in past_changes]
            scenario_result = scenario_service.run_scenario(
                db, principal, settings, now, scenario_request.key, changes
            )
            result = _build_result_context(scenario_result, key)
        except BeyondOutlookError:
            query = (
                BedPlanQuery(scenario=saved.id)
                if saved
                else BedPlanQuery().fill_changes(key, scenario_request.to_changes())
            )
            message = "That reaches beyond the outlook, so the bed plan answers it."
            return build_redirect(
                request, "/bed-plan", message, **query.model_dump(exclude_defaults=True)
            )
        except NotFoundError:
            raise
        except InputError as error:
            error_message = str(error)
    return render_page(
        request,
        "what_if.html",
        today=overview.today,
        levers=form,
        key=key,
        saved=saved,
        problem=error_message,
        past_changes=past_changes,
        result=result,
        sites=sorted({series_key.site for series_key in current}),
        with_beds=sorted(
            {
                series_key.site
                for series_key in current
                if series_key in assessment.plan.schedules
                and key
                and key.site in get_lineage(series_key.site)[1:]
            }
        ),
        scenarios=scenario_service.list_scenarios(db, principal)[:MAX_LISTED_SCENARIOS],
    )


@router.post("")
def save_what_if(
    request: Request,
    form: Annotated[ScenarioForm, Form()],
    db: Db,
    settings: Config,
    now: Now,
    principal: Planner,
) -> Response:
    if not (form.name and form.site and form.cohort):
        raise InputError("Give the scenario a name.")
    scenario_request = form.to_request(SeriesKey(form.site, form.cohort, form.measure))
    saved = scenario_service.save_scenario(
        db, principal, settings, now, form.name, scenario_request.key, scenario_request.to_changes()
    )
    message = "Saved. Anyone who may see this site can open this page's address."
    return build_redirect(request, "/what-if", message, scenario=saved.id)


@router.post("/remove")
def remove_what_if(
    request: Request, db: Db, principal: Planner, id: Annotated[Id, Form()]
) -> Response:
    scenario_service.remove_scenario(db, principal, id)
    return build_redirect(request, "/what-if", "The scenario is removed.")


def _build_suggestions(risk: Risk, has_beds: bool) -> dict[str, dict[str, int]]:
    suggestions = {"Shorten stays by 10%": {"shorten_stays": 10}}
    if has_beds and risk.extra_beds and not risk.pools:
        beds = formatting.format_count(risk.extra_beds, get_resource_noun(risk))
        return {f"Add {beds}": {"beds": risk.extra_beds}, **suggestions}
    return suggestions


def _build_result_context(scenario_result: ScenarioResult, key: SeriesKey) -> dict[str, object]:
    assessments = {"As forecast": scenario_result.base}
    if scenario_result.assumptions:
        assessments["What if"] = scenario_result.changed
    risks = {name: assessment.risks[key] for name, assessment in assessments.items()}
    base = scenario_result.base.risks[key]
    if not base.days:
        raise InputError(build_headline(base, scenario_result.base.today).message)
    nurses = {
        name: compute_nurse_requirement(assessment, key.site, key.measure)
        for name, assessment in assessments.items()
    }
    rows = list_scenario_risks(scenario_result.base, key)
    changed = {
        (row.name, row.members): row for row in list_scenario_risks(scenario_result.changed, key)
    }
    return {
        "sides": [
            (name, risk, build_headline(risk, scenario_result.base.today))
            for name, risk in risks.items()
        ],
        "nurses": nurses,
        "chart": build_comparison_chart(risks, nurses),
        "assumptions": scenario_result.assumptions,
        "suggestions": _build_suggestions(
            base, has_beds=key in scenario_result.base.plan.schedules
        ),
        "counted": describe_counted_measures([base]),
        "notices": group_warnings(base.warnings),
        "units": [(row, changed[row.name, row.members]) for row in rows[:MAX_LISTED_UNITS]],
        "unit_count": len(rows),
        "pool": next(
            (pool for pool in scenario_result.base.plan.pools if key.site in pool.sites), None
        ),
    }
