"""Helpers that build observations and store them, or forecasts, in a test database."""

from datetime import date

import numpy as np
import pandas as pd

from app.core.series_key import SeriesKey
from app.services.accounts.principal import COMMAND_LINE
from app.services.ingestion.importer import import_data
from app.services.planning.capacity import set_staffed_beds
from app.store.db.schema import get_utc_now
from app.store.forecasts.forecasts import add_forecasts
from app.store.forecasts.runs import Status, request_run, runs
from app.store.ledger.entries import Provenance
from app.store.observations.series import list_series

TEST_PROVENANCE = Provenance("command", "test.csv")


def make_observations(
    values,
    site="North",
    measure="census",
    cohort="all",
    end=date(2024, 3, 31),
    step=1,
    known_on=None,
):
    """Observations that end on `end`."""
    days = pd.date_range(end=end, periods=len(values), freq=f"{step}D")
    table = pd.DataFrame({"site": site, "cohort": cohort, "measure": measure, "date": days})
    return table.assign(value=np.array(values, float), known_on=pd.Timestamp(known_on))


def load_observations(connection, settings, *tables, today=None):
    return import_data(connection, settings, pd.concat(tables), TEST_PROVENANCE, today=today)


def set_beds(connection, site, cohort, measure, beds, start, end=None):
    key = SeriesKey(site.path, cohort, measure)
    set_staffed_beds(connection, COMMAND_LINE, key, beds, start, end)


def publish_forecasts(connection, forecasts, live=True):
    """Publish ready-made forecasts of stored series in a finished run, and return its id."""
    run = request_run(connection)
    ids = {record.key: record.id for record in list_series(connection)}
    add_forecasts(connection, run.id, ids, forecasts, live=live)
    statement = runs.update().where(runs.c.id == run.id)
    connection.execute(
        statement.values(status=Status.DONE, started_at=get_utc_now(), finished_at=get_utc_now())
    )
    return run.id
