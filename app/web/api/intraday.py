"""The next 48 hours."""

from datetime import datetime
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from app.forecasting.forecast import LEVELS
from app.planning.intraday_risk import HourlyRisk
from app.planning.risk import RiskStatus
from app.services.intraday.issuing import read_hourly_scores
from app.services.intraday.today import read_hourly_forecasts, read_today
from app.services.intraday.ward_reports import add_ward_report
from app.store.sites.sites import read_sites
from app.timeseries.hourly import to_datetime
from app.web.dependencies import Audit, Config, Db, Now, Planner
from app.web.filters import SiteScope
from app.web.responses import CSV_RESPONSES, Format, Page, Paging, build_csv_response, to_dataframe
from app.web.schemas.intraday import NewWardReport

router = APIRouter(tags=["Today"])

type HourlyMeasure = Literal["census", "boarders", "ed_visits", "admissions", "discharges"]


class Hour(BaseModel):
    time: datetime
    expected: Annotated[float, Field(description="Patients who need a bed, boarders included.")]
    low: Annotated[float, Field(description="With `high`, the 80% range.")]
    high: float
    probability: float | None = Field(description="Of reaching the staffed beds at this hour.")


class IntradayItem(BaseModel):
    site: str
    pool: str | None = Field(description="Its name, if this item is a pool of units under `site`.")
    status: RiskStatus
    occupied: float
    waiting: float | None
    as_of: datetime = Field(description="The time of `occupied`.")
    staffed_beds: int | None
    discharges_needed: int | None = Field(
        description="Beyond those expected, for a 90% chance of a bed for everyone at the worst of "
        "the next 24 hours."
    )
    expected_in: float | None = Field(description="Until midnight.")
    expected_out: float | None
    warnings: list[str]
    hours: list[Hour]

    @classmethod
    def from_risk(cls, risk: HourlyRisk) -> IntradayItem:
        demand = risk.demand
        probabilities = (
            risk.full.daily_probability.tolist() if risk.full else [None] * len(risk.times)
        )
        arrivals, departures = (flow and round(flow, 1) for flow in risk.get_flows_until_midnight())
        return cls(
            site=risk.site,
            pool=risk.label if risk.members else None,
            status=risk.status,
            occupied=demand.census.last_value,
            waiting=demand.boarders.last_value if demand.boarders else None,
            as_of=risk.as_of,
            staffed_beds=risk.beds_now,
            discharges_needed=risk.discharges_needed,
            expected_in=arrivals,
            expected_out=departures,
            warnings=list(demand.warnings),
            hours=[
                Hour(time=time, expected=expected, low=low, high=high, probability=probability)
                for time, low, expected, high, probability in zip(
                    risk.times, *risk.bands.tolist(), probabilities, strict=True
                )
            ],
        )


class HourQuantiles(BaseModel):
    site: str
    measure: str
    time: datetime = Field(description="For a flow, the end of its hour.")
    quantiles: dict[str, float] = Field(description="By level, from 0.01 to 0.99.")


class HourlyScore(BaseModel):
    hours_ahead: int
    forecast_count: int
    mean_error: float
    baseline_error: float = Field(description="Of assuming that the last count does not change.")
    coverage: float = Field(description="The fraction of counts inside the 80% range.")


class RecordedReport(BaseModel):
    entry_id: int = Field(description="The ledger entry, by which it can be undone.")


@router.get("/intraday", response_model=Page[IntradayItem], responses=CSV_RESPONSES)
def list_intraday_items(
    db: Db,
    settings: Config,
    now: Now,
    scope: SiteScope,
    paging: Paging,
    audit: Audit,
    format: Format = "json",
) -> Page[IntradayItem] | Response:
    """Each site with counts by time of day, worst first. CSV has a row for each site and hour."""
    risks = read_today(db, settings, now, scope).risks
    if format == "json":
        return paging.build_page(
            list(map(IntradayItem.from_risk, paging.slice_items(risks))), len(risks)
        )
    items = (IntradayItem.from_risk(risk).model_dump(mode="json") for risk in risks)
    rows = [
        item | hour | {"warnings": " ".join(item["warnings"])}
        for item in items
        for hour in item["hours"]
    ]
    columns = [*list(IntradayItem.model_fields)[:-1], *Hour.model_fields]
    return build_csv_response(
        pd.DataFrame(rows, columns=columns, dtype=object), "intraday.csv", audit
    )


@router.get("/intraday/quantiles", response_model=Page[HourQuantiles], responses=CSV_RESPONSES)
def list_hourly_quantiles(
    db: Db,
    settings: Config,
    now: Now,
    scope: SiteScope,
    paging: Paging,
    audit: Audit,
    measure: HourlyMeasure = "census",
    format: Format = "json",
) -> Page[HourQuantiles] | Response:
    """The 23 quantiles of one measure, for each site and hour."""
    sites = read_sites(db)
    rows = [
        (site, to_datetime(time, sites[site].get_timezone(settings).key), quantiles)
        for site, forecast in sorted(
            read_hourly_forecasts(db, settings, now, scope, measure).items()
        )
        for time, quantiles in zip(
            forecast.times, np.round(forecast.quantiles, 2).tolist(), strict=True
        )
    ]
    levels = list(map(str, LEVELS))
    if format == "csv":
        values = [(site, measure, time.isoformat(), *quantiles) for site, time, quantiles in rows]
        table = pd.DataFrame(values, columns=["site", "measure", "time", *levels])
        return build_csv_response(table, "intraday-quantiles.csv", audit)
    items = [
        HourQuantiles(
            site=site,
            measure=measure,
            time=time,
            quantiles=dict(zip(levels, quantiles, strict=True)),
        )
        for site, time, quantiles in paging.slice_items(rows)
    ]
    return paging.build_page(items, len(rows))


@router.get("/intraday/track-record", response_model=Page[HourlyScore], responses=CSV_RESPONSES)
def list_hourly_scores(
    db: Db,
    settings: Config,
    now: Now,
    scope: SiteScope,
    paging: Paging,
    audit: Audit,
    format: Format = "json",
) -> Page[HourlyScore] | Response:
    """How the last 28 days' hourly census forecasts turned out, over all the units under `site`."""
    items = [
        HourlyScore(**score._asdict()) for score in read_hourly_scores(db, settings, now, scope)
    ]
    if format == "csv":
        return build_csv_response(
            to_dataframe(HourlyScore, items), "hourly-track-record.csv", audit
        )
    return paging.build_page(items)


@router.post("/ward-reports", status_code=201)
def create_ward_report(
    body: NewWardReport, db: Db, settings: Config, now: Now, principal: Planner
) -> RecordedReport:
    """Record what a ward knows now. Its hourly forecast uses it at once."""
    return RecordedReport(
        entry_id=add_ward_report(db, principal, settings, body.site, body.to_report(now))
    )
