"""The morning briefing as a page that prints on one sheet."""

from fastapi import APIRouter, Request, Response

from app.services.notifications.context import NotificationContext
from app.store.sites.sites import read_sites
from app.web.criteria import ReaderCriteria, save_criteria
from app.web.dependencies import Config, Db, Now, Viewer
from app.web.filters import SiteScope
from app.web.rendering import render_page

router = APIRouter()


@router.get("/briefing")
def render_briefing_page(
    request: Request,
    db: Db,
    settings: Config,
    principal: Viewer,
    now: Now,
    sites: SiteScope,
    criteria: ReaderCriteria,
) -> Response:
    response = render_page(
        request,
        "briefing.html",
        briefing=NotificationContext(db, settings, now).build_briefing(sites, criteria=criteria),
        criteria=criteria,
        site=request.query_params.get("site") or None,
        sites=list(filter(principal.can_access_site, read_sites(db))),
    )
    return save_criteria(request, response, criteria)
