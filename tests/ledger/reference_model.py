"""A naive model of the ledger: it replays the surviving operations, one day at a time."""

from datetime import date, timedelta
from typing import NamedTuple

import pandas as pd

from app.patients.counts import count_stays
from app.patients.records import Records

DAYS = [date(2024, 3, 1) + timedelta(offset) for offset in range(14)]
STAY_SITE = "East"


class Operation(NamedTuple):
    """`site` is the name that a site had when it was created."""

    kind: str
    site: str = ""
    day: date = date.min
    value: object = None
    last_day: date = date.max
    target: str = ""


def replay_counts(operations):
    """Return the values by site, cohort, measure and day."""
    values, corrected, stays = {}, set(), {}
    for operation in operations:
        key = (operation.site, "all", "census")
        if operation.kind == "load":
            for day, value in operation.value.items():
                if value >= 0 and (key, day, value) not in corrected:
                    values[*key, day] = value
        elif operation.kind == "correct":
            corrected.add((key, operation.day, values.get((*key, operation.day))))
            values[*key, operation.day] = operation.value
        elif operation.kind == "stays":
            stays |= {row["stay"]: row for row in operation.value.to_dict("records")}
    rows = count_stays(Records(pd.DataFrame(stays.values()))).rows
    keys = zip(rows["site"], rows["cohort"], rows["measure"], rows["date"].dt.date, strict=True)
    values = dict(zip(keys, rows["value"], strict=True)) | values
    return {key: value for key, value in values.items() if value is not None}


def replay_sites(operations):
    """Return the current path of each site that exists."""
    sites = {site for operation in operations for site in (operation.site, operation.target)}
    for operation in operations:
        if operation.kind == "stays":
            sites |= {f"{STAY_SITE} / {unit}" for unit in operation.value["unit"]}
    sites |= {site.partition(" / ")[0] for site in sites}
    renamed = {item.site: f"South / {item.value}" for item in operations if item.kind == "rename"}
    return {site: renamed.get(site, site) for site in sites if site}


def replay_thresholds(operations):
    return {item.site: item.value for item in operations if item.kind == "threshold"}


def replay_beds(operations, site, day):
    """Return the beds entered for `site` on `day`, and the index of the operation that did."""
    usual = [
        (item.day, index, item.value)
        for index, item in enumerate(operations)
        if (item.kind, item.site) == ("beds", site) and item.day <= day
    ]
    for index, item in reversed(list(enumerate(operations))):
        if (item.kind, item.site) == ("override", site) and item.day <= day <= item.last_day:
            cuts = [beds for start, later, beds in usual if later > index and start >= item.day]
            if min(cuts, default=item.value) >= item.value:
                return item.value, index
    _, index, beds = max(usual)
    return beds, index


def replay_unit_beds(operations, day):
    """Return each unit's beds on `day`. Only B closes or merges into A, and only C is split."""
    own = {name: replay_beds(operations, f"South / {name}", day) for name in "ABC"}
    beds = {f"South / {name}": count for name, (count, _) in own.items()}

    def is_entered_after(name, index, first_day, stop=date.max):
        return own[name][1] > index and first_day <= operations[own[name][1]].day < stop

    closure, merges = None, []
    events = sorted((item.day, index, item) for index, item in enumerate(operations))
    for start, index, item in events:
        if item.kind in ("close", "merge") and closure is None:
            closure = (start, index, item.kind)
        elif item.kind == "reopen" and closure:
            merges.append((*closure, start))
            closure = None
        elif item.kind == "split":
            moved = item.value if start <= day else 0
            if not is_entered_after("C", index, start):
                moved = min(moved, beds[item.site])
                beds[item.site] -= moved
            beds[item.target] = moved
    for start, index, kind, stop in merges + ([(*closure, date.max)] if closure else []):
        is_included = is_entered_after("A", index, start, stop)
        if kind == "merge" and start <= day < stop and not is_included:
            beds["South / A"] += own["B"][0]
        elif kind == "merge" and day >= stop and is_included:
            beds["South / A"] = max(beds["South / A"] - own["B"][0], 0)
        if start <= day < stop:
            beds["South / B"] = 0
    return beds
