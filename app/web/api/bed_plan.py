"""Beds needed by pool and month for a year ahead, the year before, and the track record."""

from collections.abc import Iterator
from math import isnan
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response

from app.core.errors import InputError
from app.notifications.briefing_workbook import MEDIA_TYPE
from app.planning.bed_plan.plan import PLANNED, WINTER_CASES
from app.services.planning.bed_plan import BedPlanReport, build_report, compute_track_record
from app.web.dependencies import Audit, Config, Db, Now, Viewer
from app.web.filters import SeriesFilterQuery
from app.web.responses import (
    CSV_RESPONSES,
    Format,
    Page,
    Paging,
    build_download_response,
    build_list_response,
)
from app.web.schemas.bed_plan import (
    BedPlanQuery,
    PastForecast,
    PastPoolMonth,
    PoolMonth,
    TargetedBedPlanQuery,
)
from app.web.views.bed_plan import build_workbook, resolve_query

router = APIRouter(prefix="/bed-plan", tags=["Bed plan"])


def _build_reports(
    query: Annotated[TargetedBedPlanQuery, Query()],
    db: Db,
    settings: Config,
    now: Now,
    principal: Viewer,
) -> list[BedPlanReport]:
    return [
        build_report(
            db, principal, settings, now, key, changes, query.to_target(), query.to_costs()
        )
        for key, changes in resolve_query(db, principal, query)
    ]


Reports = Annotated[list[BedPlanReport], Depends(_build_reports)]


@router.get("", response_model=Page[PoolMonth], responses=CSV_RESPONSES)
def list_bed_plan(
    reports: Reports,
    settings: Config,
    paging: Paging,
    audit: Audit,
    format: Annotated[
        Literal["json", "csv", "xlsx"], Query(description="Files come whole.")
    ] = "json",
) -> Page[PoolMonth] | Response:
    """An item for each pool under `site`, for this month and the next eleven."""
    if format == "xlsx":
        if len(reports) != 1:
            raise InputError("Name the site for the workbook.")
        content = build_workbook(reports[0], settings.demo)
        return build_download_response(
            content, f"bed-plan-{reports[0].today}.xlsx", MEDIA_TYPE, audit
        )
    items = [item for report in reports for item in _iter_pool_months(report)]
    return build_list_response(PoolMonth, items, "bed-plan.csv", format, paging, audit)


@router.get("/history", response_model=Page[PastPoolMonth], responses=CSV_RESPONSES)
def list_bed_history(
    reports: Reports, paging: Paging, audit: Audit, format: Format = "json"
) -> Page[PastPoolMonth] | Response:
    """An item for each pool and month of the last year's counts."""
    items = [
        PastPoolMonth(
            pool=pool.name,
            month=f"{month.first_day:%Y-%m}",
            demand_understated=pool.look_back.is_constrained,
            **month._asdict(),
        )
        for report in reports
        for pool in report.plan.pools
        if pool.look_back
        for month in pool.look_back.months
    ]
    return build_list_response(PastPoolMonth, items, "bed-history.csv", format, paging, audit)


@router.get("/track-record", response_model=Page[PastForecast], responses=CSV_RESPONSES)
def list_long_range_scores(
    matching: SeriesFilterQuery,
    db: Db,
    settings: Config,
    now: Now,
    paging: Paging,
    audit: Audit,
    format: Format = "json",
) -> Page[PastForecast] | Response:
    """Each unit forecast again from four past quarters, scored from 29 days ahead."""
    filters = zip(("site", "cohort", "measure"), matching.key, strict=True)
    query = BedPlanQuery.model_construct(None, **{name: value for name, value in filters if value})
    items = [
        PastForecast(**score._asdict())
        for key, _ in resolve_query(db, matching.principal, query)
        for score in compute_track_record(db, matching.principal, settings, now, key)
    ]
    return build_list_response(
        PastForecast, items, "bed-plan-track-record.csv", format, paging, audit
    )


def _iter_pool_months(report: BedPlanReport) -> Iterator[PoolMonth]:
    plan, costs = report.plan, report.plan.costs
    for pool in plan.pools:
        for index, month in enumerate(plan.months):
            staffed, escalation = pool.staffed_beds[index], pool.escalation_beds[PLANNED][index]
            daily_cost = (
                costs.core * pool.core_beds + costs.escalation * escalation if costs else None
            )
            yield PoolMonth(
                pool=pool.name,
                sites=list(pool.sites),
                month=f"{month:%Y-%m}",
                expected_census=round(pool.expected_census[index], 1),
                beds_needed=int(pool.beds_needed[index]),
                staffed_beds=None if isnan(staffed) else int(staffed),
                core_beds=pool.core_beds,
                escalation_beds=int(escalation),
                cost=daily_cost and daily_cost * plan.day_counts[index],
                warnings=report.warnings,
                **{f"{case}_winter_beds": int(pool.beds[case][index]) for case in WINTER_CASES},
            )
