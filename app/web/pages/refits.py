"""The admin's first page: refit now, and the history of runs."""

from fastapi import APIRouter, Request, Response

from app.services.forecasting.runs import get_run, request_refit
from app.store.forecasts.runs import (
    count_runs,
    find_last_finished_run,
    list_recent_runs,
    list_unfinished_runs,
)
from app.store.observations.series import has_targets
from app.web.dependencies import Admin, Config, Db
from app.web.fields import Id
from app.web.rendering import build_redirect, render_page
from app.web.responses import Offset, Pagination
from app.web.views.refits import build_failure_page

router = APIRouter(prefix="/admin")


@router.get("")
def render_refits_page(
    request: Request, db: Db, principal: Admin, settings: Config, offset: Offset = 0
) -> Response:
    pagination = Pagination(offset, 25)
    return render_page(
        request,
        "admin/refits.html",
        page=pagination.build_page(
            list_recent_runs(db, pagination.limit, offset), sum(count_runs(db).values())
        ),
        unfinished=list_unfinished_runs(db),
        last=find_last_finished_run(db),
        has_series=has_targets(db),
        settings=settings,
    )


@router.post("/refits")
def submit_refit(request: Request, db: Db, principal: Admin) -> Response:
    request_refit(db, principal)
    return build_redirect(request, "/admin")


@router.get("/refits/{id}")
def render_refit_page(
    request: Request, id: Id, db: Db, principal: Admin, offset: Offset = 0
) -> Response:
    run = get_run(db, id)
    page = build_failure_page(db, run, Pagination(offset, 100))
    return render_page(request, "admin/refit.html", run=run, page=page)
