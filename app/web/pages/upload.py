"""Uploading a file. It stays in the browser between previews, so the server keeps no copy."""

import json

from fastapi import APIRouter, Request, Response

from app.core.errors import InputError
from app.core.series_key import FORECAST_MEASURES, SeriesKey, get_lineage, is_within
from app.services.ingestion.importer import ImportResult, import_as_principal, request_update_run
from app.services.ledger.history import list_entries
from app.sources.files import MAX_FILE_BYTES, SUFFIXES
from app.store.forecasts.runs import find_run
from app.store.ledger.entries import IMPORT
from app.store.observations.series import list_series
from app.store.sites.sites import read_sites
from app.web.dependencies import Config, Db, Planner, Store
from app.web.fields import Id
from app.web.filters import SeriesFilterQuery
from app.web.rendering import build_redirect, render_page
from app.web.schemas.ledger import LedgerEntry, to_consequences
from app.web.uploads import UPLOAD_LIMITS, UploadedFile

router = APIRouter(prefix="/admin/upload")


@router.get("")
def render_upload_page(
    request: Request,
    db: Db,
    principal: Planner,
    series_filter: SeriesFilterQuery,
    run: Id | None = None,
) -> Response:
    """After a load, the query names its refit and a series to look at."""
    imports, _ = list_entries(db, principal, kinds=[IMPORT], limit=10)
    return render_page(
        request,
        "admin/upload.html",
        run=run and find_run(db, run),
        loaded=next(iter(list_series(db, *series_filter.key)), None)
        if series_filter.site
        else None,
        sites=[path for path in read_sites(db) if principal.can_access_site(path)],
        imports=[LedgerEntry.from_record(record) for record in imports],
        suffixes=SUFFIXES,
        max_bytes=MAX_FILE_BYTES,
    )


@router.post("/preview", **UPLOAD_LIMITS)
def preview_upload(
    request: Request, upload: UploadedFile, database: Store, settings: Config, principal: Planner
) -> Response:
    preview, differences = upload.build_preview(), []
    if preview.ready:
        try:
            differences = import_as_principal(
                database,
                principal,
                settings,
                [upload.parse_file()],
                channel="upload",
                label=upload.name,
                dry_run=True,
            ).differences
        except InputError as error:
            preview.problem = str(error)
    # Save the inferred date order and decimal separator: a later one-day file may be ambiguous.
    inferred_options = preview.mapping.model_dump(include={"date_order", "decimal"})
    fields = upload.mapping.merge_fields(**inferred_options).model_dump(exclude_defaults=True)
    return render_page(
        request,
        "admin/preview.html",
        preview=preview,
        consequences=to_consequences(differences),
        consequence_count=len(differences),
        chosen=upload.mapping,
        reusable=fields and json.dumps(fields, ensure_ascii=False),
    )


@router.post("", **UPLOAD_LIMITS)
def import_upload(
    request: Request, upload: UploadedFile, database: Store, settings: Config, principal: Planner
) -> Response:
    result = import_as_principal(
        database, principal, settings, [upload.parse_file()], channel="upload", label=upload.name
    )
    message = f"{upload.name}: {result.format_summary()}"
    key = _select_primary_series(result)
    if key is None:
        return build_redirect(request, "/admin/upload", message)
    run_id = request_update_run(database, principal)
    return build_redirect(request, "/admin/upload", message, run=run_id, **key._asdict())


def _select_primary_series(result: ImportResult) -> SeriesKey | None:
    """Return the main measure's key at the lowest site that holds all of its series."""
    targets = [key for key in result.series if key.measure in FORECAST_MEASURES]
    if not targets:
        return None
    first = min(targets, key=lambda key: (FORECAST_MEASURES.index(key.measure), key))
    sites = [key.site for key in targets if key[1:] == first[1:]]
    lineage = get_lineage(first.site)
    common_sites = (path for path in lineage if all(is_within(site, [path]) for site in sites))
    return first._replace(site=next(common_sites, lineage[-1]))
