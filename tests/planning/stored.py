"""A small health system in the test database, with known forecasts and a frozen clock."""

from app.core.series_key import get_lineage
from app.store.observations.aggregates import save_aggregates
from app.store.sites.sites import read_sites
from app.timeseries.aggregation import add_aggregates
from app.timeseries.archive import Archive
from app.web.dependencies import get_current_time
from tests.planning.builders import LONG_AGO, NOON, TODAY, make_ward, reconcile_wards
from tests.store.builders import load_observations, make_observations, publish_forecasts, set_beds

MEDICAL, SURGICAL = "North / Medical", "North / Surgical"
WARDS = [make_ward(MEDICAL, 50, to=65), make_ward(SURGICAL, 20), make_ward("South", 40)]
BEDS = {MEDICAL: 60, SURGICAL: 50, "South": 80}


def freeze_time(app, timestamp=NOON):
    app.dependency_overrides[get_current_time] = lambda: timestamp


def store_forecasts(database, settings, wards=WARDS, beds=BEDS):
    forecasts = reconcile_wards(wards)
    archive = Archive(ward.history for ward in wards)
    aggregates = [
        history
        for key, history in add_aggregates(archive).histories.items()
        if key not in archive.histories
    ]
    tables = []
    for ward in wards:
        series, (site, cohort, measure) = ward.history.to_latest_series(), ward.history.key
        tables.append(
            make_observations(series.values, site, measure, cohort, series.last_day, series.step)
        )
    with database.write() as connection:
        load_observations(connection, settings, *tables, today=TODAY)
        sites = read_sites(connection)
        for root in {get_lineage(site)[-1] for site, *_ in forecasts}:
            root_aggregates = [
                history for history in aggregates if root in get_lineage(history.key.site)
            ]
            save_aggregates(connection, sites, root, root_aggregates)
        publish_forecasts(connection, forecasts.values())
        for site, bed_count in beds.items():
            set_beds(connection, sites[site], "all", "census", bed_count, LONG_AGO)
