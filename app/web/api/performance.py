"""What happened, how the forecasts and warnings did, and the flat unit-by-day table."""

from datetime import timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response

from app.planning.risk import POSSIBLE
from app.services.performance import hindsight
from app.services.performance.months import read_months
from app.services.performance.scope import Scope, resolve_scope
from app.services.performance.unit_days import read_unit_days
from app.web.dependencies import Audit, Config, Db, Now, Viewer
from app.web.fields import Day, Name, SitePath
from app.web.responses import (
    CSV_RESPONSES,
    Format,
    Page,
    Paging,
    build_csv_response,
    build_list_response,
)
from app.web.schemas.performance import (
    ForecastMiss,
    PerformanceMonth,
    PlanOutcomeDay,
    UnitDay,
    WarningScore,
)

router = APIRouter(tags=["Performance"])

SiteQuery = Annotated[SitePath | None, Query(description="With the sites under it.")]
LastDay = Annotated[Day | None, Query(description="By default, the last day with a count.")]
LeadDays = Annotated[
    int,
    Query(
        ge=1,
        le=hindsight.MAX_LEAD_DAYS,
        description="Each day has the latest forecast from at least this many days before it.",
    ),
]


def _resolve_scope(
    db: Db,
    settings: Config,
    now: Now,
    principal: Viewer,
    site: SiteQuery = None,
    cohort: Name | None = None,
    measure: Literal["census", "icu", "ventilated"] | None = None,
) -> Scope:
    return resolve_scope(db, principal, settings, now, site, cohort, measure)


ScopeQuery = Annotated[Scope, Depends(_resolve_scope)]


@router.get("/performance/months", response_model=Page[PerformanceMonth], responses=CSV_RESPONSES)
def list_performance_months(
    scope: ScopeQuery,
    db: Db,
    settings: Config,
    now: Now,
    paging: Paging,
    audit: Audit,
    months: Annotated[int, Query(ge=1, le=60, description="Through the month of `end`.")] = 12,
    end: LastDay = None,
    format: Format = "json",
) -> Page[PerformanceMonth] | Response:
    """An item for each site and month. Figures from stays appear once a month has ended."""
    items = [
        PerformanceMonth.model_validate(row._asdict() | {"month": f"{row.month:%Y-%m}"})
        for row in read_months(db, settings, now, scope, months, end).rows
    ]
    return build_list_response(PerformanceMonth, items, "months.csv", format, paging, audit)


@router.get("/performance/misses", response_model=Page[ForecastMiss], responses=CSV_RESPONSES)
def list_forecast_misses(
    scope: ScopeQuery,
    db: Db,
    paging: Paging,
    audit: Audit,
    start: Annotated[Day | None, Query(description="By default, `end`.")] = None,
    end: LastDay = None,
    lead_days: LeadDays = hindsight.DEFAULT_LEAD_DAYS,
    format: Format = "json",
) -> Page[ForecastMiss] | Response:
    """An item for each site and day: the census minus its forecast, and the parts of that."""
    end = end or scope.last_day
    items = [
        ForecastMiss.model_validate(
            miss._asdict()
            | {"date": miss.day, "miss": miss.error}
            | {f"{part.name}_effect": part.effect for part in miss.parts}
        )
        for miss in hindsight.list_misses(db, scope, start or end, end, lead_days)
    ]
    return build_list_response(ForecastMiss, items, "misses.csv", format, paging, audit)


@router.get("/performance/warnings", response_model=Page[WarningScore], responses=CSV_RESPONSES)
def list_warning_scores(
    scope: ScopeQuery,
    db: Db,
    paging: Paging,
    audit: Audit,
    start: Annotated[Day | None, Query(description="By default, 90 days in all.")] = None,
    end: LastDay = None,
    lead_days: LeadDays = hindsight.DEFAULT_LEAD_DAYS,
    warning_probability: Annotated[
        float, Query(ge=0.05, le=0.95, description="The lowest probability that is a warning.")
    ] = POSSIBLE,
    format: Format = "json",
) -> Page[WarningScore] | Response:
    """An item for each unit or pool, with live forecasts and backtests counted separately."""
    end = end or scope.last_day
    start = start or end - timedelta(hindsight.DEFAULT_WARNING_DAYS - 1)
    items = [
        WarningScore(missed=record.missed, **record._asdict())
        for record in hindsight.list_warning_records(
            db, scope, start, end, lead_days, warning_probability
        )
    ]
    return build_list_response(WarningScore, items, "warnings.csv", format, paging, audit)


@router.get("/performance/plans", response_model=Page[PlanOutcomeDay], responses=CSV_RESPONSES)
def list_plan_outcomes(
    scope: ScopeQuery,
    db: Db,
    settings: Config,
    now: Now,
    principal: Viewer,
    paging: Paging,
    audit: Audit,
    format: Format = "json",
) -> Page[PlanOutcomeDay] | Response:
    """An item for each adopted plan, pool and day. A difference is not evidence of cause."""
    items = [
        PlanOutcomeDay(
            plan_id=outcome.plan.id,
            adopted_on=outcome.plan.adopted_on,
            actions=outcome.descriptions,
            pool=pool.name,
            date=day.day,
            was_full=day.was_full,
            **day._asdict(),
        )
        for outcome in hindsight.list_plan_outcomes(db, principal, settings, now, scope)
        for pool in outcome.pools
        for day in pool.days
    ]
    return build_list_response(PlanOutcomeDay, items, "plans.csv", format, paging, audit)


@router.get("/unit-days", response_model=Page[UnitDay], responses=CSV_RESPONSES)
def list_unit_days(
    db: Db,
    settings: Config,
    now: Now,
    principal: Viewer,
    paging: Paging,
    audit: Audit,
    site: SiteQuery = None,
    cohort: Name | None = None,
    start: Annotated[Day | None, Query(description="By default, 90 days ago.")] = None,
    end: Annotated[Day | None, Query(description="By default, the outlook's last day.")] = None,
    totals: Annotated[bool, Query(description="Add the sites that are sums of units.")] = False,
    format: Format = "json",
) -> Page[UnitDay] | Response:
    """A row for each unit and day, with census, beds, risk, flows and nurses."""
    table = read_unit_days(db, principal, settings, now, site, cohort, start, end, totals)
    table = table.reindex(columns=list(UnitDay.model_fields)).round(4)
    if format == "csv":
        return build_csv_response(table, "unit-days.csv", audit)
    rows = table.iloc[paging.offset : paging.offset + paging.limit].astype(object)
    items = list(map(UnitDay.model_validate, rows.where(rows.notna(), None).to_dict("records")))
    return paging.build_page(items, len(table))
