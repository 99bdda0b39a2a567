"""Items of the performance routes and of the unit-by-day table."""

from datetime import date
from datetime import date as CalendarDate

from pydantic import BaseModel, Field

from app.planning.risk import RiskStatus


class PerformanceMonth(BaseModel):
    site: str
    month: str = Field(description="As `2026-03`.")
    nights_counted: int
    mean_census: float | None
    nights_with_beds: int = Field(description="Counted nights whose staffed beds are entered.")
    occupancy: float | None = Field(description="Patients over staffed beds, on those nights.")
    nights_full: int | None = Field(description="Null without beds, or with weekly counts.")
    admissions: float | None = Field(description="Null if a counted night lacks them.")
    discharges: float | None
    length_of_stay: float | None = Field(description="Mean nights.")
    is_stay_estimated: bool = Field(description="From census over admissions, not from stays.")
    long_stay_patients: float | None = Field(description="At night 21 or later; mean per night.")
    discharged_before_noon: float | None = Field(description="A fraction of timed discharges.")
    suppressed: list[str] = Field(description="Fields that are null to protect a small group.")


class ForecastMiss(BaseModel):
    """The five `_effect` fields add up to `miss`."""

    site: str
    date: CalendarDate
    origin: CalendarDate
    is_backtest: bool
    expected: float
    low: float = Field(description="The lower edge of the 80% range.")
    high: float
    actual: float
    miss: float = Field(description="`actual` minus `expected`.")
    starting_census_effect: float = Field(description="A later correction of the starting count.")
    admissions_effect: float | None = None
    discharges_effect: float | None = None
    transfers_effect: float | None = Field(None, description="Where counted flows do not balance.")
    net_flow_effect: float | None = Field(None, description="Only where admissions are unknown.")


class WarningScore(BaseModel):
    name: str = Field(description="A unit's path or a pool's name.")
    sites: list[str]
    is_backtest: bool
    days: int = Field(description="With a forecast, a count and beds.")
    warnings: int
    came_true: int
    full_days: int
    missed: int = Field(description="Of `full_days`, those without a warning.")
    full_days_without_forecast: int = Field(description="In addition to `full_days`.")


class PlanOutcomeDay(BaseModel):
    """Forecasts are those at adoption: `planned_` with the plan, and otherwise without it."""

    plan_id: int
    adopted_on: date
    actions: list[str]
    pool: str
    date: date
    expected: float
    low: float
    high: float
    beds: float
    probability: float
    planned_expected: float
    planned_beds: float
    planned_probability: float
    actual: float | None = Field(description="With the peak and boarders where they are counted.")
    actual_beds: float | None
    was_full: bool | None


class UnitDay(BaseModel):
    date: date
    site: str
    parent: str | None
    unit: str
    cohort: str
    is_total: bool
    staffed_beds: float | None = Field(description="With those of adopted plans.")
    census: float | None
    beds_free: float | None = Field(description="At the census. Negative for beds short.")
    occupancy: float | None
    peak_census: float | None
    boarders: float | None
    admissions: float | None
    discharges: float | None
    expected_patients: float | None = Field(description="With peak and boarders where counted.")
    expected_low: float | None = Field(description="The lower edge of the 80% range.")
    expected_high: float | None
    expected_admissions: float | None
    expected_discharges: float | None
    probability_full: float | None = Field(description="On that day; its pool's if `is_pooled`.")
    status: RiskStatus | None = Field(description="From today. Only `unlikely` is an all-clear.")
    is_pooled: bool
    has_warnings: bool = Field(description="The forecast rests on late or doubtful counts.")
    nurse_shifts_needed: float | None = Field(description="Summed over the day's shifts.")
    nurse_shifts_rostered: float | None
    nurse_shifts_short: float | None = Field(description="A surplus offsets no other shift.")
