"""What-if scenarios, tried against the latest forecast and saved for colleagues."""

from datetime import date

from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.core.series_key import SeriesKey
from app.planning.assessment import CapacityAssessment
from app.planning.scenario import list_scenario_risks
from app.planning.staffing import compute_nurse_requirement
from app.services.accounts.site_access import get_accessible_site
from app.services.planning import scenarios as scenario_service
from app.web.api.capacity_risk import (
    CapacityRisk,
    RiskSummary,
    build_capacity_risk,
    build_risk_summary,
)
from app.web.dependencies import Config, Db, Now, Planner, ReadDb, Viewer
from app.web.fields import Id
from app.web.responses import Page, Paging
from app.web.schemas.scenarios import NewScenario, Question, SavedScenario

router = APIRouter(tags=["What if"])


class NursesDay(BaseModel):
    date: date
    expected: int = Field(description="On a shift.")
    safe: int = Field(description="Enough with a chance of 90%.")


class Side(BaseModel):
    risk: CapacityRisk
    units: list[RiskSummary] = Field(description="Its pools and units, then those of any target.")
    nurses: list[NursesDay] = Field(description="Empty if no unit has a ratio.")
    units_without_nurses: list[str] = Field(description="Those that `nurses` leaves out.")


class Comparison(BaseModel):
    assumptions: list[str]
    base: Side
    scenario: Side


@router.post("/what-if")
def try_what_if(
    body: Question, db: ReadDb, settings: Config, now: Now, principal: Viewer
) -> Comparison:
    """Changes nothing. Where it lacks a stay or a number of electives, the error asks for it."""
    result = scenario_service.run_scenario(
        db, principal, settings, now, body.key, body.to_changes()
    )
    key = body.key._replace(site=get_accessible_site(db, principal, body.site).path)
    base, changed = (_build_side(assessment, key) for assessment in (result.base, result.changed))
    return Comparison(assumptions=result.assumptions, base=base, scenario=changed)


@router.get("/scenarios")
def list_scenarios(db: Db, principal: Viewer, paging: Paging) -> Page[SavedScenario]:
    """Newest first."""
    scenarios = scenario_service.list_scenarios(db, principal)
    return paging.build_page([SavedScenario.from_scenario(scenario) for scenario in scenarios])


@router.post("/scenarios", status_code=201)
def save_scenario(
    body: NewScenario, db: Db, settings: Config, now: Now, principal: Planner
) -> SavedScenario:
    """Only the question is saved. Opened later, it is answered from the forecast of that day."""
    scenario = scenario_service.save_scenario(
        db, principal, settings, now, body.name, body.key, body.to_changes()
    )
    return SavedScenario.from_scenario(scenario)


@router.get("/scenarios/{id}")
def get_scenario(id: Id, db: Db, principal: Viewer) -> SavedScenario:
    return SavedScenario.from_scenario(scenario_service.get_scenario(db, principal, id))


@router.delete("/scenarios/{id}", status_code=204)
def remove_scenario(id: Id, db: Db, principal: Planner) -> None:
    scenario_service.remove_scenario(db, principal, id)


def _build_side(assessment: CapacityAssessment, key: SeriesKey) -> Side:
    nurses = compute_nurse_requirement(assessment, key.site, key.measure)
    days = zip(nurses.days, nurses.expected, nurses.safe, strict=True) if nurses else ()
    return Side(
        risk=build_capacity_risk(assessment.risks[key], assessment.today),
        units=[
            build_risk_summary(row, assessment.today)
            for row in list_scenario_risks(assessment, key)
        ],
        nurses=[NursesDay(date=day, expected=expected, safe=safe) for day, expected, safe in days],
        units_without_nurses=nurses.excluded_sites if nurses else [],
    )
