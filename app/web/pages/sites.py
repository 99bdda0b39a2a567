"""The admin's page for the tree of sites."""

from functools import cache
from typing import Annotated
from zoneinfo import available_timezones

from fastapi import APIRouter, Form, HTTPException, Request, Response

from app.core.series_key import SITE_SEPARATOR
from app.services.accounts.principal import NO_SUCH_SITE
from app.services.planning import sites as site_service
from app.store.sites.sites import Site, read_sites
from app.web.dependencies import Admin, Config, Db
from app.web.fields import Name, SitePath
from app.web.rendering import build_redirect, render_page
from app.web.responses import Offset, Pagination
from app.web.schemas.sites import ClockTime, SiteSummary

router = APIRouter(prefix="/admin/sites")

_list_timezones = cache(lambda: sorted(available_timezones()))


@router.get("")
def render_sites_page(
    request: Request, db: Db, principal: Admin, settings: Config, offset: Offset = 0
) -> Response:
    sites = site_service.list_visible_sites(db, principal)
    page = Pagination(offset, 200).build_page(
        [SiteSummary.from_site(site, settings) for site in sites]
    )
    return render_page(request, "admin/sites.html", page=page, separator=SITE_SEPARATOR)


@router.get("/edit")
def render_site_page(
    request: Request, db: Db, principal: Admin, settings: Config, site: SitePath | None = None
) -> Response:
    sites = read_sites(db)
    if site and site not in sites:
        raise HTTPException(404, NO_SUCH_SITE)
    default_site = Site(0, None, "")
    parent = sites.get((site or "").rpartition(SITE_SEPARATOR)[0], default_site)
    return render_page(
        request,
        "admin/site.html",
        site=site,
        own=SiteSummary.from_site(sites.get(site or "", default_site), settings),
        inherited=SiteSummary.from_site(parent, settings),
        time_zones=_list_timezones(),
    )


@router.post("")
def save_site(
    request: Request,
    db: Db,
    principal: Admin,
    settings: Config,
    site: Annotated[SitePath, Form()],
    timezone: Annotated[Name | None, Form()] = None,
    census_time: Annotated[ClockTime | None, Form()] = None,
    country: Annotated[Name | None, Form()] = None,
) -> Response:
    saved = site_service.save_site(
        db, principal, settings, site, timezone=timezone, census_time=census_time, country=country
    )
    return build_redirect(request, "/admin/sites", f"{saved.path} is saved.")
