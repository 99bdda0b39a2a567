"""The site, cohort and measure by which reads are filtered."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Query
from sqlalchemy import Connection

from app.services.accounts.principal import NO_SUCH_SITE, Principal
from app.store.observations.series import SeriesRecord, list_series
from app.store.sites.sites import read_sites
from app.web.dependencies import Db, Viewer
from app.web.fields import Name, SitePath


@dataclass(frozen=True)
class SeriesFilter:
    principal: Principal
    site: str | None
    cohort: str | None
    measure: str | None

    @property
    def key(self) -> tuple[str | None, str | None, str | None]:
        return self.site, self.cohort, self.measure

    def list_series(self, connection: Connection) -> list[SeriesRecord]:
        records = list_series(connection, *self.key)
        if not records:
            self.check_site(connection)
        return [record for record in records if self.principal.can_access_site(record.key.site)]

    def check_site(self, connection: Connection) -> None:
        """Raise 404 for an unknown `site`, to distinguish it from a site with no data."""
        if self.site and self.site not in read_sites(connection):
            raise HTTPException(404, NO_SUCH_SITE)


async def _parse_series_filter(
    principal: Viewer,
    site: Annotated[SitePath | None, Query(description="A site's full path.")] = None,
    cohort: Annotated[Name | None, Query(description="Such as `all` or `covid`.")] = None,
    measure: Annotated[Name | None, Query(description="Such as `census` or `icu`.")] = None,
) -> SeriesFilter:
    return SeriesFilter(principal, site, cohort, measure)


SeriesFilterQuery = Annotated[SeriesFilter, Depends(_parse_series_filter)]


def _resolve_site_scope(
    db: Db, principal: Viewer, site: SitePath | None = None
) -> Sequence[str] | None:
    if site is None:
        return principal.sites
    if site not in read_sites(db):
        raise HTTPException(404, "There is no such site.")
    return [site]


SiteScope = Annotated[Sequence[str] | None, Depends(_resolve_site_scope)]
