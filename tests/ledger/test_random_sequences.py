"""Random sequences of changes, undos and redos agree with the reference model after every step."""

import random
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from app.core.errors import InputError
from app.core.series_key import SeriesKey
from app.patients.records import Records
from app.planning.capacity import Threshold
from app.services.accounts.principal import COMMAND_LINE
from app.services.ingestion.importer import import_data
from app.services.ingestion.review import correct_value
from app.services.planning.capacity import set_staffed_beds, set_threshold
from app.services.planning.unit_changes import UnitChangeRequest, change_unit
from app.sources.files import ColumnMapping, ParsedFile
from app.store.ledger.entries import list_entries
from app.store.planning.plan import read_plan
from app.store.sites.sites import ensure_sites, read_sites
from tests.ledger import reference_model as model
from tests.ledger.builders import read_counts, set_entry_undone
from tests.ledger.reference_model import DAYS, STAY_SITE, Operation
from tests.store.builders import TEST_PROVENANCE

STEP_COUNT = 45
TODAY = DAYS[-1] + timedelta(1)
UNITS = ["South / A", "South / B", "South / C"]
COUNTED_SITES = ["South / A", "South / B", "North / X", "North", STAY_SITE]
KIND_WEIGHTS = {"toggle": 9, "load": 5, "correct": 3, "stays": 2, "beds": 2, "override": 2} | (
    dict.fromkeys(("close", "reopen", "merge", "split", "rename", "threshold"), 1)
)


def draw_stays(rng):
    rows = []
    for stay in rng.sample(range(6), 3):
        start = pd.Timestamp(DAYS[stay]) + timedelta(hours=10)
        end = rng.choice([pd.NaT, start + timedelta(rng.randint(1, 6))])
        unit = rng.choice(["Elm", "Oak", "Okk"])
        rows.append(
            {"stay": str(stay), "site": STAY_SITE, "unit": unit, "start": start, "end": end}
        )
    return Records(pd.DataFrame(rows)).stays


def draw_operation(rng, kind, step):
    first, last = sorted(rng.choices(range(len(DAYS)), k=2))
    day, unit = DAYS[first], rng.choice(UNITS)
    values = {day: rng.choice([5, 5, 6, 7, -3]) for day in DAYS[first : last + 1]}
    return {
        "load": Operation(kind, rng.choice(COUNTED_SITES), value=values),
        "correct": Operation(kind, rng.choice(COUNTED_SITES[:-1]), day, rng.choice([6, 8, None])),
        "stays": Operation(kind, STAY_SITE, value=draw_stays(rng) if kind == "stays" else None),
        "beds": Operation(kind, unit, day, rng.randint(5, 40)),
        "override": Operation(kind, unit, day, rng.randint(5, 40), DAYS[last]),
        "close": Operation(kind, UNITS[1], day),
        "reopen": Operation(kind, UNITS[1], day),
        "merge": Operation(kind, UNITS[1], day, target=UNITS[0]),
        "split": Operation(kind, UNITS[2], day, rng.randint(1, 9), target=f"South / New {step}"),
        "rename": Operation(kind, unit, TODAY, f"Name {step}"),
        "threshold": Operation(kind, unit, value=rng.randint(70, 99)),
    }[kind]


def apply_operation(connection, settings, operation, paths):
    """Return `operation` as it was recorded."""
    kind, day, value = operation.kind, operation.day, operation.value
    key = SeriesKey(paths.get(operation.site, operation.site), "all", "census")
    if kind == "load":
        rows = pd.DataFrame(key._asdict() | {"date": pd.to_datetime(list(value))})
        rows = rows.assign(value=np.array(list(value.values()), float), known_on=pd.NaT)
        import_data(connection, settings, rows, TEST_PROVENANCE)
    elif kind == "stays":
        parsed_file = ParsedFile("stays", ColumnMapping(), [], records=Records(value))
        import_data(connection, settings, parsed_file, TEST_PROVENANCE)
    elif kind == "correct":
        options = {"reason": "Test", "today": TODAY, "is_confirmed": True}
        correct_value(connection, COMMAND_LINE, settings, key, day, value, **options)
    elif kind in ("beds", "override"):
        last_day = operation.last_day if kind == "override" else None
        set_staffed_beds(connection, COMMAND_LINE, key, value, day, last_day)
    elif kind == "threshold":
        set_threshold(connection, COMMAND_LINE, key.site, "census", Threshold("Busy", value))
    else:
        request = UnitChangeRequest(
            "open" if kind == "reopen" else kind,
            key.site,
            day,
            name=value if kind == "rename" else operation.target.rpartition(" / ")[2],
            target=paths.get(operation.target),
            staffed_beds=value if kind == "split" else None,
        )
        # Reopening before a closure is recorded on the closure's day.
        return operation._replace(day=change_unit(connection, COMMAND_LINE, TODAY, request)[0].day)
    return operation


def assert_same_state(connection, operations):
    paths, plan = model.replay_sites(operations), read_plan(connection)
    assert set(read_sites(connection)) == set(paths.values())
    expected_counts = model.replay_counts(operations)
    assert read_counts(connection) == {
        (paths[site], *rest): value for (site, *rest), value in expected_counts.items()
    }
    assert {site: levels[0].percent for (site, _), levels in plan.thresholds.items()} == {
        paths[site]: percent for site, percent in model.replay_thresholds(operations).items()
    }
    expected_beds = pd.DataFrame([model.replay_unit_beds(operations, day) for day in DAYS])
    ordinals = np.array([day.toordinal() for day in DAYS])
    for site, beds in expected_beds.items():
        key = SeriesKey(paths[site], "all", "census")
        assert plan.get_beds(key, ordinals).tolist() == beds.tolist(), site


@pytest.mark.parametrize(("backend", "seed"), [("sqlite", 0), ("postgres", 2)])
def test_state_is_the_replay_of_the_surviving_entries(connection, settings, seed):
    rng, operations, undone_ids = random.Random(seed), {}, set()
    ensure_sites(connection, UNITS)
    initial = [Operation("beds", unit, DAYS[0] - timedelta(9), 30) for unit in UNITS]
    for operation in initial:
        apply_operation(connection, settings, operation, {})
    surviving = initial
    for step in range(STEP_COUNT):
        (kind,) = rng.choices(list(KIND_WEIGHTS), list(KIND_WEIGHTS.values()))
        if kind == "toggle" and operations:
            entry_id = rng.choice(list(operations))
            undone_ids ^= {entry_id}
            set_entry_undone(connection, settings, entry_id, entry_id in undone_ids)
        elif kind != "toggle":
            operation = draw_operation(rng, kind, step)
            try:
                with connection.begin_nested():
                    paths = model.replay_sites(surviving)
                    operation = apply_operation(connection, settings, operation, paths)
                operations[list_entries(connection, limit=1)[0][0].id] = operation
            except InputError:
                assert kind in ("correct", "close", "reopen", "merge", "split")
        surviving = initial + [item for id_, item in operations.items() if id_ not in undone_ids]
        assert_same_state(connection, surviving)
    assert undone_ids and len(undone_ids) < len(operations)
