"""Applies an entry's staffed beds and thresholds, and replays the beds of active entries."""

from collections.abc import Collection, Sequence
from datetime import date

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from app.core.errors import InputError
from app.core.series_key import ALL_PATIENTS, LEVEL_MEASURES, SeriesKey
from app.planning.bed_schedule import BedAction, Figure, Period, apply_action
from app.planning.capacity import MAX_BEDS, STAFFED_BEDS, Threshold, get_beds_by_day
from app.services.ledger.recording import link_sites
from app.store.db.data_version import bump_plan_version
from app.store.planning import capacity as store
from app.store.planning.capacity import BedAssertion, BedKey
from app.store.planning.plan import read_thresholds
from app.store.planning.settings_log import Setting, add_settings, read_entry_settings
from app.store.sites.sites import Site
from app.timeseries.archive import to_ordinals

MAX_THRESHOLDS = 5


def assert_beds(connection: Connection, key: BedKey, assertion: BedAssertion) -> None:
    """Apply an assertion of the newest entry."""
    store.add_bed_assertion(connection, key, assertion)
    figures = store.read_figures(connection, key, assertion.periods[0].first_day)
    store.replace_figures(connection, key, figures, apply_action(figures, *assertion))


def replay_beds(connection: Connection, entry_id: int) -> None:
    """Rebuild the figures of every series that the entry asserts beds for."""
    for key in store.list_asserted_keys(connection, entry_id):
        figures: list[Figure] = []
        for assertion in store.read_bed_assertions(connection, key):
            figures = apply_action(figures, *assertion)
        store.replace_figures(connection, key, store.read_figures(connection, key), figures)


def assert_bed_table(
    connection: Connection, entry_id: int, table: pd.DataFrame, undone_ids: Collection[int] = ()
) -> int:
    """Apply rows of `from, site, measure, staffed_beds` and optional `cohort` as usual figures,
    without those that an entry in `undone_ids` asserted. Return the number that are new.
    """
    if table.empty:
        return 0
    if unknown := sorted(set(table["measure"]) - set(LEVEL_MEASURES)):
        raise InputError(
            f"Staffed beds are for {', '.join(LEVEL_MEASURES)}; {unknown[0]!r} is none of these."
        )
    if not table["staffed_beds"].between(0, MAX_BEDS).all():
        raise InputError(f"Staffed beds must lie between 0 and {MAX_BEDS:,}.")
    sites = link_sites(connection, entry_id, table["site"].unique())
    table = table.assign(
        site=table["site"].map({name: site.path for name, site in sites.items()}),
        cohort=table.get("cohort", ALL_PATIENTS),
    ).drop_duplicates([*SeriesKey._fields, "from"], keep="last")
    site_ids = {site.path: site.id for site in sites.values()}
    schedules, new_count = store.read_schedules(connection), 0
    for names, rows in table.sort_values("from").groupby(list(SeriesKey._fields)):
        key = SeriesKey._make(names)
        bed_key = BedKey(site_ids[key.site], key.cohort, key.measure)
        days, beds = to_ordinals(rows["from"]), rows["staffed_beds"].to_numpy(int)
        if undone_ids:
            for undone in store.read_bed_assertions(connection, bed_key, undone_ids):
                for first_day, last_day, undone_beds in undone.periods:
                    is_kept = (days < first_day.toordinal()) | (days > last_day.toordinal())
                    is_kept |= beds != undone_beds
                    days, beds = days[is_kept], beds[is_kept]
        if len(days):
            periods = _build_periods(days, beds)
            assert_beds(connection, bed_key, BedAssertion(entry_id, BedAction.USUAL, periods))
            is_new = get_beds_by_day(schedules.get(key, ()), days) != beds
            is_repeat = np.append(False, is_new[:-1] & (np.diff(beds) == 0))
            new_count += int((is_new & ~is_repeat).sum())
    bump_plan_version(connection)
    return new_count


def assert_thresholds(
    connection: Connection,
    entry_id: int,
    rows: Sequence[tuple[str, str, Threshold]],
    undone_ids: Collection[int] = (),
) -> int:
    """Apply (site, measure, threshold) rows, without those that an entry in `undone_ids` asserted.
    The last duplicate wins. Return how many are new.
    """
    if not rows:
        return 0
    sites = link_sites(connection, entry_id, {path for path, _, _ in rows})
    stored = read_thresholds(connection)
    levels = {(sites[path], measure, level.name): level for path, measure, level in rows}
    undone = read_entry_settings(connection, undone_ids)
    levels = {
        key: level for key, level in levels.items() if _to_setting(*key[:2], level) not in undone
    }
    if not levels:
        return 0
    for level in levels.values():
        if (level.percent is None) == (level.patients is None):
            raise InputError("Give either a percentage of staffed beds or a number of patients.")
        if level.name.casefold() == STAFFED_BEDS.casefold():
            raise InputError(f'"{STAFFED_BEDS}" is always a threshold. Choose another name.')
    for site, measure, _ in levels:
        names = {level.name for level in stored.get((site.path, measure), ())}
        if len(names | {key[2] for key in levels if key[:2] == (site, measure)}) > MAX_THRESHOLDS:
            raise InputError(f"A site may have {MAX_THRESHOLDS} thresholds for each measure.")
    settings = [_to_setting(site, measure, level) for (site, measure, _), level in levels.items()]
    add_settings(connection, entry_id, settings)
    return sum(
        level not in stored.get((site.path, measure), ())
        for (site, measure, _), level in levels.items()
    )


def _to_setting(site: Site, measure: str, level: Threshold) -> Setting:
    return Setting("threshold", site.id, measure, level.name, [level.percent, level.patients])


def _build_periods(days: np.ndarray, beds: np.ndarray) -> list[Period]:
    """Return one period for each run of consecutive days with equal beds."""
    starts = np.flatnonzero(np.append(True, (np.diff(days) != 1) | (np.diff(beds) != 0)))
    ends = np.append(starts[1:], len(days)) - 1
    return [
        Period(date.fromordinal(days[start]), date.fromordinal(days[end]), int(beds[start]))
        for start, end in zip(starts, ends, strict=True)
    ]
