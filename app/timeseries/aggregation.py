"""The history of a hospital or system with no counts of its own, added up from its parts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date

import numpy as np

from app.core.series_key import BOARDERS, FORECAST_MEASURES, SeriesKey, get_lineage, get_parent_path
from app.timeseries.archive import Archive
from app.timeseries.revisions import deduplicate_rows, look_up_values
from app.timeseries.series import History
from app.timeseries.site_lifecycle import EMPTY_LIFECYCLE, SiteLifecycle

# Units peak at different hours, so their peaks do not add up.
ADDITIVE_MEASURES = (*FORECAST_MEASURES, BOARDERS)


def group_parts_by_total(keys: Iterable[SeriesKey]) -> dict[SeriesKey, list[SeriesKey]]:
    """Map each aggregate implied by `keys` to its child series, deepest first."""
    all_keys = {
        key._replace(site=site)
        for key in keys
        if key.measure in ADDITIVE_MEASURES
        for site in get_lineage(key.site)
    }
    parts = defaultdict(list)
    for key in sorted(all_keys, key=lambda key: (-len(get_lineage(key.site)), key)):
        if parent := get_parent_path(key.site):
            parts[key._replace(site=parent)].append(key)
    return dict(parts)


def add_aggregates(archive: Archive, lifecycle: SiteLifecycle = EMPTY_LIFECYCLE) -> Archive:
    """The archive with a history for every total that lacks one."""
    histories = {key: history for key, history in archive.histories.items() if len(history.days)}
    aggregates = {}
    for total, parts in group_parts_by_total(histories).items():
        if total not in histories:
            summed = _sum_histories(total, [histories[part] for part in parts], lifecycle)
            histories[total] = aggregates[total] = summed
    return Archive((archive.histories | aggregates).values()) if aggregates else archive


def add_merged_counts(target: History, source: History) -> History:
    """Add the values of `source` to those of `target`, on the days for which `target` has one."""
    is_shared = np.isin(source.days, target.days)
    days = np.concatenate([target.days, source.days[is_shared]])
    known_on = np.concatenate([target.known_on, source.known_on[is_shared]])
    added = np.nan_to_num(look_up_values(source, days, known_on))
    values = look_up_values(target, days, known_on) + added
    return deduplicate_rows(History(target.key, days, known_on, values))


def _sum_histories(key: SeriesKey, parts: Sequence[History], lifecycle: SiteLifecycle) -> History:
    """A day has a total only while every part that was open and reporting has a count for it."""
    events, starts, ends = [], [], []
    for part in parts:
        end = lifecycle.closed.get(part.key.site, date.max).toordinal()
        opened = lifecycle.opened.get(part.key.site, date.min).toordinal()
        start = min(max(int(part.days.min(initial=end)), opened), end)
        state = np.array([np.nan_to_num(part.values), np.isfinite(part.values)])
        state[1] *= part.days >= start
        is_revision = np.diff(part.days, prepend=0) == 0
        change = state - is_revision * np.roll(state, 1, axis=1)
        is_open = ~lifecycle.get_closed_mask(part.key.site, part.days)
        events.append(np.vstack([part.days, part.known_on, change])[:, is_open])
        starts.append(start)
        ends.append(end)
    table = np.hstack(events)
    table = table[:, np.lexsort((table[1], table[0]))]
    days, known_on = table[:2].astype(np.int64)
    cumulative = np.cumsum(table[2:], axis=1)
    value, reported_count = cumulative - (cumulative - table[2:])[:, np.searchsorted(days, days)]
    expected_count = np.sort(starts).searchsorted(days, "right") - np.sort(ends).searchsorted(
        days, "right"
    )
    for part, start, end in zip(parts, starts, ends, strict=True):
        if part.key.site in lifecycle.closures:
            is_expected = (days >= start) & (days < end)
            expected_count -= is_expected & lifecycle.get_closed_mask(part.key.site, days)
    is_last_revision = (np.diff(days, append=0) != 0) | (np.diff(known_on, append=0) != 0)
    values = np.where(reported_count == expected_count, value.round(6), np.nan)
    return History(
        key, days[is_last_revision], known_on[is_last_revision], values[is_last_revision]
    )
