"""Reconcile the forecasts of a root site and its descendants before they are published."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import date

import numpy as np
from sqlalchemy import Connection

from app.core.series_key import SeriesKey
from app.forecasting.engine import ModelSet, forecast_series
from app.forecasting.evaluation.scores import BASELINE
from app.forecasting.forecast import Forecast
from app.forecasting.hierarchy.reconciliation import reconcile_forecasts
from app.forecasting.models.registry import ENSEMBLE
from app.services.forecasting.tasks import has_counts
from app.services.intraday.issuing import CensusTargets, apply_census_targets
from app.store.observations.observations import read_histories
from app.store.observations.series import list_series_within
from app.store.sites.unit_changes import read_timeline
from app.timeseries.aggregation import add_aggregates
from app.timeseries.archive import Archive
from app.timeseries.series import History
from app.timeseries.site_lifecycle import SiteLifecycle
from app.timeseries.snapshot import ForecastInputs


@dataclass(frozen=True)
class SiteHierarchy:
    archive: Archive
    lifecycle: SiteLifecycle
    aggregates: Mapping[SeriesKey, History]
    """The histories of aggregates that have no observations of their own."""

    @classmethod
    def from_database(cls, connection: Connection, root: str) -> SiteHierarchy:
        observed_series = list(filter(has_counts, list_series_within(connection, root)))
        archive, lifecycle = (
            Archive(read_histories(connection, observed_series)),
            read_timeline(connection),
        )
        histories = add_aggregates(archive, lifecycle).histories
        return cls(
            archive,
            lifecycle,
            {key: histories[key] for key in histories.keys() - archive.histories.keys()},
        )

    @property
    def sites(self) -> set[str]:
        return {key.site for key in self.archive.histories}

    def reconcile_forecasts(
        self,
        new_forecasts: Iterable[Forecast],
        current_forecasts: Iterable[Forecast],
        today: date,
        horizon: int,
        census_targets: CensusTargets | None = None,
    ) -> list[Forecast]:
        """Return `new_forecasts` reconciled, plus the `current_forecasts` that reconciliation
        changes.
        """
        new_forecasts = list(new_forecasts)
        refitted_keys = {forecast.key for forecast in new_forecasts if forecast.model == ENSEMBLE}
        retained_forecasts = {
            forecast.key: forecast
            for forecast in current_forecasts
            if forecast.key not in refitted_keys
        }
        forecasts = [
            forecast
            for forecast in reconcile_forecasts(
                apply_census_targets(
                    [*new_forecasts, *retained_forecasts.values()], census_targets or {}
                ),
                self.archive,
                today,
                self.lifecycle,
            )
            if forecast.model != ENSEMBLE
            or not _is_same_forecast(forecast, retained_forecasts.get(forecast.key))
        ]
        baseline = ModelSet.from_names([BASELINE])
        for key in sorted(self.aggregates.keys() & {forecast.key for forecast in forecasts}):
            forecasts += forecast_series(
                ForecastInputs(self.aggregates[key]), today, baseline, horizon
            ).forecasts
        return forecasts


def _is_same_forecast(new: Forecast, old: Forecast | None) -> bool:
    """Compare the forecasts, allowing for float32 rounding in storage."""
    field_names = [field.name for field in fields(Forecast) if field.name != "quantiles"]
    return (
        old is not None
        and all(getattr(new, name) == getattr(old, name) for name in field_names)
        and new.quantiles.shape == old.quantiles.shape
        and np.allclose(new.quantiles, old.quantiles, rtol=1e-5, atol=1e-3)
    )
