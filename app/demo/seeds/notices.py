"""Notes on the charts, and a recipient whose messages show on the alerts page."""

from datetime import date, time, timedelta

from sqlalchemy import Connection

from app.notifications.preferences import Preferences
from app.simulation.health_system import SURGE_UNIT, SYSTEM
from app.store.notifications.recipients import add_recipient
from app.store.sites.notes import add_note
from app.store.sites.sites import read_sites

_NOTES = (
    (SYSTEM, -12, "Winter plan in force: daily bed meeting at 08:30."),
    (SURGE_UNIT, 0, "More agency shifts asked for, not yet confirmed."),
    (SURGE_UNIT, -2, "More admissions from care homes this week."),
)


def seed_examples(connection: Connection, today: date) -> None:
    sites = read_sites(connection)
    for path, days_ahead, text in _NOTES:
        add_note(connection, sites[path], today + timedelta(days_ahead), text, "Demo")
    preferences = Preferences(briefing_time=time(7))
    add_recipient(connection, "email", "bed-office@hospital.example", None, preferences)
