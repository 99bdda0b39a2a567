"""After a refit, detect validated signals whose trend has changed ahead of a census."""

from collections.abc import Sequence
from itertools import batched

from app.services.forecasting.inputs import load_forecast_inputs
from app.settings import Settings
from app.signals.trend_alerts import TrendAlertDetector
from app.store.db.connection import Database
from app.store.forecasts.trend_alerts import replace_trend_alerts
from app.store.observations.series import SeriesRecord

BATCH_SIZE = 50


def refresh_trend_alerts(
    database: Database, settings: Settings, refitted_series: Sequence[SeriesRecord]
) -> None:
    census_series = [
        series_record for series_record in refitted_series if series_record.key.measure == "census"
    ]
    detector, today = TrendAlertDetector(), settings.get_today()
    for batch in batched(census_series, BATCH_SIZE, strict=False):
        series_ids = {series_record.key: series_record.id for series_record in batch}
        with database.read() as connection:
            inputs_by_key = load_forecast_inputs(connection, settings, series_ids)
        alerts = {
            series_ids[key]: detector.detect_alerts(inputs, today)
            for key, inputs in inputs_by_key.items()
        }
        with database.write() as connection:
            replace_trend_alerts(connection, alerts, today)
