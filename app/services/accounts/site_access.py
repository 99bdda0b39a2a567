"""Finds the site that a request names."""

from sqlalchemy import Connection

from app.core.errors import NotFoundError
from app.services.accounts.principal import NO_SUCH_SITE, Principal
from app.store.sites.sites import Site, find_site


def get_accessible_site(connection: Connection, principal: Principal, path: str) -> Site:
    """Resolve `path`, accepting former names and any case. Unknown and inaccessible sites raise the
    same error.
    """
    site = find_site(connection, path)
    if site is None or not principal.can_access_site(site.path):
        raise NotFoundError(NO_SUCH_SITE)
    return site
