"""Lengths of stay and elective bookings by unit, without any identifier."""

from collections.abc import Collection
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import Connection, select

from app.store.patients.records import bookings, stays

SECONDS_PER_DAY = 86_400
EPOCH = date(1970, 1, 1)


class Booking(NamedTuple):
    cases: int
    known_on: date


def read_stay_times(connection: Connection, unit_ids: Collection[int], since: date) -> pd.DataFrame:
    """Return `unit_id`, `start`, `end`, `utc` and `emergency` of the stays begun since `since`."""
    columns = ("unit_id", "start", "end", "utc", "emergency")
    query = select(*stays.c[columns]).where(
        stays.c.unit_id.in_(unit_ids), stays.c.start >= _to_seconds(since)
    )
    rows = np.array([tuple(row) for row in connection.execute(query)], float)
    return pd.DataFrame(rows.reshape(-1, len(columns)), columns=columns)


def read_bookings(connection: Connection, since: date) -> dict[int, dict[date, Booking]]:
    """Return the latest list for each unit id and each day from `since`."""
    query = (
        select(*bookings.c["unit_id", "date", "booked", "known_on"])
        .where(bookings.c.date >= _to_seconds(since))
        .order_by(bookings.c.known_on)
    )
    by_unit: dict[int, dict[date, Booking]] = {}
    for unit_id, day, booked, known_on in connection.execute(query):
        by_unit.setdefault(unit_id, {})[_to_date(day)] = Booking(round(booked), _to_date(known_on))
    return by_unit


def _to_seconds(day: date) -> int:
    return (day - EPOCH).days * SECONDS_PER_DAY


def _to_date(seconds: int) -> date:
    return EPOCH + timedelta(seconds // SECONDS_PER_DAY)
