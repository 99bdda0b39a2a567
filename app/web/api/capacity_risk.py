"""Capacity risk for each site, and the overview of all sites."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Annotated, Any

import pandas as pd
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from app.core.series_key import MAX_HORIZON_DAYS
from app.planning.capacity import MAX_BEDS, STAFFED_BEDS
from app.planning.data_warnings import DataQualityWarning, WarningKind
from app.planning.messages import build_headline
from app.planning.overview import ProbabilityChange
from app.planning.risk import Exceedance, Risk, RiskStatus, find_first_likely_day
from app.services.accounts.site_access import get_accessible_site
from app.services.planning.assessment import read_assessment, read_cohorts, read_overview
from app.web.dependencies import Audit, Config, Db, Now, Today, Viewer
from app.web.fields import Name, SitePath
from app.web.filters import SeriesFilterQuery
from app.web.responses import CSV_RESPONSES, Format, Page, Paging, build_csv_response

router = APIRouter(tags=["Capacity"])


class RiskDay(BaseModel):
    date: date
    probability: float | None = Field(description="Of reaching `level` on this day.")
    probability_by_then: float | None = Field(description="On this day or any before it.")
    level: float | None = Field(description="The staffed beds, or the `threshold` asked for.")
    expected: float = Field(description="The median number of patients.")
    low: float = Field(description="The lower edge of the 80% range.")
    high: float


class ThresholdDay(BaseModel):
    date: date
    level: float
    probability: float


class ThresholdRisk(BaseModel):
    name: str
    probability: float | None = Field(description="Of reaching it on any day.")
    first_likely_day: date | None
    days: list[ThresholdDay]


class DataWarning(BaseModel):
    kind: WarningKind
    site: str
    message: str


class RiskSummary(BaseModel):
    site: str = Field(description="For a pool, the lowest site that holds all of it.")
    cohort: str
    measure: str
    pool: str | None = Field(description="The name, if this is a pool.")
    members: tuple[str, ...] = Field(description="A pool's sites.")
    status: RiskStatus = Field(
        description="Only `unlikely` is an all-clear, and a total is no better than its worst "
        "pool. `unknown` means that beds are not entered or that there are `warnings`."
    )
    summary: str
    probability: float | None = Field(description="Of reaching the staffed beds on any day.")
    any_pool_probability: float | None = Field(description="That it, or any pool in it, does.")
    first_likely_day: date | None = Field(description="When the chance so far passes one half.")
    beds_short: int | None = Field(
        description="On the worst day, typically, if it runs out. Added up across its pools."
    )
    extra_beds: int | None = Field(description="To add, for a chance of 10% at most.")
    beds_needed: int | None = Field(description="In all, for the same, if all were pooled.")
    staffed_beds: int | None = Field(description="Today.")
    last_value: float | None
    last_data_day: date | None
    origin: date | None
    historical: bool = Field(description="Its days are long past: it says nothing of today.")
    includes: list[str] = Field(description="Which of `peak_census` and `boarders` are counted.")


class CapacityRisk(RiskSummary):
    warnings: list[DataWarning] = Field(description="Why its counts cannot be relied on.")
    days: list[RiskDay] = Field(description="From today.")
    thresholds: list[ThresholdRisk] = Field(description="The named ones.")


class LatestFigure(BaseModel):
    measure: str
    value: float
    date: date
    staffed_beds: int | None
    status: RiskStatus
    left_out: list[str] = Field(description="Sites with no current forecast, which are not in it.")


class ChangeSinceYesterday(BaseModel):
    name: str
    measure: str
    probability: float = Field(description="Of filling within the coming week.")
    probability_before: float
    message: str


class OverviewReply(BaseModel):
    today: date
    cohort: str
    status: RiskStatus
    headline: str
    detail: str
    counted: str = Field(description="What is counted, in a sentence.")
    figures: list[LatestFigure]
    warnings: list[DataWarning]
    changes: list[ChangeSinceYesterday] | None = Field(description="Null without a comparison.")
    hospitals: list[RiskSummary]
    units: Page[RiskSummary] = Field(description="Pools and the units outside them, worst first.")


@router.get("/capacity-risk", response_model=Page[CapacityRisk], responses=CSV_RESPONSES)
def list_capacity_risk(
    db: Db,
    settings: Config,
    now: Now,
    today: Today,
    matching: SeriesFilterQuery,
    paging: Paging,
    audit: Audit,
    days: Annotated[
        int | None,
        Query(ge=0, le=MAX_HORIZON_DAYS, description="Look only this many days past today."),
    ] = None,
    threshold: Annotated[
        int | None,
        Query(ge=1, le=MAX_BEDS, description="A number of patients, in place of staffed beds."),
    ] = None,
    format: Format = "json",
) -> Page[CapacityRisk] | Response:
    """The chance of reaching staffed beds and each named threshold, by day and on any day.

    It uses the latest forecast and the capacity as it is entered now. Each matching site comes
    first, then each pool that holds one. CSV has a row for each threshold and day.
    """
    risks = [
        risk
        for cohort in read_cohorts(db, settings, now)
        if matching.cohort in (None, cohort)
        for assessment in [read_assessment(db, settings, now, cohort)]
        for risk in (
            *sorted(assessment.risks.values(), key=lambda risk: risk.key),
            *assessment.pools,
        )
        if matching.measure in (None, risk.key.measure)
        and matching.site in (None, *(risk.members or [risk.key.site]))
        and all(map(matching.principal.can_access_site, risk.members or [risk.key.site]))
    ]
    if not risks:
        matching.check_site(db)
    items = []
    for risk in risks if format == "csv" else paging.slice_items(risks):
        if threshold and risk.days:
            risk = risk.assess_with_beds(threshold)
        if days is not None:
            start = risk.origin if risk.historical and risk.origin else today
            risk = risk.truncate_after(start + timedelta(days))
        items.append(build_capacity_risk(risk, today))
    if format == "csv":
        name = f"{threshold} patients" if threshold else STAFFED_BEDS
        return build_csv_response(_build_csv_table(items, name), "capacity-risk.csv", audit)
    return paging.build_page(items, len(risks))


@router.get("/overview")
def get_overview(
    db: Db,
    settings: Config,
    now: Now,
    principal: Viewer,
    paging: Paging,
    site: Annotated[SitePath | None, Query(description="By default, all sites.")] = None,
    cohort: Name | None = None,
) -> OverviewReply:
    """What the first screen says."""
    sites = [get_accessible_site(db, principal, site).path] if site else principal.sites
    overview = read_overview(db, settings, now, sites, cohort)
    units = [build_risk_summary(row, overview.today) for row in paging.slice_items(overview.rows)]
    return OverviewReply(
        today=overview.today,
        cohort=overview.cohort,
        status=overview.headline.status,
        headline=overview.headline.message,
        detail=overview.headline.detail,
        counted=overview.counted,
        figures=[
            LatestFigure(
                measure=figure.measure,
                value=figure.latest.value,
                date=figure.latest.day,
                staffed_beds=figure.beds,
                status=figure.status,
                left_out=figure.excluded_sites,
            )
            for figure in overview.figures
        ],
        warnings=_build_warning_responses(
            [warning for warning_group in overview.notices for warning in warning_group.warnings]
        ),
        changes=None
        if overview.probability_changes is None
        else list(map(_build_change_response, overview.probability_changes)),
        hospitals=[build_risk_summary(total, overview.today) for total in overview.totals],
        units=paging.build_page(units, len(overview.rows)),
    )


def build_risk_summary(risk: Risk, today: date) -> RiskSummary:
    return RiskSummary(**_build_summary_fields(risk, today))


def build_capacity_risk(risk: Risk, today: date) -> CapacityRisk:
    blank = [[None] * len(risk.days)] * 3
    level, daily_probability, cumulative_probability = (
        [values.tolist() for values in risk.full] if risk.full else blank
    )
    low, expected, high, _ = (values.tolist() for values in risk.range)
    rows = zip(
        risk.days,
        daily_probability,
        cumulative_probability,
        level,
        expected,
        low,
        high,
        strict=True,
    )
    details = {
        "warnings": _build_warning_responses(risk.warnings),
        "days": [dict(zip(_DAY_FIELDS, row, strict=True)) for row in rows],
        "thresholds": [
            _build_threshold_fields(name, risk.days, exceedance)
            for name, exceedance in risk.thresholds.items()
        ],
    }
    return CapacityRisk.model_validate(_build_summary_fields(risk, today) | details)


_DAY_FIELDS = tuple(RiskDay.model_fields)


def _build_summary_fields(risk: Risk, today: date) -> dict[str, Any]:
    return {
        **risk.key._asdict(),
        "pool": risk.name if risk.members else None,
        "members": risk.members,
        "status": risk.status,
        "summary": build_headline(risk, today).message,
        "probability": risk.probability,
        "any_pool_probability": risk.shortfall.probability[-1]
        if risk.shortfall and risk.days
        else None,
        "first_likely_day": risk.first_likely_day,
        "beds_short": risk.beds_short,
        "extra_beds": risk.extra_beds,
        "beds_needed": risk.beds_needed,
        "staffed_beds": risk.beds_now,
        "last_value": risk.latest and risk.latest.value,
        "last_data_day": risk.latest and risk.latest.day,
        "origin": risk.origin,
        "historical": risk.historical,
        "includes": sorted(risk.includes),
    }


def _build_threshold_fields(name: str, days: list[date], exceedance: Exceedance) -> dict[str, Any]:
    rows = zip(days, exceedance.level.tolist(), exceedance.daily_probability.tolist(), strict=True)
    return {
        "name": name,
        "probability": exceedance.cumulative_probability[-1] if days else None,
        "first_likely_day": find_first_likely_day(days, exceedance),
        "days": [
            {"date": day, "level": level, "probability": probability}
            for day, level, probability in rows
        ],
    }


def _build_change_response(change: ProbabilityChange) -> ChangeSinceYesterday:
    return ChangeSinceYesterday(
        name=change.row.name,
        measure=change.row.key.measure,
        probability=change.probability,
        probability_before=change.previous_probability,
        message=change.message,
    )


def _build_warning_responses(warnings: Sequence[DataQualityWarning]) -> list[DataWarning]:
    return [DataWarning(kind=kind, site=site, message=message) for kind, site, message in warnings]


def _build_csv_table(risks: Sequence[CapacityRisk], level_name: str) -> pd.DataFrame:
    rows = []
    for risk in risks:
        key_columns = (risk.site, risk.pool, risk.cohort, risk.measure, risk.status.value)
        levels: list[tuple[str, CapacityRisk | ThresholdRisk]] = [(level_name, risk)]
        levels += [(threshold.name, threshold) for threshold in risk.thresholds]
        for name, level in levels:
            for index, patients in enumerate(risk.days):
                day = level.days[index]
                probabilities = (day.level, day.probability, level.probability)
                numbers = (patients.expected, patients.low, patients.high)
                rows.append((*key_columns, name, day.date, *probabilities, *numbers))
    columns = "site pool cohort measure status threshold date level probability probability_any_day"
    return pd.DataFrame(rows, columns=[*columns.split(), "expected", "low", "high"])
