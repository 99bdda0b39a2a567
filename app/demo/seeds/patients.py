"""Requests one patient forest evaluation, to populate its page."""

from datetime import date

from sqlalchemy import Connection

from app.core.series_key import ALL_PATIENTS
from app.simulation.health_system import HOSPITALS
from app.store.db.schema import get_utc_now
from app.store.patients.evaluations import StoredEvaluation, queue_evaluation
from app.store.sites.sites import read_sites


def seed_examples(connection: Connection, today: date) -> None:
    site = read_sites(connection)[HOSPITALS[0].site]
    queue_evaluation(
        connection, StoredEvaluation(site.id, ALL_PATIENTS, "monthly", None, get_utc_now())
    )
