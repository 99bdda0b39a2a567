"""After any sequence of changes, the cached assessment equals one computed from nothing."""

from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import timedelta
from random import Random

import numpy as np
import pytest

from app.core.errors import InputError
from app.optimization.adoption import AdoptedAction, AdoptedPlan
from app.optimization.recommendations import Outcome
from app.planning.actions import ResolvedAction
from app.planning.capacity import Threshold
from app.planning.changes import Change
from app.planning.criteria import RiskCriteria
from app.planning.demand import CompressedDemand, Demand
from app.planning.overview import build_overview
from app.planning.partitions import Partitioning
from app.services.accounts.principal import COMMAND_LINE
from app.services.ledger.recording import record_entry
from app.services.ledger.undo import set_undone
from app.services.planning import capacity, partitions
from app.services.planning.assessment import read_assessment, read_overview
from app.services.planning.unit_changes import UnitChangeRequest, change_unit
from app.store.db.connection import Database
from app.store.ledger.entries import entries
from app.store.observations.series import list_series
from app.store.planning.adopted_plans import insert_plan
from app.store.sites.sites import configure_site, read_sites
from tests.planning.builders import (
    NOON,
    TODAY,
    YESTERDAY,
    get_day,
    make_key,
    make_ward,
    reconcile_wards,
)
from tests.planning.stored import store_forecasts
from tests.store.builders import load_observations, make_observations, publish_forecasts

# "N - 2" sorts between "N" and "N / A" as a string, but not as a site tree.
UNITS = ["N / A", "N / B", "N - 2", "S / H / A", "S / H / B", "W"]
STEP_COUNT = 12


def to_plain_data(value):
    """Convert `value` to nested lists that compare by content."""
    if is_dataclass(value):
        return [to_plain_data(getattr(value, field.name)) for field in fields(value)]
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    if isinstance(value, dict):
        return {key: to_plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(to_plain_data, value))
    return value


def store_installation(database, settings):
    for origin, level in ((YESTERDAY, 18), (TODAY, 45)):
        wards = [make_ward(site, to=level, origin=origin) for site in UNITS]
        store_forecasts(database, settings, wards, dict.fromkeys(UNITS, 28))


def adopt_change(connection, change):
    entry_id = record_entry(connection, "action_plan", COMMAND_LINE, change.sites, "")
    outcome = Outcome._make([0] * len(Outcome._fields))
    actions = [AdoptedAction(ResolvedAction(change, np.ones(3)), None)]
    plan = AdoptedPlan(entry_id, change.site, "all", TODAY, "", actions, outcome, outcome, [])
    insert_plan(connection, plan)


def apply_random_change(connection, settings, random):
    units = [record.key.site for record in list_series(connection) if not record.is_sum]
    site, other = random.sample(units, 2)
    day, number = get_day(random.randint(-3, 3)), random.randint(5, 40)
    match random.choice(["count", "forecast", "beds", "setting", "pool", "unit", "plan", "undo"]):
        case "count":
            rows = make_observations([number], site, end=get_day(-random.randint(0, 2)))
            load_observations(connection, settings, rows, today=TODAY)
        case "forecast":
            ward = make_ward(site, to=number, origin=random.choice([YESTERDAY, TODAY]))
            publish_forecasts(connection, [reconcile_wards([ward])[make_key(site)]])
        case "beds":
            capacity.set_staffed_beds(connection, COMMAND_LINE, make_key(site), number, day, None)
        case "setting":
            root = read_sites(connection)[site.split(" / ")[0]]
            threshold = Threshold("Amber", 50 + number)
            capacity.set_threshold(connection, COMMAND_LINE, root.path, "census", threshold)
            configure_site(connection, root, timezone=random.choice([None, "Pacific/Kiritimati"]))
        case "pool":
            capacity.set_pool(connection, COMMAND_LINE, random.choice("PQ"), [site, other])
        case "unit":
            kind = random.choice(["rename", "merge", "close", "break"])
            request = UnitChangeRequest(kind, site, day, f"Unit {number}", other)
            change_unit(connection, COMMAND_LINE, TODAY, request)
        case "plan":
            kind = random.choice(["borrow_beds", "divert_admissions"])
            adopt_change(connection, Change(kind, site, 3, TODAY, get_day(4), target=other))
        case "undo":
            entry = connection.execute(entries.select().order_by(entries.c.id.desc())).first()
            set_undone(connection, COMMAND_LINE, settings, entry.id, entry.undone_at is None)


def read_results(database, settings, now, sites, criteria):
    with database.read() as connection:
        overview = read_overview(connection, settings, now, sites, criteria=criteria)
        return overview, read_assessment(connection, settings, now)


@pytest.mark.parametrize("seed", range(2))
def test_cached_results_equal_fresh_unpartitioned_ones(database, settings, monkeypatch, seed):
    store_installation(database, settings)
    random, now = Random(2 * seed + database.is_postgres), NOON
    for _ in range(STEP_COUNT):
        with suppress(InputError), database.write() as connection:
            apply_random_change(connection, settings, random)
        now += timedelta(days=random.random() < 0.05)
        sites = random.choice([None, None, ["N"], ["S / H / A", "W"]])
        criteria = random.choice([RiskCriteria(), RiskCriteria(3, 0.3)])
        overview, assessment = read_results(database, settings, now, sites, criteria)

        # The cache is keyed by engine, so a second `Database` starts without one.
        fresh_database = Database(settings)
        fresh_overview, _ = read_results(fresh_database, settings, now, sites, criteria)
        fresh_database.close()
        assert to_plain_data(overview) == to_plain_data(fresh_overview)

        with monkeypatch.context() as patch:
            patch.setattr(Partitioning, "get_name", lambda *_: "")
            patch.setattr(partitions, "CompressedDemand", Demand)
            _, expected = read_results(
                fresh_database := Database(settings), settings, now, None, criteria
            )
            fresh_database.close()
        assert to_plain_data(assessment) == to_plain_data(expected)
        assert list(assessment.risks) == list(expected.risks)
        expected_rows = build_overview(expected.apply_criteria(criteria), sites).rows
        assert to_plain_data(overview.rows) == to_plain_data(expected_rows)


def test_a_corrected_count_recomputes_only_its_site_tree(database, settings):
    store_installation(database, settings)
    _, before = read_results(database, settings, NOON, None, RiskCriteria())
    with database.write() as connection:
        rows = make_observations([27], "N / A", end=YESTERDAY)
        load_observations(connection, settings, rows, today=TODAY)
    overview, after = read_results(database, settings, NOON, None, RiskCriteria())

    recomputed = {key.site for key, risk in after.risks.items() if risk is not before.risks[key]}
    assert recomputed == {"N", "N / A", "N / B"}
    assert after.risks[make_key("N / A")].latest.value == 27
    assert len(overview.probability_changes) == len(UNITS)


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
@pytest.mark.parametrize("shape", [(0, 1), (15, 1000)])
def test_compression_is_lossless(dtype, shape):
    paths = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)
    restored = CompressedDemand(np.arange(shape[0]), paths, None).patients
    assert restored.dtype == dtype
    assert np.array_equal(restored, paths)
