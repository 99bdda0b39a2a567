"""Select the series that a page displays, and the options of its picker."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException

from app.core.series_key import ALL_PATIENTS, FORECAST_MEASURES, SITE_SEPARATOR, SeriesKey
from app.store.observations.series import SeriesRecord, list_series
from app.web.dependencies import Db, Viewer
from app.web.fields import Name, SitePath


@dataclass(frozen=True)
class SeriesSelection:
    series_record: SeriesRecord
    sites: list[str]
    siblings: list[SeriesRecord]
    """The series of the chosen site."""
    substituted: bool
    """True if the site has no series with the requested cohort or measure."""

    @property
    def cohorts(self) -> list[str]:
        return list(dict.fromkeys(series_record.key.cohort for series_record in self.siblings))

    def list_measures(self, *, targets: bool) -> list[str]:
        cohort_series = [
            series_record
            for series_record in self.siblings
            if series_record.key.cohort == self.series_record.key.cohort
        ]
        return [
            series_record.key.measure
            for series_record in cohort_series
            if series_record.is_target == targets
        ]


def _get_sort_key(series_record: SeriesRecord) -> tuple[bool, bool, int, SeriesKey]:
    order = (*FORECAST_MEASURES, series_record.key.measure).index(series_record.key.measure)
    return (
        not series_record.is_target,
        series_record.key.cohort != ALL_PATIENTS,
        order,
        series_record.key,
    )


def _select_series(
    db: Db,
    principal: Viewer,
    site: SitePath | None = None,
    cohort: Name | None = None,
    measure: Name | None = None,
) -> SeriesSelection | None:
    observed_series = [series_record for series_record in list_series(db) if series_record.last_day]
    paths = filter(
        principal.can_access_site, {series_record.key.site for series_record in observed_series}
    )
    sites = sorted(paths, key=lambda path: path.split(SITE_SEPARATOR))
    if site is None:
        target_sites = {
            series_record.key.site for series_record in observed_series if series_record.is_target
        }
        site = min(sites, key=lambda path: path not in target_sites, default=None)
        if site is None:
            return None
    siblings = sorted(
        (series_record for series_record in observed_series if series_record.key.site == site),
        key=_get_sort_key,
    )
    if not siblings:
        raise HTTPException(404, "There are no counts for that site.")

    def get_mismatches(series_record: SeriesRecord) -> tuple[bool, bool]:
        return cohort not in (None, series_record.key.cohort), measure not in (
            None,
            series_record.key.measure,
        )

    selected = min(siblings, key=get_mismatches)
    return SeriesSelection(selected, sites, siblings, any(get_mismatches(selected)))


SelectedSeries = Annotated[SeriesSelection | None, Depends(_select_series)]
"""None if the principal can access no series."""
