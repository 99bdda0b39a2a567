"""Rebuilds a series' revisions from the assertions of its active entries."""

from collections.abc import Callable, Collection

from sqlalchemy import Connection

from app.store.ledger.assertions import delete_assertions, read_assertions, save_assertions
from app.store.observations.aggregates import clear_aggregates
from app.store.observations.corrections import set_replaced_values
from app.store.observations.observations import read_revisions, replace_revisions
from app.store.observations.series import (
    EMPTY_SERIES,
    SeriesRecord,
    build_series_summary,
    update_series,
)
from app.store.sites.sites import mark_changed
from app.timeseries.assertions import Assertion, Revisions, replay_assertions

type AssertionEditor = Callable[[list[Assertion]], list[Assertion]]


def replay_series(
    connection: Connection,
    record: SeriesRecord,
    first_entry_id: int,
    undone_ids: Collection[int],
    edit_assertions: AssertionEditor | None = None,
) -> None:
    """Replay the entries from `first_entry_id` on, and hide the series if none of them is left.

    `edit_assertions` may replace their assertions first.
    """
    if record.is_sum:
        clear_aggregates(connection, [record.id])
    old_revisions = read_revisions(connection, record)
    stored = read_assertions(connection, [record.id])[record.id]
    replayed_ids = {item.entry_id for item in stored if item.entry_id >= first_entry_id}
    if edit_assertions is None:
        replayed_ids &= _find_dependent_entries(old_revisions, stored, first_entry_id)
    retained = [item for item in stored if item.entry_id not in replayed_ids]
    decoded = [
        old_revisions.decode_assertion(item) for item in stored if item.entry_id in replayed_ids
    ]
    if edit_assertions:
        decoded = [item for item in edit_assertions(decoded) if len(item.days)]
        replayed_ids |= {item.entry_id for item in decoded}
    active = [item for item in retained + decoded if item.entry_id not in undone_ids]
    revisions, compacted, replaced_values = replay_assertions(old_revisions, active, replayed_ids)

    undone = [item for item in decoded if item.entry_id in undone_ids]
    delete_assertions(connection, record.id, replayed_ids)
    save_assertions(connection, [(record.id, item) for item in compacted + undone])
    set_replaced_values(connection, replaced_values)
    has_changed = replace_revisions(connection, record.id, old_revisions, revisions)
    values: dict[str, object] = {"is_hidden": not active}
    if not len(revisions.entry_ids):
        values |= EMPTY_SERIES
    elif has_changed:
        values |= build_series_summary(revisions.history.to_latest_series()) | {"backtested": False}
    update_series(connection, {record.id: values})
    if has_changed:
        mark_changed(connection, [record.site_id])


def _find_dependent_entries(
    revisions: Revisions, assertions: list[Assertion], entry_id: int
) -> set[int]:
    """Return the entries whose rows can depend on `entry_id`: those that share days with it.

    All depend on a first load, whose rows are known on their own days.
    """
    if revisions.is_first_load(entry_id):
        return {item.entry_id for item in assertions}
    own = [item for item in assertions if item.entry_id == entry_id]
    first_day, last_day = min(item.days[0] for item in own), max(item.days[-1] for item in own)
    return {
        item.entry_id
        for item in assertions
        if item.days[0] <= last_day and item.days[-1] >= first_day
    }
