"""Site-level results of the patient forest. No route returns patient-level data."""

from datetime import date

import pandas as pd
from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel

from app.charts.patients import get_split_rows
from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.services.forecasting import patient_evaluation
from app.web.dependencies import Audit, Db, Now, Planner, Viewer
from app.web.fields import Name, SitePath
from app.web.responses import CSV_RESPONSES, Format, Page, Paging, build_csv_response
from app.web.schemas.patients import Evaluation, EvaluationRequest
from app.web.views.patients import find_split_forecast, list_visible_evaluations

router = APIRouter(tags=["Patient forest"])


class SplitDay(BaseModel):
    origin: date
    day: date
    here: float
    to_come: float
    leaving: float


@router.get("/patient-split", response_model=list[SplitDay], responses=CSV_RESPONSES)
def patient_split(
    db: Db,
    principal: Viewer,
    audit: Audit,
    site: SitePath,
    cohort: Name = ALL_PATIENTS,
    measure: Name = "census",
    format: Format = "json",
) -> list[SplitDay] | Response:
    """The patients expected on each day: already here, still to come, and leaving that day."""
    forecast = find_split_forecast(db, SeriesKey(site, cohort, measure))
    if forecast is None:
        raise HTTPException(404, "This series has no forecast from patient records to split.")
    table = pd.DataFrame({"origin": forecast.origin, "day": forecast.days, **forecast.parts})[
        get_split_rows(forecast)
    ]
    if format == "csv":
        return build_csv_response(table, "patient-split.csv", audit)
    return [SplitDay.model_validate(row) for row in table.to_dict("records")]


@router.get("/patient-evaluations")
def list_evaluations(
    db: Db,
    principal: Viewer,
    paging: Paging,
    site: SitePath | None = None,
    cohort: Name | None = None,
) -> Page[Evaluation]:
    """The latest evaluation of each hospital, cohort and way of retraining."""
    return paging.build_page(list_visible_evaluations(db, principal, site, cohort))


@router.post("/patient-evaluations", status_code=202)
def request_evaluation(body: EvaluationRequest, db: Db, principal: Planner, now: Now) -> Evaluation:
    """Test the forest on a hospital's past, from the day `split`. It takes a minute or more."""
    stored = patient_evaluation.request_evaluation(
        db, principal, body.site, body.cohort, body.retraining, body.split, now
    )
    return Evaluation.from_stored(body.site, stored)
