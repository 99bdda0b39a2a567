"""The page on which the patient forest is evaluated."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from app.charts import patients as plots
from app.charts.chart import Table
from app.forecasting.models.patient_forest.report import FOCUS_HORIZONS, RETRAINING, Retraining
from app.services.forecasting import patient_evaluation
from app.store.patients.records import get_stay_cohorts
from app.web.dependencies import Db, Now, Planner, Viewer
from app.web.fields import Name, SitePath
from app.web.rendering import build_redirect, build_url, render_page
from app.web.schemas.patients import EvaluationRequest
from app.web.views.patients import list_visible_evaluations

router = APIRouter()


@router.get("/patients")
def render_patients_page(
    request: Request,
    db: Db,
    principal: Viewer,
    site: SitePath | None = None,
    cohort: Name | None = None,
    retraining: Retraining = "monthly",
    outcome: Name = "icu",
) -> Response:
    hospitals = {
        path: cohorts
        for path, cohorts in get_stay_cohorts(db).items()
        if principal.can_access_site(path) and cohorts
    }
    if not hospitals:
        return render_page(request, "patients.html", hospitals=hospitals)
    evaluations = list_visible_evaluations(db, principal, None, None)
    if site is None or site not in hospitals:
        site = next(
            (candidate.site for candidate in evaluations if candidate.site in hospitals),
            min(hospitals),
        )
    if cohort not in hospitals[site]:
        cohort = hospitals[site][0]
    state = {"site": site, "cohort": cohort, "retraining": retraining}
    evaluation = next(
        (
            candidate
            for candidate in evaluations
            if candidate.model_dump(include=set(state)) == state
        ),
        None,
    )
    outcomes = evaluation.report.outcomes if evaluation and evaluation.report else []
    outcome_report = min(outcomes, key=lambda candidate: candidate.outcome != outcome, default=None)
    return render_page(
        request,
        "patients.html",
        hospitals=hospitals,
        state=state,
        link=partial(build_url, request, "/patients", **state),
        retraining_options=list(RETRAINING.items()),
        evaluation=evaluation,
        outcome_report=outcome_report,
        scores=outcome_report and Table.from_columns(outcome_report.format_table(FOCUS_HORIZONS)),
        plots=plots,
    )


@router.post("/patients")
def submit_evaluation(
    request: Request,
    form: Annotated[EvaluationRequest, Form()],
    db: Db,
    principal: Planner,
    now: Now,
) -> Response:
    patient_evaluation.request_evaluation(
        db, principal, form.site, form.cohort, form.retraining, form.split, now
    )
    return build_redirect(
        request, "/patients", "Evaluation started.", **form.model_dump(exclude={"split"})
    )
