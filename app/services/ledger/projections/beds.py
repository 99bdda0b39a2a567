"""Staffed beds."""

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import groupby

import numpy as np
from sqlalchemy import Connection

from app.core.series_key import get_lineage
from app.planning.capacity import STAFFED_BEDS, Plan
from app.services.ledger.beds import replay_beds
from app.services.ledger.projection import Difference, Projection, StateKey, format_item
from app.settings import Settings
from app.store.ledger.entries import Entry
from app.store.planning.capacity import read_schedules
from app.store.sites.unit_changes import read_timeline

MAX_LINES_PER_SERIES = 10


def read_beds(connection: Connection, _entry: Entry) -> Plan:
    return Plan(read_schedules(connection), timeline=read_timeline(connection))


def compare_beds(old: Plan, new: Plan) -> Iterator[Difference]:
    """Yield the latest periods in which each series' beds differ."""
    keys = {*old.schedules, *new.schedules}
    totals = {key._replace(site=path) for key in keys for path in get_lineage(key.site)[1:]}
    for key in sorted(keys):
        unset = "The sum of its units" if key in totals else None
        days = sorted(
            {day for plan in (old, new) for day, _ in plan.schedules.get(key, ())}
            | {day for plan in (old, new) for day in plan.timeline.list_boundaries(key.site)}
        )
        ordinals = np.array([day.toordinal() for day in days])
        before, after = (
            [unset if np.isnan(beds) else beds for beds in plan.get_beds(key, ordinals).tolist()]
            for plan in (old, new)
        )
        steps = groupby(zip(days, before, after, strict=True), lambda step: step[1:])
        periods = [next(group) for _, group in steps]
        last_days: list[date | None] = [period[0] - timedelta(1) for period in periods[1:]]
        lines = [
            Difference(
                StateKey(STAFFED_BEDS, key.site, format_item(key), day, last_day),
                old_beds,
                new_beds,
            )
            for (day, old_beds, new_beds), last_day in zip(periods, [*last_days, None], strict=True)
            if old_beds != new_beds
        ]
        yield from lines[-MAX_LINES_PER_SERIES:]


def rebuild_beds(connection: Connection, _settings: Settings, entry: Entry) -> None:
    replay_beds(connection, entry.id)


PROJECTION = Projection(read_beds, rebuild_beds, order=20, compare=compare_beds)
