"""Create and configure sites."""

from datetime import time

from sqlalchemy import Connection

from app.services.accounts.principal import Principal
from app.settings import Settings
from app.store.sites.sites import Site, configure_site, ensure_sites, read_sites


def list_visible_sites(connection: Connection, principal: Principal) -> list[Site]:
    return [
        site for path, site in read_sites(connection).items() if principal.can_access_site(path)
    ]


def save_site(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    path: str,
    *,
    timezone: str | None,
    census_time: str | None,
    country: str | None,
) -> Site:
    """Create the site if it is new. `census_time` is HH:MM. None inherits the parent's value."""
    principal.require_role("admin")
    site = ensure_sites(connection, [path])[path]
    parsed_time = time.fromisoformat(census_time) if census_time else None
    configure_site(connection, site, timezone=timezone, census_time=parsed_time, country=country)
    site = read_sites(connection)[site.path]
    detail = (
        f"{site.path}: {site.timezone or settings.timezone}, "
        f"{site.census_time or time():%H:%M}, {site.country or settings.country}"
    )
    principal.record_audit(connection, "site.save", detail)
    return site
