"""Data review: quarantined values, anomaly flags, corrections and undoing imports."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta

import pandas as pd
from sqlalchemy import Connection

from app.core.errors import InputError
from app.core.series_key import HOSPITAL_COUNTS, SeriesKey
from app.quality.anomalies import Flag, find_flags
from app.quality.validation import split_invalid_rows
from app.runtime.cache import VersionedCache
from app.services.accounts.principal import Principal
from app.services.ledger.counts import assert_observations
from app.services.ledger.projection import format_item
from app.services.ledger.recording import record_entry
from app.services.ledger.undo import get_entry, set_undone
from app.settings import Settings
from app.store.db.connection import LockName, acquire_transaction_lock
from app.store.db.data_version import get_series_versions
from app.store.ledger.entries import CORRECTION, Provenance, update_entry
from app.store.observations import corrections, quarantine
from app.store.observations.observations import read_histories, read_observations
from app.store.observations.series import SeriesRecord, find_series
from app.timeseries.assertions import Origin

# Flags are reported for the last RECENT_STEPS. The earlier steps give the noise estimate.
RECENT_STEPS = 28
HISTORY_STEPS = 120
MAX_STEPS_BEFORE = 7
MAX_CACHED_SERIES = 100_000

type KeyFilter = tuple[str | None, str | None, str | None]


def list_quarantined_values(
    connection: Connection, principal: Principal, key_filter: KeyFilter
) -> list[quarantine.QuarantinedValue]:
    values = quarantine.list_unresolved_values(connection, *key_filter)
    return [value for value in values if principal.can_access_site(value.key.site)]


def dismiss_quarantined_values(
    connection: Connection, principal: Principal, key: SeriesKey, day: date | None
) -> int:
    """Dismiss the values of `day`, or of every day if it is None, and return their count."""
    principal.require_role("planner")
    principal.require_site(key.site)
    count = quarantine.dismiss_values(connection, key, day, principal.actor)
    principal.record_audit(connection, "review.dismiss", f"{', '.join(key)}: {count} held")
    return count


def list_recent_flags(
    connection: Connection,
    cache: VersionedCache[list[Flag]],
    series_records: Sequence[SeriesRecord],
) -> list[tuple[SeriesKey, Flag]]:
    """Return the flags in each series' last RECENT_STEPS, newest first, skipping aggregates."""
    records = [record for record in series_records if record.last_day and not record.is_sum]
    versions = get_series_versions(connection, [record.id for record in records])
    flags_by_id: dict[int, list[Flag]] = {}
    uncached_by_start: dict[date, list[SeriesRecord]] = defaultdict(list)
    for record in records:
        if (cached_flags := cache.get(record.id, versions[record.id])) is None:
            uncached_by_start[_subtract_steps(record, HISTORY_STEPS)].append(record)
        else:
            flags_by_id[record.id] = cached_flags
    for start, uncached in uncached_by_start.items():
        histories = read_histories(connection, uncached, start)
        for record, history in zip(uncached, histories, strict=True):
            series = history.to_latest_series()
            flags_by_id[record.id] = find_flags(series) if series else []
            cache.put(record.id, versions[record.id], flags_by_id[record.id])
    recent_flags = [
        (record.key, flag)
        for record in records
        for flag in flags_by_id[record.id]
        if flag.last > _subtract_steps(record, RECENT_STEPS)
    ]
    return sorted(recent_flags, key=lambda pair: pair[1].last, reverse=True)


def list_corrections(
    connection: Connection, principal: Principal, key_filter: KeyFilter
) -> list[corrections.Correction]:
    rows = corrections.list_corrections(connection, *key_filter)
    return [row for row in rows if principal.can_access_site(row.key.site)]


def correct_value(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    key: SeriesKey,
    day: date,
    value: float | None,
    *,
    reason: str,
    today: date,
    is_confirmed: bool = False,
) -> corrections.Correction:
    """Set the value of `day`, or exclude the day if `value` is None, as a new revision."""
    principal.require_role("planner")
    principal.require_site(key.site)
    if day > today:
        raise InputError(f"{day} has not come yet.")
    acquire_transaction_lock(connection, LockName.DATA)
    record = find_series(connection, key)
    if not any(entry.day == day for entry in quarantine.list_unresolved_values(connection, *key)):
        _validate_day(record, day)
    row = pd.DataFrame([key]).assign(
        date=pd.Timestamp(day), value=math.nan if value is None else value, known_on=pd.NaT
    )
    _, invalid_rows = split_invalid_rows(row)
    if len(invalid_rows):
        raise InputError(f"{value:g} is {invalid_rows['reason'].iloc[0]}.")
    if record and not is_confirmed:
        _question_correction(record, day, value)
    stored_rows = read_observations(connection, [record] if record else [], day, day)
    old_value = next(iter(stored_rows["value"].tolist()), None)
    detail = f"{', '.join(key)}, {day}: {old_value} to {value}"
    provenance = Provenance(corrections.CHANNEL, reason, principal.actor)
    outcome = "excluded" if value is None else f"set to {value:g}"
    summary = f"Correction of {format_item(key)}: {day} {outcome}"
    with connection.begin_nested():
        entry_id = record_entry(connection, CORRECTION, provenance, [key.site], summary)
        changes = assert_observations(connection, settings, entry_id, {Origin.CORRECTED: row})
        record = find_series(connection, key)
        if not changes.series or record is None:
            state = "has no value" if value is None else f"is {value:g}"
            raise InputError(f"Nothing to change: {day} {state} already.")
    update_entry(connection, entry_id, added=changes.added, revised=changes.revised)
    corrections.add_correction(connection, entry_id, record.id, day, old_value, value)
    principal.record_audit(connection, "review.correct", detail)
    return corrections.list_corrections(connection, *key)[0]


def undo_import(
    connection: Connection, principal: Principal, settings: Settings, import_id: int
) -> int:
    """Undo an import or a correction, and return the number of values that it had stored."""
    set_undone(connection, principal, settings, import_id, True)
    entry = get_entry(connection, principal, import_id)
    return entry.added + entry.revised


def _question_correction(record: SeriesRecord, day: date, value: float | None) -> None:
    """Raise InputError for a correction that looks like a typing slip."""
    advice = "Check it, or confirm that it is right."
    if record.first_day and (record.first_day - day).days > MAX_STEPS_BEFORE * (record.step or 1):
        raise InputError(f"{day} is long before the first count, of {record.first_day}. {advice}")
    has_whole_counts = record.key.measure in HOSPITAL_COUNTS and not (record.last_value or 0) % 1
    if has_whole_counts and (value or 0) % 1:
        raise InputError(f"{value:g} is not a whole number of patients. {advice}")


def _validate_day(record: SeriesRecord | None, day: date) -> None:
    if record is None:
        raise InputError("There is no such series.")
    if record.is_sum:
        raise InputError("This is the sum of the units under it. Correct the unit instead.")
    if record.last_day and record.step and (day - record.last_day).days % record.step:
        raise InputError(
            f"This series is weekly, and its weeks are dated on {record.last_day:%A}s."
        )


def _subtract_steps(record: SeriesRecord, step_count: int) -> date:
    """Return the day `step_count` steps before the series' last day."""
    return (record.last_day or date.max) - timedelta(days=step_count * (record.step or 1))
