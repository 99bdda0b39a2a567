"""The series, connection and principal of a signal lab request."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends
from sqlalchemy import Connection

from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.services.accounts.principal import Principal
from app.services.forecasting import signal_lab
from app.settings import Settings
from app.store.observations.series import SeriesRecord
from app.timeseries.snapshot import Snapshot
from app.web.dependencies import Config, Db, Viewer
from app.web.fields import Name, SitePath


@dataclass(frozen=True)
class LabContext:
    series_record: SeriesRecord
    db: Connection
    settings: Settings
    principal: Principal

    @property
    def key(self) -> SeriesKey:
        return self.series_record.key

    def load_snapshot(self) -> Snapshot:
        return signal_lab.load_snapshot(self.db, self.settings, self.principal, self.series_record)


def _resolve_lab_context(
    db: Db,
    settings: Config,
    principal: Viewer,
    site: SitePath,
    cohort: Name = ALL_PATIENTS,
    measure: Name = "census",
) -> LabContext:
    series_record = signal_lab.get_series_record(db, principal, SeriesKey(site, cohort, measure))
    return LabContext(series_record, db, settings, principal)


LabContextDependency = Annotated[LabContext, Depends(_resolve_lab_context)]
