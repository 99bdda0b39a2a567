"""What planners enter: staffed beds, thresholds, bed pools and nurse ratios."""

from datetime import date

import pandas as pd
from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.services.planning import capacity as capacity_service
from app.store.planning import capacity, plan
from app.web.dependencies import Audit, Db, Planner, Today, Viewer
from app.web.fields import Day, Name, SitePath
from app.web.filters import SeriesFilterQuery
from app.web.responses import CSV_RESPONSES, Format, Page, Paging, build_csv_response
from app.web.schemas.capacity import BedPool, LevelMeasure, NamedThreshold, NewBeds, NurseRatio

router = APIRouter(tags=["Capacity"])


class StaffedBeds(BaseModel):
    site: str
    cohort: str
    measure: str
    start: date = Field(description="It applies from this day until the next entry's.")
    staffed_beds: int | None = Field(description="Null where the figure was left blank.")


@router.get("/capacity", response_model=Page[StaffedBeds], responses=CSV_RESPONSES)
def list_staffed_beds(
    db: Db, matching: SeriesFilterQuery, paging: Paging, audit: Audit, format: Format = "json"
) -> Page[StaffedBeds] | Response:
    """Each change in staffed beds, past and planned. The CSV can be imported again."""
    matching.check_site(db)
    rows = [
        (*key, day, beds)
        for key, schedule in sorted(capacity.read_schedules(db).items())
        if all(
            filter_value in (None, part)
            for filter_value, part in zip(matching.key, key, strict=True)
        )
        and matching.principal.can_access_site(key.site)
        for day, beds in schedule
    ]
    if format == "csv":
        table = pd.DataFrame(rows, columns=["site", "cohort", "measure", "from", "staffed_beds"])
        table = table.astype({"staffed_beds": "Int64"})
        return build_csv_response(table, "capacity.csv", audit)
    names = StaffedBeds.model_fields
    items = [
        StaffedBeds.model_validate(dict(zip(names, row, strict=True)))
        for row in paging.slice_items(rows)
    ]
    return paging.build_page(items, len(rows))


@router.post("/capacity")
def set_staffed_beds(body: NewBeds, db: Db, principal: Planner, today: Today) -> StaffedBeds:
    """Risk follows at once, without a refit."""
    start = body.start or today
    key = capacity_service.set_staffed_beds(
        db, principal, body.key, body.staffed_beds, start, body.end
    )
    return StaffedBeds(**key._asdict(), start=start, staffed_beds=body.staffed_beds)


@router.delete("/capacity", status_code=204)
def remove_staffed_beds(
    db: Db,
    principal: Planner,
    site: SitePath,
    start: Day,
    measure: LevelMeasure = "census",
    cohort: Name = ALL_PATIENTS,
) -> None:
    """Take out the temporary figure that begins on `start`, or else the usual one that does."""
    capacity_service.remove_staffed_beds(db, principal, SeriesKey(site, cohort, measure), start)


@router.get("/thresholds")
def list_thresholds(db: Db, principal: Viewer, paging: Paging) -> Page[NamedThreshold]:
    return paging.build_page(
        [
            NamedThreshold.model_validate({"site": site, "measure": measure, **threshold._asdict()})
            for (site, measure), thresholds in sorted(plan.read_thresholds(db).items())
            if principal.can_access_site(site)
            for threshold in thresholds
        ]
    )


@router.put("/thresholds")
def set_threshold(body: NamedThreshold, db: Db, principal: Planner) -> NamedThreshold:
    path, threshold = capacity_service.set_threshold(
        db, principal, body.site, body.measure, body.to_threshold()
    )
    return NamedThreshold(site=path, measure=body.measure, **threshold._asdict())


@router.delete("/thresholds", status_code=204)
def remove_threshold(
    db: Db, principal: Planner, site: SitePath, name: Name, measure: LevelMeasure = "census"
) -> None:
    capacity_service.remove_threshold(db, principal, site, measure, name)


@router.get("/pools")
def list_pools(db: Db, principal: Viewer, paging: Paging) -> Page[BedPool]:
    pools = capacity_service.list_pools(db, principal)
    return paging.build_page([BedPool(name=name, sites=list(sites)) for name, sites in pools])


@router.put("/pools")
def set_pool(body: BedPool, db: Db, principal: Planner) -> BedPool:
    """Group units whose beds are interchangeable. A pool of the same name is replaced."""
    pool = capacity_service.set_pool(db, principal, body.name, body.sites)
    return BedPool(name=pool.name, sites=list(pool.sites))


@router.delete("/pools", status_code=204)
def remove_pool(db: Db, principal: Planner, name: Name) -> None:
    capacity_service.remove_pool(db, principal, name)


@router.get("/nurse-ratios")
def list_nurse_ratios(db: Db, principal: Viewer, paging: Paging) -> Page[NurseRatio]:
    ratios = sorted(plan.read_nurse_ratios(db).items())
    return paging.build_page(
        [
            NurseRatio(site=site, patients_per_nurse=ratio)
            for site, ratio in ratios
            if principal.can_access_site(site)
        ]
    )


@router.put("/nurse-ratios")
def set_nurse_ratio(body: NurseRatio, db: Db, principal: Planner) -> NurseRatio:
    path = capacity_service.set_nurse_ratio(db, principal, body.site, body.patients_per_nurse)
    return NurseRatio(site=path, patients_per_nurse=body.patients_per_nurse)
