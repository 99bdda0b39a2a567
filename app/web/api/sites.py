"""Sites and their time zone, census time and holiday settings."""

from fastapi import APIRouter

from app.services.planning import sites as site_service
from app.web.dependencies import Admin, Config, Db, Viewer
from app.web.responses import Page, Paging
from app.web.schemas.sites import SiteSettings, SiteSummary

router = APIRouter(tags=["Sites"])


@router.get("/sites")
def list_sites(db: Db, principal: Viewer, settings: Config, paging: Paging) -> Page[SiteSummary]:
    """Every site, each followed by those under it, with what it inherits filled in."""
    visible_sites = site_service.list_visible_sites(db, principal)
    return paging.build_page(
        [SiteSummary.from_site(site, settings) for site in paging.slice_items(visible_sites)],
        len(visible_sites),
    )


@router.put("/sites")
def save_site(body: SiteSettings, db: Db, principal: Admin, settings: Config) -> SiteSummary:
    """Set a site's time zone, census time and holidays, creating the site if it is new."""
    site = site_service.save_site(
        db,
        principal,
        settings,
        body.site,
        timezone=body.timezone,
        census_time=body.census_time,
        country=body.country,
    )
    return SiteSummary.from_site(site, settings)
