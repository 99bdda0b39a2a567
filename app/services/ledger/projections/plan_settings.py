"""Thresholds, bed pools and nurse ratios."""

from sqlalchemy import Connection

from app.services.ledger.projection import Projection, State, StateKey
from app.settings import Settings
from app.store.ledger.entries import Entry
from app.store.planning import plan
from app.store.planning.settings_log import has_settings, materialize_settings


def read_settings(connection: Connection, _entry: Entry) -> State:
    state: dict[StateKey, float | str] = {}
    for (site, measure), thresholds in plan.read_thresholds(connection).items():
        for name, percent, patients in thresholds:
            level = f"{percent:g}%" if percent else f"{patients} patients"
            state[StateKey("Thresholds", site, f"{name} ({measure})")] = level
    for pool in plan.read_pools(connection):
        state |= {StateKey("Bed pools", site): pool.name for site in pool.sites}
    for site, ratio in plan.read_nurse_ratios(connection).items():
        state[StateKey("Patients per nurse", site)] = ratio
    return state


def rebuild_settings(connection: Connection, _settings: Settings, entry: Entry) -> None:
    if has_settings(connection, entry.id):
        materialize_settings(connection)


PROJECTION = Projection(read_settings, rebuild_settings, order=30)
