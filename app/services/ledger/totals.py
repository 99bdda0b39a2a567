"""Updates the series that add up others: sums of units, and units that took in another."""

from collections.abc import Collection

from sqlalchemy import Connection

from app.core.series_key import get_lineage
from app.store.observations.aggregates import clear_aggregates, save_aggregates
from app.store.observations.observations import read_histories
from app.store.observations.series import (
    EMPTY_SERIES,
    build_series_summary,
    list_series,
    list_series_within,
    update_series,
)
from app.store.sites.sites import mark_changed, read_sites
from app.store.sites.unit_changes import read_merges, read_timeline
from app.timeseries.aggregation import add_aggregates
from app.timeseries.archive import Archive


def refresh_sums(connection: Connection, site_paths: Collection[str]) -> None:
    """Recompute the sums in the trees of `site_paths`, and hide those that have no parts left."""
    sites, lifecycle = read_sites(connection), read_timeline(connection)
    for root in sorted({get_lineage(path)[-1] for path in site_paths}):
        records = list_series_within(connection, root)
        parts = [item for item in records if item.is_target and item.last_day and not item.is_sum]
        archive = Archive(read_histories(connection, parts))
        histories = add_aggregates(archive, lifecycle).histories
        sums = [history for key, history in histories.items() if key not in archive.histories]
        obsolete_ids = [item.id for item in records if item.is_sum and item.key not in histories]
        clear_aggregates(connection, obsolete_ids)
        update_series(connection, dict.fromkeys(obsolete_ids, EMPTY_SERIES | {"is_hidden": True}))
        save_aggregates(connection, sites, root, sums)


def refresh_merge_targets(connection: Connection, site_paths: Collection[str]) -> None:
    """Update the summaries of units whose counts include those of `site_paths` through a merge."""
    targets: set[str] = set()
    for merge in read_merges(connection):
        if merge.source in site_paths or merge.target in site_paths or merge.source in targets:
            targets.add(merge.target)
    refresh_summaries(connection, targets)


def refresh_summaries(connection: Connection, site_paths: Collection[str]) -> None:
    records = [
        record for path in site_paths for record in list_series(connection, path) if record.last_day
    ]
    summaries = {
        record.id: build_series_summary(history.to_latest_series())
        for record, history in zip(records, read_histories(connection, records), strict=True)
    }
    update_series(connection, summaries)
    mark_changed(connection, {record.site_id for record in records})
