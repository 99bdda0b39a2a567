"""Fits the series whose data changed, and publishes all their forecasts in one transaction."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched

from app.core.errors import InputError
from app.core.series_key import SeriesKey, get_lineage
from app.forecasting.forecast import Forecast
from app.runtime.spool import Spool
from app.services.forecasting.executor import open_executor
from app.services.forecasting.fit_task import FitResult
from app.services.forecasting.hierarchy import SiteHierarchy
from app.services.forecasting.run_progress import RunProgress
from app.services.forecasting.tasks import load_tasks, select_target_series
from app.services.intraday.issuing import read_census_targets
from app.settings import Settings
from app.store.db.connection import Database, LockName, acquire_transaction_lock
from app.store.db.schema import get_utc_now
from app.store.forecasts.forecasts import add_failures, add_forecasts, read_hierarchy_ensembles
from app.store.forecasts.runs import Kind
from app.store.forecasts.validation_cache import write_validation_caches
from app.store.observations.aggregates import save_aggregates
from app.store.observations.series import SeriesRecord, list_series, update_series
from app.store.sites.sites import Site, mark_fitted, read_sites, read_unfitted_changes
from app.timeseries.series import History

# The number of series whose histories are loaded together, which bounds memory use.
BATCH_SIZE = 200
INSERT_BATCH_SIZE = 2000


def refit_series(
    database: Database, settings: Settings, progress: RunProgress, kind: Kind
) -> list[SeriesRecord]:
    """Refit each site hierarchy that contains a changed site, and return the fitted series."""
    with database.read() as connection:
        changes = read_unfitted_changes(connection)
        sites = read_sites(connection)
        roots = {get_lineage(path)[-1] for path, site in sites.items() if site.id in changes}
        census_targets = read_census_targets(connection, settings, get_utc_now()) if roots else {}
        target_series = select_target_series(connection, settings, list_series(connection))
    selected_series = [
        series_record
        for series_record in target_series
        if get_lineage(series_record.key.site)[-1] in roots
    ]
    if kind == Kind.PREVIEW:
        selected_series, changes = (
            [series_record for series_record in selected_series if series_record.run_id is None],
            {},
        )

    # A night's forecasts of a large installation would not fit in memory.
    directory = settings.get_data_path("")
    with Spool[Forecast](directory) as forecasts, Spool[History](directory) as aggregates:
        progress.begin_phase("Fitting models", total=len(selected_series))
        failures, digests = [], {}
        for fit_result, digest in _fit_changed_series(
            database, settings, progress, selected_series, kind
        ):
            forecasts.add_items(get_lineage(fit_result.key.site)[-1], fit_result.forecasts)
            failures += fit_result.failures
            digests[fit_result.key] = digest

        progress.begin_phase("Adding up units")
        for root in sorted(roots):
            with database.read() as connection:
                hierarchy = SiteHierarchy.from_database(connection, root)
                current_forecasts = read_hierarchy_ensembles(connection, root)
            today = max(
                sites[site].get_today(settings) for site in {root, *hierarchy.sites} & sites.keys()
            )
            reconciled = hierarchy.reconcile_forecasts(
                forecasts.pop_items(root),
                current_forecasts,
                today,
                settings.horizon,
                census_targets,
            )
            if kind == Kind.PREVIEW:
                reconciled = [
                    _mark_as_preview(forecast)
                    if forecast.key in digests or forecast.key in hierarchy.aggregates
                    else forecast
                    for forecast in reconciled
                ]
            forecasts.add_items(root, reconciled)
            aggregates.add_items(root, list(hierarchy.aggregates.values()))

        progress.begin_phase("Publishing")
        with database.write() as connection:
            acquire_transaction_lock(connection, LockName.DATA)
            if not _get_site_paths(sites) <= _get_site_paths(read_sites(connection)):
                raise InputError(
                    "Sites were renamed or moved meanwhile, so the refit starts again."
                )
            series_ids: dict[SeriesKey, int] = {}
            issued_count = 0
            for root in sorted(roots):
                series_ids |= save_aggregates(connection, sites, root, aggregates.pop_items(root))
                issued = [item for item in forecasts.pop_items(root) if item.key in series_ids]
                for batch in batched(issued, INSERT_BATCH_SIZE, strict=False):
                    add_forecasts(connection, progress.run_id, series_ids, batch, live=True)
                issued_count += len({forecast.key for forecast in issued})
            add_failures(connection, progress.run_id, series_ids, failures)
            update_series(
                connection, {series_ids[key]: {"input_digest": digests[key]} for key in digests}
            )
            mark_fitted(connection, changes)
            failure_count = sum(not failure.is_expected for failure in failures)
            progress.finish_run(connection, issued=issued_count, failures=failure_count)
    return [series_record for series_record in selected_series if series_record.key in digests]


def _fit_changed_series(
    database: Database,
    settings: Settings,
    progress: RunProgress,
    selected_series: Sequence[SeriesRecord],
    kind: Kind,
) -> Iterator[tuple[FitResult, str]]:
    """Yield each result with its input digest, which is empty if the next run must retry.

    Tasks with an unchanged digest are skipped unless `kind` is REFIT.
    """
    stale_ancestor_keys: set[SeriesKey] = set()
    with open_executor(settings) as fit_tasks:
        # Children come first: a parent is refitted with them, in case they no longer sum to it.
        for batch in batched(reversed(selected_series), BATCH_SIZE, strict=False):
            with database.read() as connection:
                tasks = load_tasks(connection, settings, batch, preview=kind == Kind.PREVIEW)
            pending_tasks, digests = [], {}
            for series_record, task in zip(batch, tasks, strict=True):
                digest = digests[series_record.key] = task.compute_digest()
                if (
                    kind == Kind.REFIT
                    or digest != series_record.input_digest
                    or series_record.key in stale_ancestor_keys
                ):
                    pending_tasks.append(task)
                    stale_ancestor_keys.update(
                        series_record.key._replace(site=site)
                        for site in get_lineage(series_record.key.site)
                    )
            progress.advance_count(len(batch) - len(pending_tasks))
            validation_caches = {}
            for fit_result in fit_tasks(pending_tasks):
                validation_caches[fit_result.key] = fit_result.validation_cache
                progress.advance_count()
                is_final = kind != Kind.PREVIEW and not fit_result.terminated_models
                yield (
                    fit_result._replace(validation_cache=None),
                    digests[fit_result.key] if is_final else "",
                )
            with database.write() as connection:
                write_validation_caches(
                    connection,
                    {
                        series_record.id: serialized_cache
                        for series_record in batch
                        if (serialized_cache := validation_caches.get(series_record.key))
                    },
                )


def _mark_as_preview(forecast: Forecast) -> Forecast:
    note = "This is a first look by the quick models. The full forecast will replace it shortly."
    return replace(forecast, notes=(note, *forecast.notes))


def _get_site_paths(sites: Mapping[str, Site]) -> set[tuple[int, str]]:
    return {(site.id, path) for path, site in sites.items()}
