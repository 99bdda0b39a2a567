"""Readiness for a load balancer, and metrics for Prometheus."""

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from sqlalchemy.exc import SQLAlchemyError

from app.core.series_key import SeriesKey
from app.store.forecasts.runs import Status, count_runs, list_latest_runs_by_kind, list_recent_runs
from app.store.observations.series import list_series
from app.store.observations.sources import list_saved_sources
from app.store.sites.sites import read_sites
from app.web.dependencies import Config, Db, Now, Store, Viewer

router = APIRouter()


@router.get("/readyz")
def check_readiness(database: Store) -> JSONResponse:
    """Unauthenticated, so it reports only whether the database responds."""
    try:
        with database.read() as connection:
            list_recent_runs(connection, limit=1)
    except SQLAlchemyError:
        return JSONResponse({"status": "unavailable"}, 503)
    return JSONResponse({"status": "ready"})


@router.get("/metrics")
def export_metrics(db: Db, principal: Viewer, settings: Config, now: Now) -> Response:
    """Read from the database, so every server of an installation gives the same figures."""
    registry = CollectorRegistry()

    def create_gauge(name: str, description: str, *labels: str) -> Gauge:
        return Gauge(f"wardcast_{name}", description, labels, registry=registry)

    age = create_gauge("data_age_days", "Days since a series' last value.", *SeriesKey._fields)
    sites = read_sites(db)
    for series_record in list_series(db):
        site = sites[series_record.key.site]
        today = now.astimezone(site.get_timezone(settings)).date()
        if (
            series_record.last_day
            and not series_record.is_sum
            and site.is_open(today)
            and principal.can_access_site(site.path)
        ):
            age.labels(*series_record.key).set((today - series_record.last_day).days)

    run_count = create_gauge("runs", "Runs on record.", "kind", "status")
    for labels, count in count_runs(db).items():
        run_count.labels(*labels).set(count)

    finish_time = create_gauge(
        "last_run_timestamp_seconds", "When the last run ended.", "kind", "status"
    )
    duration = create_gauge("last_run_duration_seconds", "How long the last good run took.", "kind")
    failure_count = create_gauge(
        "last_run_model_failures", "Models that gave no forecast in it.", "kind"
    )
    for run in list_latest_runs_by_kind(db):
        if run.started_at and run.finished_at:
            finish_time.labels(run.kind, run.status).set(run.finished_at.timestamp())
            if run.status == Status.DONE:
                duration.labels(run.kind).set((run.finished_at - run.started_at).total_seconds())
                failure_count.labels(run.kind).set(run.failures)

    failing_sources = [
        source for source in list_saved_sources(db) if source.enabled and source.error
    ]
    create_gauge("sources_failing", "Sources whose last pull failed.").set(len(failing_sources))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
