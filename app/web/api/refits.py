"""Queue a refit and poll its status."""

from datetime import datetime

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from app.services.accounts.principal import Principal
from app.services.forecasting.runs import get_run, request_refit
from app.store.forecasts.runs import (
    Kind,
    Run,
    Status,
    count_runs,
    list_recent_runs,
)
from app.web.dependencies import Admin, Db, Planner, Viewer
from app.web.fields import Id
from app.web.rendering import build_url
from app.web.responses import Page, Paging
from app.web.schemas.forecasts import ModelFailure
from app.web.views.refits import build_failure_page

router = APIRouter(tags=["Refits"])


class Refit(BaseModel):
    id: int
    kind: Kind
    status: Status
    phase: str | None = Field(description="What it is doing, in words.")
    done: int = Field(description="Series fitted so far, of `total`.")
    total: int
    issued: int = Field(description="Series that got a new forecast.")
    failures: int = Field(description="Models that could not fit a series; the rest went on.")
    error: str | None = Field(description="Why it failed. The last good forecasts stay up.")
    requested_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @classmethod
    def from_run(cls, run: Run, principal: Principal) -> Refit:
        if run.error and principal.sites is not None:
            # The error may name another site.
            run = run._replace(error="An admin can see the cause.")
        return cls(**run._asdict())


@router.post("/refits", status_code=202)
def start_refit(request: Request, response: Response, db: Db, principal: Planner) -> Refit:
    """Queue a refit of every series. If one is already waiting, that one is returned."""
    run = request_refit(db, principal)
    response.headers["Location"] = build_url(request, f"/api/v1/refits/{run.id}")
    return Refit.from_run(run, principal)


@router.get("/refits")
def list_refits(db: Db, principal: Viewer, paging: Paging) -> Page[Refit]:
    """Every run, newest first."""
    runs = list_recent_runs(db, paging.limit, paging.offset)
    return paging.build_page(
        [Refit.from_run(run, principal) for run in runs], sum(count_runs(db).values())
    )


@router.get("/refits/{id}")
def follow_refit(id: Id, db: Db, principal: Viewer) -> Refit:
    """Ask until `status` is `done` or `failed`."""
    return Refit.from_run(get_run(db, id), principal)


@router.get("/refits/{id}/failures")
def list_refit_failures(id: Id, db: Db, principal: Admin, paging: Paging) -> Page[ModelFailure]:
    """The models that could not fit a series in this run, and why."""
    return build_failure_page(db, get_run(db, id), paging)
