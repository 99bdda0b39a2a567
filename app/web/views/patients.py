"""Patient forest results, for the pages and the API."""

from dataclasses import replace

from sqlalchemy import Connection

from app.core.series_key import SeriesKey
from app.forecasting.forecast import Forecast
from app.forecasting.models.registry import PATIENT_FOREST
from app.services.accounts.principal import Principal
from app.store.forecasts.forecasts import read_latest_forecasts
from app.store.patients.evaluations import list_evaluations
from app.store.sites.sites import read_sites
from app.web.schemas.patients import Evaluation


def find_split_forecast(connection: Connection, key: SeriesKey) -> Forecast | None:
    """Return the current patient forest forecast, if it covers enough patients to have `parts`.

    For a census, `leaving` is the site's discharges forecast on the days that it covers.
    """
    stored_forecasts = read_latest_forecasts(connection, *key, model=PATIENT_FOREST)
    if not (stored_forecasts and stored_forecasts[0].forecast.parts):
        return None
    forecast = stored_forecasts[0].forecast
    discharges = {
        day: round(float(median), 3)
        for stored in read_latest_forecasts(connection, key.site, key.cohort, "discharges")
        if key.measure == "census" and stored.forecast.step == forecast.step
        for day, median in zip(stored.forecast.days, stored.forecast.median, strict=True)
    }
    leaving = tuple(map(discharges.get, forecast.days, forecast.parts["leaving"], strict=True))
    return replace(forecast, parts={**forecast.parts, "leaving": leaving})


def list_visible_evaluations(
    connection: Connection, principal: Principal, site: str | None, cohort: str | None
) -> list[Evaluation]:
    paths = {
        site_record.id: path
        for path, site_record in read_sites(connection).items()
        if principal.can_access_site(path) and site in (None, path)
    }
    return [
        Evaluation.from_stored(paths[stored.site_id], stored)
        for stored in list_evaluations(connection)
        if stored.site_id in paths and cohort in (None, stored.cohort)
    ]
